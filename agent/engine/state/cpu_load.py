"""How the kernel would spread the measured load over the CPUs. A cgroup does not tell its use by CPU."""

from collections.abc import Mapping

from agent.demand.cpus import MILLI
from topology.cpuset import CpuSet


class CpuLoad:
    """A load of 1 keeps a CPU busy. Above 1, work is queued."""

    def __init__(self, groups: list[tuple[float, CpuSet]] | None = None) -> None:
        self.groups = groups or [(0.0, -1)]
        """Disjoint sets of equally loaded CPUs, the least loaded first."""

    def plus(self, wants: Mapping[CpuSet, int]) -> "CpuLoad":
        """Add thousandths of a CPU, by the CPUs that they may use. Those with less choice go first."""
        groups = self.groups
        for cpus in sorted(wants, key=int.bit_count):
            if cpus and wants[cpus] > 0:
                groups = _balanced(groups, cpus, wants[cpus] / MILLI)
        return CpuLoad(groups)

    def mean(self, cpus: CpuSet) -> float:
        return sum(load * (group & cpus).bit_count() for load, group in self.groups) / (cpus.bit_count() or 1)

    def peak(self, cpus: CpuSet) -> float:
        return next((load for load, group in reversed(self.groups) if group & cpus), 0.0)


def _balanced(groups: list[tuple[float, CpuSet]], cpus: CpuSet, work: float) -> list[tuple[float, CpuSet]]:
    """The work goes to the least loaded of these CPUs, until they are as loaded as the next."""
    raised = 0
    for load, group in groups:
        if part := group & cpus:
            if raised and work <= load * raised.bit_count():
                break
            raised, work = raised | part, work + load * part.bit_count()
    rest = [(load, left) for load, group in groups if (left := group & ~raised)]
    return sorted([*rest, (work / raised.bit_count(), raised)])
