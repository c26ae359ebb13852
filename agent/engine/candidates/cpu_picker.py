"""Choose exactly so many CPUs from a free set, in the fewest sockets, nodes, caches and cores."""

from collections.abc import Iterable
from itertools import product

from agent.engine.zones.domains import Zones
from topology.cpuset import CpuSet, first


def pick(zones: Zones, free: CpuSet, count: int, beside: CpuSet = 0) -> CpuSet:
    """`free` must hold at least `count` CPUs. Those nearest to `beside` come first."""
    if not beside:
        return _most_compact(zones, free, count)
    picked = 0
    for level in (zones.cores, *reversed(zones.above_cores)):
        close = level.cover(beside) & free
        if close.bit_count() >= count:
            free = close
            break
        if level is zones.cores:
            picked, free, count = close, free & ~close, count - close.bit_count()
    return picked | _most_compact(zones, free, count)


def pick_preferring(
    zones: Zones, free: CpuSet, count: int, beside: CpuSet, unwanted: Iterable[CpuSet]
) -> CpuSet:
    """Like `pick`, with as few as can be of each `unwanted` set. An earlier set matters more."""
    picked = 0
    for cpus in unwanted:
        better = free & ~cpus
        if better.bit_count() >= count:
            free = better
        else:
            picked, free, count = picked | better, free & cpus, count - better.bit_count()
    return picked | pick(zones, free, count, beside | picked)


def _most_compact(zones: Zones, free: CpuSet, count: int) -> CpuSet:
    """A stranger on the sibling thread costs more than one more cache, and less than one more node."""
    picks = [_descend(zones, free, count, 0)]
    whole = zones.whole_cores(free)
    if len(zones.cores.split(picks[0])) > -(-count // zones.threads) and whole.bit_count() >= count:
        picks.append(_descend(zones, whole, count, 0))
    if zones.spread(picks[0]) and zones.below_nodes < len(zones.above_cores):
        # Taking the largest node whole also takes its half-empty caches.
        for level, usable in product((zones.nodes, zones.sockets), (free, whole)):
            if (part := usable & level.cover(picks[0])).bit_count() >= count:
                picks.append(_descend(zones, part, count, zones.below_nodes))
    if len(picks) == 1:
        return picks[0]
    return min(picks, key=lambda x: (zones.spread(x), len(zones.cores.split(x)), len(zones.caches.split(x))))


def _descend(zones: Zones, free: CpuSet, count: int, depth: int) -> CpuSet:
    if count == 0 or free.bit_count() == count:
        return free if count else 0
    if depth == len(zones.above_cores):
        return _pick_cores(zones, free, count)
    parts = sorted((domain & free for domain in zones.above_cores[depth].split(free)), key=int.bit_count)
    picked = 0
    while parts[-1].bit_count() < count:
        # No one part is enough, so take a largest whole: of those, the nearest to what is taken.
        largest = [part for part in parts if part.bit_count() == parts[-1].bit_count()]
        part = _nearest(zones, picked, largest)[-1]
        parts.remove(part)
        picked, count = picked | part, count - part.bit_count()
    # Among equals the tightest part wins, which keeps the large ones whole.
    enough = _nearest(zones, picked, [part for part in parts if part.bit_count() >= count])
    picks = [_descend(zones, part, count, depth + 1) for part in enough]
    return picked | (picks[0] if len(picks) == 1 else min(picks, key=lambda cpus: _pieces(zones, cpus)))


def _nearest(zones: Zones, origin: CpuSet, parts: list[CpuSet]) -> list[CpuSet]:
    if not origin:
        return parts
    distances = [zones.distance(origin, part) for part in parts]
    least = min(distances)
    return [part for part, distance in zip(parts, distances, strict=True) if distance == least]


def _pieces(zones: Zones, cpus: CpuSet) -> tuple[int, ...]:
    broken = cpus & ~zones.whole_cores(cpus)
    return (
        *(len(grade.split(cpus)) for grade in zones.grades),
        broken.bit_count(),
        len(zones.cores.split(cpus)),
    )


def _pick_cores(zones: Zones, free: CpuSet, count: int) -> CpuSet:
    whole = zones.whole_cores(free)
    picked = 0
    for core in sorted(zones.cores.split(whole), key=lambda core: -core.bit_count()):
        if core.bit_count() <= count:
            picked |= core
            count -= core.bit_count()
            if not count:
                return picked
    # An odd thread comes from a core that is broken already, rather than breaking another.
    for source in (free & ~whole, whole & ~picked):
        for core in zones.cores.split(source):
            threads = first(core & source, count)
            picked |= threads
            count -= threads.bit_count()
    return picked


def least_useful(zones: Zones, free: CpuSet, count: int) -> CpuSet:
    """Choose CPUs to leave to the shared containers: threads of broken cores first, then core by core."""
    left = first(free & ~zones.whole_cores(free), count)
    if left.bit_count() >= count:
        return left
    for core in zones.cores.split(free & ~left):
        left |= first(core & free & ~left, count - left.bit_count())
        if left.bit_count() == count:
            break
    return left
