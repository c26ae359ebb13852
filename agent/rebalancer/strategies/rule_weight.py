"""Strategies that raise the rule weight met: one container, then its group, then groups that trade places."""

from collections.abc import Hashable, Iterator
from functools import partial

from agent.engine.constraints.weights import UNIT, weights_of
from agent.engine.placing.joint_search import JointSearch, cost_of, tied_order, total_cost
from agent.engine.state.container import ContainerState
from agent.engine.state.move_policy import move_order
from agent.engine.state.selector_index import partners
from agent.engine.state.state import State
from agent.rebalancer.failed_searches import FailedSearches, situation_of
from agent.rebalancer.proposal import Nominations, Proposal, Round, each
from topology.cpuset import CpuSet

_SEARCHES_PER_MOVER = 4
_MOST_REPELLED = 4


def move_singly(this_round: Round) -> Nominations:
    cause = "its rules are met better elsewhere"
    for container in _improvable(this_round):
        if container:
            proposal = Proposal(container, cause, partial(_rearrange_once, this_round.failed_searches, []))
            yield from this_round.once(container, "single", _facts(this_round, [container]), [proposal])
        yield None


def move_groups(this_round: Round) -> Nominations:
    for found in _improvable_groups(this_round):
        if found and len(found) > 1:
            cause = f"it moves with {found[0].spec.path} so that more rule weight is met"
            proposal = Proposal(
                found[0], cause, partial(_rearrange_once, this_round.failed_searches, found[1:])
            )
            yield from this_round.once(found[0], "group", _facts(this_round, found), [proposal])
        yield None


def swap_groups(this_round: Round) -> Nominations:
    for group in _improvable_groups(this_round):
        if group:
            yield from this_round.once(group[0], "swap", _facts(this_round, group), _swaps(this_round, group))
        yield None


def _facts(this_round: Round, group: list[ContainerState]) -> Hashable:
    """A container that arrives only takes room, so unless a rule ties it to the group, it is no help."""
    return max(x.ties_changed_at for x in group), len(group), this_round.committer.freed_at


def _swaps(this_round: Round, group: list[ContainerState]) -> Nominations:
    state = this_round.state
    if not (loss := total_cost(state, group).loss):
        return
    cause = f"places are traded so that more of the rule weight of {group[0].spec.path} is met"
    before, commits = (group[0].placement, loss), state.commits
    for others in _trading_partners(this_round, group):
        if state.commits != commits and (
            not all(map(state.holds, group)) or (group[0].placement, total_cost(state, group).loss) != before
        ):
            return
        if all(map(state.holds, others)):
            act = partial(
                _rearrange_once, this_round.failed_searches, [*group[1:], *others], weight_only=True
            )
            yield Proposal(group[0], cause, act)


def _improvable(this_round: Round) -> Iterator[ContainerState | None]:
    state = this_round.state
    for container in each(state, sorted(state.placed_in(state.layout.cpus), key=move_order)):
        if not this_round.has_budget():
            return
        placement = container.placement
        lacking = (
            container.movable
            and placement
            and not placement.is_floating
            and _lacks_something(this_round, container)
        )
        yield container if lacking and this_round.may_move(container) else None


def _lacks_something(this_round: Round, container: ContainerState) -> bool:
    facts = container.ties_changed_at, this_round.committer.freed_at if container.spec.devices else 0
    for answer in (False, True):
        if this_round.is_unchanged(container, "cost", (facts, answer)):
            return answer
    answer = any(cost_of(this_round.state, container).own)
    this_round.note_no_result(container, "cost", (facts, answer))
    return answer


def _improvable_groups(this_round: Round) -> Iterator[list[ContainerState] | None]:
    seen: set[ContainerState] = set()
    for container in _improvable(this_round):
        group = _group_of(this_round, container, container) if container and container not in seen else None
        seen.update(group or ())
        yield group


def _group_of(this_round: Round, first: ContainerState, mover: ContainerState) -> list[ContainerState]:
    """Gather the containers drawn to `first`, directly or not, that the mover's rules may move."""
    largest = this_round.state.settings.rebalancer.strategies.rule_weight.largest_group
    group = [first]
    if not _attracts(first):
        return group
    for member in group:
        for other in partners(member, attracting=True):
            if len(group) == largest:
                return group
            if other not in group and mover.may_constrain(other) and this_round.may_move(other):
                group.append(other)
    return group


def _attracts(container: ContainerState) -> bool:
    """Asks the groups, so that it costs nothing among hundreds that only repel each other."""
    return any(rule.attracts for rule, _ in container.own_rules) or any(
        x.attracts for x in container.matched_by
    )


def _trading_partners(this_round: Round, group: list[ContainerState]) -> list[list[ContainerState]]:
    """List the groups in the way: those that it repels, then those in the zones where it would gain."""
    state, mover = this_round.state, group[0]
    zones = state.layout.near
    repelled = [
        x
        for own in group
        for x in partners(own, attracting=False)
        if zones.cover(own.footprint) & x.footprint
    ]
    queues = [sorted(state.by_zone.get(zone, ()), key=move_order) for zone in _better_zones(state, group)]
    found: list[list[ContainerState]] = []
    seen = set(group)
    for other in [*repelled[:_MOST_REPELLED], *(x for queue in queues for x in queue)]:
        if len(found) >= state.settings.rebalancer.strategies.rule_weight.swaps:
            break
        if other not in seen and mover.may_constrain(other) and this_round.may_move(other):
            others = [x for x in _group_of(this_round, other, mover) if x not in group]
            seen.update(others)
            # Two containers that could stand in for each other gain nothing by trading places.
            if len(group) + len(others) > 2 or not mover.is_like(other):
                found.append(others)
    return found


def _better_zones(state: State, group: list[ContainerState]) -> list[CpuSet]:
    """Return the zones in which the whole group would meet more weight if there were room, best first."""
    loss = total_cost(state, group).loss
    zones = state.layout.near.domains
    present = {zone: sum(x.demand.total for x in group if x.footprint & zone) for zone in zones}
    with state.trial():
        state.lift(group)
        weights = [weights_of(state, member) for member in group]
        ideal = {zone: sum(x.least_loss(zone) for x in weights) for zone in zones}
    room = {zone: present[zone] + state.capacity.room(state.pools.shared.span_in(zone)) for zone in zones}
    return sorted((zone for zone in zones if ideal[zone] < loss), key=lambda zone: (ideal[zone], -room[zone]))


def _rearrange_once(
    failed_searches: FailedSearches,
    others: list[ContainerState],
    state: State,
    subject: ContainerState,
    *,
    weight_only: bool = False,
) -> bool:
    situation = situation_of(state, [subject, *others], weight_only)
    if failed_searches.covers(situation):
        return False
    if not (found := _rearrange(others, state, subject, weight_only=weight_only)):
        failed_searches.add(situation)
    return found


def _rearrange(
    others: list[ContainerState], state: State, subject: ContainerState, *, weight_only: bool = False
) -> bool:
    movers = tied_order(subject, others)
    now = total_cost(state, movers)
    effort = _SEARCHES_PER_MOVER * len(movers)
    least = state.settings.rebalancer.strategies.rule_weight.least_gain * UNIT
    found = None
    if others and now.loss >= least:
        found = JointSearch(state, movers, effort=effort, fewest_moves=True).best(
            below=(now.loss - least + 1,)
        )
    if found is None and not weight_only:
        found = JointSearch(state, movers, effort=effort).best(below=now.overall)
    state.apply(found or {})
    return found is not None
