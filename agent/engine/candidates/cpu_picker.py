"""Choose exactly so many CPUs from a free set, in the fewest sockets, nodes, caches and cores."""

from agent.engine.state.zones import Zoning
from topology.cpuset import CpuSet, first


def pick(zoning: Zoning, free: CpuSet, count: int, beside: CpuSet = 0) -> CpuSet:
    """`free` must hold at least `count` CPUs. Those nearest to `beside` come first."""
    picked = 0
    for level in (zoning.cores, *reversed(zoning.above_cores)) if beside else ():
        close = level.cover(beside) & free
        if close.bit_count() >= count:
            free = close
            break
        if level is zoning.cores:
            picked, free, count = close, free & ~close, count - close.bit_count()
    return picked | _descend(zoning, free, count, 0)


def _descend(zoning: Zoning, free: CpuSet, count: int, depth: int) -> CpuSet:
    if count == 0 or free.bit_count() == count:
        return free if count else 0
    if depth == len(zoning.above_cores):
        return _pick_cores(zoning, free, count)
    parts = sorted((domain & free for domain in zoning.above_cores[depth].split(free)), key=int.bit_count)
    picked = 0
    while parts[-1].bit_count() < count:
        # No one part is enough, so take a largest whole: of those, the nearest to what is taken.
        largest = [part for part in parts if part.bit_count() == parts[-1].bit_count()]
        part = _nearest(zoning, picked, largest)[-1]
        parts.remove(part)
        picked, count = picked | part, count - part.bit_count()
    # Among equals the tightest part wins, which keeps the large ones whole.
    enough = _nearest(zoning, picked, [part for part in parts if part.bit_count() >= count])
    picks = [_descend(zoning, part, count, depth + 1) for part in enough]
    return picked | (picks[0] if len(picks) == 1 else min(picks, key=lambda cpus: _pieces(zoning, cpus)))


def _nearest(zoning: Zoning, origin: CpuSet, parts: list[CpuSet]) -> list[CpuSet]:
    if not origin:
        return parts
    distances = [zoning.distance(origin, part) for part in parts]
    least = min(distances)
    return [part for part, distance in zip(parts, distances, strict=True) if distance == least]


def _pieces(zoning: Zoning, cpus: CpuSet) -> tuple[int, ...]:
    broken = cpus & ~zoning.whole_cores(cpus)
    return (
        *(len(grade.split(cpus)) for grade in zoning.grades),
        broken.bit_count(),
        len(zoning.cores.split(cpus)),
    )


def _pick_cores(zoning: Zoning, free: CpuSet, count: int) -> CpuSet:
    whole = zoning.whole_cores(free)
    picked = 0
    for core in sorted(zoning.cores.split(whole), key=lambda core: -core.bit_count()):
        if core.bit_count() <= count:
            picked |= core
            count -= core.bit_count()
            if not count:
                return picked
    # An odd thread comes from a core that is broken already, rather than breaking another.
    for source in (free & ~whole, whole & ~picked):
        for core in zoning.cores.split(source):
            threads = first(core & source, count)
            picked |= threads
            count -= threads.bit_count()
    return picked


def least_useful(zoning: Zoning, free: CpuSet, count: int) -> CpuSet:
    """Choose CPUs to leave to the sharers: threads of broken cores first, then core by core."""
    left = first(free & ~zoning.whole_cores(free), count)
    for core in zoning.cores.split(free & ~left) if left.bit_count() < count else ():
        left |= first(core & free & ~left, count - left.bit_count())
        if left.bit_count() == count:
            break
    return left
