"""Notices containers that hold CPUs and do not start. The runtime reports no failed start."""

from collections.abc import Callable

from agent.config.model import Settings
from agent.daemon.containers.container import TrackedContainer
from agent.daemon.system.clock import Alarm, Clock
from topology.machine import Machine

START_SECONDS = 3.0


class LateStartMonitor:
    def __init__(self, clock: Clock, is_late: Callable[[TrackedContainer], None]) -> None:
        self._clock = clock
        self._is_late = is_late
        self._alarm = Alarm(clock, self._check)
        self._due: dict[TrackedContainer, float] = {}

    def configure(self, machine: Machine, settings: Settings, active: bool) -> None: ...

    def container_changed(self, container: TrackedContainer) -> None:
        if container.started or container.gone or not container.held_cpus:
            self._due.pop(container, None)
        elif container not in self._due:
            self._due[container] = self._clock.now() + START_SECONDS
            self._alarm.within(START_SECONDS)

    def _check(self) -> None:
        for container, due_at in list(self._due.items()):
            if (left := due_at - self._clock.now()) > 0:
                self._alarm.within(left)
                return
            self._due.pop(container, None)
            if not (container.started or container.gone):
                self._is_late(container)
