"""Strategies that even out or tidy the zones, at no cost to any rule."""

from functools import partial

from agent.engine.candidates.fit import SearchOptions
from agent.engine.placing.maintenance import missing_cpus, regrow
from agent.engine.placing.single import place_directly
from agent.engine.state.container import ContainerState
from agent.engine.state.move_policy import move_order
from agent.engine.state.state import State
from agent.engine.state.zone_load import replica_counts
from agent.rebalancer.measures import excess, fragments, is_below, zone_load
from agent.rebalancer.proposal import Nominations, Proposal, Round, each
from topology.cpuset import CpuSet, union


def move_into(region: CpuSet, state: State, container: ContainerState) -> bool:
    old, capacity = container.placement, state.capacity
    assert old
    scarce = capacity.cores_are_scarce(isolated=bool(old.exclusive & state.layout.isolated))
    neighbours = capacity.beside(old).bit_count()
    state.place(container, None)
    if not place_directly(state, container, SearchOptions(region=region, urgent=True, saves_cores=scarce)):
        return False
    new = container.placement
    if new and not scarce and capacity.beside(new).bit_count() > neighbours:
        # A tidier node is not worth a stranger on the sibling thread.
        return False
    # A home wider than the region would only grow back.
    stays = not (missing_cpus(state, container) and regrow(state, container))
    return bool(new and stays and not new.is_floating and new.footprint != old.footprint)


def _relieve(idle: CpuSet, state: State, container: ContainerState) -> bool:
    high = state.settings.rebalancer.strategies.utilization.high
    if not move_into(idle, state, container):
        return False
    return not any(
        excess(zone_load(state, zone), high) for zone in state.layout.near.split(container.footprint)
    )


def _spreads(this_round: Round, container: ContainerState) -> bool:
    """Those that chose to be packed are left packed."""
    anchored = container.has_home
    return (
        bool(anchored)
        and not container.profile.packs
        and this_round.may_move(container)
        and this_round.has_budget()
    )


def spread_duplicates(this_round: Round) -> Nominations:
    state = this_round.state
    zones, tolerated = state.layout.near, state.settings.rebalancer.strategies.duplicates.tolerated
    for key in list(state.replicas):
        counts = replica_counts(state, key)
        if not counts:
            continue
        for container in each(state, sorted(state.replicas.get(key, ()), key=move_order)):
            here = counts[zones.holder(container.footprint)]
            emptier = union(zone for zone in zones.domains if here - counts[zone] > tolerated)
            if emptier and _spreads(this_round, container):
                yield Proposal(
                    container,
                    "its zone holds more of its replicas than another",
                    partial(move_into, emptier),
                )
                counts = replica_counts(state, key)
        yield None


def even_out_load(this_round: Round) -> Nominations:
    state = this_round.state
    zones, limits = state.layout.near.domains, state.settings.rebalancer.strategies.utilization
    for zone in zones:
        for container in each(state, sorted(state.by_zone.get(zone, ()), key=move_order)):
            if not excess(zone_load(state, zone), limits.high):
                break
            idle = union(other for other in zones if is_below(zone_load(state, other), limits.low))
            if not idle:
                return
            if container.footprint & zone and _spreads(this_round, container):
                cause = f"{state.layout.name(zone)} is above its high threshold"
                yield Proposal(container, cause, partial(_relieve, idle), repeatable=limits.by == "use")
        yield None


def defragment(this_round: Round) -> Nominations:
    state = this_round.state
    for node in state.layout.nodes.domains:
        holders = [x for x in state.placed_in(node) if x.demand.exclusive and x.movable]
        for container in each(state, sorted(holders, key=lambda x: (x.demand.exclusive, move_order(x)))):
            for cache in state.layout.caches.split(node):
                ready = state.holds(container) and fragments(state, node) and this_round.may_move(container)
                if ready and cache & state.capacity.held and this_round.has_budget():
                    yield Proposal(
                        container, "that frees a whole core or cache", partial(move_into, cache & node)
                    )
        yield None
