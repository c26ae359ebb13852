"""Shared containers leave the CPUs that a grant has taken, and tenants give up what they did not pay for."""

from dataclasses import replace

from agent.demand.cpus import MILLI
from agent.engine.candidates.fit import SearchOptions, Yielding, is_tenant_to, moves_for
from agent.engine.constraints.violations import violations_around
from agent.engine.placing.single import least_excluded, loosen, place_directly
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Reason
from agent.engine.state.selector_index import required_targets
from agent.engine.state.state import State
from topology.cpuset import CpuSet

# Beyond so many, displaced containers float, or keep too few CPUs, until the rebalancer finds them a home.
_MOST_PLACED_WELL = 8


def make_way(state: State, container: ContainerState, yielding: Yielding) -> bool:
    """Mend the spans that a container has just overdrawn. On False the caller rolls back."""
    mark = state.mark()
    if yielding:
        clearing = _Clearing(state, container, yielding)
        if not all(map(clearing.mend, state.capacity.spans_touching(container.held))):
            return False
    if Yielding.TENANTS in yielding:
        _relax_tenants(state, container, [container, *state.touched_since(mark)])
    return True


class _Clearing:
    """Moves shared containers away from one grant, span by span."""

    def __init__(self, state: State, container: ContainerState, yielding: Yielding) -> None:
        self._state, self._container, self._yielding = state, container, yielding
        self._needed = required_targets(container, attracting=True)
        self._moved = 0

    def mend(self, span: CpuSet) -> bool:
        """Return False if a container would be left with no CPU."""
        state = self._state
        if not _is_overdrawn(state, span):
            return True
        members = state.by_span.get(span, ())
        for other in sorted(members, key=lambda x: (x in self._needed, x.priority or 0, -x.demand.total)):
            is_empty = not state.pools.cpus_in(span)
            hurried = self._moved >= _MOST_PLACED_WELL or state.steps.spent
            if not is_empty and (hurried or not _is_overdrawn(state, span)):
                break
            if not self._move(other, must_leave=is_empty, hurried=hurried):
                return False
        return span not in state.by_span or bool(state.pools.cpus_in(span))

    def _move(self, other: ContainerState, *, must_leave: bool, hurried: bool) -> bool:
        container = self._container
        is_tenant = Yielding.TENANTS in self._yielding and is_tenant_to(container, other.sharer_kind)
        if other is container or not (is_tenant or moves_for(container, other.sharer_kind)):
            return True
        self._moved += 1
        if _place_again(self._state, other, hurried=hurried) or not must_leave:
            return True
        return is_tenant and _give_up_rules(self._state, other)


def _relax_tenants(state: State, container: ContainerState, changed: list[ContainerState]) -> None:
    """A tenant also yields where the changes have broken its rule towards another."""
    for owner in dict.fromkeys(x.owner for x in violations_around(state, changed, binding_only=False)):
        placement = owner.placement
        if placement and not placement.loose and is_tenant_to(container, owner.sharer_kind):
            state.amend(owner, replace(placement, relaxed=True))


def _is_overdrawn(state: State, span: CpuSet) -> bool:
    if not state.pools.cpus_in(span):
        return True
    is_floaters = span in (state.layout.untainted, state.pools.shared.span_in())
    return not is_floaters and state.capacity.room(span) < 0


def _place_again(state: State, container: ContainerState, *, hurried: bool) -> bool:
    options = SearchOptions(
        waiting=container.is_waiting, urgent=True, float_for_now=hurried and not container.has_hard_rules
    )
    with state.attempt() as attempt:
        loosen(state, container)
        may_search = not (hurried and container.has_hard_rules)
        return attempt.succeed(may_search and place_directly(state, container, options))


def _give_up_rules(state: State, container: ContainerState) -> bool:
    """It keeps those of its rules that leave it a CPU. The rebalancer restores the rest when it can."""
    assert container.placement
    waiting = container.placement.waiting
    loosen(state, container)
    for region in dict.fromkeys(
        (state.layout.untainted if state.steps.spent else least_excluded(state, container), -1)
    ):
        region |= container.footprint
        if place_directly(
            state,
            container,
            SearchOptions(region, float_for_now=True, waiting=waiting, relaxed=True, urgent=True),
        ):
            return True
    return False


def unpark_tenants(state: State, container: ContainerState) -> dict[ContainerState, CpuSet]:
    """Free the threads that other, untrusted namespaces hold idle, and return whose they were."""
    holders = state.placed_in(state.capacity.held)
    parked = {
        x: x.placement.parked
        for x in holders
        if x.placement
        and x.placement.parked
        and is_tenant_to(container, x.sharer_kind)
        and not x.demand.parks_by_policy
    }
    for other in parked:
        unpark(state, other, -1)
    return parked


def unpark(state: State, container: ContainerState, cpus: CpuSet) -> None:
    old = container.placement
    assert old
    why = Reason("it keeps its exclusive CPUs, and gives up the sibling threads that it did not request")
    state.place(container, replace(old, parked=old.parked & ~cpus, relaxed=True, why=why))


def park_again(state: State, parked: dict[ContainerState, CpuSet]) -> None:
    """Undo `unpark_tenants` for those whose threads were not needed after all."""
    for other, cpus in parked.items():
        if other.committed and other.footprint == other.committed.footprint and can_park(state, cpus):
            state.place(other, other.committed)


def can_park(state: State, cpus: CpuSet) -> bool:
    capacity = state.capacity
    return (
        not cpus & capacity.held
        and capacity.can_spare(cpus)
        and capacity.headroom(None) >= MILLI * state.pools.count_in(cpus)
    )
