"""One write to a cpuset file, and what is known of the file's value during and after it."""

from collections.abc import Callable
from functools import partial

import structlog

from agent.daemon.containers.container import CpusetFileState, TrackedContainer
from agent.daemon.reconcilers.base import Services
from agent.daemon.system.jobs import pause_after
from agent.daemon.system.workers import WorkQueue
from agent.text import describe_error
from cgroups.errors import Absent, NoController

log = structlog.get_logger()


class CpusetWrites:
    """The writes to the files of one name. They are not `Jobs`, because their order across files matters."""

    def __init__(
        self,
        name: str,
        queue: WorkQueue,
        services: Services,
        missing: Callable[[TrackedContainer, OSError], None],
        finished: Callable[[], None] | None = None,
    ) -> None:
        """`missing` is called if a started container has no cgroup, or no such file.

        `finished` is called after each write, once its sender has heard of it.
        """
        self._name = name
        self._queue = queue
        self._clock = services.clock
        self._metrics = services.metrics
        self._missing = missing
        self._finished = finished

    def send(
        self,
        container: TrackedContainer,
        file_state: CpusetFileState,
        value: int,
        work: Callable[[], int],
        then: Callable[[TrackedContainer], None],
    ) -> None:
        """Make one attempt. After a failure, the caller makes the next at `file_state.retry_at`.

        `work` returns what the file holds afterwards. `then` is called whether it succeeds or not.
        """
        file_state.doubt(value)
        file_state.writing = True
        if not file_state.failures:
            file_state.written_at = self._clock.now()
        done = partial(self._done, container, file_state, file_state.epoch, container.started, then)
        self._queue.submit(work, done)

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
            if file_state.failures:
                self._recovered(container, file_state)
            if file_state.epoch == epoch:
                file_state.learn(result)
        elif not container.gone:
            if not isinstance(result, Absent | NoController):
                self._failed(container, file_state, describe_error(result))
            elif had_started:
                self._missing(container, result)
            else:
                container.awaits_cgroup = not container.started
        then(container)
        if self._finished:
            self._finished()

    def _recovered(self, container: TrackedContainer, file_state: CpusetFileState) -> None:
        file_state.failures = 0
        container.warnings_by_topic.pop(self._name, None)
        log.info("cgroup write succeeded on retry", container=container.spec.path, file=self._name)

    def _failed(self, container: TrackedContainer, file_state: CpusetFileState, cause: str) -> None:
        container.warnings_by_topic[self._name] = f"{self._name} could not be written ({cause}); trying again"
        if not file_state.failures:
            log.warning("cgroup write failed", container=container.spec.path, file=self._name, cause=cause)
        self._metrics.count_write_failures()
        file_state.failures += 1
        file_state.retry_at = self._clock.now() + pause_after(file_state.failures)
