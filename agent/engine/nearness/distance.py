"""The machine's CPUs in order of their distance from some of them."""

from collections import defaultdict
from typing import NamedTuple

from agent.engine.state.wording import count_of
from agent.engine.zones.layout import Layout
from topology.cpuset import CpuSet, union
from topology.machine import Level

# The kernel's node distance decides. Where it is equal, the same socket is nearer.
_NODE_STEP = 1024


class Ring(NamedTuple):
    """All CPUs at one distance."""

    distance: int
    cpus: CpuSet
    words: str


def rings(layout: Layout, origin: CpuSet) -> tuple[Ring, ...]:
    """Group all CPUs by their distance to the nearest CPU of `origin`. The first ring is `origin` itself."""
    return layout.cached(_rings, origin & layout.cpus)


def _rings(layout: Layout, origin: CpuSet) -> tuple[Ring, ...]:
    sources = _places(layout, origin)
    found: defaultdict[tuple[int, bool], CpuSet] = defaultdict(int)
    if sources:
        for place in _places(layout, layout.cpus & ~origin):
            found[min(_between(layout, place, source) for source in sources)] |= place
    steps = sorted({0, *(nodes for nodes, _ in found)})
    own = "same NUMA node" if layout.nodes.holder(origin) else "its own NUMA nodes"
    return (
        Ring(0, origin, own),
        *(
            Ring(1 + nodes * _NODE_STEP + far, cpus, _words(steps.index(nodes), far))
            for (nodes, far), cpus in sorted(found.items())
        ),
    )


def _places(layout: Layout, cpus: CpuSet) -> list[CpuSet]:
    """Split CPUs by node and socket. Either can hold several of the other."""
    return [
        cpus & node & socket
        for node in layout.nodes.split(cpus)
        for socket in layout.sockets.split(cpus & node)
    ]


def _between(layout: Layout, a: CpuSet, b: CpuSet) -> tuple[int, bool]:
    other_socket = not layout.sockets.cover(a) & b
    if layout.nodes.cover(a) & b:
        return 0, other_socket
    return max(layout.distance(a, b) - layout.distance(a, a), 1), other_socket


def _words(steps: int, other_socket: bool) -> str:
    if not steps:
        return "same NUMA node" + ", other socket" * other_socket
    return f"{'other' if other_socket else 'same'} socket, {count_of(steps, 'node')} away"


def widening(layout: Layout, origin: CpuSet) -> list[CpuSet]:
    """List the sets that grow from `origin` to the whole machine, a ring at a time."""
    sets = [0]
    for ring in rings(layout, origin):
        sets.append(sets[-1] | ring.cpus)
    return sets[1:]


def farthest(layout: Layout, cpus: CpuSet, origin: CpuSet) -> Ring:
    found = rings(layout, origin)
    return next((ring for ring in reversed(found) if ring.cpus & cpus), found[0])


def nearest(layout: Layout, cpus: CpuSet, origin: CpuSet) -> Ring:
    found = rings(layout, origin)
    return next((ring for ring in found if ring.cpus & cpus), found[0])


def spread_words(layout: Layout, cpus: CpuSet, origin: CpuSet) -> str:
    """Say how far these CPUs are from `origin`, with a count for each distance if they differ."""
    parts = [
        (ring.words, (ring.cpus & cpus).bit_count()) for ring in rings(layout, origin) if ring.cpus & cpus
    ]
    if len(parts) == 1:
        return parts[0][0]
    return "; ".join(f"{words} ({count_of(count, 'CPU')})" for words, count in parts)


def gap_words(layout: Layout, cpus: CpuSet, others: set[CpuSet], *, closest: bool) -> str:
    """Say how far a container is from the closest of some others, or else from the farthest."""
    if closest:
        if layout.cores.cover(cpus) & union(others):
            return "same core"
        ring = nearest(layout, union(others), layout.cells.cover(cpus))
    else:
        own = layout.cells.cover(cpus)
        # A small container inside the zones of a large one is next to it.
        ring = max(
            min(farthest(layout, own, other), farthest(layout, other, own))
            for other in set(map(layout.cells.cover, others))
        )
    if ring.distance:
        return ring.words
    return "same L3 cache" if layout.machine.zones[Level.L3] else "same NUMA node"
