"""How the rules `distribute` and `threadsPerCore` divide a request among zones and cores."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from agent.engine.candidates.cpu_picker import least_useful, pick
from agent.engine.state.container import ContainerState
from agent.engine.zones.layout import Layout
from topology.cpuset import CpuSet, union

Parts: TypeAlias = list[tuple[CpuSet, int]]
"""Sets of free CPUs, and how many to take from each."""

_MOST_TRIES = 16


def equal_shares(
    zones: Sequence[CpuSet], count: int, free: CpuSet, kept: CpuSet, total: int, unit: int
) -> Parts:
    """Divide `total` CPUs, with those that are kept, among `count` of the zones, or return nothing.

    Shares differ by at most `unit` CPUs. Among zones with enough CPUs, the earlier ones are chosen.
    """
    base, extra = divmod(-(-total // unit), count)

    def urgency(zone: CpuSet) -> tuple[bool, bool, int]:
        has = (zone & kept).bit_count()
        return (
            has <= base * unit,
            not has,
            -min((zone & (free | kept)).bit_count() // unit, base + bool(extra)),
        )

    chosen = sorted(zones, key=urgency)[:count]
    shares = [(base + (index < extra)) * unit for index in range(len(chosen))]
    shares[-1] -= sum(shares) - total
    parts = [(x & free, share - (x & kept).bit_count()) for x, share in zip(chosen, shares, strict=True)]
    fits = not kept & ~union(chosen) and all(0 <= more <= cpus.bit_count() for cpus, more in parts)
    return parts if fits else []


def ever_more_shares(
    zones: Sequence[CpuSet], free: CpuSet, kept: CpuSet, total: int, unit: int
) -> Iterator[Parts]:
    """Yield equal shares of as few zones as can give them, and then of more."""
    largest = max(((zone & (free | kept)).bit_count() for zone in zones), default=0)
    fewest = max(-(-total // max(largest, 1)), sum(bool(zone & kept) for zone in zones))
    for count in range(fewest, min(len(zones), -(-total // unit)) + 1)[:_MOST_TRIES]:
        if parts := equal_shares(zones, count, free, kept, total, unit):
            yield parts


def fewer_cpus(layout: Layout, container: ContainerState, cpus: CpuSet, count: int) -> CpuSet:
    """Keep `count` of these CPUs, in the shape that the container's rules ask for.

    Its first CPUs go last, since its program may have pinned its main threads to them.
    """
    keep = 0
    for earlier in container.history.grown_from:
        if (earlier & cpus).bit_count() >= count:
            cpus &= earlier
            break
        keep = earlier & cpus
    if (
        container.demand.shape.one_thread_per_core
        and (single := layout.one_thread_per_core(cpus)).bit_count() >= count
    ):
        cpus, keep = single, keep & single
    zones = layout.domains_for(container.demand.shape.distribute or "")
    if not cpus or cpus & ~zones.cpus:
        return keep | pick(layout, cpus & ~keep, count - keep.bit_count(), keep)
    parts = [zone & cpus for zone in zones.split(cpus)]
    for _ in range(cpus.bit_count() - count):
        fullest = max(range(len(parts)), key=lambda x: (bool(parts[x] & ~keep), parts[x].bit_count()))
        parts[fullest] &= ~least_useful(layout, parts[fullest] & ~keep, 1)
    return union(parts)
