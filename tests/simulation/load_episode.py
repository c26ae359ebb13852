"""An episode whose containers wait for each other, with the strategy `contention` on."""

import asyncio
from typing import ClassVar

from msgspec.structs import replace

from agent.config.model import Contention
from agent.engine.outcomes import NoticeKind
from tests.simulation import catalogue
from tests.simulation.crowded_episodes import TenantEpisode
from tests.simulation.load import LoadedKernel
from tests.simulation.node import parts_of

SHIFTING_SECONDS = 1500
LEAST_SECONDS_BETWEEN_EQUAL_MOVES = 600


def with_contention(settings, level):
    strategies = replace(settings.rebalancer.strategies, contention=Contention(enabled=True))
    return replace(
        settings, shared_level=level, rebalancer=replace(settings.rebalancer, strategies=strategies)
    )


class LoadEpisode(TenantEpisode):
    FLAG = " --load"
    MORE_STEPS: ClassVar = {"create_sharer": 12, "shift_load": 6, "wait": 10}

    def __init__(self, seed, trace):
        super().__init__(seed, trace)
        node = self.node
        node.kernel = LoadedKernel(node.kernel.machine, seed, self.random.choice((0.5, 0.8, 1.2)))
        node.kernel.before_write = self._before_write
        node.settings = with_contention(node.settings, "l3")

    async def _start(self, container):
        await super()._start(container)
        self.node.kernel.shift(parts_of(container))

    async def create_sharer(self):
        await self._add(
            self.random.choice("ab"), self.random.choice(("default", "shop")), "Burstable", 100, {}
        )

    async def shift_load(self):
        if container := self._pick():
            self.node.kernel.shift(parts_of(container))

    async def configure(self):
        text, level = (
            self.random.choice(catalogue.CONFIGURATIONS),
            self.random.choice(("numa", "l3", "machine")),
        )
        self.trace(f"    {text!r} {level}")
        self.node.reconfigure(settings=with_contention(catalogue.settings_of(text), level))

    async def _calm_down(self):
        """Once the events have ended, only the load changes for a while."""
        await super()._calm_down()
        node, loop = self.node, asyncio.get_running_loop()
        node.reconfigure(settings=with_contention(catalogue.settings_of(""), "l3"))
        known, end = len(node.agent.heard), loop.time() + SHIFTING_SECONDS
        while loop.time() < end:
            self._note_owners()
            await self.shift_load()
            await asyncio.sleep(self.random.choice((5, 20, 60)))
            self._check()
        check_no_oscillation(node.agent.heard[known:])
        await self._wait_for_stillness()


def check_no_oscillation(notices):
    """To make the same move twice, a container must have come back, whichever strategies moved it."""
    made = {}
    for notice in notices:
        if notice.kind is NoticeKind.MOVED:
            move = notice.pod_uid, notice.name, notice.before, notice.after
            first, made[move] = made.get(move), notice
            assert not first or notice.at - first.at >= LEAST_SECONDS_BETWEEN_EQUAL_MOVES, (
                f"a container oscillates: {first} and {notice}"
            )
