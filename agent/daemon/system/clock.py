"""Time, behind an interface that the simulation replaces."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol

_POLL_SECONDS = 0.02


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    def now(self) -> float:
        """Return seconds since the epoch. They never go back."""

    def call_later(self, delay: float, callback: Callable[[], None]) -> Timer: ...


class LoopClock:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._epoch = time.time() - time.monotonic()

    def now(self) -> float:
        return self._epoch + time.monotonic()

    def call_later(self, delay: float, callback: Callable[[], None]) -> Timer:
        if delay <= 0:
            return self._loop.call_soon(callback)
        # The loop rounds to milliseconds, and an early call would only have to be made again.
        return self._loop.call_later(delay + 0.001, callback)


class Alarm:
    """One callback with at most one call pending, at the earliest time asked for."""

    def __init__(self, clock: Clock, callback: Callable[[], None]) -> None:
        self._clock = clock
        self._callback = callback
        self._timer: Timer | None = None
        self._due = 0.0

    def soon(self) -> None:
        """Call back once the current callback has returned."""
        if self._timer is None or self._due:
            self._arm(0.0, 0.0)

    def within(self, delay: float) -> None:
        due = self._clock.now() + delay
        if self._timer is None or due < self._due:
            self._arm(delay, due)

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _arm(self, delay: float, due: float) -> None:
        self.cancel()
        self._due = due
        self._timer = self._clock.call_later(delay, self._fire)

    def _fire(self) -> None:
        self._timer = None
        self._callback()


async def wait_until(holds: Callable[[], bool], seconds: float) -> None:
    """Return once the condition holds, or the time is up. It polls, so it is for rare waits only."""
    for _ in range(round(seconds / _POLL_SECONDS)):
        if holds():
            return
        await asyncio.sleep(_POLL_SECONDS)
