"""How far the extender's view of the cluster can be trusted, and the waits for news that is on its way."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress

from agent.kube.watch import Watch

OUTDATED_SECONDS = 30.0
"""After its watches have failed for this long, the extender knows too little to object to any node."""
MAY_BE_OLD = "the extender's view of the cluster may be old"


class View:
    def __init__(self, clock: Callable[[], float], watches: Collection[Watch] = ()) -> None:
        self._clock = clock
        self._watches = watches
        self._news = asyncio.Event()
        self._failing_since: float | None = None
        for watch in watches:
            watch.on_failure = watch.on_open = self.note_news

    @property
    def is_current(self) -> bool:
        return all(x.is_current for x in self._watches)

    @property
    def is_outdated(self) -> bool:
        since = self._failing_since
        return since is not None and self._clock() - since > OUTDATED_SECONDS and not self.is_current

    def note_news(self) -> None:
        self._news.set()
        if self.is_current:
            self._failing_since = None
        elif self._failing_since is None:
            self._failing_since = self._clock()

    def wake(self) -> None:
        """The scheduler hears from the API server, and we may not."""
        for watch in self._watches:
            watch.wake()

    async def until(self, holds: Callable[[], bool], seconds: float) -> bool:
        """Wait for news until the condition holds, and say whether it does."""
        if holds():
            return True
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not holds():
                    self._news.clear()
                    await self._news.wait()
        return holds()
