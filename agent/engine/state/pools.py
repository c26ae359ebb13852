"""The sets of CPUs that containers share, and which of those CPUs a grant could take."""

from collections.abc import Callable, Iterable
from math import inf
from typing import NamedTuple

from agent.engine.zones.layout import Layout
from topology.cpuset import CpuSet

SHARED = "shared"
RESERVED = "reserved"


class Pool:
    __slots__ = ("_cpus", "_limit", "name")

    def __init__(self, name: str, limit: CpuSet) -> None:
        self.name = name
        self._limit = limit
        """The CPUs that it may ever have."""
        self._cpus = limit
        """Those that it has now, because nobody holds them."""

    def span_in(self, area: CpuSet = -1) -> CpuSet:
        """Return the span of a member with this home: the CPUs that it uses whenever they are free."""
        return area & self._limit

    def cpus_in(self, area: CpuSet = -1) -> CpuSet:
        return area & self._cpus

    def count_in(self, area: CpuSet = -1) -> int:
        return (area & self._cpus).bit_count()


class Pools:
    """Unless `reserved.strict` is set, the reserved CPUs are in both."""

    def __init__(self, layout: Layout) -> None:
        self.shared = Pool(SHARED, layout.ordinary)
        self.reserved = Pool(RESERVED, layout.reserved)
        self.by_name = {SHARED: self.shared, RESERVED: self.reserved}
        self._limit = self._cpus = layout.ordinary | layout.reserved
        self._unreserved = layout.unreserved()

    def note_held(self, held: CpuSet) -> None:
        """These CPUs, and no others, are now exclusive or parked."""
        self._cpus = self._limit & ~held
        self.shared._cpus = self.shared._limit & ~held

    def cpus_in(self, area: CpuSet = -1) -> CpuSet:
        """Return the CPUs that any pool has there now."""
        return area & self._cpus

    def count_in(self, area: CpuSet = -1) -> int:
        return (area & self._cpus).bit_count()

    def grantable_in(self, area: CpuSet = -1) -> CpuSet:
        """Return the shared CPUs there that are not reserved. The members may still need some of them."""
        return area & self._cpus & self._unreserved


class Margin(NamedTuple):
    """How much one set of shared CPUs has beyond the needs of the containers that run only there."""

    cpus: CpuSet
    room: int
    """In thousandths of a CPU."""
    spare: int
    """In whole CPUs."""


def sparable(
    free: CpuSet,
    margins: Iterable[Margin],
    withhold: Callable[[CpuSet, int], CpuSet],
    *,
    need: float = inf,
    in_whole_cores: Callable[[CpuSet], CpuSet] | None = None,
) -> CpuSet:
    """Return those of the `free` CPUs of which any `need` can be granted within every margin.

    `withhold` chooses so many of some CPUs to stay shared.
    """
    for cpus, _, spare in margins:
        # With whole cores, a grant can take more CPUs than it needs.
        if spare < need or in_whole_cores:
            part = free & cpus
            if (excess := part.bit_count() - spare) > 0 and (part != free or spare < need):
                free &= ~withhold(part, excess)
                free = in_whole_cores(free) if in_whole_cores else free
    return free
