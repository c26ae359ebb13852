"""Writes to any kernel file: failures are counted, logged once, and retried after a growing pause."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import structlog

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.system.clock import Clock
from agent.daemon.system.workers import WorkQueue
from agent.daemon.system.write_state import WriteState
from agent.status.metrics import Metrics
from agent.text import describe_error
from cgroups.errors import Absent, NoController

T = TypeVar("T")
FIRST_RETRY_SECONDS = 0.05
LAST_RETRY_SECONDS = 5.0

log = structlog.get_logger()


class RetriedWrites:
    """The writes to the files of one name. Each file has a WriteState, and at most one write under way."""

    def __init__(self, name: str, queue: WorkQueue, clock: Clock, metrics: Metrics) -> None:
        self._name = name
        self._queue = queue
        self._clock = clock
        self._metrics = metrics

    def send(
        self,
        state: WriteState,
        work: Callable[[], T],
        done: Callable[[T | Exception], None],
        container: TrackedContainer | None = None,
    ) -> None:
        """Make one attempt. After a failure, the caller makes the next at `state.retry_at`.

        Give `container` for a file in its cgroup. Then a missing cgroup does not count as a failure.
        """
        state.writing = True
        if not state.failures:
            state.written_at = self._clock.now()
        self._queue.submit(work, partial(self._done, state, done, container))

    def _done(
        self,
        state: WriteState,
        done: Callable[[T | Exception], None],
        container: TrackedContainer | None,
        result: T | Exception,
    ) -> None:
        state.writing = False
        if not isinstance(result, Exception):
            if state.failures:
                self._recovered(state, container)
        elif container is None or not (container.gone or isinstance(result, Absent | NoController)):
            self._failed(state, container, describe_error(result))
        done(result)

    def _recovered(self, state: WriteState, container: TrackedContainer | None) -> None:
        state.failures, state.warning = 0, ""
        if container:
            container.warnings_by_topic.pop(self._name, None)
            log.info("cgroup write succeeded on retry", container=container.spec.path, file=self._name)
        else:
            log.info("write succeeded on retry", file=self._name)

    def _failed(self, state: WriteState, container: TrackedContainer | None, cause: str) -> None:
        state.warning = f"{self._name} could not be written ({cause}); trying again"
        if container:
            container.warnings_by_topic[self._name] = state.warning
        if container and not state.failures:
            log.warning("cgroup write failed", container=container.spec.path, file=self._name, cause=cause)
        elif not state.failures:
            log.warning("write failed", file=self._name, cause=cause)
        self._metrics.count_write_failures()
        delay = min(FIRST_RETRY_SECONDS * 2 ** min(state.failures, 16), LAST_RETRY_SECONDS)
        state.failures += 1
        state.retry_at = self._clock.now() + delay
