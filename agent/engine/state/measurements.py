"""What the engine keeps of the measurements. Each observation replaces it whole."""

from dataclasses import dataclass, field
from typing import NamedTuple

from topology.cpuset import CpuSet, members


class Waits(NamedTuple):
    footprint: CpuSet
    """Where the container was."""
    samples: tuple[float, ...]
    """Its latest waits, oldest first, each from an interval that it spent wholly there."""


@dataclass(frozen=True, slots=True)
class Measurements:
    count: int = 0
    """How many observations there have been."""
    wants: dict[str, int] = field(default_factory=dict)
    """By container id, the thousandths of a CPU that it would use if it never waited. Smoothed."""
    waits: dict[str, Waits] = field(default_factory=dict)
    """Kept only for the strategy `contention`."""
    waiters: tuple[str, ...] = ()
    """Those with a home whose samples all reach that strategy's threshold."""
    busy: dict[int, float] = field(default_factory=dict)
    """By CPU, from 0 to 1. Idle ones are left out."""
    home_waits: dict[CpuSet, float] = field(default_factory=dict)
    """For each home, the longest wait of a container there."""
    population: dict[CpuSet, int] = field(default_factory=dict)
    """For each near domain, how many measured containers were in it."""
    mean_want: float = 0.0
    """Of those, in CPUs."""
    _zones: dict[CpuSet, tuple[float, float | None]] = field(default_factory=dict)

    def __deepcopy__(self, memo: object) -> "Measurements":
        return self

    def of_zone(self, cpus: CpuSet) -> tuple[float, float | None]:
        """Return the mean load of these CPUs, and the longest wait in a home that touches them."""
        if cpus not in self._zones:
            load = sum(self.busy.get(cpu, 0.0) for cpu in members(cpus)) / (cpus.bit_count() or 1)
            wait = max((wait for home, wait in self.home_waits.items() if home & cpus), default=None)
            self._zones[cpus] = load, wait
        return self._zones[cpus]
