"""Exclusive CPUs for a container whose rules say how they lie: in zones of its own, in shares, one a core."""

from collections.abc import Iterator
from itertools import chain, zip_longest

from agent.demand.cpus import MILLI
from agent.engine.candidates.fit import ExclusiveFit, SearchOptions
from agent.engine.candidates.shapes import Parts, equal_shares, ever_more_shares
from agent.engine.constraints.hard.exclusive.distribute import open_cpus, zones_owed
from agent.engine.constraints.hard.local_memory import has_local_room
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.wording import count_of, zone_noun
from topology.cpuset import CpuSet, members, union

_STEPS_TO_PICK = 4


def fit_for(container: ContainerState, options: SearchOptions) -> type[ExclusiveFit]:
    shaped = container.demand.shape.guides_the_pick or container.rules.local_memory
    return ShapedFit if shaped and not options.relaxed else ExclusiveFit


class ShapedFit(ExclusiveFit):
    """Not any CPUs will do, so it picks first, and then asks whether the shared containers can spare them."""

    def _prepare(self, options: SearchOptions, headroom: int) -> None:
        container, isolated = self._container, self.isolated
        self._shape = container.demand.shape
        layout, kept = self._layout, self._kept
        others = self._capacity.held & ~kept.held | self._state.pools.reserved.span_in()
        self.free |= kept.parked & (layout.isolated if isolated else ~layout.isolated)
        self.free &= ~container.held_around(layout, others)
        self._busy_cores = layout.with_siblings(others) if self._shape.one_thread_per_core else 0
        self._most = layout.cpus.bit_count() if options.urgent else max(headroom, 0) // MILLI
        """The shared CPUs that it may take, with those that it holds idle."""
        self.starves = self.starves and not kept.parked
        self._picks: dict[CpuSet, CpuSet] = {}
        if self._shape.own:
            parts = (zone & self.free for zone in layout.domains_for(self._shape.own).split(self.free))
            self.free = union(filter(self._can_be_spared, parts))

    @property
    def shortage(self) -> str:
        shape = self._shape
        ways = [
            " on separate cores" * bool(shape.one_thread_per_core and self.need > 1),
            f" in equal shares of {zone_noun(shape.distribute)}s" if shape.distribute else "",
            f" in {zone_noun(shape.own)}s that it could have to itself" if shape.own else "",
        ]
        if self.starves or not any(ways):
            return super().shortage
        return (
            f"have no room for {count_of(self.need, 'CPU')}{' in whole cores' * self._whole}{''.join(ways)}"
        )

    def holds(self, area: CpuSet) -> bool:
        if self._kept.exclusive & ~area or (self.need and not self._picked(area)):
            return False
        taken = self._state.pools.cpus_in(self.shape(area).held & area)
        return not self._mixed or self._has_shared_room(area, taken.bit_count())

    def shape(self, area: CpuSet) -> Placement:
        picked = self._picked(area) if self.need else 0
        exclusive = self._kept.exclusive | picked
        parked = (self._kept.parked | self._container.held_around(self._layout, picked)) & ~exclusive
        span = self._shared_span(area)
        return Placement(exclusive, parked, span, charge=self._fraction)

    def may_share_a_core(self, area: CpuSet) -> bool:
        return bool(area & self._beside_others)

    def whole_core_share(self, cpus: CpuSet) -> float:
        if not self._shape.one_thread_per_core or not self.need:
            return super().whole_core_share(cpus)
        idle = self._layout.one_thread_per_core(cpus & self.free & ~self._busy_cores)
        return min(idle.bit_count() / self.need, 1.0)

    def _picked(self, area: CpuSet) -> CpuSet:
        if area not in self._picks:
            self._picks[area] = self._choose(area)
        return self._picks[area]

    def _choose(self, area: CpuSet) -> CpuSet:
        around = self._kept.exclusive | self._shared_span(area)
        remote = 0
        for free in self._sources(area):
            overdrawn = False
            for picked in self._tries(area, free):
                if not self._can_be_spared(picked):
                    overdrawn = True
                elif not self._container.rules.local_memory or has_local_room(
                    self._state, self._container, picked | around
                ):
                    return picked
                else:
                    # Offer these CPUs anyway, so that the refusal names localMemory as its cause.
                    remote = remote or picked
            if free == area & self.free and not overdrawn:
                # A part of these CPUs could do no better.
                break
        return remote

    def _tries(self, area: CpuSet, free: CpuSet) -> Iterator[CpuSet]:
        layout, kept = self._layout, self._kept.exclusive
        unwanted = (self._busy_cores, layout.beside_reserved, self._other_core_type)
        # The CPUs that the container has parked come first: taking them costs nobody anything.
        order = (~self._kept.parked, *unwanted) if self._kept.parked else unwanted
        if self._shape.one_thread_per_core:
            free = layout.one_thread_per_core(free & ~layout.with_siblings(kept))
        if free.bit_count() < self.need:
            return
        for parts in self._divisions(area, free):
            self._state.steps.taken += _STEPS_TO_PICK * len(parts)
            picked = 0
            for part, count in parts:
                picked |= self._pick_apart(part, count, kept | picked, order) if count else 0
            yield picked

    def _sources(self, area: CpuSet) -> Iterator[CpuSet]:
        """Yield the free CPUs, and then parts of them that leave the shared containers what they need."""
        free = area & self.free
        if free.bit_count() < self.need:
            return
        if free & self._avoid:
            yield free & ~self._avoid
        yield free
        yield self.takeable(area)
        yield self._spare_cpus(free)

    def _spare_cpus(self, free: CpuSet) -> CpuSet:
        """Return CPUs that can all go at once, taken from the zones in turn."""
        level = self._layout.domains_for(self._shape.distribute or "machine")
        self._state.steps.taken += free.bit_count() // 2
        spare = 0
        for cpu in chain.from_iterable(zip_longest(*(members(x & free) for x in level.split(free)))):
            if cpu is None or (
                self._shape.one_thread_per_core and self._layout.with_siblings(spare) >> cpu & 1
            ):
                continue
            if self._can_be_spared(spare | 1 << cpu):
                spare |= 1 << cpu
        return spare

    def _divisions(self, area: CpuSet, free: CpuSet) -> Iterator[Parts]:
        layout, container, shape, kept = self._layout, self._container, self._shape, self._kept.exclusive
        total, unit = container.demand.exclusive, shape.share_unit(layout.threads)
        if not shape.distribute:
            yield self._devices.split(free, self.need, kept) if self._devices else [(free, self.need)]
            if container.rules.local_memory:
                # CPUs on more nodes bring more local memory.
                nodes = sorted(layout.nodes.split(free | kept), key=self._free_memory, reverse=True)
                yield from ever_more_shares(nodes, free, kept, total, unit)
        elif container.rules.over_fewest:
            zones = layout.domains_for(shape.distribute).split(free | kept)
            yield from ever_more_shares(zones, free, kept, total, unit)
        elif zones := zones_owed(
            layout, container, open_cpus(self._state, container, isolated=self.isolated), area
        ):
            count = min(len(zones), -(-total // unit))
            if parts := equal_shares(zones, count, free, kept, total, unit):
                yield parts
            if parts and container.rules.local_memory and count < len(zones):
                # It leaves some zones out, so it can choose those on the nodes with the most memory.
                nodes = sorted(layout.nodes.split(free), key=self._free_memory, reverse=True)
                turns = zip_longest(*([x for x in zones if x & node & free] for node in nodes))
                in_turn = list(dict.fromkeys(filter(None, chain(*turns, zones))))
                yield equal_shares(in_turn, count, free, kept, total, unit) or parts

    def _free_memory(self, cpus: CpuSet) -> list[int]:
        memory, pages = self._state.memory, [page for page, _ in self._container.spec.resources.hugepages]
        return [sum(memory.free(x, page) for x in members(memory.local(cpus))) for page in (*pages, 0)]

    def _can_be_spared(self, picked: CpuSet) -> bool:
        taken = self._state.pools.cpus_in(self._container.held_around(self._layout, picked))
        return (
            taken.bit_count() <= self._most
            and all((taken & cpus).bit_count() <= spare for cpus, _, spare in self._floors)
            and self._capacity.can_spare(taken)
        )
