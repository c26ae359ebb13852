"""Which hard rules do not hold."""

from collections.abc import Iterable

from agent.engine.constraints.base import Kind, Violation, constraints_of
from agent.engine.constraints.hard.pod_affinity import peer_violations
from agent.engine.state.container import ContainerState, SelectorGroup
from agent.engine.state.selector_index import (
    hard_rules_matching,
    targets,
)
from agent.engine.state.state import State
from agent.engine.state.wording import key_name
from agent.rules.model import CpuRule, PeerRule, SpreadRule


def describe_rule(state: State, rule: PeerRule | CpuRule | SpreadRule | str) -> str:
    if isinstance(rule, str):
        return rule
    if isinstance(rule, CpuRule):
        return f"on CPUs matching {rule.target}"
    if isinstance(rule, SpreadRule):
        return f"spread among {rule.target} ({rule.topology_key}), with a skew of at most {rule.max_skew}"
    level = key_name(rule.topology_key, state.layout.near_level)
    return f"{'near' if rule.attracts else 'away from'} {rule.target} ({level})"


def violations_of(state: State, container: ContainerState) -> list[Violation]:
    if not container.placement or container.demand.preserved:
        return []
    cpus = state.running_on(container.placement)
    return [
        x for constraint in constraints_of(container) for x in constraint.violations(state, container, cpus)
    ]


def violations_around(
    state: State, containers: Iterable[ContainerState], *, binding_only: bool
) -> list[Violation]:
    """Return the violations of these containers' rules, and of others' rules that match them."""
    found: dict[Violation, None] = {}
    watchers: dict[tuple[ContainerState, int], tuple[PeerRule, SelectorGroup]] = {}
    for container in containers:
        found.update(dict.fromkeys(violations_of(state, container)))
        for owner, rule, group in hard_rules_matching(container):
            if owner.placement and (not binding_only or owner.may_constrain(container)):
                if rule.attracts:
                    watchers[owner, id(rule)] = (rule, group)
                elif container.placement:
                    taken = state.layout.domains_for(rule.topology_key).cover(
                        state.running_on(owner.placement)
                    )
                    if taken & state.running_on(container.placement):
                        found[Violation(owner, Kind.ANTI_AFFINITY, rule, container)] = None
    for (owner, _), (rule, group) in watchers.items():
        found.update(dict.fromkeys(peer_violations(state, owner, rule, group)))
    return list(found)


def breaks_a_rule(state: State, mark: int, *, binding_only: bool = True) -> bool:
    """Whether the changes since `mark` break a hard rule that held before them."""
    before, touched = state.placed_at(mark), state.touched_since(mark)
    broken = [
        x
        for x in violations_around(state, touched, binding_only=binding_only)
        if not (_is_early(x) or _has_yielded(x.owner) or _has_yielded(x.other))
    ]
    if not broken:
        return False
    with state.trial():
        state.apply(before)
        excused = set(violations_around(state, touched, binding_only=binding_only))
        # A rule that waited for its first match was not yet being met, so it cannot be broken now.
        excused.update(
            x for x in broken if x.kind is Kind.AFFINITY and _awaits_match(x) and x.owner not in before
        )
    return any(violation not in excused for violation in broken)


def _has_yielded(party: ContainerState | None) -> bool:
    """Whether this trial made it give up its rules, because they kept too much from another namespace."""
    placement = party.placement if party and party.committed else None
    return bool(party and placement and placement.relaxed and placement is not party.committed)


def is_in_violation(state: State, container: ContainerState) -> bool:
    return not all(map(_is_early, violations_of(state, container)))


def _matches(violation: Violation) -> list[ContainerState]:
    own_rules = [(rule, group) for rule, group in violation.owner.own_rules if rule is violation.rule]
    return [other for rule, group in own_rules for other in targets(violation.owner, rule, group)]


def _awaits_match(violation: Violation) -> bool:
    return not any(other.placement for other in _matches(violation))


def _is_early(violation: Violation) -> bool:
    """Whether it is an affinity whose matches are all about to be placed, and will be drawn to its owner."""
    return violation.kind is Kind.AFFINITY and bool(_matches(violation)) and _awaits_match(violation)
