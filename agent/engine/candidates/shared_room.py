"""Whether a shared container is left with a small part of its zone while other zones are idle."""

from functools import cached_property

from agent.demand.cpus import MILLI
from agent.engine.candidates.home_level import home_level
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.selector_index import hard_peer_rules, hard_rules_matching, targets
from agent.engine.state.state import State
from agent.engine.zones.domains import Domains
from agent.rules.model import Strength
from topology.cpuset import CpuSet, union

SMALL_PART = 4
"""It is squeezed with no more than one part in so many."""
_IDLE_SHARE = 0.75
"""A zone is idle while so much of it is neither granted nor requested."""


def is_squeezed_at_home(
    state: State, container: ContainerState, placement: Placement, taken: int = 0
) -> bool:
    """Judge a placed container, once `taken` more of its CPUs are exclusive."""
    home = state.layout.regions.get(placement.home_name, state.layout.cpus)
    has = state.pools.grantable_in(placement.span).bit_count() - taken
    if has * SMALL_PART > home.bit_count():
        return False
    return SharedRoom(state, container).is_squeezed(placement.span, taken, home)


class SharedRoom:
    """Valid for the state as it is when made."""

    def __init__(self, state: State, container: ContainerState, home: Domains | None = None) -> None:
        self._state, self._container = state, container
        home = home or home_level(state, container)
        self._by_level = home is not None and len(home.domains) > 1
        """If False, its rules name CPUs or devices, and no level."""
        self._level = home if home and self._by_level else state.layout.near

    def is_squeezed(self, span: CpuSet, taken: int = 0, home: CpuSet = -1) -> bool:
        """Judge it on the shared CPUs of `span`, once `taken` more of them are exclusive.

        A `home` that it has already is its zone, even if it would get a larger one now.
        """
        state, layout = self._state, self._state.layout
        has = max(state.pools.grantable_in(span).bit_count() - taken, 0)
        if has * SMALL_PART > self._level.largest or not (self._idle_zones or self._rivals):
            return False
        zone = state.pools.shared.span_in(self._level.cover(span) & home) if self._by_level else span
        for rule in self._container.rules.cpus:
            selected = layout.select(rule)
            zone &= selected if rule.strength is not Strength.PREFERRED or not span & ~selected else -1
        size = layout.unreserved(zone).bit_count()
        if has * SMALL_PART > size or not size or not self._could_use_more(span, has):
            return False
        return self._has_better(span, has)

    def is_crowded_out(self, span: CpuSet) -> bool:
        """The same for a floating container, whose zone is all the shared CPUs."""
        pool = self._state.pools.grantable_in(self._state.layout.untainted)
        has, limit = (span & pool).bit_count(), self._container.spec.resources.cpu_limit
        small = has * SMALL_PART < pool.bit_count() and not 0 < limit <= has * MILLI
        return small and self._has_better(span, has, idle_factor=0)

    def _has_better(self, span: CpuSet, has: int, idle_factor: int = 2) -> bool:
        """Whether another zone is idle, or a rival has over twice as many CPUs and could spare some."""
        if any(self._state.pools.count_in(x.footprint) > max(2 * has, x.width) for x in self._rivals):
            return True
        taken = span | union(x.footprint for x in self._rivals)
        return any(room > idle_factor * has * MILLI and cpus & ~taken for cpus, room in self._idle_zones)

    @cached_property
    def _rivals(self) -> list[ContainerState]:
        """The shared containers that it may share no core with."""
        container, layout = self._container, self._state.layout
        pairs = [(x, rule) for x, rule, _ in hard_rules_matching(container) if x.may_constrain(container)]
        for rule, group in hard_peer_rules(container):
            pairs += [(x, rule) for x in targets(container, rule, group) if container.may_constrain(x)]
        return [
            other
            for other, rule in pairs
            if not (rule.attracts or other.demand.exclusive)
            and layout.domains_for(rule.topology_key) in layout.below_caches
        ]

    @cached_property
    def _idle_zones(self) -> list[tuple[CpuSet, int]]:
        capacity, found = self._state.capacity, []
        self._state.steps.taken += len(self._level.domains) // 8
        for domain in self._level.domains:
            cpus = domain & self._state.layout.untainted
            enough = _IDLE_SHARE * cpus.bit_count()
            if (
                cpus
                and capacity.pools.shared.count_in(cpus) >= enough
                and (room := capacity.room(cpus)) >= enough * MILLI
            ):
                found.append((cpus, room))
        return found

    def _could_use_more(self, span: CpuSet, has: int) -> bool:
        """Whether the limits of all that would share these CPUs add up to more than there is."""
        limit = self._container.spec.resources.cpu_limit
        left = has * MILLI - limit
        if not limit or left < 0:
            return True
        for other in self._state.by_span.get(span, ()):
            if other is not self._container and not (other.demand.exclusive or other.is_floating):
                left -= (limit := other.spec.resources.cpu_limit)
                if not limit or left < 0:
                    return True
        return False
