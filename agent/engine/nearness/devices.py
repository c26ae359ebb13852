"""Where a container's devices want its CPUs, and how far a given place is from that."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from agent.demand.cpus import Isolation
from agent.engine.nearness.distance import farthest, nearest, rings, widening
from agent.engine.nearness.transport import cheapest_counts, cost_of_each
from agent.engine.state.container import ContainerState
from agent.engine.zones.layout import Layout
from agent.rules.model import HintSource
from agent.workload.model import DeviceHint
from topology.cpuset import CpuSet, first, union

# Distances are means over CPUs and devices. This keeps them whole numbers that still tell one CPU apart.
_SCALE = 1 << 16
_MOST_CACHED = 256
_WORTH_A_SPLIT = 6
"""A container that another node of the socket could hold is split only if one part in so many is local."""


def leading_hints(layout: Layout, container: ContainerState) -> list[DeviceHint]:
    """Return the hints that decide. A disk behind a mount does so only if there is no other device."""
    hints = [hint for hint in container.spec.devices if hint.cpus & layout.cpus]
    return [hint for hint in hints if hint.source is not HintSource.MOUNTS] or hints


def device_distance(layout: Layout, container: ContainerState) -> "DeviceDistance | None":
    if not container.spec.devices or not (hints := leading_hints(layout, container)):
        return None
    places = Counter(hint.cpus & layout.cpus for hint in hints)
    if hints[0].source is HintSource.MOUNTS:
        # Disks are no reason to split a container: any place with the most of them will do.
        most = max(places.values())
        places = Counter([union(cpus for cpus, count in places.items() if count == most)])
    demand = container.demand
    request = _Request(
        max(container.width, 1),
        exclusive=bool(demand.exclusive and not demand.mixed),
        isolated=demand.isolation is Isolation.REQUIRE,
        whole_cores=container.demand.shape.whole_cores,
    )
    return layout.cached(DeviceDistance, tuple(sorted(places.items())), request)


class _Request(NamedTuple):
    cpus: int
    exclusive: bool
    """It has only exclusive CPUs. Otherwise the kernel chooses among all that it is given."""
    isolated: bool
    whole_cores: bool


class DeviceDistance:
    """Each device is owed an equal share of the exclusive CPUs. Shared CPUs should reach every device."""

    def __init__(self, layout: Layout, places: tuple[tuple[CpuSet, int], ...], request: _Request) -> None:
        """`places` has the CPUs local to some devices, and the number of those devices."""
        self._layout, self._request = layout, request
        self.places = [cpus for cpus, _ in places]
        self.local = union(self.places)
        self._shares = [count for _, count in places]
        groups = [layout.cpus]
        for place in self.places:
            groups = [part for x in groups for ring in rings(layout, place) if (part := x & ring.cpus)]
        self._groups = sorted(groups, key=lambda x: nearest(layout, x, self.local).distance)
        """The largest sets of CPUs that no device tells apart, nearest first."""
        self._costs = [[nearest(layout, x, place).distance for x in self._groups] for place in self.places]
        self._distances: dict[CpuSet, list[int]] = {}
        self._counts: dict[tuple[int, ...], list[int]] = {}

    @property
    def exclusive(self) -> bool:
        return self._request.exclusive

    def is_uniform(self, cpus: CpuSet) -> bool:
        """Whether any choice among these CPUs is as near as any other."""
        return any(not cpus & ~group for group in self._groups)

    def split(self, free: CpuSet, count: int, kept: CpuSet = 0) -> list[tuple[CpuSet, int]]:
        """Say how many of `count` more CPUs to take from which part of `free`."""
        total, step = count + kept.bit_count(), 1
        available = [min((group & (free | kept)).bit_count(), total) for group in self._groups]
        if not kept and (whole := self._unsplit(free, available[0], total)):
            return [(whole, total)]
        threads = self._layout.threads
        if (
            self._request.whole_cores
            and not total % threads
            and sum(x // threads for x in available) * threads >= total
        ):
            step = threads
        parts = []
        for group, wanted in zip(
            self._groups, self._cheapest([x // step for x in available], total // step), strict=True
        ):
            if (more := min(wanted * step - (group & kept).bit_count(), count)) > 0:
                parts.append((group & free, more))
                count -= more
        return parts

    def _unsplit(self, free: CpuSet, local: int, total: int) -> CpuSet:
        """Return the socket's next nodes that each hold it all, if too few CPUs are local for a split."""
        if len(self.places) > 1 or len(self._groups) == 1 or not 0 < local * _WORTH_A_SPLIT < total:
            return 0
        beside = self._groups[1] & self._layout.sockets.cover(self.local) & free
        return union(
            x & beside for x in self._layout.nodes.split(beside) if (x & beside).bit_count() >= total
        )

    def _cheapest(self, available: list[int], items: int) -> list[int]:
        key = (items, *available)
        if key not in self._counts:
            if len(self._counts) >= _MOST_CACHED:
                self._counts.clear()
            self._counts[key] = cheapest_counts(self._costs, self._shares, available, items)
        return self._counts[key]

    def _of_each(self, cpus: CpuSet) -> list[int]:
        """Return each place's part of the distance."""
        found = self._distances.get(cpus)
        if found is None:
            if len(self._distances) >= _MOST_CACHED:
                self._distances.clear()
            counts = [(group & cpus).bit_count() for group in self._groups]
            found = self._distances[cpus] = self._divided(counts) if self.exclusive else self._reached(cpus)
        return found

    def _divided(self, counts: list[int]) -> list[int]:
        """The sum is rounded once, so that equally near places get equal sums."""
        whole = sum(counts) * sum(self._shares) or 1
        costs = cost_of_each(self._costs, self._shares, counts)
        parts = [cost * _SCALE // whole for cost in costs]
        parts[parts.index(max(parts))] += sum(costs) * _SCALE // whole - sum(parts)
        return parts

    def _reached(self, cpus: CpuSet) -> list[int]:
        radius = farthest(self._layout, cpus, self.local).distance
        return [
            x + share * radius * self._share for x, share in zip(self._least(cpus), self._shares, strict=True)
        ]

    def _least(self, cpus: CpuSet) -> list[int]:
        pairs = zip(self.places, self._shares, strict=True)
        return [nearest(self._layout, cpus, place).distance * share * self._share for place, share in pairs]

    @cached_property
    def _share(self) -> int:
        return _SCALE // sum(self._shares)

    def nearest_among(self, cpus: CpuSet) -> CpuSet:
        """Return a place in these CPUs that no other is nearer than, or the machine if they are too few."""
        layout, request = self._layout, self._request
        if not request.exclusive:
            parts = (x & cpus & layout.ordinary for x in widening(layout, self.local))
            return next((x for x in parts if x.bit_count() >= request.cpus), layout.ordinary)
        free = cpus & layout.grantable(isolated=request.isolated)
        free = layout.whole_cores(free) if request.whole_cores else free
        if free.bit_count() < request.cpus:
            return layout.cpus
        return union(first(part, count) for part, count in self.split(free, request.cpus))

    @cached_property
    def _best_place(self) -> CpuSet:
        return self.nearest_among(self._layout.cpus)

    @cached_property
    def _best(self) -> list[int]:
        return self._of_each(self._best_place)

    @property
    def reach(self) -> CpuSet:
        """The CPUs that are no farther from every device than the best place's farthest."""
        return next(x for x in widening(self._layout, self.local) if not self._best_place & ~x)

    @cached_property
    def worst(self) -> int:
        """No excess is greater."""
        return (max(map(max, self._costs)) * _SCALE or 1) * (1 if self.exclusive else 2)

    def excess(self, cpus: CpuSet) -> int:
        """Return how much farther these CPUs are than the best place on an empty machine."""
        return max(sum(self._of_each(cpus)) - sum(self._best), 0)

    def least_excess(self, zone: CpuSet) -> int:
        """Like `excess`, for the least that any place in the zone can have."""
        return max(sum(self._least(zone)) - sum(self._best), 0)

    def is_met(self, cpus: CpuSet) -> bool:
        return not self.excess(cpus)

    def too_far(self, cpus: CpuSet) -> list[CpuSet]:
        """Return the places whose devices would be served better on an empty machine."""
        if self.is_met(cpus):
            return []
        return [
            x for x, now, best in zip(self.places, self._of_each(cpus), self._best, strict=True) if now > best
        ]
