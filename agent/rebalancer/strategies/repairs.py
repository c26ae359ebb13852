"""Strategies that put right what is wrong. Neither the budget nor the cool-down holds them back."""

from collections.abc import Iterator
from functools import partial

from agent.config.model import Repair
from agent.engine.constraints.base import Kind, Violation
from agent.engine.constraints.hard.taints import toleration_ends
from agent.engine.constraints.violations import breaks_a_rule, describe_rule, violations_of
from agent.engine.nearness.memory import cold_until
from agent.engine.placing.admit import PROMOTION, promote
from agent.engine.placing.maintenance import MAINTENANCE, relocate, urgency
from agent.engine.state.container import ContainerState
from agent.engine.state.move_policy import move_order
from agent.engine.state.state import State
from agent.rebalancer.loop_guard import LoopGuard
from agent.rebalancer.proposal import Nominations, Proposal, Round, each

# Tenants whose rules contradict each other must not be able to spin the agent.
_PAUSE_SECONDS = 1.0


def maintain(this_round: Round) -> Nominations:
    state = this_round.state
    for container in each(state, sorted(state.containers.values(), key=urgency)):
        this_round.has_come(cold_until(container))
        if container.history.tainted_at:
            for taint in state.layout.taints:
                this_round.has_come(toleration_ends(container, taint))
        for step in MAINTENANCE:
            if state.holds(container) and step.needed(state, container):
                proposal = Proposal(container, step.cause, step.do, optional=False)
                yield from this_round.once(
                    container, step.cause, this_round.repair_facts(container), [proposal]
                )
        yield None


def promote_waiting(this_round: Round) -> Nominations:
    state = this_round.state
    act = partial(_promote_in_turn, state.commits)
    for container in each(state, sorted(state.waiting, key=lambda container: container.seniority)):
        if container in state.waiting:
            yield Proposal(container, PROMOTION, act, optional=False)


def _promote_in_turn(commits: int, state: State, container: ContainerState) -> bool:
    """Room that came up during the round is left for the next one, if someone who was passed can use it."""
    ahead = (
        [x for x in state.waiting if x.seniority < container.seniority] if state.commits != commits else []
    )
    if ahead and (not _could_promote(state, container) or any(_could_promote(state, x) for x in ahead)):
        return False
    return promote(state, container)


def _could_promote(state: State, container: ContainerState) -> bool:
    with state.trial():
        return promote(state, container)


def repair_anti_affinity(this_round: Round) -> Nominations:
    return _repair(
        this_round, (Kind.ANTI_AFFINITY,), this_round.state.settings.rebalancer.strategies.anti_affinity
    )


def repair_node_affinity(this_round: Round) -> Nominations:
    return _repair(
        this_round, (Kind.CPUS, Kind.AFFINITY), this_round.state.settings.rebalancer.strategies.node_affinity
    )


def _repair(this_round: Round, kinds: tuple[Kind, ...], settings: Repair) -> Nominations:
    state = this_round.state
    this_round.loop_guard.catch_up(state)
    # A hold's rules are checked again when its container is created.
    owners = (x for x in state.containers.values() if x.has_hard_rules and not x.history.expected)
    for owner in each(state, sorted(owners, key=move_order)):
        proposals = _repairs_for(this_round, owner, kinds, settings)
        yield from this_round.once(owner, kinds[0].value, this_round.repair_facts(owner), proposals)
        yield None


def _repairs_for(
    this_round: Round, owner: ContainerState, kinds: tuple[Kind, ...], settings: Repair
) -> Nominations:
    state = this_round.state
    due = [
        x
        for x in violations_of(state, owner)
        if x.kind in kinds
        and (settings.include_ignored or _must_hold(x))
        and not this_round.loop_guard.is_hopeless(x)
    ]
    tried: dict[ContainerState, int] = {}
    for violation in due:
        cause = f"a rule of {owner.spec.path} no longer held: {describe_rule(state, violation.rule)}"
        for mover in _movers(violation):
            # A container that found no place within its rules finds none for its next violation either.
            if tried.get(mover) == state.commits or not (state.holds(owner) and state.holds(mover)):
                continue
            rested = (mover.history.moved_at or -_PAUSE_SECONDS) + _PAUSE_SECONDS
            if violation in violations_of(state, owner) and this_round.has_come(rested):
                tried[mover] = state.commits if mover is owner else -1
                yield Proposal(mover, cause, partial(_mend, this_round.loop_guard, violation), optional=False)


def _must_hold(violation: Violation) -> bool:
    owner = violation.owner
    never_held = bool(owner.placement and owner.placement.relaxed)
    # A rule cannot keep another tenant's container away, so its owner is the one that yields.
    return (
        violation.enforced or never_held or bool(violation.other and not owner.may_constrain(violation.other))
    )


def _movers(violation: Violation) -> Iterator[ContainerState]:
    owner, other = violation.owner, violation.other
    candidates = sorted([other, owner], key=move_order) if other and owner.may_constrain(other) else [owner]
    return (x for x in candidates if x.movable or _runs_as_a_sharer(x))


def _runs_as_a_sharer(container: ContainerState) -> bool:
    placement = container.placement
    waits = placement and placement.waiting and not placement.exclusive
    return bool(waits) and container.rules.preferences.movable is not False


def _mend(loop_guard: LoopGuard, violation: Violation, state: State, mover: ContainerState) -> bool:
    """No tenant's rule blocks another's repair, but a violation that comes back may displace nobody."""
    mark, first = state.mark(), not loop_guard.has(violation)
    mended = (
        relocate(state, mover, displacing=first)
        and violation not in violations_of(state, violation.owner)
        and not breaks_a_rule(state, mark, binding_only=first)
    )
    if mended:
        loop_guard.add(state, violation)
    return mended
