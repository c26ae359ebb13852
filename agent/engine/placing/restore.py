"""Fill an empty state from earlier placements, changing only those that are no longer valid."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from agent.engine.candidates.fit import Ask
from agent.engine.candidates.memory_nodes import with_memory
from agent.engine.placing.admit import place_running, place_safely
from agent.engine.placing.batch import Batch
from agent.engine.placing.joint_search import Search, tied_order
from agent.engine.placing.single import keep_cpus, place_directly
from agent.engine.state.container import Resident
from agent.engine.state.placement import RESERVED, Placement
from agent.engine.state.selector_index import partners
from agent.engine.state.state import State
from topology.cpuset import CpuSet, first

# With more than this to place, sharers float at first and the rebalancer homes them, to keep the reply quick.
_MOST_TO_HOME = 400
_MOST_MATES = 8
_EFFORT = 24


def adopt(
    state: State,
    claims: Mapping[Resident, Placement | None],
    on_fault: Callable[[Resident, Exception], None],
    *,
    keep_mems: bool,
) -> None:
    """The residents are in the state already, and none is placed.

    Without `keep_mems`, those that float get only the memory nodes that the settings give them now.
    """
    in_order = sorted(claims, key=lambda resident: resident.seniority)
    claimed = [(resident, claim) for resident in in_order if (claim := claims[resident])]
    for resident, claim in claimed:
        if claim.exclusive:
            keep_cpus(state, resident, _grantable(state, claim.exclusive))
    for resident, claim in claimed:
        # One that could not keep its rules takes no more threads than it has parked since.
        _park_siblings(state, resident, claim.parked if claim.relaxed else -1)
    for resident, claim in claimed:
        _restore(state, resident, claim, keep_mems)

    roam = len([resident for resident in in_order if not resident.placement]) > _MOST_TO_HOME
    batch = Batch(state)
    # Each with the CPUs that it keeps.
    due = {
        x: x.placement.held if x.placement else 0 for x in in_order if not x.placement or x.placement.loose
    }
    for resident in sorted(due, key=lambda resident: not resident.demand.exclusive):
        mark = state.mark()
        try:
            # A pod mate may have placed it already.
            if not resident.placement or resident.placement.loose:
                _place(state, resident, claims[resident], batch, roam=roam)
            batch.add(resident, due[resident])
        except Exception as error:
            state.rollback(mark)
            place_safely(state, resident)
            on_fault(resident, error)
    for resident in [x for x in state.needing_company if x in due]:
        mark = state.mark()
        try:
            batch.mend(resident)
        except Exception as error:
            state.rollback(mark)
            on_fault(resident, error)


def _grantable(state: State, cpus: CpuSet) -> CpuSet:
    layout, capacity = state.layout, state.capacity
    cpus &= layout.cpus & ~layout.reserved & ~capacity.held
    shared = capacity.pool & layout.ordinary
    # The last shared CPU is never granted.
    return cpus if shared & ~cpus else cpus & ~first(shared, 1)


def _park_siblings(state: State, resident: Resident, among: CpuSet) -> None:
    if resident.rules.whole_cores and (placement := resident.placement):
        parked = _grantable(state, state.layout.with_siblings(placement.exclusive) & among)
        state.place(resident, replace(placement, parked=placement.parked | parked))


def _restore(state: State, resident: Resident, claim: Placement, keep_mems: bool) -> None:
    """Complete the claim if it is still whole; otherwise the container stays loose or unplaced."""
    layout, demand, kept = state.layout, resident.demand, resident.placement or Placement()
    complete = kept.exclusive.bit_count() == demand.exclusive
    if demand.preserved or complete == claim.short or kept.exclusive != claim.exclusive:
        return
    if claim.home == RESERVED and not (demand.reserved and claim.span == layout.reserved):
        return
    span = claim.span & (layout.reserved if claim.home == RESERVED else layout.ordinary)
    shares = bool(demand.shared or claim.short or not demand.exclusive)
    if shares != bool(span & state.capacity.pool):
        return
    placement = replace(claim, parked=kept.parked, span=span if shares else 0)
    if claim.floats or not claim.mems or claim.mems & ~state.memory.nodes:
        placement = with_memory(state, resident, placement)
        if claim.floats and keep_mems:
            # It may have been widened, or have been too large to migrate.
            placement = placement.with_mems(placement.mems | claim.mems & state.memory.nodes, ())
    else:
        charges = state.memory.spread_charge(claim.mems, placement.footprint, resident.container.resources)
        placement = placement.with_mems(placement.mems, charges)
    state.place(resident, claim if placement == claim else placement)


def _place(state: State, resident: Resident, claim: Placement | None, batch: Batch, *, roam: bool) -> None:
    if claim is None and resident.demand.exclusive and _place_with_mates(state, resident):
        return
    if (
        roam
        and not (resident.demand.exclusive or resident.has_hard_rules)
        and place_directly(state, resident, Ask(roam=True))
    ):
        return
    ask, kept = (
        Ask(urgent=bool(claim and claim.exclusive)),
        resident.placement.held if resident.placement else 0,
    )
    flexible = batch.may_help(resident)
    if flexible and (place_directly(state, resident, ask) or batch.fit_in(resident, kept, ask)):
        return
    place_running(state, resident, urgent=ask.urgent, may_leave=True)
    if flexible and resident.demand.exclusive and resident.placement and resident.placement.relaxed:
        # It has to wait for its exclusive CPUs, but perhaps it can wait within its rules.
        batch.fit_in(resident, kept, Ask(short=True))


def _place_with_mates(state: State, resident: Resident) -> bool:
    mates = [x for x in state.by_pod[resident.container.pod.uid] if not x.placement and partners(x)]
    if not 1 < len(mates) <= _MOST_MATES or resident not in mates:
        return False
    found = Search(state, tied_order(resident, mates), effort=_EFFORT).best()
    state.apply(found or {})
    return found is not None
