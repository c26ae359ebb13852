"""An episode in which systemd writes its stored values back, while the agent is alive or dead."""

import asyncio
from typing import ClassVar

from nri_proto.generated import nri_pb2 as api
from tests.simulation import write_back
from tests.simulation.episode import Episode

_DRIFT_SECONDS = 11
"""Two drift checks, which find what was changed unnoticed."""
_STALL_SECONDS = 40


class SystemdEpisode(Episode):
    FLAG = " --systemd"
    MORE_STEPS: ClassVar = {
        "write_back_anyhow": 4,
        "write_back_at_rest": 3,
        "write_back_after_a_kill": 1.5,
        "write_back_after_replies_and_a_kill": 1,
    }

    def __init__(self, seed, trace):
        super().__init__(seed, trace)
        self.empties = self.random.random() < 0.5
        self.may_be_stale = set()
        """Containers for which the runtime had to store a narrow cpuset. Only a later reply replaces it."""
        self.lost_updates = set()
        """Containers for which the runtime failed to apply an update. It tells nobody."""

    def _check(self):
        super()._check()
        if agent := self.node.agent:
            self.may_be_stale |= {
                key for key, x in agent.containers.items() if x.desired.exclusive or not x.direct
            }

    def _update_fails(self, container):
        fails = super()._update_fails(container)
        if fails:
            self.lost_updates.add(container.id)
        return fails

    async def hotplug(self):
        """What counts as a sliver changes with the machine."""
        self.may_be_stale |= self.node.containers.keys()
        await super().hotplug()

    async def resize(self):
        """So it does with the limit."""
        limits = {key: each.linux.resources.cpu.quota.value for key, each in self.node.containers.items()}
        await super().resize()
        for key, container in self.node.containers.items():
            if container.linux.resources.cpu.quota.value > limits[key]:
                self.may_be_stale.add(key)

    async def write_back_anyhow(self):
        self._write_back()

    async def write_back_at_rest(self):
        node = self.node
        if await self._come_to_rest():
            if node.kernel.events:
                node.kernel.events.capacity = self.random.choice((1, 16384))
            written = [each for each in self._write_back() if self._is_placed(each)]
            plan = [node.agent.containers[each.id].desired.cpus for each in written]
            await asyncio.sleep(write_back.REPAIR_SECONDS)
            # A move that the rebalancer has just begun may still be under way.
            if plan == [node.agent.containers[each.id].desired.cpus for each in written]:
                write_back.check_repaired(node, written)

    async def write_back_after_a_kill(self):
        if await self._come_to_rest():
            await self._kill_and_write_back(excused=self.may_be_stale | self.lost_updates)

    async def write_back_after_replies_and_a_kill(self):
        node = self.node
        if await self._come_to_rest():
            for _ in node.containers:
                await node.report_stop(api.PodSandbox(), api.Container(id="unknown"))
            await self._kill_and_write_back(excused=self.lost_updates)

    async def _kill_and_write_back(self, excused):
        node = self.node
        judged = [
            each for each in write_back.scopes(node) if self._is_placed(each) and each.id not in excused
        ]
        before = write_back.cpusets(node, judged)
        await self.kill()
        self._write_back()
        write_back.check_harmless(node, before)

    def _write_back(self):
        every = write_back.scopes(self.node)
        chosen = self.random.sample(every, self.random.choice((len(every), len(every) // 2)))
        self.trace(f"    {[each.id for each in chosen]}")
        for container in chosen:
            self._suspect(container)
        write_back.write_back(self.node, chosen, empties=self.empties)
        return chosen

    def _is_placed(self, container):
        tracked = self.node.agent.containers.get(container.id)
        return tracked and tracked.direct and tracked.running and None not in tracked.desired[:2]

    async def _come_to_rest(self):
        """End the faults, and tell whether a connected agent has then written all that it has decided."""
        node, stalls = self.node, asyncio.get_running_loop().time() <= self.faults_until
        await self.mend()
        node.lose_next_reply = False
        await self._catch_up()
        await asyncio.sleep(_DRIFT_SECONDS + _STALL_SECONDS * stalls)
        return node.connected and node.agent.controller.mode.places and node.agent.reconcilers.is_idle()

    async def _empty_the_node(self):
        await super()._empty_the_node()
        write_back.check_no_watches(self.node)
