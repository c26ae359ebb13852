"""Which hard rules do not hold."""

from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from agent.engine.constraints.allowed_cpus import domains_of_matches, evicting, hinted_cpus
from agent.engine.state.container import ContainerState
from agent.engine.state.demand import Isolation
from agent.engine.state.selector_index import (
    SelectorGroup,
    hard_peer_rules,
    hard_rules_matching,
    matches_own_pod,
    targets,
)
from agent.engine.state.state import State
from agent.engine.state.wording import key_name, zone_noun
from agent.rules.model import CpuRule, PeerRule, Strength

WHOLE_CORES = "wholeCores"
WITHIN = "within"
ISOLATED = "require-isolated-cpus"
STRICT_HINTS = "strict.topologyhints"
NO_EXECUTE = "a NoExecute taint"


class Kind(Enum):
    CPUS = "cpus"
    AFFINITY = "affinity"
    ANTI_AFFINITY = "anti-affinity"


class Violation(NamedTuple):
    owner: ContainerState
    kind: Kind
    rule: PeerRule | CpuRule | str
    other: ContainerState | None = None

    @property
    def enforced(self) -> bool:
        """Whether the rule asks to hold while the container runs."""
        return isinstance(self.rule, str) or self.rule.strength is Strength.ENFORCED


def describe_rule(state: State, owner: ContainerState, rule: PeerRule | CpuRule | str) -> str:
    if isinstance(rule, str):
        return f"within one {zone_noun(owner.rules.within or '')}" if rule == WITHIN else rule
    if isinstance(rule, CpuRule):
        return f"on CPUs matching {rule.target}"
    level = key_name(rule.topology_key, state.layout.near_level)
    return f"{'near' if rule.attracts else 'away from'} {rule.target} ({level})"


def violations_of(state: State, container: ContainerState) -> list[Violation]:
    if not container.placement or container.demand.preserved:
        return []
    found = []
    if state.layout.taints and state.running_on(container.placement) & evicting(state, container):
        found.append(Violation(container, Kind.CPUS, NO_EXECUTE))
    if container.has_hard_rules:
        found += [Violation(container, Kind.CPUS, rule) for rule in _broken_cpu_rules(state, container)]
        for rule, group in hard_peer_rules(container):
            found += _peer_violations(state, container, rule, group)
    return found


def _broken_cpu_rules(state: State, container: ContainerState) -> Iterator[CpuRule | str]:
    layout, rules, placement = state.layout, container.rules, container.placement
    assert placement
    cpus = state.running_on(placement)
    yield from (x for x in rules.cpus if x.strength is not Strength.PREFERRED and cpus & ~layout.select(x))
    if rules.within and not layout.domains_for(rules.within).holder(cpus):
        yield WITHIN
    has_own_cpus = placement.exclusive and not placement.short
    if rules.whole_cores and (
        not has_own_cpus or layout.with_siblings(placement.exclusive) & ~placement.held
    ):
        yield WHOLE_CORES
    if container.demand.isolation is Isolation.REQUIRE and (
        placement.short or placement.exclusive & ~layout.isolated
    ):
        yield ISOLATED
    if rules.preferences.hints.strict and (hinted := hinted_cpus(container)) and cpus & ~hinted:
        yield STRICT_HINTS


def _peer_violations(
    state: State, owner: ContainerState, rule: PeerRule, group: SelectorGroup
) -> list[Violation]:
    assert owner.placement
    level = state.layout.domains_for(rule.topology_key)
    cpus = state.running_on(owner.placement)
    others = [other for other in targets(owner, rule, group) if other.placement]
    if not rule.attracts:
        taken = level.cover(cpus)
        intruders = [x for x in others if x.placement and state.running_on(x.placement) & taken]
        return [Violation(owner, Kind.ANTI_AFFINITY, rule, other) for other in intruders]
    met = (
        level.cpus
        if not others and matches_own_pod(owner, rule)
        else domains_of_matches(state, others, level)
    )
    return [Violation(owner, Kind.AFFINITY, rule)] if cpus & ~met else []


def violations_around(
    state: State, containers: Iterable[ContainerState], *, binding_only: bool
) -> list[Violation]:
    """Return the breaches of these containers' rules, and of others' rules that match them."""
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
        found.update(dict.fromkeys(_peer_violations(state, owner, rule, group)))
    return list(found)


def breaks_a_rule(state: State, mark: int, *, binding_only: bool = True) -> bool:
    """Whether the changes since `mark` break a hard rule that held before them."""
    before, touched = state.placed_at(mark), state.touched_since(mark)
    broken = [x for x in violations_around(state, touched, binding_only=binding_only) if not _is_early(x)]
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
