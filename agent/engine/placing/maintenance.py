"""Keep one container's place in step with its surroundings. Each step returns whether it changed anything."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from agent.engine.candidates.fit import Ask
from agent.engine.candidates.home_level import home_level, shunned
from agent.engine.candidates.memory_nodes import cold_until, refresh_memory, with_memory
from agent.engine.constraints.allowed_cpus import evicting, limits_of
from agent.engine.constraints.violations import breaches_of, breaks_a_rule
from agent.engine.constraints.weights import wishes_of
from agent.engine.placing.admit import acquire
from agent.engine.placing.batch import Batch
from agent.engine.placing.joint_search import tally_of
from agent.engine.placing.single import loosen, place_directly
from agent.engine.state.container import Resident
from agent.engine.state.demand import MILLI
from agent.engine.state.move_policy import left_out
from agent.engine.state.placement import RESERVED
from agent.engine.state.state import State
from topology.cpuset import CpuSet


def missing_cpus(state: State, resident: Resident) -> CpuSet:
    """Return the CPUs of its home that its span leaves out."""
    placement = resident.placement
    if not placement or not placement.span:
        return 0
    return state.layout.regions.get(placement.home, 0) & state.layout.ordinary & ~placement.span


def regrow(state: State, resident: Resident) -> bool:
    """Give a sharer the CPUs of its home that have come online, or that nothing bars any more."""
    old = resident.placement
    assert old
    if resident.has_hard_rules and breaches_of(state, resident):
        return False
    limits = limits_of(state, resident, narrowing=False)
    extra = missing_cpus(state, resident) & (limits.allowed if not resident.demand.preserved else -1)
    if limits.within:
        extra &= limits.within.holder(old.footprint)
    if old.floats:
        extra &= ~shunned(state, resident)
    elif extra:
        wishes = wishes_of(state, resident)
        for wanted in (*wishes.rules, *wishes.devices):
            extra &= -1 if old.footprint & ~wanted else wanted
    if not extra:
        return False
    state.place(resident, None)
    grown = with_memory(state, resident, replace(old, span=old.span | extra))
    state.place(resident, replace(grown, mems=grown.mems | old.mems))
    return True


def home_deficit(state: State, resident: Resident) -> int:
    """Return the thousandths of a CPU that its home lacks, for the requests there and for its own limit."""
    placement = resident.placement
    if not placement or not placement.span or placement.floats or placement.short:
        return 0
    overfull = max(-state.capacity.room(placement.span), 0) if placement.charge else 0
    limit = 0 if placement.exclusive or placement.home == RESERVED else resident.container.resources.cpu_limit
    return overfull + max(limit - (placement.span & state.capacity.pool).bit_count() * MILLI, 0)


def widen(state: State, resident: Resident) -> bool:
    old = resident.placement
    assert old
    overfull = bool(old.charge) and state.capacity.room(old.span) < 0
    loosen(state, resident)
    if place_directly(state, resident, Ask(around=old.footprint)):
        new = resident.placement
        assert new
        if resident.rules.preferences.movable is False and state.running_on(old) & ~new.footprint:
            return False
        return overfull or state.running_on(new).bit_count() > state.running_on(old).bit_count()
    return overfull and resident.movable and place_directly(state, resident, Ask())


def wrong_shape(state: State, resident: Resident) -> bool:
    """Whether a sharer floats though it should have a home, or has a home that nothing calls for."""
    placement, demand = resident.placement, resident.demand
    if not placement or demand.exclusive or demand.preserved or placement.home == RESERVED:
        return False
    if not placement.floats:
        return home_level(state, resident) is None
    if not resident.movable:
        return False
    own_cause = resident.peers or resident.rules.cpus or state.settings.shared_level != "machine"
    return demand.reserved or (
        home_level(state, resident) is not None and bool(own_cause or not left_out(state, resident))
    )


def reshape(state: State, resident: Resident) -> bool:
    old, mark = resident.placement, state.mark()
    assert old
    loss = tally_of(state, resident).loss
    state.place(resident, None)
    if not place_directly(state, resident, Ask()) or breaks_a_rule(state, mark):
        return False
    # A home that meets less weight would only be given up again.
    worse = old.floats and tally_of(state, resident).loss > loss
    return bool(resident.placement and resident.placement.floats != old.floats and not worse)


def is_evicted(state: State, resident: Resident) -> bool:
    return bool(
        state.layout.taints
        and not resident.demand.preserved
        and resident.footprint & evicting(state, resident)
    )


def evict(state: State, resident: Resident) -> bool:
    """Take a container off NoExecute CPUs. To it they have vanished, so it goes even if it is not movable."""
    old, mark = resident.placement, state.mark()
    assert old
    tainted = evicting(state, resident)
    if old.span and not old.exclusive & tainted and (span := old.span & ~tainted) & state.capacity.pool:
        # What is left of its home may be too small; then it widens in its turn.
        state.place(resident, None)
        state.place(resident, with_memory(state, resident, replace(old, span=span)))
        return True
    for keep in (~tainted, 0):
        loosen(state, resident, keep)
        if acquire(state, resident, Ask(urgent=True)):
            return True
        state.rollback(mark)
    loosen(state, resident, ~tainted)
    return bool(resident.demand.exclusive) and place_directly(state, resident, Ask(short=True))


def drain(state: State, in_order: list[Resident]) -> None:
    """Take exclusive CPUs off NoExecute taints together, so that none takes another's only refuge."""
    batch, ask = Batch(state), Ask(urgent=True)
    for resident in in_order:
        old, tainted = resident.placement, evicting(state, resident)
        if not (old and old.exclusive & tainted):
            continue
        mark, kept = state.mark(), old.held & ~tainted
        loosen(state, resident, kept)
        if place_directly(state, resident, ask) or batch.fit_in(resident, kept, ask):
            batch.add(resident, kept)
            continue
        state.rollback(mark)
        if limits_of(state, resident).allowed & state.layout.cpus:
            # It may have to preempt or wait, and those behind it must not take what is left first.
            return


def relocate(state: State, resident: Resident, *, displacing: bool) -> bool:
    """Place a container anew, within all its hard rules."""
    short = bool(resident.placement and resident.placement.short)
    state.place(resident, None)
    return (acquire if displacing else place_directly)(state, resident, Ask(short=short, urgent=True))


def is_warming(state: State, resident: Resident) -> bool:
    """Whether its cold start is over and it still has no DRAM."""
    ends = cold_until(resident)
    return (
        ends is not None
        and ends <= state.now
        and bool(resident.placement and not resident.placement.mems & state.memory.default)
    )


def unparked_siblings(state: State, resident: Resident) -> CpuSet:
    """Return the threads that wholeCores calls for, and that only sharers stand in the way of."""
    placement = resident.placement
    if not (resident.rules.whole_cores and placement) or placement.short:
        return 0
    return state.layout.with_siblings(placement.exclusive) & ~state.capacity.held & ~state.layout.reserved


def park_siblings(state: State, resident: Resident) -> bool:
    siblings = unparked_siblings(state, resident)
    if not (resident.placement and state.capacity.can_spare(siblings & state.capacity.pool)):
        return False
    state.place(resident, replace(resident.placement, parked=resident.placement.parked | siblings))
    return True


class Chore(NamedTuple):
    needed: Callable[[State, Resident], object]
    do: Callable[[State, Resident], bool]
    cause: str


EVICTION = "its CPUs have a NoExecute taint"
URGENT_CHORES = (
    Chore(is_evicted, evict, EVICTION),
    Chore(missing_cpus, regrow, "more CPUs of its home are open to it"),
    Chore(home_deficit, widen, "its home became too small"),
)
"""Those that hotplug and a new configuration do not leave to the rebalancer."""
CHORES = (
    *URGENT_CHORES,
    Chore(unparked_siblings, park_siblings, "its sibling threads can be parked"),
    Chore(wrong_shape, reshape, "the rules that match it changed"),
    Chore(is_warming, refresh_memory, "its cold start ended"),
)
