"""The one place where a nominated change is checked, paid for and put in force."""

from agent.engine.admission import EVENT_STEPS
from agent.engine.constraints.violations import breaks_a_rule
from agent.engine.constraints.weights import UNIT
from agent.engine.nearness.memory import pages_distance
from agent.engine.placing.maintenance import missing_cpus, regrow
from agent.engine.state.container import ContainerState
from agent.engine.state.move_policy import is_move, left_out, rested_at
from agent.engine.state.placement import Placement
from agent.engine.state.selector_index import required_targets
from agent.engine.state.state import State
from agent.rebalancer.contention.guard import brings_contention
from agent.rebalancer.measures import Measures, measure
from agent.rebalancer.proposal import Proposal, Round
from topology.cpuset import CpuSet, union


def execute(this_round: Round, proposal: Proposal, strategy: str) -> bool:
    state = this_round.state
    with state.steps.at_most(EVENT_STEPS):
        done = proposal.act(state, proposal.subject)
    changes = done and any(container.placement != old for container, old in state.placed_at(0).items())
    if changes and proposal.optional:
        _release_floaters(state)
    if not changes or (proposal.optional and not _is_worthwhile(this_round, proposal)):
        state.rollback(0)
        return False
    if proposal.optional:
        if not (proposal.repeatable or this_round.loop_guard.note_move(state)):
            state.rollback(0)
            return False
        state.spend_moves(sum(is_move(state, container) for container in state.placed_at(0)))
    this_round.committer.commit(
        state, proposal.cause, strategy=strategy, subject=None if proposal.optional else proposal.subject
    )
    if proposal.done:
        proposal.done(state, proposal.subject)
    return True


def _release_floaters(state: State) -> None:
    """Maintenance would give them the zones that a mover has left, so the gain is judged with that done."""
    owners = [x for x in state.placed_at(0) if x.has_hard_rules]
    for other in {x: None for owner in owners for x in required_targets(owner, attracting=False)}:
        if other.is_floating and missing_cpus(state, other):
            regrow(state, other)


def _leaves_pages_behind(state: State, container: ContainerState, old: Placement | None) -> bool:
    """A rule's weight can be worth that. Tidying up is not."""
    before = old.footprint if old else state.layout.cpus
    return pages_distance(state, container, container.footprint) > pages_distance(state, container, before)


def _is_worthwhile(this_round: Round, proposal: Proposal) -> bool:
    state = this_round.state
    earlier = state.placed_at(0)
    movers = [container for container in earlier if is_move(state, container)]
    if any(left_out(state, x) or not this_round.has_come(rested_at(state, x)) for x in movers):
        return False
    if breaks_a_rule(state, 0, binding_only=False):
        return False
    region = union(x.footprint | (old.footprint if old else 0) for x, old in earlier.items())
    after = measure(state, earlier, region)
    with state.trial():
        state.apply(earlier)
        before = measure(state, earlier, region)
    if proposal.measured:
        return after.keeps_rules_of(before) and this_round.has_budget(len(movers))
    return (
        after.better_than(before)
        and _gains_enough(state, before, after, earlier, region)
        and this_round.has_budget(len(movers))
    )


def _gains_enough(
    state: State,
    before: Measures,
    after: Measures,
    earlier: dict[ContainerState, Placement | None],
    region: CpuSet,
) -> bool:
    loss, spread, nearness = (a - b for a, b in zip(before.rules.own, after.rules.own, strict=True))
    if not loss and any(_leaves_pages_behind(state, x, old) for x, old in earlier.items()):
        return False
    gain = loss or (0 if spread else nearness)
    if 0 < gain < state.settings.rebalancer.strategies.rule_weight.least_gain * UNIT:
        return False
    return bool(loss) or not brings_contention(state, earlier, region)
