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
    zones: dict[Level, tuple[Zone, ...]] = {Level.MACHINE: (Zone(Level.MACHINE, 0, cpus),)}
    offline: list[Zone] = []
    for level in list(Level)[1:]:
        known = known_zones(previous, level)
        if level is Level.NUMA:
            zones[level] = tuple(Zone(level, n, nodes[n].cpus) for n in sorted(nodes) if nodes[n].cpus)
        else:
            zones[level] = _number(level, [group & cpus for group in groups[level]], known)
        offline += (Zone(level, index, had & ~cpus) for index, had in sorted(known.items()) if had & ~cpus)
    return zones, tuple(offline)


def known_zones(machine: Machine | None, level: Level) -> dict[int, CpuSet]:
    """Return the CPUs of each zone by index, those that have gone offline included."""
    if machine is None:
        return {}
    known: dict[int, CpuSet] = {}
    for zone in (*machine.zones[level], *machine.offline):
        if zone.level is level:
            known[zone.index] = known.get(zone.index, 0) | zone.cpus
    return known


def _number(level: Level, groups: list[CpuSet], known: Mapping[int, CpuSet]) -> tuple[Zone, ...]:
    unmatched = dict(known)
    unused = max(known, default=-1) + 1
    zones = []
    for group in sorted(filter(None, groups), key=lowest):
        index = next((index for index, had in unmatched.items() if had & group), None)
        if index is None:
            index, unused = unused, unused + 1
        unmatched.pop(index, None)
        zones.append(Zone(level, index, group))
    return tuple(sorted(zones, key=lambda zone: zone.index))
