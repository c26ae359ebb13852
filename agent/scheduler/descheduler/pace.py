"""Cuts long work into slices, between which the scheduler's calls are answered."""

import asyncio

SLICE_STEPS = 300
PAUSE_SECONDS = 0.005
"""A call needs several turns of the event loop, and a pause of 0 would put a slice between each two."""


class Pace:
    def __init__(self) -> None:
        self._steps = 0

    async def spend(self, steps: int) -> None:
        """A step is as long as one of the engine's. The cluster may have changed when this returns."""
        self._steps += steps
        if self._steps >= SLICE_STEPS:
            self._steps = 0
            await asyncio.sleep(PAUSE_SECONDS)
