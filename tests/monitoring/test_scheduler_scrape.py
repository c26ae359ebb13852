"""A real Prometheus scrapes an extender that the API server refuses."""

import asyncio
import sys
from pathlib import Path

from tests.monitoring.prometheus import discovered, listening_port, prometheus, scrape_config
from tests.packaging.test_chart import render
from tests.support.apiserver import FakeApiServer


async def test_the_extender_has_a_job_of_its_own_and_its_trouble_is_seen(tmp_path):
    switched_on = {"podMonitor": {"enabled": True}, "prometheusRule": {"enabled": True}}
    objects = render(metrics={"host": "0.0.0.0"}, monitoring=switched_on, scheduler={"enabled": True})
    async with FakeApiServer() as api:
        api.refusals["nodeplacements"] = 404
        options = ("--listen=127.0.0.1:0", "--kubeconfig", api.write_kubeconfig(tmp_path / "kubeconfig"))
        program = Path(sys.executable).with_name("nearfar")
        extender = await asyncio.create_subprocess_exec(program, "scheduler", *options)
        try:
            port = await listening_port(extender)
            targets = [discovered(objects["Deployment", "nearfar-scheduler"], "n1", port)]
            jobs = [
                scrape_config(objects["PodMonitor", name], targets) | {"job_name": name}
                for name in ("nearfar", "nearfar-scheduler")
            ]
            async with prometheus(tmp_path, jobs, objects["PrometheusRule", "nearfar"]["spec"]) as server:
                [(alert, _)] = await server.query("ALERTS{alertname='NearfarSchedulerFailing'}")
                [(up, _)] = await server.query("up")
        finally:
            extender.terminate()
            await extender.wait()
    for labels in (alert, up):
        assert (labels["job"], labels["instance"]) == ("nearfar-scheduler", f"nearfar-scheduler-{port}")
