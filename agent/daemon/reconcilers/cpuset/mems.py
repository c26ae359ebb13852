"""Writes cpuset.mems. A write that drops a node migrates pages, so only one of those runs at a time."""

from collections.abc import Callable
from functools import partial

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.reconcilers.cpuset.writes import CpusetWrites
from agent.daemon.system.clock import Alarm, Clock
from cgroups.cgroup import Cgroup
from topology.cpuset import NodeSet

RECONSIDER_SECONDS = 1.0


class MemoryWriter:
    def __init__(
        self, writes: CpusetWrites, clock: Clock, too_large: Callable[[TrackedContainer, NodeSet], None]
    ) -> None:
        self.online: NodeSet = 0
        self.migrate_limit = 0
        """Bytes."""
        self._writes = writes
        self._clock = clock
        self._too_large = too_large
        self._alarm = Alarm(clock, self._advance)
        self._pending: dict[str, TrackedContainer] = {}
        self._migrating = False

    def consider(self, container: TrackedContainer) -> None:
        """Call after any change to what it wants or holds."""
        wanted = container.desired.mems
        if wanted is None or not container.writable or container.mems.holds(wanted, self.online):
            self._pending.pop(container.id, None)
        else:
            self._pending[container.id] = container
            self._alarm.soon()

    def is_pending(self, container: TrackedContainer) -> bool:
        return container.id in self._pending

    def is_idle(self) -> bool:
        return not self._pending

    def _advance(self) -> None:
        now = self._clock.now()
        for container in self._pending.values():
            if container.mems.retry_at > now:
                self._alarm.within(container.mems.retry_at - now)
            elif not container.mems.writing:
                self._step(container)

    def _step(self, container: TrackedContainer) -> None:
        assert container.cgroup and container.desired.mems
        wanted, file_state = container.desired.mems, container.mems
        held = file_state.held & self.online
        if held & ~wanted and not self._migrating:
            self._migrating = True
            work = partial(_migrate, container.cgroup, wanted, self.online, self.migrate_limit)
            self._writes.send(container, file_state, wanted, work, partial(self._migrated, wanted))
        elif wanted & ~held or not held & ~wanted:
            # Adding nodes moves no page, and a container that is short of memory must not wait.
            work = partial(_widen, container.cgroup, wanted, self.online)
            self._writes.send(container, file_state, wanted, work, self._written)

    def _migrated(self, wanted: NodeSet, container: TrackedContainer) -> None:
        self._migrating = False
        self._alarm.soon()
        file_state = container.mems
        if (
            file_state.sure
            and file_state.held != wanted
            and container.desired.mems == wanted
            and not container.gone
        ):
            self._too_large(container, file_state.held & self.online)
            if container.desired.mems == wanted:
                file_state.retry_at = self._clock.now() + RECONSIDER_SECONDS
        self._written(container)

    def _written(self, container: TrackedContainer) -> None:
        if not container.gone:
            self.consider(container)


def _widen(cgroup: Cgroup, wanted: NodeSet, online: NodeSet) -> NodeSet:
    held = cgroup.mems()
    return _put(cgroup, held, (held or online) & online | wanted, online)


def _migrate(cgroup: Cgroup, wanted: NodeSet, online: NodeSet, limit: int) -> NodeSet:
    if (cgroup.memory_used() or 0) > limit:
        return _widen(cgroup, wanted, online)
    return _put(cgroup, cgroup.mems(), wanted, online)


def _put(cgroup: Cgroup, held: NodeSet, mems: NodeSet, online: NodeSet) -> NodeSet:
    if (held or online) == mems:
        return held
    cgroup.set_mems(mems)
    return mems
