"""Fill an empty state from earlier placements, changing only those that are no longer valid."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from agent.demand.cpus import MILLI
from agent.engine.candidates.fit import SearchOptions
from agent.engine.candidates.memory_nodes import nodes_with_room, with_memory
from agent.engine.nearness.memory import wanted_nodes
from agent.engine.placing.admit import place_running, place_safely
from agent.engine.placing.batch import Batch
from agent.engine.placing.floaters import Floaters
from agent.engine.placing.joint_search import JointSearch, tied_order
from agent.engine.placing.single import keep_cpus, place_directly
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.selector_index import partners
from agent.engine.state.state import State
from topology.cpuset import CpuSet, first, union

# With more than this to place, shared containers float until the rebalancer gives them a home.
_MOST_TO_HOME = 400
_MOST_MATES = 8
_EFFORT = 24


def adopt(
    state: State,
    former_places: Mapping[ContainerState, Placement | None],
    on_fault: Callable[[ContainerState, Exception], None],
    *,
    keep_mems: bool,
) -> None:
    """The containers are in the state already, and none is placed.

    Without `keep_mems`, those that float get only the memory nodes that the settings give them now.
    """
    in_order = sorted(former_places, key=lambda container: (container.history.is_absent, container.seniority))
    _keep_valid_places(state, {x: former for x in in_order if (former := former_places[x])}, keep_mems)
    # A container without a process keeps only a place that is still whole.
    for container in list(filter(_lacks_a_place, (*state.stopped, *state.expected))):
        state.remove(container)
        in_order.remove(container)

    float_for_now = sum(not container.placement for container in in_order) > _MOST_TO_HOME
    batch, floaters = Batch(state), Floaters(state)
    kept_cpus = {container: container.held for container in in_order if _lacks_a_place(container)}
    for container in _in_turn(state, kept_cpus):
        try:
            with state.attempt() as attempt:
                # A pod mate may have placed it already.
                in_a_hurry = float_for_now or state.steps.spent
                if _lacks_a_place(container) and not (in_a_hurry and floaters.place(container)):
                    _place(state, container, former_places[container], batch)
                batch.add(container, kept_cpus[container])
                attempt.succeed()
        except Exception as error:
            place_safely(state, container)
            on_fault(container, error)
    for container in [x for x in state.with_required_affinity if x in kept_cpus]:
        try:
            with state.attempt() as attempt:
                batch.mend(container)
                attempt.succeed()
        except Exception as error:
            on_fault(container, error)


def _lacks_a_place(container: ContainerState) -> bool:
    return not container.placement or container.placement.loose


def _keep_valid_places(
    state: State, former_places: Mapping[ContainerState, Placement], keep_mems: bool
) -> None:
    """All exclusive CPUs are taken first, so that no parked thread or span takes one of them."""
    for container, former in former_places.items():
        if former.exclusive:
            keep_cpus(state, container, _grantable(state, former.exclusive))
    for container, former in former_places.items():
        # A container parks what it had parked. It adds sibling threads only if it kept its rules.
        siblings = 0 if former.relaxed else state.layout.with_siblings(former.exclusive)
        _park_siblings(state, container, former.parked | siblings)
    for container, former in former_places.items():
        _restore(state, container, former, keep_mems)


def _grantable(state: State, cpus: CpuSet) -> CpuSet:
    cpus = state.capacity.free_in(cpus & state.layout.cpus)
    shared = state.pools.shared.cpus_in()
    # The last shared CPU is never granted.
    return cpus if shared & ~cpus else cpus & ~first(shared, 1)


def _park_siblings(state: State, container: ContainerState, among: CpuSet) -> None:
    if container.demand.shape.parks_cpus and (placement := container.placement):
        parked = _grantable(state, container.held_around(state.layout, placement.exclusive) & among)
        state.place(container, replace(placement, parked=placement.parked | parked))


def _restore(state: State, container: ContainerState, former: Placement, keep_mems: bool) -> None:
    """Complete its former place if it is still whole; otherwise the container stays loose or unplaced."""
    demand, kept, pool = (
        container.demand,
        container.placement or Placement(),
        state.pools.by_name[former.pool],
    )
    complete = kept.exclusive.bit_count() == demand.exclusive
    if demand.preserved or complete == former.waiting or kept.exclusive != former.exclusive:
        return
    if former.is_reserved and not (demand.reserved and former.span == pool.span_in()):
        return
    span = pool.span_in(former.span)
    # A waiting container has no shared CPUs if they would break its rules.
    shares = (
        demand.mixed or not demand.exclusive or (former.waiting and bool(former.span or not kept.exclusive))
    )
    if shares != bool(pool.cpus_in(span)):
        return
    span = span if shares else 0
    whole = former.parked == kept.parked and former.span == span
    placement = former if whole else replace(former, parked=kept.parked, span=span)
    placement = _with_memory_as_before(state, container, placement, keep_mems)
    state.place(container, former if placement is former or placement == former else placement)


def _with_memory_as_before(
    state: State, container: ContainerState, former: Placement, keep_mems: bool
) -> Placement:
    memory, resources = state.memory, container.spec.resources
    if former.is_floating or not former.mems or former.mems & ~memory.nodes:
        anew = with_memory(state, container, former)
        # It keeps extra nodes, since it may have been widened, or have been too large to migrate.
        kept = former.mems & memory.nodes if former.is_floating and keep_mems else 0
        return anew.with_mems(anew.mems | kept, anew.memory, anew.chosen)
    if not memory.has_pools_for(former.mems, resources):
        # It was pinned while its huge pages were not known.
        anew = with_memory(state, container, former)
        return anew.with_mems(anew.mems | former.mems, anew.memory, anew.local_mems)
    local = former.local_mems
    if not (former.chosen or union(wanted_nodes(state, container)) & ~former.mems):
        # The cpuset of an unbound container does not show which nodes were chosen.
        local = nodes_with_room(state, container, former) & former.mems or former.mems
    charges = memory.spread_charge(local, former.footprint, resources)
    return (
        former
        if (local, charges) == (former.local_mems, former.memory)
        else former.with_mems(former.mems, charges, local)
    )


def _in_turn(state: State, due: Collection[ContainerState]) -> list[ContainerState]:
    """Exclusive containers come first. If there are CPUs for all, those with most to lose choose first."""
    exclusive = [x for x in due if x.demand.exclusive]
    free = state.capacity.headroom(None) // MILLI - state.pools.reserved.count_in()
    if sum(x.demand.exclusive for x in exclusive) <= free:
        exclusive.sort(key=lambda x: (-(x.priority or 0), -sum(part.size for part in x.history.pages or ())))
    return exclusive + [x for x in due if not x.demand.exclusive]


def _place(state: State, container: ContainerState, former: Placement | None, batch: Batch) -> None:
    if former is None and container.demand.exclusive and _place_with_mates(state, container):
        return
    options, kept = (
        SearchOptions(urgent=bool(former and former.exclusive)),
        container.held,
    )
    flexible = batch.may_help(container)
    if flexible and (place_directly(state, container, options) or batch.fit_in(container, kept, options)):
        return
    place_running(state, container, urgent=options.urgent, may_leave=True)
    if flexible and container.demand.exclusive and container.placement and container.placement.relaxed:
        # It has to wait for its exclusive CPUs, but perhaps it can wait within its rules.
        batch.fit_in(container, kept, SearchOptions(waiting=True))


def _place_with_mates(state: State, container: ContainerState) -> bool:
    mates = [x for x in state.by_pod[container.spec.pod.uid] if not x.placement and partners(x)]
    if not 1 < len(mates) <= _MOST_MATES or container not in mates:
        return False
    found = JointSearch(state, tied_order(container, mates), effort=_EFFORT).best()
    state.apply(found or {})
    return found is not None
