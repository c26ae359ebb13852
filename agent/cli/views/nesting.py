"""A machine's zones as a tree, by which contains which. Real machines do not always nest them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from topology.cpuset import CpuSet, lowest, union
from topology.machine import Level, Machine, MemoryNode, Zone


class _Piece(NamedTuple):
    zone: Zone
    cpus: CpuSet


@dataclass(frozen=True, slots=True)
class Branch:
    """The zones that have the same CPUs. One that straddles others has a part in several branches."""

    cpus: CpuSet
    zones: tuple[Zone, ...]
    children: tuple["Branch", ...]

    @property
    def loose(self) -> CpuSet:
        """The CPUs that are in none of its children."""
        return self.cpus & ~union(child.cpus for child in self.children)

    @property
    def title(self) -> str:
        return " = ".join(self.name_of(zone) for zone in self.zones) or "machine"

    def name_of(self, zone: Zone) -> str:
        return zone.name if zone.cpus == self.cpus else f"part of {zone.name}"

    def zone(self, level: Level) -> Zone | None:
        return next((zone for zone in self.zones if zone.level is level), None)

    def walk(self) -> Iterator["Branch"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def around(self, cpus: CpuSet) -> "Branch":
        """Return the smallest branch that holds all these CPUs; this one if there are none."""
        inner = next((child for child in self.children if cpus and not cpus & ~child.cpus), None)
        return inner.around(cpus) if inner else self


def nest(machine: Machine, levels: Iterable[Level]) -> Branch:
    """Arrange the zones of these levels. Where two straddle each other, that of the later level is cut."""
    pieces: list[_Piece] = []
    for level in levels:
        borders = {piece.cpus for piece in pieces}
        pieces += [_Piece(zone, part) for zone in machine.zones[level] for part in _cut(zone.cpus, borders)]
    return _branch(machine.cpus, pieces)


def _cut(cpus: CpuSet, borders: set[CpuSet]) -> list[CpuSet]:
    straddled = [border for border in borders if cpus & border not in (0, cpus, border)]
    if not straddled:
        return [cpus]
    widest = max(straddled, key=lambda border: (border.bit_count(), -lowest(border)))
    return _cut(cpus & widest, borders) + _cut(cpus & ~widest, borders)


def _branch(cpus: CpuSet, pieces: list[_Piece]) -> Branch:
    inner: dict[CpuSet, list[_Piece]] = {}
    taken = 0
    for piece in sorted(pieces, key=lambda piece: -piece.cpus.bit_count()):
        if piece.cpus == cpus:
            continue
        if piece.cpus & taken:
            next(held for outer, held in inner.items() if outer & piece.cpus).append(piece)
        else:
            inner[piece.cpus] = [piece]
            taken |= piece.cpus
    zones = tuple(piece.zone for piece in pieces if piece.cpus == cpus)
    return Branch(cpus, zones, tuple(_branch(outer, inner[outer]) for outer in sorted(inner, key=lowest)))


def _division(machine: Machine, level: Level) -> set[CpuSet]:
    return {zone.cpus for zone in machine.zones[level]}


def telling_levels(machine: Machine) -> list[Level]:
    """Return the levels below the machine, less dies and clusters that only repeat other zones."""
    repeated = {
        Level.MACHINE: (Level.MACHINE,),
        Level.DIE: (Level.SOCKET, Level.CORE),
        Level.CLUSTER: (Level.SOCKET, Level.DIE, Level.NUMA, Level.L3, Level.CORE),
    }
    return [
        level
        for level in Level
        if _division(machine, level).difference(*(_division(machine, by) for by in repeated.get(level, ())))
    ]


def floor_plan(machine: Machine, levels: Iterable[Level]) -> Branch:
    """Nest the zones that are worth a box on a map, where cores are drawn anyway."""
    cores = _division(machine, Level.CORE)
    boxed = [level for level in levels if level is Level.NUMA or not _division(machine, level) <= cores]
    return nest(machine, boxed)


def cores_among(machine: Machine, cpus: CpuSet) -> list[CpuSet]:
    return sorted((core.cpus & cpus for core in machine.zones[Level.CORE] if core.cpus & cpus), key=lowest)


def nearest_cpus(machine: Machine, node: MemoryNode) -> CpuSet:
    """Return a node's CPUs, or else those of the nearest nodes that have some; 0 if that is not known."""
    if node.cpus:
        return node.cpus
    reach = {
        other.cpus: node.distances[other.id]
        for other in machine.nodes.values()
        if other.cpus and other.id in node.distances
    }
    return union(cpus for cpus, distance in reach.items() if distance == min(reach.values()))
