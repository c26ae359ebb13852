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

# The others float, or stay on too few CPUs, until the rebalancer gives them a home.
_MOST_PLACED_WELL = 8


def make_way(state: State, container: ContainerState, yielding: Yielding) -> bool:
    """Mend the spans that a container has just overdrawn. On False the caller rolls back."""
    assert container.placement
    mark = state.mark()
    needed, moved = required_targets(container, attracting=True), 0
    for span in state.capacity.spans_touching(container.placement.held) if yielding else ():
        if not _is_overdrawn(state, span):
            continue
        members = state.by_span.get(span, ())
        for other in sorted(members, key=lambda x: (x in needed, x.priority or 0, -x.demand.total)):
            is_empty, hurried = (
                not span & state.capacity.pool,
                moved >= _MOST_PLACED_WELL or state.steps.spent,
            )
            if not is_empty and (hurried or not _is_overdrawn(state, span)):
                break
            tenant = Yielding.TENANTS in yielding and is_tenant_to(container, other.claimant)
            if other is container or not (tenant or moves_for(container, other.claimant)):
                continue
            moved += 1
            if (
                not _place_again(state, other, hurried=hurried)
                and is_empty
                and not (tenant and _give_up_rules(state, other))
            ):
                return False
        if span in state.by_span and not span & state.capacity.pool:
            return False
    if Yielding.TENANTS in yielding:
        _relax_tenants(state, container, [container, *state.touched_since(mark)])
    return True


def _relax_tenants(state: State, container: ContainerState, changed: list[ContainerState]) -> None:
    """A tenant also yields where the changes have broken its rule towards another."""
    for owner in dict.fromkeys(x.owner for x in violations_around(state, changed, binding_only=False)):
        placement = owner.placement
        if placement and not placement.loose and is_tenant_to(container, owner.claimant):
            state.amend(owner, replace(placement, relaxed=True))


def _is_overdrawn(state: State, span: CpuSet) -> bool:
    if span == state.layout.untainted or span == state.layout.ordinary:
        return not span & state.capacity.pool
    return not span & state.capacity.pool or state.capacity.room(span) < 0


def _place_again(state: State, container: ContainerState, *, hurried: bool) -> bool:
    old, mark = container.placement, state.mark()
    assert old
    loosen(state, container)
    options = SearchOptions(
        waiting=old.waiting, urgent=True, float_for_now=hurried and not container.has_hard_rules
    )
    if not (hurried and container.has_hard_rules) and place_directly(state, container, options):
        return True
    state.rollback(mark)
    return False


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
        and is_tenant_to(container, x.claimant)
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
    shared = cpus & capacity.pool
    return (
        not cpus & capacity.held
        and capacity.can_spare(shared)
        and capacity.headroom(None) >= MILLI * shared.bit_count()
    )
