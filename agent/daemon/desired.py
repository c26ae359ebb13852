"""What each container should hold in the present mode. Reconcilers and monitors hear of every change."""

from collections.abc import Sequence

from agent.daemon.containers.container import EVERY, UNTOUCHED, CpusetFileState, TrackedContainer
from agent.daemon.containers.registry import ContainerRegistry
from agent.daemon.monitors.base import Monitor
from agent.daemon.reconcilers.base import Change, NodeConfig
from agent.daemon.reconcilers.group import Reconcilers
from agent.daemon.system.clock import Alarm, Clock
from agent.engine.engine import Engine
from agent.engine.outcomes import Assignment

SLICE = 256
"""Containers."""
SLICE_GAP_SECONDS = 0.002


class DesiredCpusets:
    """The only writer of each container's `desired`. Call `refresh` first."""

    def __init__(
        self,
        engine: Engine,
        registry: ContainerRegistry,
        reconcilers: Reconcilers,
        monitors: Sequence[Monitor],
        clock: Clock,
    ) -> None:
        self._engine = engine
        self._containers = registry.containers
        self._reconcilers = reconcilers
        self._monitors = monitors
        self._stale: list[TrackedContainer] = []
        self._alarm = Alarm(clock, self._refresh_slice)

    def refresh(self, config: NodeConfig, *, in_slices: bool) -> None:
        """Announce every container anew. With `in_slices`, only the engine's changes are sure to come now."""
        self._config, self._places = config, config.mode.places
        self._stale = list(self._containers.values())
        if in_slices and len(self._stale) > SLICE:
            self.take_changes()
            self._alarm.within(SLICE_GAP_SECONDS)
            return
        changes = self._engine.take_changes()
        for container in self._stale:
            self._refresh(container, changes.get(container.id))
        self._stale = []

    def take_changes(self) -> None:
        with_other_shared_cpus = []
        for key, assignment in self._engine.take_changes().items():
            if (container := self._containers.get(key)) is None:
                continue
            before, after = container.desired, self._target(container, assignment)
            if after == before:
                continue
            container.desired = after
            if _differ_only_in_cpus(before, after):
                with_other_shared_cpus.append(container)
            else:
                self.announce(container, Change.DESIRED)
        if with_other_shared_cpus:
            self._reconcilers.shared_cpus_changed(with_other_shared_cpus)

    def set_first(self, container: TrackedContainer, assignment: Assignment) -> None:
        container.desired = self._target(container, assignment)
        self.announce(container, Change.CREATED)

    def announce(self, container: TrackedContainer, change: Change) -> None:
        self._reconcilers.container_changed(container, change)
        for monitor in self._monitors:
            monitor.container_changed(container)

    def _refresh_slice(self) -> None:
        batch, self._stale = self._stale[:SLICE], self._stale[SLICE:]
        if self._stale:
            self._alarm.within(SLICE_GAP_SECONDS)
        for container in batch:
            if not container.gone:
                self._refresh(container, None)

    def _refresh(self, container: TrackedContainer, assignment: Assignment | None) -> None:
        if assignment is None:
            assignment = self._engine.assignment(container.id) if container.id in self._engine else UNTOUCHED
        container.desired = self._target(container, assignment)
        self.announce(container, Change.REFRESHED)

    def _target(self, container: TrackedContainer, assignment: Assignment) -> Assignment:
        config = self._config
        if self._places:
            return Assignment(config.reserved_cpus, None) if container.own else assignment
        if not container.unpinning or config.mode.kubelet_conflict:
            return UNTOUCHED
        cpus = None if _is_unset(container.cpus, container.stored.cpus) else assignment.cpus
        mems = None if _is_unset(container.mems, container.stored.mems) else assignment.mems
        return Assignment(cpus and config.machine.cpus, mems and config.memory_nodes)


def _differ_only_in_cpus(before: Assignment, after: Assignment) -> bool:
    return (
        before.mems == after.mems
        and before.exclusive == after.exclusive
        and before.parked == after.parked
        and before.unthrottled == after.unthrottled
    )


def _is_unset(file_state: CpusetFileState, stored: int) -> bool:
    """An empty cpuset follows its parent through hotplug, which a list of all CPUs would not."""
    return not stored and file_state.sure and file_state.held == EVERY and not file_state.writing
