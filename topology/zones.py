"""Turn groups of CPUs into numbered zones, keeping the numbers that they had before."""

from collections.abc import Iterable, Mapping

from topology.cpuset import CpuSet, lowest
from topology.machine import Level, Machine, MemoryNode, Zone


def build_zones(
    cpus: CpuSet,
    groups: Mapping[Level, Iterable[CpuSet]],
    nodes: Mapping[int, MemoryNode],
    previous: Machine | None = None,
) -> tuple[dict[Level, tuple[Zone, ...]], tuple[Zone, ...]]:
    """Return the zones of each level, and the zones of `previous` that lost CPUs, with those CPUs.

    The groups of one level must be disjoint.
    """
    zones = {level: () for level in Level} | {
        Level.MACHINE: (Zone(Level.MACHINE, 0, cpus),),
        Level.NUMA: tuple(Zone(Level.NUMA, n, nodes[n].cpus) for n in sorted(nodes) if nodes[n].cpus),
    }
    offline: list[Zone] = []
    for level in Level:
        if level in groups:
            known = _known_zones(previous, level)
            zones[level] = _number(level, [group & cpus for group in groups[level]], known)
            offline += (Zone(level, i, had & ~cpus) for i, had in sorted(known.items()) if had & ~cpus)
    return zones, tuple(offline)


def _known_zones(previous: Machine | None, level: Level) -> dict[int, CpuSet]:
    known: dict[int, CpuSet] = {}
    for zone in (*previous.zones[level], *previous.offline) if previous else ():
        if zone.level is level:
            known[zone.index] = known.get(zone.index, 0) | zone.cpus
    return known


def _number(level: Level, groups: list[CpuSet], known: Mapping[int, CpuSet]) -> tuple[Zone, ...]:
    unclaimed = dict(known)
    unused = max(known, default=-1) + 1
    zones = []
    for group in sorted(filter(None, groups), key=lowest):
        index = next((index for index, had in unclaimed.items() if had & group), None)
        if index is None:
            index, unused = unused, unused + 1
        unclaimed.pop(index, None)
        zones.append(Zone(level, index, group))
    return tuple(sorted(zones, key=lambda zone: zone.index))
