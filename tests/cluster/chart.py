"""The chart on this cluster. Its scheduler runs on the host, with the chart's configuration and rights."""

import asyncio
import json
import os
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import yaml

from tests.lab.host import CHECKOUT, free_port, spawn

NAMESPACE = "kube-system"
SCHEDULER = "nearfar-scheduler"
"""The name of its Deployment, its ConfigMap and its service account."""
ROOM_FOUND = "nearfar.internal/room-found-at"
"""The annotation by which the extender wakes a pod."""
_PROBE_TIMEOUT = aiohttp.ClientTimeout(10)
"""The chart's."""


def install(plane):
    scheduler = {
        "enabled": True,
        "replicas": 0,
        "descheduling": {"enabled": True, "afterSeconds": 1, "intervalSeconds": 1},
        # A slow host must cost the scheduler neither a call nor its Lease.
        "extender": {"port": free_port(), "timeoutSeconds": 120},
        "kubeScheduler": {
            "leaderElection": {"leaseDuration": "10m", "renewDeadline": "5m", "retryPeriod": "20s"}
        },
    }
    (values := plane.state / "values.json").write_text(json.dumps({"scheduler": scheduler}))
    plane.helm(
        "install", "nearfar", CHECKOUT / "packaging/chart", f"--namespace={NAMESPACE}", "--values", values
    )


async def config_file(client, name):
    found = await client.request("GET", f"/api/v1/namespaces/{NAMESPACE}/configmaps/{name}")
    (text,) = found["data"].values()
    return yaml.safe_load(text)


class Scheduler:
    def __init__(self, plane, client):
        self.log = plane.state / "extender.log"
        self._plane = plane
        self._client = client
        self._kubeconfig = plane.state / SCHEDULER
        self._extender = None
        self._url = ""

    async def start(self):
        token = await self._client.token(NAMESPACE, SCHEDULER)
        self._kubeconfig.write_text(self._plane.kubeconfig(SCHEDULER, token))
        configuration = await config_file(self._client, SCHEDULER)
        self._url = configuration["extenders"][0]["urlPrefix"]
        self._plane.add_scheduler(SCHEDULER, configuration, self._kubeconfig)
        await self.start_extender()

    async def start_extender(self):
        path = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{SCHEDULER}"
        containers = (await self._client.request("GET", path))["spec"]["template"]["spec"]["containers"]
        (given,) = (x["args"] for x in containers if x["name"] == "extender")
        # In its pod, the metrics are served on every address.
        arguments = [x for x in given if not x.startswith("--metrics-address")]
        starts = self._starts()
        nearfar = Path(sys.executable).with_name("nearfar")
        self._extender = spawn(nearfar, *arguments, "--kubeconfig", self._kubeconfig, log=self.log)
        await self._client.until(lambda: self._starts() > starts, "the extender is ready")

    def kill_extender(self):
        if self._extender:
            self._extender.kill()
            self._extender.wait()

    async def filter(self, pod, nodes):
        """The extender's reply. It keeps nothing for a pod that was never created."""
        question = {"Pod": pod, "NodeNames": list(nodes)}
        async with aiohttp.request("POST", f"{self._url}/filter", json=question) as reply:
            return await reply.json()

    async def until_extender(self, pod, nodes, *, passes):
        """Wait until it has seen a change, so that of these nodes it passes exactly those."""

        async def has_seen():
            reply = await self.filter(pod, nodes)
            return not reply.get("Error") and set(reply["NodeNames"] or ()) == set(passes)

        await self._client.until(has_seen, f"of {list(nodes)} the extender passes {list(passes)}")

    @asynccontextmanager
    async def probed(self):
        """Probe the extender meanwhile, as a kubelet does. One failure is too many."""

        async def probe():
            for path in ("healthz", "readyz"):
                async with aiohttp.request("GET", f"{self._url}/{path}", timeout=_PROBE_TIMEOUT) as reply:
                    assert reply.ok, f"/{path} says: {await reply.text()}"

        async def keep_probing():
            while not done.is_set():
                await asyncio.sleep(0.25)
                try:
                    await probe()
                except TimeoutError:
                    raise AssertionError("the extender did not answer a probe") from None

        done = asyncio.Event()
        prober = self._client.in_background(keep_probing())
        try:
            yield
        finally:
            done.set()
            await prober

    async def calls(self):
        counts = re.findall(r"\nnearfar_scheduler_request_seconds_count\S* (\S+)", await self.metrics())
        return int(sum(map(float, counts)))

    def cpu_seconds(self):
        """What the extender has used, in user and kernel mode."""
        fields = Path(f"/proc/{self._extender.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    async def metrics(self):
        async with aiohttp.request("GET", f"{self._url}/metrics") as reply:
            return await reply.text()

    def _starts(self):
        return self.log.read_text().count("the extender is ready") if self.log.exists() else 0
