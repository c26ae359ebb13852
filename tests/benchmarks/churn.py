"""A node kept at one size while pods come and go, and what each container waits for."""

import asyncio
import itertools
import math
import random
import statistics

from tests.benchmarks.contenders import bare_node, plugged_in
from tests.benchmarks.process import cpu_seconds, resident_mb
from tests.benchmarks.speed_workload import MACHINE, Workload
from topology.cpuset import parse_list
from topology.synthetic import synthetic_machine


class Churn:
    def __init__(self, runtime, size):
        self.runtime = runtime
        self.workload = Workload(size)
        self.residents = {}

    async def fill(self):
        for slot in range(self.workload.size):
            await self.arrive(slot, *self.workload.make(slot))

    async def replace_one(self):
        """One pod leaves and another comes. Returns the seconds that all their events waited."""
        slot = self.workload.random.randrange(self.workload.size)
        before = self.runtime.waited
        await self.runtime.remove_pod(self.residents[slot][0])
        await self.arrive(slot, *self.workload.make(slot))
        return self.runtime.waited - before

    async def arrive(self, slot, pod, container):
        self.residents[slot] = pod, container
        await self.runtime.launch(pod, container)

    def isolated_share(self):
        """The share of exclusive containers that have as many CPUs as they asked for, all to themselves."""
        cpus = {
            slot: parse_list(self.runtime.cpuset(pair[1])[0]) or -1 for slot, pair in self.residents.items()
        }
        exclusive = [slot for slot in cpus if self.workload.is_exclusive(slot)]
        return statistics.mean(
            cpus[slot].bit_count() == self.residents[slot][1].linux.resources.cpu.shares.value // 1024
            and not any(cpus[slot] & theirs for other, theirs in cpus.items() if other != slot)
            for slot in exclusive
        )


def percentile(values, percent):
    """By nearest rank."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


async def _keep_reading(node):
    for path in itertools.cycle(("/v1/status", "/metrics")):
        await node.get(path)
        await asyncio.sleep(0.1)


async def measure_churn(contender, size, lives, pause=0.0, watched=False):
    """Events come back to back. With `pause`, up to that many seconds pass between one pod and the next,
    so that events also meet whatever the plugin does when it believes the node to be quiet.
    If `watched`, nearfar's status and metrics are read all the while."""
    pauses = random.Random(0)
    async with (
        bare_node(contender, synthetic_machine(MACHINE)) as (node, runtime),
        plugged_in(contender.command(node), node, runtime) as process,
    ):
        churn = Churn(runtime, size)
        await churn.fill()
        cpu, updates, waits = cpu_seconds(process.pid), 0, []
        reader = asyncio.create_task(_keep_reading(node) if watched else asyncio.Event().wait())
        for _ in range(lives):
            await asyncio.sleep(pauses.uniform(0, pause))
            runtime.updates.clear()
            waits.append(await churn.replace_one() * 1000)
            updates += len(runtime.updates)
        assert reader.cancel(), reader.exception()
        cpu = cpu_seconds(process.pid) - cpu
        await asyncio.sleep(1)  # for writes that follow the last reply
        return {
            "median_ms": statistics.median(waits),
            "p99_ms": percentile(waits, 99),
            "max_ms": max(waits),
            "cpu_ms": cpu * 1000 / lives,
            "runtime_updates": updates / lives,
            "resident_mb": resident_mb(process.pid),
            "isolated_share": churn.isolated_share(),
            "waits_ms": [round(wait, 3) for wait in waits],
        }
