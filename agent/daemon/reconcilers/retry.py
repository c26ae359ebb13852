"""One write to a cpuset file: the bookkeeping around it, and retries."""

from collections.abc import Callable
from functools import partial

import structlog

from agent.daemon.containers.container import CpusetFileState, TrackedContainer
from agent.daemon.system.clock import Clock
from agent.daemon.system.workers import WorkQueue
from agent.status.metrics import Metrics
from cgroups.errors import Absent, NoController

FIRST_RETRY_SECONDS = 0.05
LAST_RETRY_SECONDS = 5.0

log = structlog.get_logger()


class RetriedWrites:
    """The writes to the files of one name. A container has at most one under way."""

    def __init__(
        self,
        name: str,
        queue: WorkQueue,
        clock: Clock,
        metrics: Metrics,
        missing: Callable[[TrackedContainer, OSError], None],
    ) -> None:
        self._name = name
        self._queue = queue
        self._clock = clock
        self._metrics = metrics
        self._missing = missing

    def send(
        self,
        container: TrackedContainer,
        file_state: CpusetFileState,
        value: int,
        work: Callable[[], int],
        then: Callable[[TrackedContainer], None],
        now: float,
    ) -> None:
        """`work` returns what the file holds afterwards. `then` is called whether it succeeds or not."""
        file_state.doubt(value)
        file_state.writing = True
        if not file_state.failures:
            file_state.written_at = now
        self._queue.submit(
            work, partial(self._done, container, file_state, file_state.epoch, container.started, then)
        )

    def _done(
        self,
        container: TrackedContainer,
        file_state: CpusetFileState,
        epoch: int,
        had_started: bool,
        then: Callable[[TrackedContainer], None],
        result: int | Exception,
    ) -> None:
        file_state.writing = False
        if isinstance(result, int):
            self._succeeded(container, file_state, result if file_state.epoch == epoch else None)
        elif container.gone:
            pass
        elif not isinstance(result, Absent | NoController):
            self._failed(container, file_state, result)
        elif had_started:
            self._missing(container, result)
        else:
            container.awaits_cgroup = not container.started
        then(container)

    def _succeeded(self, container: TrackedContainer, file_state: CpusetFileState, value: int | None) -> None:
        if value is not None:
            file_state.learn(value)
        if file_state.failures:
            file_state.failures = 0
            container.warnings_by_topic.pop(self._name, None)
            log.info("cgroup write succeeded on retry", container=container.spec.path, file=self._name)

    def _failed(self, container: TrackedContainer, file_state: CpusetFileState, error: Exception) -> None:
        cause = describe_error(error)
        if not file_state.failures:
            log.warning("cgroup write failed", container=container.spec.path, file=self._name, cause=cause)
        self._metrics.count_write_failures()
        container.warnings_by_topic[self._name] = f"{self._name} could not be written ({cause}); trying again"
        delay = min(FIRST_RETRY_SECONDS * 2 ** min(file_state.failures, 16), LAST_RETRY_SECONDS)
        file_state.failures += 1
        file_state.retry_at = self._clock.now() + delay


def describe_error(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or repr(error)
