"""Keeps a bug, or a third party's code that hangs, from stopping the agent."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TypeAlias, TypeVar

import structlog

from agent.engine.profiles import Extensions
from agent.status.metrics import Metrics

T = TypeVar("T")
EXTENSION_SECONDS = 0.25
WHOLE_NODE_TIMEOUTS = 5.0
"""Work on all containers may take longer than a reply may. A reconnect does less harm than a failure."""
Watchdog: TypeAlias = Callable[[float], AbstractContextManager[object]]
"""Raises an Exception inside a block that runs for longer than so many seconds."""

log = structlog.get_logger()


class FaultGuard:
    def __init__(self, metrics: Metrics, watchdog: Watchdog) -> None:
        self.request_timeout = 2.0
        """How long the runtime waits for a reply."""
        self._metrics = metrics
        self._watchdog = watchdog

    def time_limit(self, timeouts: float) -> AbstractContextManager[object]:
        """Raise an Exception in a block that holds the loop for longer than this many request timeouts."""
        return self._watchdog(timeouts * self.request_timeout)

    @contextmanager
    def contained(self, activity: str, timeouts: float = 0.25) -> Iterator[None]:
        """Log and count what the block raises. It may hold the loop for this many request timeouts."""
        try:
            with self.time_limit(timeouts):
                yield
        except Exception as error:
            self.report(activity, error)

    def report(self, activity: str, error: BaseException | None) -> None:
        self._metrics.count_fault()
        log.error("a fault was caught, and the agent carries on", during=activity, exc_info=error)


def bounded(extensions: Extensions, watchdog: Watchdog) -> Extensions:
    """Give each call of a third party's code a limit of its own, since a Synchronize may take seconds."""
    return Extensions(
        filters={name: partial(_call, watchdog, call) for name, call in extensions.filters.items()},
        scorers={name: partial(_call, watchdog, call) for name, call in extensions.scorers.items()},
    )


def _call(watchdog: Watchdog, call: Callable[..., T], *arguments: object) -> T:
    with watchdog(EXTENSION_SECONDS):
        return call(*arguments)
