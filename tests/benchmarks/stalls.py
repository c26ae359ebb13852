"""Large but ordinary uses that could hold up a reply, timed in the agent's own CPU time."""

import asyncio
import contextlib
import math

from nri_proto.generated import nri_pb2 as api
from tests.benchmarks.churn import Churn
from tests.benchmarks.contenders import Nearfar, bare_node, plugged_in
from tests.benchmarks.process import cpu_seconds
from tests.support.files import write_whole
from tests.support.kubelet import MIB, make_container, make_pod
from tests.support.node import PREFERRED, REQUIRED, placement, term
from tests.support.runtime import PATIENCE, CallFailed
from topology.cpus import CPU_FOLDER
from topology.cpuset import format_list, parse_list
from topology.machine import Level
from topology.synthetic import synthetic_machine

MACHINE = "sockets=2,nodes=4,l3=6,cores=8,threads=2,memory=128Gi"
"""768 CPUs in 8 NUMA nodes and 48 L3 caches."""
LONGEST_REST = 15
"""Seconds of its CPU time to wait for the agent to come to rest."""
_AT_REST = 0.03
"""The share of a CPU below which the agent is at rest."""
_APART = placement(podAntiAffinity={REQUIRED: [term("web", "l3")]})
_RATHER_APART = placement(podAntiAffinity={PREFERRED: [{"weight": 10, "podAffinityTerm": term("web", "l3")}]})


class Stage:
    """A node on which each reply is timed, from the request to the answer, on the agent's CPU clock."""

    def __init__(self, node, runtime):
        self.node, self.runtime = node, runtime
        self.result = {"slowest_ms": 0.0, "slowest": ""}
        self.step = "filling the node"
        self._pid = None
        self._unknown_pod = make_pod("unknown")
        self._command, runtime.command = runtime.command, self._timed

    async def _timed(self, method, payload=b""):
        if method == "Synchronize":
            return await self._command(method, payload)
        before = cpu_seconds(self._pid)
        try:
            return await self._command(method, payload)
        finally:
            if (spent := (cpu_seconds(self._pid) - before) * 1000) > self.result["slowest_ms"]:
                self.result |= {"slowest_ms": spent, "slowest": f"{method}, {self.step}"}

    @contextlib.asynccontextmanager
    async def agent(self, *wrapper):
        async with plugged_in([*wrapper, *self.node.nearfar()], self.node, self.runtime) as process:
            self._pid = process.pid
            yield

    async def launch(self, name, cpu, qos="Burstable", **options):
        pod = make_pod(name, qos=qos, cpu=cpu, memory_limit=128 * MIB, driver="systemd", **options)
        return await self.runtime.launch(pod, make_container(pod, cpu=cpu, memory_limit=128 * MIB))

    async def sharers(self, count):
        return [await self.launch(f"sharer-{number}", 50) for number in range(count)]

    async def replicas(self, numbers, rules):
        return [await self.launch(f"web-{x}", 100, labels={"app": "web"}, annotations=rules) for x in numbers]

    def cpus(self, container):
        return parse_list(self.runtime.cpuset(container)[0]) or self.node.machine.cpus

    async def _probe(self, pause):
        """An event that changes nothing, and so shows only how long it had to wait."""
        await asyncio.sleep(pause)
        await self.runtime.send(api.REMOVE_POD_SANDBOX, self._unknown_pod)

    async def _follow(self, logged):
        """Send events closely while the agent takes in a change, and for a second after it has."""
        with self.node.log.open() as log:
            log.seek(0, 2)
            text = ""
            async with asyncio.timeout(PATIENCE):
                while logged not in (text := text[-len(logged) :] + log.read()):
                    await self._probe(0.005)
        await self.probe_closely()

    async def probe_closely(self):
        for _ in range(200):
            await self._probe(0.005)

    async def probe_until(self, task):
        while not task.done():
            await self._probe(0.005)

    async def reload(self, step, **settings):
        self.step = step
        self.node.configure(**settings)
        await self._follow("the configuration has changed")
        return await self.rest()

    async def unplug(self, cpus):
        self.step = "hotplug"
        (draft := self.node.home / "online").write_text(format_list(self.node.machine.cpus & ~cpus))
        draft.replace(self.node.sysfs / CPU_FOLDER / "online")
        await self._follow("the hardware has changed")

    async def rest(self):
        """Return the CPU seconds until the agent is at rest; infinite if it does not get there."""
        start = cpu_seconds(self._pid)
        while (before := cpu_seconds(self._pid)) - start < LONGEST_REST:
            for _ in range(10):
                await self._probe(0.05)
            if cpu_seconds(self._pid) - before < _AT_REST / 2:
                return before - start
        return math.inf


def _drain(zone):
    return [{"zone": zone, "taints": [{"key": "draining", "effect": "NoExecute"}]}]


async def drain_replicas(stage):
    async with stage.agent():
        await stage.replicas(range(48), _APART)
        await stage.reload("draining a NUMA node", zones=_drain("numa/7"))
        await stage.reload("draining a socket", zones=_drain("socket/1"))
        await stage.reload("an unrelated reload", zones=_drain("socket/1"), driftIntervalSeconds=7)
    stage.step = "after a restart"
    async with stage.agent():
        await stage.launch("first", 100)
        await stage.rest()


async def drain_sharers(stage):
    stage.node.configure(sharedLevel="l3")
    async with stage.agent():
        sharers = await stage.sharers(2500)
        drain = {"sharedLevel": "l3", "zones": _drain("socket/1")}
        seconds = await stage.reload("draining a socket", **drain)
        stage.result["drain_s"] = seconds
        drained = stage.node.machine.zones[Level.SOCKET][1].cpus
        stage.result["left_behind"] = sum(bool(stage.cpus(each) & drained) for each in sharers)
        # Hotplug is a row of its own.
        result, stage.result = stage.result, {"slowest_ms": 0.0, "slowest": ""}
        await stage.unplug(1 << 8)
        stage.result = result | {"hotplug_ms": stage.result["slowest_ms"]}


async def refused_replica(stage):
    async with stage.agent():
        await stage.replicas(range(48), _APART)
        stage.step = "retrying"
        for _ in range(10):
            try:
                await stage.replicas([48], _APART)
            except CallFailed as refusal:
                assert "nearfar failed" not in str(refusal), refusal
            else:
                raise AssertionError("49 replicas were placed in 48 caches")


async def rollout(stage):
    async with stage.agent():
        await stage.rest()
        await stage.replicas(range(110), _RATHER_APART)
        stage.step = "rebalancing"
        stage.result["rest_s"] = await stage.rest()
        await stage.launch("unrelated", 100)
        stage.result["rest_again_s"] = await stage.rest()


async def preemption(stage):
    stage.node.configure(sharedLevel="l3")
    async with stage.agent():
        await stage.sharers(2000)
        for number in range(156):
            await stage.launch(f"low-{number}", 4000, "Guaranteed")
        stage.step = "preempting"
        important = {"namespace": "kube-system", "annotations": {"nearfar/priority": "1000"}}
        high = [await stage.launch(f"high-{number}", 48_000, "Guaranteed", **important) for number in (0, 1)]
        await stage.probe_closely()
        granted = {each["id"]: each["exclusive"] for each in (await stage.node.status())["containers"]}
        stage.result["left_behind"] = sum(parse_list(granted[each.id]).bit_count() != 48 for each in high)


async def few_descriptors(stage):
    async with stage.agent("prlimit", "--nofile=1024:1024"):
        sharers = await stage.sharers(900)
        stage.step = "clearing the CPUs"
        exclusive = await stage.launch("db", 4000, "Guaranteed")
        await stage.rest()
        stage.result["left_behind"] = sum(bool(stage.cpus(each) & stage.cpus(exclusive)) for each in sharers)


async def scraping(stage):
    stage.node.configure(metrics={"perContainer": True, "maxContainers": 500})
    async with stage.agent():
        churn = Churn(stage.runtime, 500)
        await churn.fill()
        for _, container in churn.residents.values():
            write_whole(stage.runtime.cgroup(container) / "cpu.stat", "usage_usec 1\nthrottled_usec 0\n")
            write_whole(stage.runtime.cgroup(container) / "cpu.pressure", "full avg10=0.00 total=0\n")
        async with asyncio.timeout(PATIENCE):
            while (await stage.node.get("/metrics")).count(b"\nnearfar_container_cpu_use{") < 500:
                await stage.rest()
        stage.step, stage.result = "scraping", {"slowest_ms": 0.0, "slowest": ""}
        for _ in range(20):
            # After a change, a scrape can reuse nothing.
            job = await stage.launch("job", 100)
            await stage.runtime.remove_pod(stage.runtime.pods[job.pod_sandbox_id])
            scrape = asyncio.create_task(stage.node.get("/metrics"))
            await stage.probe_until(scrape)
            assert scrape.result().count(b"\nnearfar_container_info{") == 500


SCENARIOS = {
    "Draining 48 replicas that must keep apart": drain_replicas,
    "Draining 2,500 shared containers": drain_sharers,
    "Retrying a refused replica": refused_replica,
    "A rollout of 110 replicas that prefer to keep apart": rollout,
    "Preempting among 2,156 containers": preemption,
    "900 shared containers with 1,024 open files": few_descriptors,
    "Scraping the metrics of 500 containers": scraping,
}


async def measure_stall(scenario):
    async with bare_node(Nearfar(), synthetic_machine(MACHINE)) as (node, runtime):
        stage = Stage(node, runtime)
        await scenario(stage)
        return stage.result
