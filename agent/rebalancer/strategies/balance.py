"""Strategies that even out or tidy the zones, at no cost to any rule."""

from functools import partial

from agent.engine.candidates.fit import Ask
from agent.engine.placing.maintenance import missing_cpus, regrow
from agent.engine.placing.single import place_directly
from agent.engine.state.container import Resident
from agent.engine.state.move_policy import move_order
from agent.engine.state.state import State
from agent.engine.state.zone_load import replica_counts
from agent.rebalancer.measures import excess, fragments, is_below, zone_load
from agent.rebalancer.proposal import Nominations, Proposal, Scene, each
from topology.cpuset import CpuSet, union


def _move_into(region: CpuSet, state: State, resident: Resident) -> bool:
    old = resident.placement
    state.place(resident, None)
    if not place_directly(state, resident, Ask(region=region, urgent=True)):
        return False
    new = resident.placement
    # A home wider than the region would only grow back.
    stays = not (missing_cpus(state, resident) and regrow(state, resident))
    return bool(old and new and stays and not new.floats and new.footprint != old.footprint)


def _relieve(idle: CpuSet, state: State, resident: Resident) -> bool:
    high = state.settings.rebalancer.strategies.utilization.high
    if not _move_into(idle, state, resident):
        return False
    return not any(
        excess(zone_load(state, zone), high) for zone in state.layout.near.split(resident.footprint)
    )


def _spreads(scene: Scene, resident: Resident) -> bool:
    """Those that chose to be packed are left packed."""
    anchored = resident.placement and not resident.placement.floats
    return bool(anchored) and not resident.profile.packs and scene.may_move(resident) and scene.has_budget()


def spread_duplicates(scene: Scene) -> Nominations:
    state = scene.state
    zones, tolerated = state.layout.near, state.settings.rebalancer.strategies.duplicates.tolerated
    for key in list(state.replicas):
        counts = replica_counts(state, key)
        for resident in each(state, sorted(state.replicas.get(key, ()), key=move_order)) if counts else ():
            here = counts[zones.holder(resident.footprint)]
            emptier = union(zone for zone in zones.domains if here - counts[zone] > tolerated)
            if emptier and _spreads(scene, resident):
                yield Proposal(
                    resident, "its zone holds more of its replicas than another", partial(_move_into, emptier)
                )
                counts = replica_counts(state, key)
        yield None


def even_out_load(scene: Scene) -> Nominations:
    state = scene.state
    zones, limits = state.layout.near.domains, state.settings.rebalancer.strategies.utilization
    for zone in zones:
        for resident in each(state, sorted(state.by_zone.get(zone, ()), key=move_order)):
            if not excess(zone_load(state, zone), limits.high):
                break
            idle = union(other for other in zones if is_below(zone_load(state, other), limits.low))
            if not idle:
                return
            if resident.footprint & zone and _spreads(scene, resident):
                cause = f"{state.layout.name(zone)} is above its high threshold"
                yield Proposal(resident, cause, partial(_relieve, idle))
        yield None


def defragment(scene: Scene) -> Nominations:
    state = scene.state
    for node in state.layout.nodes.domains:
        holders = [x for x in state.anchored_in(node) if x.demand.exclusive and x.movable]
        for resident in each(state, sorted(holders, key=lambda x: (x.demand.exclusive, move_order(x)))):
            for cache in state.layout.caches.split(node):
                ready = state.holds(resident) and fragments(state, node) and scene.may_move(resident)
                if ready and cache & state.capacity.held and scene.has_budget():
                    yield Proposal(
                        resident, "that frees a whole core or cache", partial(_move_into, cache & node)
                    )
        yield None
