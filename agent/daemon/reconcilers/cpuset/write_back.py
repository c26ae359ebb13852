"""Reads a cpuset file as soon as another program has written it, as systemd does after a reload."""

from collections.abc import Callable
from functools import partial

import structlog

from agent.daemon.containers.container import UNTOUCHED, CpusetFileState, TrackedContainer
from agent.daemon.reconcilers.base import Services
from agent.daemon.system.clock import Alarm
from cgroups.cgroup import Cgroup

CPUS, MEMS = "cpuset.cpus", "cpuset.mems"
RETRY_SECONDS = 0.005
REPORT_SECONDS = 1.0
"""systemd writes hundreds of cgroups together, and a line in the log for each would delay their repair."""

log = structlog.get_logger()


class WriteBackWatcher:
    def __init__(
        self, services: Services, found: Callable[[TrackedContainer, CpusetFileState, int], bool]
    ) -> None:
        """`found` gets what a file holds, and tells whether that needs a repair."""
        self._services = services
        self._found = found
        self._watched: set[TrackedContainer] = set()
        self._unread: dict[tuple[TrackedContainer, str], None] = {}
        self._read_alarm = Alarm(services.clock, self._read_all)
        self._repairs = 0
        self._report_alarm = Alarm(services.clock, self._report)

    def consider(self, container: TrackedContainer) -> None:
        """Call after any change to the container, except to its shared CPUs."""
        cgroup, watches = container.cgroup, self._services.watches
        # A watch begins with a read, so it can wait until the start is over.
        wanted = container.running and container.writable and container.desired != UNTOUCHED
        if cgroup is None or wanted == (container in self._watched):
            return
        if not wanted:
            self._watched.remove(container)
            for name in (CPUS, MEMS):
                watches.forget(cgroup.parts, name)
        elif self._services.tree.belongs_to_systemd(cgroup.parts):
            self._watched.add(container)
            for name in (CPUS, MEMS):
                watches.watch(cgroup.parts, name, partial(self._written, container, name))

    def _written(self, container: TrackedContainer, name: str) -> None:
        self._unread[container, name] = None
        self._read_alarm.soon()

    def _read_later(self, container: TrackedContainer, name: str) -> None:
        self._unread[container, name] = None
        self._read_alarm.within(RETRY_SECONDS)

    def _read_all(self) -> None:
        unread, self._unread = self._unread, {}
        for container, name in unread:
            if container in self._watched:
                self._read(container, name)

    def _read(self, container: TrackedContainer, name: str) -> None:
        assert container.cgroup
        file_state, read = (container.cpus, Cgroup.cpus) if name == CPUS else (container.mems, Cgroup.mems)
        if file_state.writing:
            # Nobody knows which of the two writes came last.
            self._read_later(container, name)
        else:
            done = partial(self._was_read, container, name, file_state, file_state.epoch)
            self._services.queues.cpus.submit(partial(read, container.cgroup), done)

    def _was_read(
        self,
        container: TrackedContainer,
        name: str,
        file_state: CpusetFileState,
        epoch: int,
        value: int | Exception,
    ) -> None:
        if isinstance(value, Exception) or container not in self._watched:
            # The drift check deals with a cgroup that cannot be read.
            return
        if file_state.epoch != epoch:
            self._read_later(container, name)
        elif self._found(container, file_state, value):
            self._repairs += 1
            self._report_alarm.within(REPORT_SECONDS)

    def _report(self) -> None:
        log.info("repaired cpusets that systemd or another program overwrote", files=self._repairs)
        self._repairs = 0
