"""Strategies that raise the rule weight met: one container, then its group, then groups that trade places."""

from collections.abc import Iterator
from functools import partial

from agent.engine.constraints.weights import UNIT, wishes_of
from agent.engine.placing.joint_search import Search, tally, tally_of, tied_order
from agent.engine.state.container import Resident
from agent.engine.state.move_policy import move_order
from agent.engine.state.selector_index import partners
from agent.engine.state.state import State
from agent.rebalancer.failed_searches import DeadEnds, situation_of
from agent.rebalancer.proposal import Nominations, Proposal, Scene, each
from topology.cpuset import CpuSet

_SURVEYS_PER_MOVER = 4
_MOST_ENEMIES = 4


def move_singly(scene: Scene) -> Nominations:
    for resident in _unhappy(scene):
        cause = "its rules are met better elsewhere"
        yield Proposal(resident, cause, partial(_rearrange, [])) if resident else None


def move_groups(scene: Scene) -> Nominations:
    for found in _unhappy_groups(scene):
        if found and len(found) > 1:
            cause = f"it moves with {found[0].container.path} so that more rule weight is met"
            yield Proposal(found[0], cause, partial(_rearrange_once, scene.dead_ends, found[1:]))
        yield None


def swap_groups(scene: Scene) -> Nominations:
    state = scene.state
    for group in _unhappy_groups(scene):
        if group and (loss := tally(state, group).loss):
            cause = f"places are traded so that more of the rule weight of {group[0].container.path} is met"
            before, commits = (group[0].placement, loss), state.commits
            for others in _trading_partners(scene, group):
                if state.commits != commits and (
                    not all(map(state.holds, group))
                    or (group[0].placement, tally(state, group).loss) != before
                ):
                    break
                if all(map(state.holds, others)):
                    yield Proposal(
                        group[0],
                        cause,
                        partial(_rearrange_once, scene.dead_ends, [*group[1:], *others], weight_only=True),
                    )
        yield None


def _unhappy(scene: Scene) -> Iterator[Resident | None]:
    state = scene.state
    for resident in each(state, sorted(state.anchored_in(state.layout.cpus), key=move_order)):
        if not scene.has_budget():
            return
        placement = resident.placement
        lacking = (
            resident.movable and placement and not placement.floats and any(tally_of(state, resident).own)
        )
        yield resident if lacking and scene.may_move(resident) else None


def _unhappy_groups(scene: Scene) -> Iterator[list[Resident] | None]:
    seen: set[Resident] = set()
    for resident in _unhappy(scene):
        group = _group_of(scene, resident, resident) if resident and resident not in seen else None
        seen.update(group or ())
        yield group


def _group_of(scene: Scene, first: Resident, mover: Resident) -> list[Resident]:
    """Gather the containers drawn to `first`, directly or not, that the mover's rules may move."""
    largest = scene.state.settings.rebalancer.strategies.rule_weight.largest_group
    group = [first]
    for member in group:
        for other in partners(member, attracting=True):
            if len(group) == largest:
                return group
            if other not in group and mover.commands(other) and scene.may_move(other):
                group.append(other)
    return group


def _trading_partners(scene: Scene, group: list[Resident]) -> list[list[Resident]]:
    """List the groups that stand in the way: its enemies', then those in the zones where it would gain."""
    state, mover = scene.state, group[0]
    zones = state.layout.near
    enemies = [
        x
        for own in group
        for x in partners(own, attracting=False)
        if zones.cover(own.footprint) & x.footprint
    ]
    queues = [sorted(state.by_zone.get(zone, ()), key=move_order) for zone in _better_zones(state, group)]
    found: list[list[Resident]] = []
    seen = set(group)
    for other in [*enemies[:_MOST_ENEMIES], *(x for queue in queues for x in queue)]:
        if len(found) >= state.settings.rebalancer.strategies.rule_weight.swaps:
            break
        if other not in seen and mover.commands(other) and scene.may_move(other):
            found.append([x for x in _group_of(scene, other, mover) if x not in group])
            seen.update(found[-1])
    return found


def _better_zones(state: State, group: list[Resident]) -> list[CpuSet]:
    """Return the zones in which the whole group would meet more weight if there were room, best first."""
    loss = tally(state, group).loss
    zones = state.layout.near.domains
    present = {zone: sum(x.demand.total for x in group if x.footprint & zone) for zone in zones}
    with state.trial():
        state.lift(group)
        wishes = [wishes_of(state, member) for member in group]
        ideal = {zone: sum(x.least_loss(zone) for x in wishes) for zone in zones}
    room = {zone: present[zone] + state.capacity.room(zone & state.layout.ordinary) for zone in zones}
    return sorted((zone for zone in zones if ideal[zone] < loss), key=lambda zone: (ideal[zone], -room[zone]))


def _rearrange_once(
    dead_ends: DeadEnds, others: list[Resident], state: State, subject: Resident, *, weight_only: bool = False
) -> bool:
    situation = situation_of(state, [subject, *others], weight_only)
    if dead_ends.covers(situation):
        return False
    if not (found := _rearrange(others, state, subject, weight_only=weight_only)):
        dead_ends.add(situation)
    return found


def _rearrange(others: list[Resident], state: State, subject: Resident, *, weight_only: bool = False) -> bool:
    movers = tied_order(subject, others)
    now = tally(state, movers)
    effort = _SURVEYS_PER_MOVER * len(movers)
    least = state.settings.rebalancer.strategies.rule_weight.least_gain * UNIT
    found = None
    if others and now.loss >= least:
        found = Search(state, movers, effort=effort, thrifty=True).best(below=(now.loss - least + 1,))
    if found is None and not weight_only:
        found = Search(state, movers, effort=effort).best(below=now[:3])
    state.apply(found or {})
    return found is not None
