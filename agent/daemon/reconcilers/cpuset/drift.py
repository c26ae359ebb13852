"""Reads cgroups back, at each start and on a timer, so that drift is found."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from agent.daemon.containers.container import EVERY, Resident
from agent.daemon.system.workers import Lane
from agent.engine.outcomes import Assignment
from cgroups.cgroup import Cgroup
from topology.cpuset import CpuSet, NodeSet

MOST_SWEEPS_AT_ONCE = 8
THOROUGH_EVERY = 60
"""Sweeps. In between, the effective sets are read only where something has changed or is amiss."""


class Reading(NamedTuple):
    """Each set is empty where the file is, or was not read."""

    cpus: CpuSet
    mems: NodeSet
    effective_cpus: CpuSet = 0
    effective_mems: NodeSet = 0


class _Glance(NamedTuple):
    suspects: list[Resident]
    verified: dict[Resident, int]
    """Those written since the last look that hold what they should, with the epoch at which they did."""


class Inspector:
    def __init__(
        self,
        lane: Lane,
        read: Callable[[Resident, Reading], None],
        unread: Callable[[Resident, Exception], None],
    ) -> None:
        """`read` gets only readings that no write or event has overtaken."""
        self._lane = lane
        self._read = read
        self._unread = unread
        self._reading: set[Resident] = set()
        self._again: set[Resident] = set()
        self._verified: dict[Resident, int] = {}
        self._sweeps = 0
        self._sweeping = 0
        self._glancing: set[Resident] = set()
        """Those that a sweep's thread is reading now. If it stalls there, the next sweep goes round them."""

    def inspect(self, resident: Resident) -> None:
        if resident in self._reading:
            self._again.add(resident)
        elif resident.cgroup and not (resident.gone or resident.cpus.writing or resident.mems.writing):
            self._reading.add(resident)
            done = partial(self._done, resident, _epoch(resident), resident.started)
            self._lane.submit(partial(_read_thoroughly, resident.cgroup), done)

    def sweep(self, residents: Iterable[Resident]) -> None:
        """Glance at every cgroup off the loop, and inspect only those that call for it."""
        if self._sweeping < MOST_SWEEPS_AT_ONCE:
            self._sweeps += 1
            self._sweeping += 1
            self._lane.submit(partial(self._glance_at_all, list(residents), self._sweeps), self._swept)

    def forget(self, resident: Resident) -> None:
        self._verified.pop(resident, None)

    def _glance_at_all(self, residents: list[Resident], first_turn: int) -> _Glance:
        """This runs beside the loop, so it may be wrong about one that is changing; that does no harm."""
        glance = _Glance([], {})
        for turn, resident in enumerate(residents, first_turn):
            if resident.cgroup and resident not in self._glancing:
                epoch = _epoch(resident)
                changed = self._verified.get(resident) != epoch
                # Only a third party can change nodes that the runtime would put back as they are.
                spared = resident.stored.mems == resident.mems.held and not resident.want.exclusive
                with_mems = changed or not spared or turn % 2 == 0
                if turn % THOROUGH_EVERY == 0 or not self._looks_right(resident, changed, with_mems):
                    glance.suspects.append(resident)
                elif changed:
                    glance.verified[resident] = epoch
        return glance

    def _looks_right(self, resident: Resident, changed: bool, with_mems: bool) -> bool:
        cgroup, cpus, mems = resident.cgroup, resident.cpus, resident.mems
        assert cgroup
        if resident not in self._verified or resident.troubles or resident.detour or resident.dormant:
            return False
        self._glancing.add(resident)
        try:
            return (
                cpus.sure
                and mems.sure
                and (cgroup.cpus() or EVERY) == cpus.held
                and (not with_mems or (cgroup.mems() or EVERY) == mems.held)
                and not (changed and _is_narrowed(cgroup, resident.want))
            )
        except OSError:
            return False
        finally:
            self._glancing.discard(resident)

    def _swept(self, glance: _Glance | Exception) -> None:
        self._sweeping -= 1
        if isinstance(glance, Exception):
            raise glance
        self._verified.update((each, epoch) for each, epoch in glance.verified.items() if not each.gone)
        for resident in glance.suspects:
            if resident not in self._reading:
                self.inspect(resident)

    def _done(self, resident: Resident, epoch: int, had_started: bool, result: Reading | Exception) -> None:
        self._reading.discard(resident)
        if resident in self._again:
            self._again.remove(resident)
            self.inspect(resident)
        elif resident.gone:
            return
        elif isinstance(result, Exception):
            if had_started:
                self._unread(resident, result)
        elif epoch == _epoch(resident):
            self._verified[resident] = epoch
            self._read(resident, result)


def _epoch(resident: Resident) -> int:
    return resident.cpus.epoch + resident.mems.epoch


def withholds(granted: int, wanted: int | None) -> bool:
    """Whether an effective set lacks some of what was asked for. An empty one says nothing."""
    return bool(granted and wanted and wanted & ~granted)


def _is_narrowed(cgroup: Cgroup, want: Assignment) -> bool:
    return withholds(cgroup.effective_cpus(), want.cpus) or withholds(cgroup.effective_mems(), want.mems)


def _read_thoroughly(cgroup: Cgroup) -> Reading:
    cgroup.forget_layout()
    return Reading(cgroup.cpus(), cgroup.mems(), cgroup.effective_cpus(), cgroup.effective_mems())
