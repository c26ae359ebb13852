"""Reads cgroups back, at each start and on a timer, so that drift is found."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from agent.daemon.lanes import Lane
from agent.daemon.resident import Resident
from cgroups.cgroup import Cgroup
from topology.cpuset import CpuSet, NodeSet

THOROUGH_EVERY = 12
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

    def inspect(self, resident: Resident) -> None:
        if resident in self._reading:
            self._again.add(resident)
        else:
            self._submit(resident, thorough=True)

    def sweep(self, residents: Iterable[Resident]) -> None:
        self._sweeps += 1
        for turn, resident in enumerate(residents, self._sweeps):
            if resident not in self._reading:
                changed = self._verified.get(resident) != _epoch(resident)
                amiss = "effective" in resident.troubles
                self._submit(resident, changed or amiss or turn % THOROUGH_EVERY == 0)

    def forget(self, resident: Resident) -> None:
        self._verified.pop(resident, None)

    def _submit(self, resident: Resident, thorough: bool) -> None:
        if resident.cgroup and not (resident.cpus.writing or resident.mems.writing):
            self._reading.add(resident)
            work = partial(_read_thoroughly if thorough else _read, resident.cgroup)
            self._lane.submit(
                work, partial(self._done, resident, _epoch(resident), resident.started, thorough)
            )

    def _done(
        self, resident: Resident, epoch: int, had_started: bool, thorough: bool, result: Reading | Exception
    ) -> None:
        self._reading.discard(resident)
        again = resident in self._again
        self._again.discard(resident)
        if resident.gone:
            return
        if again:
            self._submit(resident, thorough=True)
        elif isinstance(result, Exception):
            if had_started:
                self._unread(resident, result)
        elif epoch == _epoch(resident):
            if thorough:
                self._verified[resident] = epoch
            self._read(resident, result)


def _epoch(resident: Resident) -> int:
    return resident.cpus.epoch + resident.mems.epoch


def _read(cgroup: Cgroup) -> Reading:
    return Reading(cgroup.cpus(), cgroup.mems())


def _read_thoroughly(cgroup: Cgroup) -> Reading:
    cgroup.forget_layout()
    return Reading(cgroup.cpus(), cgroup.mems(), cgroup.effective_cpus(), cgroup.effective_mems())
