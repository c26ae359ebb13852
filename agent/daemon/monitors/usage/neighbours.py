"""Finds the busiest containers on some CPUs, their cores and their L3 caches."""

from collections import Counter
from collections.abc import Mapping
from heapq import nsmallest
from typing import NamedTuple

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.monitors.usage.container_meter import Sample
from agent.engine.report import Neighbour
from topology.cpuset import CpuSet, union
from topology.machine import Level, Machine

MOST_NEIGHBOURS = 3
LEAST_USE = 10
"""Thousandths of a CPU."""
_SHARES = ("cpus", "cores", "l3")


class Sharers(NamedTuple):
    """The use of the other containers that may run on a container's CPUs, in thousandths of a CPU."""

    busiest: int
    total: int


class Neighbours:
    """Most containers have one of a few cpusets, so the work is done by cpuset and not by pair."""

    def __init__(self, samples: Mapping[TrackedContainer, Sample], machine: Machine) -> None:
        self._machine = machine
        self._found: dict[CpuSet, list[tuple[TrackedContainer, Neighbour]]] = {}
        self._busiest: dict[CpuSet, list[tuple[TrackedContainer, int]]] = {}
        self._use: Counter[CpuSet] = Counter()
        self._use_around: dict[CpuSet, int] = {}
        for container, sample in sorted(samples.items(), key=lambda item: -item[1].cpu_use):
            self._use[sample.cpus] += sample.cpu_use
            if sample.cpu_use < LEAST_USE:
                continue
            # One more than is listed, since it may be the container that asks.
            if len(group := self._busiest.setdefault(sample.cpus, [])) <= MOST_NEIGHBOURS:
                group.append((container, sample.cpu_use))

    def of(self, container: TrackedContainer, cpus: CpuSet) -> tuple[Neighbour, ...]:
        """Return the closest first; among those, the one that has the most use in the shared place."""
        if cpus not in self._found:
            self._found[cpus] = self._find(cpus)
        return tuple(each for other, each in self._found[cpus] if other is not container)[:MOST_NEIGHBOURS]

    def sharers(self, container: TrackedContainer, sample: Sample) -> Sharers:
        cpus = sample.cpus
        if cpus not in self._use_around:
            self._use_around[cpus] = sum(use for theirs, use in self._use.items() if theirs & cpus)
        busiest = max((x.cpu_use for x in self.of(container, cpus) if x.shares == "cpus"), default=0)
        return Sharers(busiest, self._use_around[cpus] - sample.cpu_use)

    def _find(self, cpus: CpuSet) -> list[tuple[TrackedContainer, Neighbour]]:
        ranked: list[tuple[int, float, TrackedContainer, int]] = []
        seen: CpuSet = 0
        for closeness, level in enumerate((None, Level.CORE, Level.L3)):
            place = union(x.cpus for x in self._machine.zones[level] if x.cpus & cpus) if level else cpus
            for theirs, group in self._busiest.items():
                if theirs & place and not theirs & seen:
                    part = (theirs & place).bit_count() / theirs.bit_count()
                    ranked += ((closeness, -use * part, other, use) for other, use in group)
            seen |= place
            if len(ranked) > MOST_NEIGHBOURS:
                break
        return [
            (
                other,
                Neighbour(other.spec.pod.namespace, other.spec.pod.name, other.spec.name, _SHARES[i], use),
            )
            for i, _, other, use in nsmallest(MOST_NEIGHBOURS + 1, ranked, key=lambda each: each[:2])
        ]
