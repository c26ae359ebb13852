"""The order in which ways to place one container are tried."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from agent.engine.candidates.fit import SearchOptions, Yielding
from agent.engine.candidates.memory_nodes import with_memory
from agent.engine.constraints.violations import breaks_a_rule, violations_of
from agent.engine.constraints.weights import UNIT, weights_of
from agent.engine.nearness.partners import fewest_domains
from agent.engine.placing.joint_search import Arrangement, JointSearch, cost_of, tied_order, total_cost
from agent.engine.placing.make_room import has_tenants, make_room, preempt_others, shift_others
from agent.engine.placing.make_way import make_way
from agent.engine.placing.pod_lookahead import awaits_mate_with_hard_rules, place_with_mates
from agent.engine.placing.preemption import VictimSearch
from agent.engine.placing.single import least_excluded, loosen, place_as_before, place_directly
from agent.engine.state.container import ContainerState
from agent.engine.state.move_policy import budget_allows_at, is_move, may_move
from agent.engine.state.placement import Placement, Reason
from agent.engine.state.selector_index import partners, required_targets
from agent.engine.state.state import State

PROMOTION = "it gets the exclusive CPUs that it waited for"
_MOST_PARTNERS = 4
_EFFORT = 16
_STEPS_TO_IMPROVE = 3000
"""For each search that only makes a place better, or that a later one can stand in for."""


def admit(state: State, container: ContainerState) -> bool:
    """Place a newcomer, or return False if a hard rule cannot be met."""
    if place_as_before(state, container):
        return True
    mark = state.mark()
    with state.steps.at_most(_STEPS_TO_IMPROVE):
        planned = place_with_mates(state, container)
    if planned or place_directly(state, container, SearchOptions(by_load=_goes_by_load(state, container))):
        if container.demand.exclusive:
            _pass_over_tenants(state, container, mark)
        if container.demand.exclusive and not container.movable:
            with state.steps.at_most(_STEPS_TO_IMPROVE):
                _improve(state, container, mark)
        return True
    if shift_others(state, container, SearchOptions()) or _bring_partners(state, container):
        return True
    if preempt_others(state, container, SearchOptions()):
        return True
    if container.has_hard_rules or not container.demand.exclusive:
        return False
    return place_directly(state, container, SearchOptions(waiting=True))


def _goes_by_load(state: State, container: ContainerState) -> bool:
    """The scheduler foresaw the whole pod without measurements, so they must not cost a mate its place."""
    measured = state.lasting.measurements.wants and container.profile.measuring_scorers
    return bool(measured) and not awaits_mate_with_hard_rules(state, container)


def acquire(state: State, container: ContainerState, options: SearchOptions) -> bool:
    """Give a lifted or loosened container all that it should have, within its hard rules."""
    if place_directly(state, container, options):
        return True
    # Nobody makes way for a container that may never start.
    return not container.history.expected and make_room(state, container, options)


def place_running(state: State, container: ContainerState, *, urgent: bool, may_leave: bool) -> None:
    """Place a container that cannot be refused. With `may_leave` it may give up the CPUs that it kept."""
    options = SearchOptions(urgent=urgent)
    if acquire(state, container, options):
        return
    if container.placement and may_leave:
        with state.attempt() as attempt:
            state.place(container, None)
            if attempt.succeed(acquire(state, container, options)):
                return
    kept = container.placement.exclusive.bit_count() if container.placement else 0
    if kept and kept == container.demand.exclusive and not container.demand.mixed:
        fallbacks = [options._replace(relaxed=True)]
    elif place_directly(state, container, SearchOptions(waiting=True)) or _wait_in_place(state, container):
        return
    else:
        fallbacks = [
            SearchOptions(region, urgent=urgent, waiting=waiting, relaxed=True)
            for region in dict.fromkeys((least_excluded(state, container), -1))
            for waiting in (False, True)
        ]
    if not any(place_directly(state, container, fallback) for fallback in fallbacks):
        place_safely(state, container)


def _wait_in_place(state: State, container: ContainerState) -> bool:
    """Shared CPUs would break its rules, so a container that has lost none makes do with its own."""
    kept, old = container.placement, container.committed
    if not (kept and old and container.has_hard_rules) or old.exclusive & ~kept.exclusive or old.relaxed:
        return False
    why = Reason("it keeps its exclusive CPUs until its hard rules leave room for more")
    waiting = replace(
        kept, home=state.layout.name(state.layout.cells.cover(kept.exclusive)), waiting=True, why=why
    )
    with state.attempt() as attempt:
        state.place(container, with_memory(state, container, waiting))
        lacks_cpus = kept.exclusive.bit_count() < container.demand.exclusive
        return attempt.succeed(lacks_cpus and not violations_of(state, container))


def place_safely(state: State, container: ContainerState) -> None:
    """Let a container float, using none of the code that may just have failed."""
    pool, untainted = state.pools.shared, state.layout.untainted
    span = untainted if pool.cpus_in(untainted) else pool.span_in()
    why = Reason("it floats over the shared CPUs, because choosing a place for it failed")
    waiting, relaxed = bool(container.demand.exclusive), container.has_hard_rules
    placement = Placement(
        span=span, home=None, waiting=waiting, relaxed=relaxed, mems=state.memory.default, why=why
    )
    state.place(container, placement)


def waiting_ahead_of(state: State, newcomer: ContainerState) -> Iterator[ContainerState]:
    """CPUs that were just freed go to those who waited, even if the rebalancer has not run yet."""
    if not state.waiting or not state.settings.rebalancer.strategies.promote.enabled:
        return
    notes = state.lasting.pods.get(newcomer.spec.pod.uid)
    if notes and notes.last_cpus.get(newcomer.spec.name):
        return
    for container in sorted(state.waiting, key=lambda x: x.seniority):
        free = state.pools.grantable_in()
        ahead = container.seniority <= newcomer.seniority and container in state.waiting
        kept = container.exclusive
        if ahead and not state.steps.spent and container.demand.exclusive <= (free | kept).bit_count():
            yield container


def promote(state: State, container: ContainerState) -> bool:
    """Give a waiting container its exclusive CPUs; on False the caller rolls back."""
    assert container.placement
    relaxed, mark = container.placement.relaxed, state.mark()
    loosen(state, container)
    if not container.placement:
        with state.attempt() as attempt:
            if attempt.succeed(place_as_before(state, container) and not breaks_a_rule(state, mark)):
                return True
    if acquire(state, container, SearchOptions()):
        # Another's required affinity may rest on the shared CPUs that it would leave.
        return not breaks_a_rule(state, mark)
    return relaxed and place_directly(
        state, container, SearchOptions(least_excluded(state, container), relaxed=True)
    )


def _bring_partners(state: State, container: ContainerState) -> bool:
    """Where its required partners' zones are full, try moving them along with it."""
    needed = required_targets(container, attracting=True)
    movers = [
        x
        for x in needed
        if x.movable and container.may_constrain(x) and x.placement and not x.placement.waiting
    ]
    if not movers or len(needed) > _MOST_PARTNERS:
        return False
    with state.steps.at_most(_STEPS_TO_IMPROVE):
        found = JointSearch(
            state, tied_order(container, movers), effort=2 * _EFFORT, fewest_moves=True
        ).best()
    state.apply(found or {})
    return found is not None


def _pass_over_tenants(state: State, container: ContainerState, mark: int) -> None:
    """Another namespace's small requests must not cost a grant its whole cores, or its place."""
    if not has_tenants(state, container) or not any(flaws := _flaws(state, container)):
        return
    direct = state.changed_since(mark)
    state.unplace_since(mark)
    options = SearchOptions(yielding=Yielding.TENANTS)
    with state.attempt() as attempt:
        if attempt.succeed(
            place_directly(state, container, options)
            and _flaws(state, container) < flaws
            and make_way(state, container, options.yielding)
            and _flaws(state, container) < flaws
            and not breaks_a_rule(state, attempt.mark)
        ):
            return
    state.apply(direct)


def _flaws(state: State, container: ContainerState) -> tuple[int, ...]:
    """Return the weight that a grant misses, and how many nodes, cores and caches too many it has."""
    assert container.placement
    layout, cpus = state.layout, container.placement.exclusive
    levels = (layout.sockets, layout.nodes, layout.cores, layout.caches)
    extra = (
        len(x.split(cpus)) - fewest_domains(layout, x, cpus.bit_count(), layout.unreserved()) for x in levels
    )
    return cost_of(state, container).own[0], *extra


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
    state.unplace_since(mark)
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
    state.spend_moves(best_moves)
    state.apply(best)


def _is_willing(state: State, container: ContainerState, other: ContainerState) -> bool:
    return container.may_constrain(other) and may_move(state, other)


def _willing_partners(state: State, container: ContainerState) -> list[ContainerState]:
    placed = (x for x in partners(container) if x.placement and not x.placement.waiting)
    movers = [x for x in placed if _is_willing(state, container, x)]
    return movers if len(movers) <= _MOST_PARTNERS else []


def _alternatives(
    state: State, container: ContainerState, movers: list[ContainerState], to_beat: int, zones: Iterable[int]
) -> Iterator[Arrangement]:
    # A creation waits for this search, so it tries only the greedy answer and about one other.
    search = JointSearch(state, tied_order(container, movers), effort=2 * len(movers) + 2, fewest_moves=True)
    if movers and (found := search.best(below=(to_beat,))):
        yield found
    willing = partial(_is_willing, state, container)
    for _, found in VictimSearch(state, container, SearchOptions(), willing=willing).trials(zones):
        yield found
