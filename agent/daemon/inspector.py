"""Reads cgroups back, at each start and on a timer, so that drift is found."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from agent.daemon.lanes import Lane
from agent.daemon.resident import EVERY, Resident
from cgroups.cgroup import Cgroup
from topology.cpuset import CpuSet, NodeSet

MOST_SWEEPS_AT_ONCE = 8
THOROUGH_EVERY = 24
"""Sweeps. In between, the effective sets are read only where something has changed or is amiss."""


class Reading(NamedTuple):
    """Each set is empty where the file is, or was not read."""

    cpus: CpuSet
    mems: NodeSet
    effective_cpus: CpuSet = 0
    effective_mems: NodeSet = 0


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
            self._lane.submit(partial(self._find_suspects, list(residents), self._sweeps), self._swept)

    def forget(self, resident: Resident) -> None:
        self._verified.pop(resident, None)

    def _find_suspects(self, residents: list[Resident], first_turn: int) -> list[Resident]:
        """This runs beside the loop, so it may be wrong about one that is changing; that does no harm."""
        return [
            resident
            for turn, resident in enumerate(residents, first_turn)
            if resident.cgroup
            and resident not in self._glancing
            and (turn % THOROUGH_EVERY == 0 or not self._is_as_verified(resident, resident.cgroup))
        ]

    def _is_as_verified(self, resident: Resident, cgroup: Cgroup) -> bool:
        if self._verified.get(resident) != _epoch(resident) or resident.troubles or resident.detour:
            return False
        self._glancing.add(resident)
        try:
            return (cgroup.cpus() or EVERY, cgroup.mems() or EVERY) == (
                resident.cpus.held,
                resident.mems.held,
            )
        except OSError:
            return False
        finally:
            self._glancing.discard(resident)

    def _swept(self, suspects: list[Resident] | Exception) -> None:
        self._sweeping -= 1
        if isinstance(suspects, Exception):
            raise suspects
        for resident in suspects:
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


def _read_thoroughly(cgroup: Cgroup) -> Reading:
    cgroup.forget_layout()
    return Reading(cgroup.cpus(), cgroup.mems(), cgroup.effective_cpus(), cgroup.effective_mems())
