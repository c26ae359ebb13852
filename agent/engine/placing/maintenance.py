"""Keep one container's place in step with its surroundings. Each step returns whether it changed anything."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from agent.demand.cpus import MILLI
from agent.engine.candidates.fit import SearchOptions
from agent.engine.candidates.home_level import avoided_cpus, home_level
from agent.engine.candidates.memory_nodes import refresh_memory, with_memory
from agent.engine.candidates.shared_room import SharedRoom, is_squeezed_at_home
from agent.engine.constraints.allowed_cpus import allowed_cpus
from agent.engine.constraints.hard.taints import evicting
from agent.engine.constraints.violations import breaks_a_rule, violations_of
from agent.engine.constraints.weights import RuleWeights, weights_of
from agent.engine.nearness.memory import cold_until
from agent.engine.placing.admit import acquire
from agent.engine.placing.batch import Batch
from agent.engine.placing.joint_search import cost_of
from agent.engine.placing.make_way import can_park, unpark
from agent.engine.placing.single import loosen, place_directly
from agent.engine.state.container import ContainerState
from agent.engine.state.move_policy import left_out
from agent.engine.state.selector_index import repelled_by
from agent.engine.state.state import State
from topology.cpuset import CpuSet


def missing_cpus(state: State, container: ContainerState) -> CpuSet:
    """Return the CPUs of its home that its span leaves out."""
    placement = container.placement
    if not placement or not placement.span or placement.is_reserved:
        return 0
    return state.pools.shared.span_in(state.layout.regions.get(placement.home_name, 0) & ~placement.span)


def regrow(state: State, container: ContainerState) -> bool:
    """Give a shared container the CPUs of its home that have come online or are allowed again."""
    old = container.placement
    assert old
    if container.has_hard_rules and violations_of(state, container):
        return False
    allowed = allowed_cpus(state, container, narrowing=False)
    extra = missing_cpus(state, container) & (allowed.cpus if not container.demand.preserved else -1)
    if allowed.within:
        extra &= allowed.within.holder(old.footprint)
    if old.is_floating:
        extra &= ~avoided_cpus(state, container)
    elif extra:
        weights = weights_of(state, container)
        for wanted in weights.rules:
            extra &= -1 if old.footprint & ~wanted else wanted
        if not weights.narrower_is_no_worse:
            extra = _harmless_part(state, weights, old.footprint, extra)
    if not extra:
        return False
    grown = replace(old, span=old.span | extra)
    # Beside the same memory, more CPUs are no reason to choose its nodes again.
    if old.is_floating or state.memory.local(grown.footprint) != state.memory.local(old.footprint):
        state.place(container, None)
        grown = with_memory(state, container, grown)
    state.place(container, replace(grown, mems=grown.mems | old.mems))
    return True


def _harmless_part(state: State, weights: RuleWeights, cpus: CpuSet, extra: CpuSet) -> CpuSet:
    loss, grown = weights.loss(cpus), cpus
    for cell in state.layout.cells.split(extra):
        if weights.loss(grown | cell & extra) <= loss:
            grown |= cell & extra
    return grown & extra


def home_deficit(state: State, container: ContainerState) -> int:
    """Return the thousandths of a CPU that its home lacks, for the requests there and for its own limit."""
    placement = container.placement
    if not placement or not placement.span or placement.is_floating or placement.waiting:
        return 0
    overfull = max(-state.capacity.room(placement.span), 0) if placement.charge else 0
    limit = 0 if placement.exclusive or placement.is_reserved else container.spec.resources.cpu_limit
    deficit = overfull + max(limit - state.pools.count_in(placement.span) * MILLI, 0)
    return deficit or MILLI * has_too_little_room(state, container)


def has_too_little_room(state: State, container: ContainerState) -> bool:
    placement = container.placement
    if not placement or placement.is_floating or container.demand.exclusive or placement.is_reserved:
        return False
    return is_squeezed_at_home(state, container, placement)


def is_crowded_out(state: State, container: ContainerState) -> bool:
    placement = container.placement
    if not (placement and placement.is_floating and container.matched_by) or container.demand.exclusive:
        return False
    return bool(repelled_by(container)) and SharedRoom(state, container).is_crowded_out(placement.span)


def take_a_share(state: State, container: ContainerState) -> bool:
    """Let a floating container take cores back from those whose anti-affinity keeps it away."""
    old, mark = container.placement, state.mark()
    assert old
    state.place(container, None)
    if not place_directly(state, container, SearchOptions(float_for_now=True)) or not container.placement:
        return False
    gained = state.running_on(container.placement).bit_count() > state.running_on(old).bit_count()
    return gained and not breaks_a_rule(state, mark)


def widen(state: State, container: ContainerState) -> bool:
    old = container.placement
    assert old
    overfull = bool(old.charge) and state.capacity.room(old.span) < 0
    if has_too_little_room(state, container) and container.has_hard_rules and container.movable:
        # Its hard rules may allow another zone, but not a wider one.
        with state.attempt() as attempt:
            state.place(container, None)
            moved = place_directly(state, container, SearchOptions()) and not breaks_a_rule(
                state, attempt.mark
            )
            if attempt.succeed(moved and not has_too_little_room(state, container)):
                return True
    loosen(state, container)
    if place_directly(state, container, SearchOptions(around=old.footprint)):
        new = container.placement
        assert new
        if container.rules.preferences.movable is False and state.running_on(old) & ~new.footprint:
            return False
        return overfull or state.running_on(new).bit_count() > state.running_on(old).bit_count()
    return overfull and container.movable and place_directly(state, container, SearchOptions())


def wrong_shape(state: State, container: ContainerState) -> bool:
    """Whether a shared container floats though it should have a home, or the other way round.

    One that an anti-affinity keeps away may have either, so it stays as it is.
    """
    placement, demand = container.placement, container.demand
    if not placement or demand.exclusive or demand.preserved or placement.is_reserved:
        return False
    if not placement.is_floating:
        return home_level(state, container) is None and not repelled_by(container)
    if not container.movable:
        return False
    own_cause = (
        container.peers
        or container.rules.cpus
        or container.rules.spread
        or state.settings.shared_level != "machine"
    )
    return demand.reserved or (
        home_level(state, container) is not None and bool(own_cause or not left_out(state, container))
    )


def reshape(state: State, container: ContainerState) -> bool:
    old, mark = container.placement, state.mark()
    assert old
    loss = cost_of(state, container).loss
    state.place(container, None)
    if not place_directly(state, container, SearchOptions()) or breaks_a_rule(state, mark):
        return False
    # A home that meets less weight would only be given up again.
    worse = old.is_floating and cost_of(state, container).loss > loss
    return bool(container.is_floating != old.is_floating and not worse)


def is_evicted(state: State, container: ContainerState) -> bool:
    return bool(
        state.layout.taints
        and not container.demand.preserved
        and container.footprint & evicting(state, container)
    )


def evict(state: State, container: ContainerState) -> bool:
    """Take a container off NoExecute CPUs. To it they have vanished, so it goes even if it is not movable."""
    old = container.placement
    assert old
    tainted = evicting(state, container)
    if not old.exclusive & tainted and state.pools.cpus_in(span := old.span & ~tainted):
        # What is left of its home may be too small; then it widens in its turn.
        state.place(container, None)
        state.place(container, with_memory(state, container, replace(old, span=span)))
        return True
    for keep in (~tainted, 0):
        with state.attempt() as attempt:
            loosen(state, container, keep)
            if attempt.succeed(acquire(state, container, SearchOptions(urgent=True))):
                return True
    loosen(state, container, ~tainted)
    return bool(container.demand.exclusive) and place_directly(state, container, SearchOptions(waiting=True))


def drain(state: State, in_order: list[ContainerState]) -> None:
    """Take exclusive CPUs off NoExecute taints together, so that none takes another's only place."""
    batch, options = Batch(state), SearchOptions(urgent=True)
    for container in in_order:
        old, tainted = container.placement, evicting(state, container)
        if state.steps.spent:
            return
        if not (old and old.exclusive & tainted):
            continue
        kept = old.held & ~tainted
        with state.attempt() as attempt:
            loosen(state, container, kept)
            if attempt.succeed(
                place_directly(state, container, options) or batch.fit_in(container, kept, options)
            ):
                batch.add(container, kept)
                continue
        if allowed_cpus(state, container).cpus & state.layout.cpus:
            # This container may have to preempt or wait. Those behind it must not take its room first.
            return


def relocate(state: State, container: ContainerState, *, displacing: bool) -> bool:
    """Place a container anew, within all its hard rules."""
    waiting = container.is_waiting
    state.place(container, None)
    return (acquire if displacing else place_directly)(
        state, container, SearchOptions(waiting=waiting, urgent=True)
    )


def is_warming(state: State, container: ContainerState) -> bool:
    """Whether its cold start is over and it still has no DRAM."""
    ends = cold_until(container)
    return (
        ends is not None
        and ends <= state.now
        and bool(container.placement and not container.placement.mems & state.memory.default)
    )


def unparked_siblings(state: State, container: ContainerState) -> CpuSet:
    """Return the CPUs that wholeCores or own call for, and that only shared containers are on."""
    placement = container.placement
    if not (container.demand.shape.parks_cpus and placement) or placement.waiting:
        return 0
    layout, held = state.layout, state.capacity.held
    wanted = container.held_around(layout, placement.exclusive)
    if own := container.demand.shape.own:
        # To hold a part of a zone would gain it nothing.
        wanted &= ~layout.domains_for(own).cover(held & ~placement.held | state.pools.reserved.span_in())
    return layout.unreserved(wanted & ~held)


def park_siblings(state: State, container: ContainerState) -> bool:
    siblings = unparked_siblings(state, container)
    spared = (
        state.capacity.can_spare(siblings) if container.demand.binds_others else can_park(state, siblings)
    )
    if not (container.placement and spared):
        return False
    if container.demand.shape.own and state.capacity.headroom(None) < state.pools.count_in(siblings) * MILLI:
        return False
    state.place(container, replace(container.placement, parked=container.placement.parked | siblings))
    return True


def parks_too_much(state: State, container: ContainerState) -> bool:
    """Whether a tenant holds threads idle while shared containers have less than they request."""
    parked = container.placement.parked & ~state.layout.isolated if container.placement else 0
    if not parked or container.demand.binds_others or state.capacity.headroom(None) >= 0:
        return False
    return any(x.demand.shared and not container.may_constrain(x) for x in state.containers.values())


def give_up_parked(state: State, container: ContainerState) -> bool:
    unpark(state, container, ~state.layout.isolated)
    return True


def urgency(container: ContainerState) -> tuple[bool, int, float]:
    return not container.demand.exclusive, *container.seniority


class MaintenanceStep(NamedTuple):
    needed: Callable[[State, ContainerState], object]
    do: Callable[[State, ContainerState], bool]
    cause: str


EVICTION = "its CPUs have a NoExecute taint"
URGENT_MAINTENANCE = (
    MaintenanceStep(is_evicted, evict, EVICTION),
    MaintenanceStep(missing_cpus, regrow, "more CPUs of its home are open to it"),
    MaintenanceStep(home_deficit, widen, "its home became too small"),
)
"""Those that hotplug and a new configuration do not leave to the rebalancer."""
MAINTENANCE = (
    *URGENT_MAINTENANCE,
    MaintenanceStep(is_crowded_out, take_a_share, "an anti-affinity left it too few CPUs"),
    MaintenanceStep(unparked_siblings, park_siblings, "its sibling threads can be parked"),
    MaintenanceStep(parks_too_much, give_up_parked, "other namespaces need the threads that it held idle"),
    MaintenanceStep(wrong_shape, reshape, "the rules that match it changed"),
    MaintenanceStep(is_warming, refresh_memory, "its cold start ended"),
)
