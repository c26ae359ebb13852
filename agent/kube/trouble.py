"""One part's standing with the API server: what last went wrong, and how long to wait before retrying."""

import asyncio
import random

import structlog

from agent.kube.api import ApiError

FIRST_DELAY = 0.5
LONGEST_DELAY = 30.0

log = structlog.get_logger()


class Trouble:
    """Logs when a failure begins, changes or ends, rather than at every try."""

    def __init__(self, activity: str) -> None:
        self._activity = activity
        self._delay = 0.0
        self.warning: str | None = None

    def note(self, error: Exception) -> None:
        cause = str(error) if isinstance(error, ApiError) else f"internal fault: {error!r}"
        warning = f"cannot {self._activity}: {cause}"
        if warning != self.warning:
            log.warning(warning, exc_info=None if isinstance(error, ApiError) else error)
        self.warning = warning

    def clear(self) -> None:
        if self.warning is not None:
            log.info(f"able to {self._activity} again")
        self.warning = None

    def hurry(self) -> None:
        """Start again from the shortest delay."""
        self._delay = 0.0

    def succeeded(self) -> None:
        self.clear()
        self.hurry()

    async def back_off(self) -> None:
        """Wait twice as long as last time, unevenly, so that nodes do not all return at once."""
        self._delay = min(max(2 * self._delay, FIRST_DELAY), LONGEST_DELAY)
        await asyncio.sleep(self._delay * random.uniform(0.5, 1))
