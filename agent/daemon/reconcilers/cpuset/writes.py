"""One write to a cpuset file, and what is known of the file's value during and after it."""

from collections.abc import Callable
from functools import partial

from agent.daemon.containers.container import CpusetFileState, TrackedContainer
from agent.daemon.reconcilers.retry import RetriedWrites
from cgroups.errors import Absent, NoController


class CpusetWrites:
    def __init__(
        self,
        writes: RetriedWrites,
        missing: Callable[[TrackedContainer, OSError], None],
        finished: Callable[[], None] | None = None,
    ) -> None:
        """`missing` is called if a started container has no cgroup, or no such file.

        `finished` is called after each write, once its sender has heard of it.
        """
        self._writes = writes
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
        """`work` returns what the file holds afterwards. `then` is called whether it succeeds or not."""
        file_state.doubt(value)
        done = partial(self._done, container, file_state, file_state.epoch, container.started, then)
        self._writes.send(file_state, work, done, container)

    def _done(
        self,
        container: TrackedContainer,
        file_state: CpusetFileState,
        epoch: int,
        had_started: bool,
        then: Callable[[TrackedContainer], None],
        result: int | Exception,
    ) -> None:
        if isinstance(result, int):
            if file_state.epoch == epoch:
                file_state.learn(result)
        elif isinstance(result, Absent | NoController) and not container.gone:
            if had_started:
                self._missing(container, result)
            else:
                container.awaits_cgroup = not container.started
        then(container)
        if self._finished:
            self._finished()
