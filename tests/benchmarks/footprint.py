"""nearfar's memory under churn, and its CPU use at rest, with every integration on."""

import asyncio
import base64
import contextlib
import json
import re
import ssl
import time

import trustme

from tests.benchmarks.churn import Churn
from tests.benchmarks.contenders import Nearfar, bare_node, plugged_in
from tests.benchmarks.process import cpu_seconds, resident_mb
from tests.benchmarks.speed_workload import MACHINE
from tests.benchmarks.synchronize import until_quiet
from tests.support.apiserver import NODE, FakeApiServer, budget_object, pod_object
from tests.support.podresources import FakePodResources
from topology.synthetic import synthetic_machine

_LIVES_PER_SAMPLE = 250
_REST_SECONDS = 65


class ClusterChurn(Churn):
    """Also tells the API server of each pod, and the kubelet of a GPU for each exclusive one."""

    def __init__(self, runtime, size, server, kubelet):
        super().__init__(runtime, size)
        self.server, self._kubelet = server, kubelet
        self._objects = {}
        for _ in range(size):
            kubelet.response.pods.add()

    async def arrive(self, slot, pod, container):
        if slot in self._objects:
            self.server.delete(self._objects[slot])
        self._objects[slot] = self.server.put(
            pod_object(pod.name, pod.uid, namespace=pod.namespace, labels={"app": pod.labels["app"]})
        )
        listed = self._kubelet.response.pods[slot]
        listed.Clear()
        listed.namespace, listed.name = pod.namespace, pod.name
        devices = listed.containers.add(name=container.name).devices
        if self.workload.is_exclusive(slot):
            devices.add(resource_name="example.com/gpu", device_ids=["0"]).topology.nodes.add(id=slot % 8)
        await super().arrive(slot, pod, container)


@contextlib.asynccontextmanager
async def _api_server(node):
    """Over TLS, whose library is a good part of the agent's memory."""
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    async with FakeApiServer(context) as server:
        server.put(budget_object("budget", {"matchLabels": {"app": "app-0"}}, 1, "team-0"))
        path = server.write_kubeconfig(node.home / "kubeconfig")
        config = json.loads(path.read_text())
        certificate = base64.b64encode(authority.cert_pem.bytes()).decode()
        config["clusters"][0]["cluster"]["certificate-authority-data"] = certificate
        path.write_text(json.dumps(config))
        yield server, ("--kubeconfig", path, "--node-name", NODE, "--metrics-address", "127.0.0.1:0")


@contextlib.asynccontextmanager
async def _full_node(size):
    machine = synthetic_machine(f"{MACHINE},nic=0,gpu=0,1,2,3,4,5,6,7")
    async with (
        bare_node(Nearfar(), machine) as (node, runtime),
        _api_server(node) as (server, options),
        FakePodResources(node.pod_resources_socket) as kubelet,
        plugged_in(node.nearfar(*options), node, runtime) as process,
    ):
        churn = ClusterChurn(runtime, size, server, kubelet)
        await churn.fill()
        await node.status()
        yield node, churn, process.pid
        used = kubelet.calls, server.objects("noderesourcetopologies"), server.objects("events")
        assert all(used), "an integration was not in use"


async def measure_memory(size, events):
    """Samples of events answered and MB resident. Each follows a status request and a scrape."""
    async with _full_node(size) as (node, churn, pid):
        first = await _events_answered(node)
        samples = [(0, resident_mb(pid))]
        while samples[-1][0] < events:
            for _ in range(_LIVES_PER_SAMPLE):
                await churn.replace_one()
            await node.status()
            samples.append((await _events_answered(node) - first, resident_mb(pid)))
        return {"samples": samples, "peak_mb": resident_mb(pid, "VmHWM")}


async def measure_idle(size, seconds):
    """CPU use once the rebalancer has come to rest, and what one more pod then costs it."""
    async with _full_node(size) as (node, churn, pid):
        await until_at_rest(node)
        await _until_events_are_sent(churn.server)
        await until_quiet(pid)
        rested = cpu_seconds(pid)
        await asyncio.sleep(seconds)
        idle = cpu_seconds(pid)
        await churn.replace_one()
        await until_quiet(pid)
        return {"idle_percent": (idle - rested) / seconds * 100, "one_more_s": cpu_seconds(pid) - idle}


async def until_at_rest(node):
    began = time.monotonic()
    # After a move it runs again when the cool-down ends, and perhaps when the minute's budget returns.
    while time.time() - await _last_move(node) < _REST_SECONDS:
        assert time.monotonic() - began < 600, "the rebalancer does not come to rest"
        await asyncio.sleep(5)


async def _until_events_are_sent(server):
    """Filling the node leaves a backlog of Events, which go out at one a second."""
    sent = None
    while sent != (sent := len(server.objects("events"))):  # noqa: ASYNC110
        await asyncio.sleep(5)


async def _last_move(node):
    return max((move["at"] for move in (await node.status())["moves"]), default=time.time())


async def _events_answered(node):
    metrics = (await node.get("/metrics")).decode()
    return int(sum(map(float, re.findall(r"^nearfar_reply_seconds_count\S* (\S+)$", metrics, re.MULTILINE))))
