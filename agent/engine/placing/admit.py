"""The order in which ways to place one container are tried."""

from collections.abc import Iterable, Iterator
from functools import partial

from agent.engine.candidates.fit import SearchOptions
from agent.engine.constraints.allowed_cpus import allowed_cpus
from agent.engine.constraints.violations import breaks_a_rule
from agent.engine.constraints.weights import UNIT, weights_of
from agent.engine.placing.joint_search import Arrangement, JointSearch, tied_order, total_cost
from agent.engine.placing.pod_lookahead import place_with_mates
from agent.engine.placing.preemption import VictimSearch, make_room, preempt_others, shift_others
from agent.engine.placing.single import loosen, place_as_before, place_directly
from agent.engine.state.commit import spend_moves
from agent.engine.state.container import ContainerState
from agent.engine.state.move_policy import budget_allows_at, is_move, may_move
from agent.engine.state.placement import Placement, Reason
from agent.engine.state.selector_index import partners, required_targets
from agent.engine.state.state import State
from topology.cpuset import CpuSet

PROMOTION = "it gets the exclusive CPUs that it waited for"
_MOST_PARTNERS = 4
_EFFORT = 16


def admit(state: State, container: ContainerState) -> bool:
    """Place a newcomer, or return False if a hard rule cannot be met."""
    if place_as_before(state, container):
        return True
    mark = state.mark()
    if place_with_mates(state, container) or place_directly(state, container, SearchOptions()):
        if container.demand.exclusive and not container.movable:
            _improve(state, container, mark)
        return True
    if shift_others(state, container, SearchOptions()) or _bring_partners(state, container):
        return True
    if preempt_others(state, container, SearchOptions()):
        return True
    if container.has_hard_rules or not container.demand.exclusive:
        return False
    return place_directly(state, container, SearchOptions(short=True))


def acquire(state: State, container: ContainerState, options: SearchOptions) -> bool:
    """Give a lifted or loosened container all that it should have, within its hard rules."""
    return place_directly(state, container, options) or make_room(state, container, options)


def place_running(state: State, container: ContainerState, *, urgent: bool, may_leave: bool) -> None:
    """Place a container that cannot be refused. With `may_leave` it may give up the CPUs that it kept."""
    options = SearchOptions(urgent=urgent)
    if acquire(state, container, options):
        return
    if container.placement and may_leave:
        mark = state.mark()
        state.place(container, None)
        if acquire(state, container, options):
            return
        state.rollback(mark)
    kept = container.placement.exclusive.bit_count() if container.placement else 0
    if kept and kept == container.demand.exclusive and not container.demand.mixed:
        fallbacks = [options._replace(relaxed=True)]
    elif place_directly(state, container, SearchOptions(short=True)):
        return
    else:
        fallbacks = [
            SearchOptions(region, urgent=urgent, short=short, relaxed=True)
            for region in dict.fromkeys((_least_barred(state, container), -1))
            for short in (False, True)
        ]
    if not any(place_directly(state, container, fallback) for fallback in fallbacks):
        place_safely(state, container)


def _least_barred(state: State, container: ContainerState) -> CpuSet:
    """Return where a container that cannot keep all its hard rules keeps as many as leave it a CPU."""
    region = -1
    for exclusion in allowed_cpus(state, container, narrowing=False).exclusions:
        if region & ~exclusion.cpus & state.layout.cpus & ~state.capacity.held:
            region &= ~exclusion.cpus
    return region


def place_safely(state: State, container: ContainerState) -> None:
    """Let a container float, using none of the code that may just have failed."""
    layout = state.layout
    span = layout.untainted if layout.untainted & state.capacity.pool else layout.ordinary
    why = Reason("it floats over the shared CPUs, because choosing a place for it failed")
    short, relaxed = bool(container.demand.exclusive), container.has_hard_rules
    placement = Placement(
        span=span, floats=True, short=short, relaxed=relaxed, mems=state.memory.default, why=why
    )
    state.place(container, placement)


def promote(state: State, container: ContainerState) -> bool:
    """Give a waiting container its exclusive CPUs; on False the caller rolls back."""
    assert container.placement
    relaxed, mark = container.placement.relaxed, state.mark()
    loosen(state, container)
    loose = state.mark()
    if not container.placement and place_as_before(state, container) and not breaks_a_rule(state, mark):
        return True
    state.rollback(loose)
    if acquire(state, container, SearchOptions()):
        # Another's required affinity may rest on the shared CPUs that it would leave.
        return not breaks_a_rule(state, mark)
    return relaxed and place_directly(
        state, container, SearchOptions(_least_barred(state, container), relaxed=True)
    )


def _bring_partners(state: State, container: ContainerState) -> bool:
    """Where its required partners' zones are full, try moving them along with it."""
    needed = required_targets(container, attracting=True)
    movers = [
        x
        for x in needed
        if x.movable and container.may_constrain(x) and x.placement and not x.placement.short
    ]
    if not movers or len(needed) > _MOST_PARTNERS:
        return False
    found = JointSearch(state, tied_order(container, movers), effort=2 * _EFFORT, fewest_moves=True).best()
    state.apply(found or {})
    return found is not None


def _improve(state: State, container: ContainerState, mark: int) -> None:
    """An exclusive container is placed once, so now is the time for those that can move to make way."""
    weights = weights_of(state, container)
    loss = weights.loss(container.footprint)
    strategy = state.settings.rebalancer.strategies.rule_weight
    if not (loss and strategy.enabled) or budget_allows_at(state, 1) != state.now:
        return
    zones = list(
        dict.fromkeys([*([weights.devices.reach] if weights.devices else []), *state.layout.near.domains])
    )
    zones = sorted((x for x in zones if weights.least_loss(x) < loss), key=weights.least_loss)
    direct = state.changed_since(mark)
    movers = _willing_partners(state, container)
    to_beat = total_cost(state, [container, *movers]).loss - strategy.least_gain * UNIT + 1
    state.rollback(mark)
    best, best_gain, best_moves = direct, strategy.least_gain * UNIT - 1, 0
    # Lazily, so that a zone is cleared only if it promises more than the best found by then.
    promising = (zone for zone in zones[:2] if loss - weights.least_loss(zone) > best_gain)
    for found in _alternatives(state, container, movers, to_beat, promising):
        involved = {**direct, **found}
        with state.trial():
            state.apply(direct)
            before = total_cost(state, involved)
        with state.trial():
            state.apply(found)
            gain = before.loss - total_cost(state, involved).loss
            moves = sum(is_move(state, x) for x in found)
        if gain > best_gain and budget_allows_at(state, moves) == state.now:
            best, best_gain, best_moves = found, gain, moves
    spend_moves(state, best_moves)
    state.apply(best)


def _is_willing(state: State, container: ContainerState, other: ContainerState) -> bool:
    return container.may_constrain(other) and may_move(state, other)


def _willing_partners(state: State, container: ContainerState) -> list[ContainerState]:
    placed = (x for x in partners(container) if x.placement and not x.placement.short)
    movers = [x for x in placed if _is_willing(state, container, x)]
    return movers if len(movers) <= _MOST_PARTNERS else []


def _alternatives(
    state: State, container: ContainerState, movers: list[ContainerState], to_beat: int, zones: Iterable[int]
) -> Iterator[Arrangement]:
    # The creation waits for this: the greedy answer, and about one other.
    search = JointSearch(state, tied_order(container, movers), effort=2 * len(movers) + 2, fewest_moves=True)
    if movers and (found := search.best(below=(to_beat,))):
        yield found
    willing = partial(_is_willing, state, container)
    for _, found in VictimSearch(state, container, SearchOptions(), willing=willing).trials(zones):
        yield found
