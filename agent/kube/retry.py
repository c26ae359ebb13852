"""How one part fares with the API server: what last went wrong, and how long to wait before retrying."""

import asyncio
import random
from contextlib import suppress

import structlog

from agent.kube.api import ApiError

FIRST_DELAY = 0.5
LONGEST_DELAY = 30.0
# A refused request fails until someone mends the cause, and every node of the cluster repeats it.
LONGEST_DELAY_IF_REFUSED = 300.0

log = structlog.get_logger()


class RetryState:
    """Logs when a failure begins, changes or ends, rather than at every try."""

    def __init__(self, activity: str) -> None:
        self._activity = activity
        self._woken = asyncio.Event()
        self.longest_delay: float | None = None
        """For a part of which a cluster has few, and which must be back soon after the server is."""
        self._delay = 0.0
        self._refused = False
        self._asked_for = 0.0
        self.warning: str | None = None

    def note(self, error: Exception) -> None:
        cause = str(error) if isinstance(error, ApiError) else f"internal fault: {error!r}"
        warning = f"cannot {self._activity}: {cause}"
        if warning != self.warning:
            log.warning(warning, exc_info=None if isinstance(error, ApiError) else error)
        self.warning = warning
        self._refused = isinstance(error, ApiError) and not error.passing
        self._asked_for = error.retry_after if isinstance(error, ApiError) else 0

    def clear(self) -> None:
        if self.warning is not None:
            log.info(f"able to {self._activity} again")
        self.warning = None
        self._refused = False

    def hurry(self) -> None:
        """Start again from the shortest delay."""
        self._delay = 0.0

    def succeeded(self) -> None:
        self.clear()
        self.hurry()

    def next_delay(self) -> float:
        """Twice as long as last time, unevenly, so that nodes do not all return at once."""
        longest = LONGEST_DELAY_IF_REFUSED if self._refused else self.longest_delay or LONGEST_DELAY
        self._delay = min(max(2 * self._delay, FIRST_DELAY), longest)
        asked_for, self._asked_for = min(self._asked_for, LONGEST_DELAY_IF_REFUSED), 0
        return asked_for + self._delay * random.uniform(0.5, 1)

    def wake(self) -> None:
        """There is a sign that the server is back."""
        if not self._refused:
            self._woken.set()

    async def back_off(self) -> None:
        """A wake-up ends the wait, but not before the shortest delay, or the one that the server gave."""
        asked_for, delay = min(self._asked_for, LONGEST_DELAY_IF_REFUSED), self.next_delay()
        self._woken.clear()
        await asyncio.sleep(least := min(asked_for + FIRST_DELAY / 2, delay))
        with suppress(TimeoutError):
            async with asyncio.timeout(delay - least):
                await self._woken.wait()
