"""Brings cpuset.mems to what is wanted. Dropping a node migrates pages, so those go one at a time."""

from collections.abc import Callable
from functools import partial

from agent.daemon.containers.container import Resident
from agent.daemon.reconcilers.retry import Writes
from agent.daemon.system.clock import Alarm, Clock
from cgroups.cgroup import Cgroup
from topology.cpuset import NodeSet

RECONSIDER_SECONDS = 1.0


class MemoryWriter:
    def __init__(self, writes: Writes, clock: Clock, too_large: Callable[[Resident, NodeSet], None]) -> None:
        self.online: NodeSet = 0
        self.migrate_limit = 0
        """Bytes."""
        self._writes = writes
        self._clock = clock
        self._too_large = too_large
        self._alarm = Alarm(clock, self._advance)
        self._pending: dict[str, Resident] = {}
        self._migrating = False

    def consider(self, resident: Resident) -> None:
        """Call after any change to what it wants or holds."""
        wanted = resident.want.mems
        if wanted is None or not resident.writable or resident.mems.holds(wanted, self.online):
            self._pending.pop(resident.id, None)
        else:
            self._pending[resident.id] = resident
            self._alarm.soon()

    def is_pending(self, resident: Resident) -> bool:
        return resident.id in self._pending

    def is_idle(self) -> bool:
        return not self._pending

    def _advance(self) -> None:
        now = self._clock.now()
        for resident in self._pending.values():
            if resident.mems.retry_at > now:
                self._alarm.within(resident.mems.retry_at - now)
            elif not resident.mems.writing:
                self._step(resident, now)

    def _step(self, resident: Resident, now: float) -> None:
        assert resident.cgroup and resident.want.mems
        wanted, holding = resident.want.mems, resident.mems
        held = holding.held & self.online
        if held & ~wanted and not self._migrating:
            self._migrating = True
            work = partial(_migrate, resident.cgroup, wanted, self.online, self.migrate_limit)
            self._writes.send(resident, holding, wanted, work, partial(self._migrated, wanted), now)
        elif wanted & ~held or not held & ~wanted:
            # Adding nodes moves no page, and a container that is running out must not wait its turn.
            work = partial(_widen, resident.cgroup, wanted, self.online)
            self._writes.send(resident, holding, wanted, work, self._written, now)

    def _migrated(self, wanted: NodeSet, resident: Resident) -> None:
        self._migrating = False
        self._alarm.soon()
        holding = resident.mems
        if holding.sure and holding.held != wanted and resident.want.mems == wanted and not resident.gone:
            self._too_large(resident, holding.held & self.online)
            if resident.want.mems == wanted:
                holding.retry_at = self._clock.now() + RECONSIDER_SECONDS
        self._written(resident)

    def _written(self, resident: Resident) -> None:
        if not resident.gone:
            self.consider(resident)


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
