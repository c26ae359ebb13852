"""A real Prometheus on loopback, and what the operator would configure it with."""

import asyncio
import contextlib
import json
import os
import re
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import yaml

PATIENCE = 60
_LISTENING = "0A"


async def listening_port(process):
    """The port that the kernel chose for it. Choosing one beforehand would race with other programs."""
    async with asyncio.timeout(PATIENCE):
        while not (port := _port_of(process.pid)):
            assert process.returncode is None, "it ended before it listened"
            await asyncio.sleep(0.05)
    return port


def _port_of(pid):
    # A descriptor may close while they are read.
    with contextlib.suppress(FileNotFoundError):
        own = {os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()}
        for row in map(str.split, Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:]):
            if row[3] == _LISTENING and f"socket:[{row[9]}]" in own:
                return int(row[1].partition(":")[2], 16)
    return None


def fetch(port, path):
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


class Prometheus:
    def __init__(self, port):
        self._port = port
        self._patience = PATIENCE

    async def api(self, route, **parameters):
        """None while it is starting."""
        code, body = await asyncio.to_thread(fetch, self._port, f"/api/v1/{route}?{urlencode(parameters)}")
        assert code in (200, 503), (parameters, body)
        return json.loads(body)["data"] if code == 200 else None

    async def query(self, query):
        """The labels and the value of each series, once there is one that is a number."""
        deadline = time.monotonic() + self._patience
        while True:
            results = ((await self.api("query", query=query)) or {}).get("result", [])
            if found := [(x["metric"], float(x["value"][1])) for x in results if x["value"][1] != "NaN"]:
                return found
            if time.monotonic() > deadline:
                self._patience = 1  # Everything has had its time, so other failures can be quick.
                raise AssertionError(f"no data for {query}")
            await asyncio.sleep(0.2)


@contextlib.asynccontextmanager
async def prometheus(folder, scrape_configs, rules):
    every_second = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config = {"global": every_second, "scrape_configs": scrape_configs, "rule_files": ["rules.yaml"]}
    (folder / "rules.yaml").write_text(yaml.safe_dump(rules))
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    process = await asyncio.create_subprocess_exec(
        "prometheus",
        f"--config.file={folder}/prometheus.yaml",
        f"--storage.tsdb.path={folder}/data",
        "--web.listen-address=127.0.0.1:0",
        "--log.level=warn",
    )
    try:
        yield Prometheus(await listening_port(process))
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


def _pod_label(key):
    return "__meta_kubernetes_pod_label_" + re.sub(r"\W", "_", key)


def discovered(workload, node, port):
    """What Prometheus would learn from the API server about the first container of a pod on one node."""
    template = workload["spec"]["template"]
    container = template["spec"]["containers"][0]
    labels = {
        "__meta_kubernetes_namespace": workload["metadata"]["namespace"],
        "__meta_kubernetes_pod_name": f"{workload['metadata']['name']}-{port}",
        "__meta_kubernetes_pod_node_name": node,
        "__meta_kubernetes_pod_container_name": container["name"],
        "__meta_kubernetes_pod_container_port_name": container["ports"][0]["name"],
    }
    labels |= {_pod_label(key): value for key, value in template["metadata"]["labels"].items()}
    return {"targets": [f"127.0.0.1:{port}"], "labels": labels}


def scrape_config(pod_monitor, targets):
    """The job that the operator makes from a PodMonitor, with fixed targets in place of discovery."""
    spec = pod_monitor["spec"]
    [endpoint] = spec["podMetricsEndpoints"]
    assert spec.keys() == {"jobLabel", "selector", "podMetricsEndpoints"}
    assert endpoint.keys() <= {"port", "honorLabels", "relabelings"}, "this function must learn the new field"
    wanted = {_pod_label(key): value for key, value in spec["selector"]["matchLabels"].items()}
    wanted["__meta_kubernetes_pod_container_port_name"] = endpoint["port"]
    copied = {
        "namespace": "__meta_kubernetes_namespace",
        "container": "__meta_kubernetes_pod_container_name",
        "pod": "__meta_kubernetes_pod_name",
        "job": _pod_label(spec["jobLabel"]),
    }
    steps = [{"action": "keep", "source_labels": [label], "regex": value} for label, value in wanted.items()]
    steps += [{"source_labels": [source], "target_label": label} for label, source in copied.items()]
    steps.append({"target_label": "endpoint", "replacement": endpoint["port"]})
    steps += [
        {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in step.items()}
        for step in endpoint["relabelings"]
    ]
    return {
        "job_name": "podMonitor",
        "honor_labels": endpoint.get("honorLabels", False),
        "static_configs": targets,
        "relabel_configs": steps,
    }
