"""Strategies that put right what is wrong. Neither the budget nor the cool-down holds them back."""

from collections.abc import Iterator
from functools import partial

from agent.config.model import Repair
from agent.engine.candidates.memory_nodes import cold_until
from agent.engine.constraints.allowed_cpus import toleration_ends
from agent.engine.constraints.violations import Breach, Kind, breaches_of, breaks_a_rule, describe_rule
from agent.engine.placing.admit import PROMOTION, promote
from agent.engine.placing.maintenance import CHORES, relocate
from agent.engine.state.container import Resident
from agent.engine.state.move_policy import move_order
from agent.engine.state.state import State
from agent.rebalancer.loop_guard import Relapses
from agent.rebalancer.proposal import Nominations, Proposal, Scene, each

# Tenants whose rules contradict each other must not be able to spin the agent.
_PAUSE_SECONDS = 1.0


def keep_up(scene: Scene) -> Nominations:
    state = scene.state
    for resident in each(state, list(state.residents.values())):
        scene.has_come(cold_until(resident))
        for taint in state.layout.taints if resident.history.tainted_at else ():
            scene.has_come(toleration_ends(resident, taint))
        for chore in CHORES:
            if state.holds(resident) and chore.needed(state, resident):
                yield Proposal(resident, chore.cause, chore.do, optional=False)
        yield None


def promote_waiting(scene: Scene) -> Nominations:
    state = scene.state
    act = partial(_promote_in_turn, state.commits)
    for resident in each(state, sorted(state.waiting, key=lambda resident: resident.seniority)):
        if resident in state.waiting:
            yield Proposal(resident, PROMOTION, act, optional=False)


def _promote_in_turn(commits: int, state: State, resident: Resident) -> bool:
    """Room that came up during the round is left for the next one, if someone who was passed can use it."""
    ahead = [x for x in state.waiting if x.seniority < resident.seniority] if state.commits != commits else []
    if ahead and (not _could_promote(state, resident) or any(_could_promote(state, x) for x in ahead)):
        return False
    return promote(state, resident)


def _could_promote(state: State, resident: Resident) -> bool:
    with state.trial():
        return promote(state, resident)


def repair_anti_affinity(scene: Scene) -> Nominations:
    return _repair(scene, (Kind.ANTI_AFFINITY,), scene.state.settings.rebalancer.strategies.anti_affinity)


def repair_node_affinity(scene: Scene) -> Nominations:
    return _repair(
        scene, (Kind.CPUS, Kind.AFFINITY), scene.state.settings.rebalancer.strategies.node_affinity
    )


def _repair(scene: Scene, kinds: tuple[Kind, ...], settings: Repair) -> Nominations:
    state = scene.state
    scene.relapses.catch_up(state)
    owners = sorted((x for x in state.residents.values() if x.has_hard_rules), key=move_order)
    for owner in each(state, owners):
        due = [
            x
            for x in breaches_of(state, owner)
            if x.kind in kinds
            and (settings.include_ignored or _must_hold(x))
            and not scene.relapses.is_hopeless(x)
        ]
        for breach in due:
            cause = (
                f"a rule of {owner.container.path} no longer held: {describe_rule(state, owner, breach.rule)}"
            )
            for mover in _movers(breach):
                stands = state.holds(owner) and state.holds(mover) and breach in breaches_of(state, owner)
                if stands and scene.has_come((mover.history.moved_at or -_PAUSE_SECONDS) + _PAUSE_SECONDS):
                    yield Proposal(mover, cause, partial(_mend, scene.relapses, breach), optional=False)
        yield None


def _must_hold(breach: Breach) -> bool:
    owner = breach.owner
    never_held = bool(owner.placement and owner.placement.relaxed)
    # A rule cannot keep another tenant's container away, so its owner is the one that yields.
    return breach.enforced or never_held or bool(breach.other and not owner.commands(breach.other))


def _movers(breach: Breach) -> Iterator[Resident]:
    owner, other = breach.owner, breach.other
    candidates = sorted([other, owner], key=move_order) if other and owner.commands(other) else [owner]
    return (x for x in candidates if x.movable or _runs_as_a_sharer(x))


def _runs_as_a_sharer(resident: Resident) -> bool:
    placement = resident.placement
    waits = placement and placement.short and not placement.exclusive
    return bool(waits) and resident.rules.preferences.movable is not False


def _mend(relapses: Relapses, breach: Breach, state: State, mover: Resident) -> bool:
    """No tenant's rule blocks another's repair, but a breach that comes back is mended at nobody's cost."""
    mark, first = state.mark(), not relapses.has(breach)
    mended = (
        relocate(state, mover, displacing=first)
        and breach not in breaches_of(state, breach.owner)
        and not breaks_a_rule(state, mark, binding_only=first)
    )
    if mended:
        relapses.add(state, breach)
    return mended
