"""Cut a zone down to the part that meets the most weight and still holds the container."""

from collections.abc import Callable, Iterator, Sequence

from agent.engine.candidates.fit import Fit
from agent.engine.constraints.base import Requirement
from agent.engine.constraints.weights import RuleWeights
from agent.engine.nearness.distance import nearest, widening
from agent.engine.nearness.memory import expected_memory_distance
from agent.engine.nearness.partners import Enclosure
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from topology.cpuset import CpuSet, members, union

_MOST_FIRST_RULES = 8


class Narrowing:
    def __init__(
        self,
        state: State,
        container: ContainerState,
        fit: Fit,
        weights: RuleWeights,
        requirements: Sequence[Requirement],
        *,
        exclusive: bool,
        around: CpuSet,
    ) -> None:
        """The place should include `around`."""
        self._state, self._container, self._fit, self._weights = state, container, fit, weights
        self._requirements = requirements
        self._exclusive, self._around = exclusive, around
        wanted = weights.strongest_first(exclusive=exclusive)
        stays = container.rules.preferences.movable is False
        self._wanted = [x for x in wanted if not around & ~x] if stays else wanted

    def holds(self, area: CpuSet) -> bool:
        return self._fit.holds(area) and not (self._requirements and self.failed_requirement(area))

    def failed_requirement(self, area: CpuSet) -> Requirement | None:
        cpus = self._footprint(area)
        return next((x for x in self._requirements if not x.is_met(cpus)), None)

    def best_part(self, area: CpuSet) -> CpuSet:
        part = self._by_weight(area)
        if (
            self._exclusive
            and self._container.spec.resources.hugepages
            and not self._state.layout.nodes.holder(part)
        ):
            return self._near_pools(part)
        return part

    def _near_pools(self, area: CpuSet) -> CpuSet:
        """A container that needs several nodes takes those with its huge pages, at no other cost."""
        state, nodes = self._state, self._state.layout.nodes

        def cost(part: CpuSet) -> tuple[int, int, int]:
            cpus = self._footprint(part)
            return (
                self._weights.loss(cpus),
                state.layout.spread(cpus),
                expected_memory_distance(state, self._container, cpus),
            )

        def free(node: CpuSet) -> int:
            pages = self._container.spec.resources.hugepages
            return sum(
                state.memory.free(x, page) for x in members(state.memory.local(node)) for page, _ in pages
            )

        most = len(nodes.split(self._footprint(area)))
        pools = sorted(filter(free, nodes.split(area)), key=free, reverse=True)[:_MOST_FIRST_RULES]
        wanted = dict.fromkeys([union(pools[:most]), *pools])
        parts = (area & self._filled(area, Enclosure(nodes, x, most)) for x in wanted if x)
        return min([area, *filter(None, parts)], key=cost)

    def _by_weight(self, area: CpuSet) -> CpuSet:
        weights = self._weights
        cutting = [cpus for cpus in self._wanted if 0 != area & cpus != area]
        if weights.enclosures or (weights.devices and not weights.devices.is_uniform(area)):
            # Narrowing for one rule can cost another's weight, so judge each step by the CPUs it leads to.
            cuts = [*self._enclosing(area), *cutting]
            return self._near_devices(self._cut_in_turn(area, cuts, self._costs_nothing))
        best = self._cut_in_turn(area, cutting) if cutting else area
        if len(cutting) > 2 and not self._exclusive:
            # Lighter rules may outweigh the heaviest together. For exclusive CPUs, small zones find that.
            for cpus in () if self._state.steps.spent else cutting[1:_MOST_FIRST_RULES]:
                best = min(best, self._cut_in_turn(area, [cpus, *cutting]), key=weights.loss)
        return best

    def _cut_in_turn(
        self, area: CpuSet, cuts: list[CpuSet], accept: Callable[[CpuSet, CpuSet], bool] | None = None
    ) -> CpuSet:
        self._state.steps.taken += 2 * len(cuts)
        for cpus in cuts:
            part = area & cpus
            if (
                part
                and part != area
                and self.holds(part)
                and all(x & part or not x & area for x in self._weights.touch)
                and (accept is None or accept(area, part))
            ):
                area = part
        return area

    def _costs_nothing(self, area: CpuSet, part: CpuSet) -> bool:
        return self._weights.loss(self._footprint(part)) <= self._weights.loss(self._footprint(area))

    def _footprint(self, area: CpuSet) -> CpuSet:
        return self._fit.shape(self._near_devices(area)).footprint

    def _near_devices(self, area: CpuSet) -> CpuSet:
        """Shared CPUs reach out from the devices only as far as they must. Exclusive ones are picked so."""
        devices = self._weights.devices
        if not devices or (devices.exclusive and self._exclusive):
            return area
        parts = (area & (x | self._around) for x in widening(self._state.layout, devices.local))
        needed = [x for x in self._weights.touch if x & area]
        return next((x for x in parts if x and self._fit.holds(x) and all(x & y for y in needed)), area)

    def _enclosing(self, area: CpuSet) -> Iterator[CpuSet]:
        """Yield sets of few domains that take in the partners: all of them, and failing that each alone."""
        by_weight = sorted(self._weights.enclosures, key=lambda x: -self._weights.enclosures[x])
        for first in by_weight[:_MOST_FIRST_RULES]:
            partners = first.partner
            for other in by_weight:
                if len(first.level.split(partners | other.partner)) <= first.most:
                    partners |= other.partner
            for needed in dict.fromkeys((partners, first.partner)):
                yield self._filled(area, first._replace(partner=needed))

    def _filled(self, area: CpuSet, enclosure: Enclosure) -> CpuSet:
        """Add the nearest domains to the partner's, or if those have too little room, the emptiest."""
        layout, pools = self._state.layout, self._state.pools
        own = enclosure.level.cover(enclosure.partner)
        spare = enclosure.most - len(enclosure.level.split(own))
        emptiest = sorted(enclosure.level.split(area & ~own), key=lambda x: -pools.count_in(x & area))
        origin = own | (self._weights.devices.local if self._weights.devices else 0)
        closest = sorted(emptiest, key=lambda x: nearest(layout, x, origin).distance)
        tries = (own | union(order[:spare]) for order in (closest, emptiest) if spare >= 0)
        return next((x for x in tries if self.holds(x & area)), 0)
