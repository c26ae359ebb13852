"""Where a container must be to meet a soft rule towards another, and where it is nearer or farther."""

from bisect import bisect_left
from itertools import accumulate
from typing import NamedTuple

from agent.engine.nearness.distance import farthest, widening
from agent.engine.state.container import ContainerState
from agent.engine.zones.domains import Domains
from agent.engine.zones.layout import Layout
from agent.rules.model import EVERY_LEVEL, NEAR_LEVEL
from topology.cpuset import CpuSet, union
from topology.machine import Level


class Enclosure(NamedTuple):
    """An affinity, seen from a container that needs several domains: they should include its partner's."""

    level: Domains
    partner: CpuSet
    most: int
    """The fewest domains that hold the container."""

    def is_met(self, cpus: CpuSet) -> bool:
        return len(self.level.split(cpus)) <= self.most and not self.partner & ~self.level.cover(cpus)


class Pull(NamedTuple):
    inside: list[CpuSet]
    """The rule's weight is divided among these. It is met for each that holds all the container's CPUs."""
    enclosure: Enclosure | None
    """Takes the place of `inside`."""
    nearer: list[CpuSet]
    """The more of these hold the container, the better, whether the rule is met or not."""

    def is_met(self, cpus: CpuSet) -> bool:
        return self.enclosure.is_met(cpus) if self.enclosure else not any(cpus & ~x for x in self.inside)


def levels_of(layout: Layout, key: str) -> tuple[Domains, ...]:
    return layout.all_grades or (layout.near,) if key == EVERY_LEVEL else (layout.domains_for(key),)


def fewest_domains(layout: Layout, level: Domains, cpus: int, usable: CpuSet) -> int:
    """Count the domains that so many CPUs need on an empty machine."""
    totals = layout.cached(_running_totals, level, usable)
    return min(bisect_left(totals, cpus) + 1, len(totals))


def _running_totals(_: Layout, level: Domains, usable: CpuSet) -> list[int]:
    return list(accumulate(sorted(((x & usable).bit_count() for x in level.domains), reverse=True)))


def pair_is_met(
    layout: Layout, owner: ContainerState, target: ContainerState, key: str, attracts: bool
) -> bool:
    if attracts:
        return attraction(layout, key, target.footprint, target.width, owner.width).is_met(owner.footprint)
    return repulsion(layout, key, target.footprint).is_met(owner.footprint)


def repulsion(layout: Layout, key: str, other: CpuSet) -> Pull:
    return layout.cached(_repulsion, key, other)


def _repulsion(layout: Layout, key: str, other: CpuSet) -> Pull:
    # On a chip with one cache, clusters and cores are all that there is to be far in.
    grades = layout.grades or layout.all_grades if key == NEAR_LEVEL else ()
    return Pull([~x.cover(other) for x in levels_of(layout, key)], None, [~x.cover(other) for x in grades])


def attraction(layout: Layout, key: str, other: CpuSet, other_width: int, width: int) -> Pull:
    """The smaller one lies inside the domains of the larger, and the larger in the fewest that hold it."""
    return layout.cached(_attraction, key, other, other_width, width)


def _attraction(layout: Layout, key: str, other: CpuSet, other_width: int, width: int) -> Pull:
    level = layout.domains_for(key)
    theirs, own = (fewest_domains(layout, level, x, layout.unreserved()) for x in (other_width, width))
    cover = level.cover(other)
    nearer = _nearer_sets(layout, other) if key == NEAR_LEVEL or key in Level.__members__.values() else []
    if key != NEAR_LEVEL:
        # The rule names its level, so it cares for distance only where it cannot be met.
        nearer = [x for x in nearer if x | cover == x]
    if other & ~cover:
        return Pull([0], None, nearer)
    if own > theirs:
        return Pull([], Enclosure(level, other, own), nearer)
    return Pull([cover if len(level.split(other)) <= theirs else 0], None, nearer)


def _nearer_sets(layout: Layout, other: CpuSet) -> list[CpuSet]:
    sets = [grade.holder(other) for grade in layout.grades or layout.above_cores]
    own = layout.near.split(other)
    if len(own) > 1:
        rings = widening(layout, union(own))
    else:
        # Both partners must see the same gain in a move, so each node counts with its farthest CPU.
        nodes = layout.nodes
        distances = {x: farthest(layout, x, nodes.cover(other)).distance for x in nodes.domains}
        rings = [
            union(x for x in distances if distances[x] <= most) for most in layout.cached(_node_distances)
        ]
    return sets + [x for x in dict.fromkeys(rings) if x not in sets and x != layout.cpus]


def _node_distances(layout: Layout) -> list[int]:
    nodes = layout.nodes.domains
    return sorted({farthest(layout, a, b).distance for a in nodes for b in nodes})
