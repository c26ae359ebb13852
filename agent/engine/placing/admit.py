"""The order in which ways to place one container are tried."""

from collections.abc import Iterable, Iterator
from functools import partial

from agent.engine.candidates.fit import Ask
from agent.engine.constraints.allowed_cpus import limits_of
from agent.engine.constraints.violations import breaks_a_rule
from agent.engine.constraints.weights import UNIT, wishes_of
from agent.engine.placing.joint_search import Arrangement, Search, tally, tied_order
from agent.engine.placing.pod_lookahead import place_with_mates
from agent.engine.placing.preemption import Clearing, make_room, preempt_others, shift_others
from agent.engine.placing.single import loosen, place_as_before, place_directly
from agent.engine.state.container import Resident
from agent.engine.state.move_policy import budget_allows_at, is_move, may_move
from agent.engine.state.placement import Placement, Why
from agent.engine.state.selector_index import partners, required_targets
from agent.engine.state.state import State
from topology.cpuset import CpuSet

PROMOTION = "it gets the exclusive CPUs that it waited for"
_MOST_PARTNERS = 4
_EFFORT = 16


def admit(state: State, resident: Resident) -> bool:
    """Place a newcomer, or return False if a hard rule cannot be met."""
    if place_as_before(state, resident):
        return True
    mark = state.mark()
    if place_with_mates(state, resident) or place_directly(state, resident, Ask()):
        if resident.demand.exclusive and not resident.movable:
            _improve(state, resident, mark)
        return True
    if shift_others(state, resident, Ask()) or _bring_partners(state, resident):
        return True
    if preempt_others(state, resident, Ask()):
        return True
    if resident.has_hard_rules or not resident.demand.exclusive:
        return False
    return place_directly(state, resident, Ask(short=True))


def acquire(state: State, resident: Resident, ask: Ask) -> bool:
    """Give a lifted or loosened container all that it should have, within its hard rules."""
    return place_directly(state, resident, ask) or make_room(state, resident, ask)


def place_running(state: State, resident: Resident, *, urgent: bool, may_leave: bool) -> None:
    """Place a container that cannot be refused. With `may_leave` it may give up the CPUs that it kept."""
    ask = Ask(urgent=urgent)
    if acquire(state, resident, ask):
        return
    if resident.placement and may_leave:
        mark = state.mark()
        state.place(resident, None)
        if acquire(state, resident, ask):
            return
        state.rollback(mark)
    kept = resident.placement.exclusive.bit_count() if resident.placement else 0
    if kept and kept == resident.demand.exclusive and not resident.demand.shared:
        fallbacks = [ask._replace(relaxed=True)]
    elif place_directly(state, resident, Ask(short=True)):
        return
    else:
        fallbacks = [
            Ask(region, urgent=urgent, short=short, relaxed=True)
            for region in dict.fromkeys((_least_barred(state, resident), -1))
            for short in (False, True)
        ]
    if not any(place_directly(state, resident, fallback) for fallback in fallbacks):
        place_safely(state, resident)


def _least_barred(state: State, resident: Resident) -> CpuSet:
    """Return where a container that cannot keep all its hard rules keeps as many as leave it a CPU."""
    region = -1
    for bar in limits_of(state, resident, narrowing=False).bars:
        if region & ~bar.cpus & state.layout.cpus & ~state.capacity.held:
            region &= ~bar.cpus
    return region


def place_safely(state: State, resident: Resident) -> None:
    """Let a container float, using none of the code that may just have failed."""
    layout = state.layout
    span = layout.commons if layout.commons & state.capacity.pool else layout.ordinary
    why = Why("it floats over the shared CPUs, because choosing a place for it failed")
    short, relaxed = bool(resident.demand.exclusive), resident.has_hard_rules
    placement = Placement(
        span=span, floats=True, short=short, relaxed=relaxed, mems=state.memory.default, why=why
    )
    state.place(resident, placement)


def promote(state: State, resident: Resident) -> bool:
    """Give a waiting container its exclusive CPUs; on False the caller rolls back."""
    assert resident.placement
    relaxed, mark = resident.placement.relaxed, state.mark()
    loosen(state, resident)
    loose = state.mark()
    if not resident.placement and place_as_before(state, resident) and not breaks_a_rule(state, mark):
        return True
    state.rollback(loose)
    if acquire(state, resident, Ask()):
        # Another's required affinity may rest on the shared CPUs that it would leave.
        return not breaks_a_rule(state, mark)
    return relaxed and place_directly(state, resident, Ask(_least_barred(state, resident), relaxed=True))


def _bring_partners(state: State, resident: Resident) -> bool:
    """Where its required partners' zones are full, try moving them along with it."""
    needed = required_targets(resident, attracting=True)
    movers = [
        x for x in needed if x.movable and resident.commands(x) and x.placement and not x.placement.short
    ]
    if not movers or len(needed) > _MOST_PARTNERS:
        return False
    found = Search(state, tied_order(resident, movers), effort=2 * _EFFORT, thrifty=True).best()
    state.apply(found or {})
    return found is not None


def _improve(state: State, resident: Resident, mark: int) -> None:
    """An exclusive container is placed once, so now is the time for those that can move to make way."""
    wishes = wishes_of(state, resident)
    loss = wishes.loss(resident.footprint)
    strategy = state.settings.rebalancer.strategies.rule_weight
    if not (loss and strategy.enabled) or budget_allows_at(state, 1) != state.now:
        return
    zones = sorted(
        (x for x in state.layout.near.domains if wishes.least_loss(x) < loss), key=wishes.least_loss
    )
    direct = state.changed_since(mark)
    movers = _willing_partners(state, resident)
    to_beat = tally(state, [resident, *movers]).loss - strategy.least_gain * UNIT + 1
    state.rollback(mark)
    best, best_gain, best_moves = direct, strategy.least_gain * UNIT - 1, 0
    # Lazily, so that a zone is cleared only if it promises more than the best found by then.
    promising = (zone for zone in zones[:2] if loss - wishes.least_loss(zone) > best_gain)
    for found in _alternatives(state, resident, movers, to_beat, promising):
        involved = {**direct, **found}
        with state.trial():
            state.apply(direct)
            before = tally(state, involved)
        with state.trial():
            state.apply(found)
            gain = before.loss - tally(state, involved).loss
            moves = sum(is_move(state, x) for x in found)
        if gain > best_gain and budget_allows_at(state, moves) == state.now:
            best, best_gain, best_moves = found, gain, moves
    state.notes.recent_moves.extend([state.now] * best_moves)
    state.apply(best)


def _is_willing(state: State, resident: Resident, other: Resident) -> bool:
    return resident.commands(other) and may_move(state, other)


def _willing_partners(state: State, resident: Resident) -> list[Resident]:
    placed = (x for x in partners(resident) if x.placement and not x.placement.short)
    movers = [x for x in placed if _is_willing(state, resident, x)]
    return movers if len(movers) <= _MOST_PARTNERS else []


def _alternatives(
    state: State, resident: Resident, movers: list[Resident], to_beat: int, zones: Iterable[int]
) -> Iterator[Arrangement]:
    # The creation waits for this: the greedy answer, and about one other.
    search = Search(state, tied_order(resident, movers), effort=2 * len(movers) + 2, thrifty=True)
    if movers and (found := search.best(below=(to_beat,))):
        yield found
    willing = partial(_is_willing, state, resident)
    for _, found in Clearing(state, resident, Ask(), willing=willing).trials(zones):
        yield found
