"""Which hard rules do not hold."""

from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from agent.engine.constraints.allowed_cpus import company, evicting, hinted_cpus
from agent.engine.state.container import Resident
from agent.engine.state.demand import Isolation
from agent.engine.state.selector_index import Group, hard_aimed_at, hard_aims, matches_own_pod, targets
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


class Breach(NamedTuple):
    owner: Resident
    kind: Kind
    rule: PeerRule | CpuRule | str
    other: Resident | None = None

    @property
    def enforced(self) -> bool:
        """Whether the rule asks to hold while the container runs."""
        return isinstance(self.rule, str) or self.rule.strength is Strength.ENFORCED


def describe_rule(state: State, owner: Resident, rule: PeerRule | CpuRule | str) -> str:
    if isinstance(rule, str):
        return f"within one {zone_noun(owner.rules.within or '')}" if rule == WITHIN else rule
    if isinstance(rule, CpuRule):
        return f"on CPUs matching {rule.target}"
    level = key_name(rule.topology_key, state.layout.near_level)
    return f"{'near' if rule.attracts else 'away from'} {rule.target} ({level})"


def breaches_of(state: State, resident: Resident) -> list[Breach]:
    if not resident.placement or resident.demand.preserved:
        return []
    found = []
    if state.layout.taints and state.running_on(resident.placement) & evicting(state, resident):
        found.append(Breach(resident, Kind.CPUS, NO_EXECUTE))
    if resident.has_hard_rules:
        found += [Breach(resident, Kind.CPUS, rule) for rule in _broken_cpu_rules(state, resident)]
        for rule, group in hard_aims(resident):
            found += _peer_breaches(state, resident, rule, group)
    return found


def _broken_cpu_rules(state: State, resident: Resident) -> Iterator[CpuRule | str]:
    layout, rules, placement = state.layout, resident.rules, resident.placement
    assert placement
    cpus = state.running_on(placement)
    yield from (x for x in rules.cpus if x.strength is not Strength.PREFERRED and cpus & ~layout.select(x))
    if rules.within and not layout.partition(rules.within).holder(cpus):
        yield WITHIN
    has_own_cpus = placement.exclusive and not placement.short
    if rules.whole_cores and (
        not has_own_cpus or layout.with_siblings(placement.exclusive) & ~placement.held
    ):
        yield WHOLE_CORES
    if resident.demand.isolation is Isolation.REQUIRE and (
        placement.short or placement.exclusive & ~layout.isolated
    ):
        yield ISOLATED
    if rules.preferences.hints.strict and (hinted := hinted_cpus(resident)) and cpus & ~hinted:
        yield STRICT_HINTS


def _peer_breaches(state: State, owner: Resident, rule: PeerRule, group: Group) -> list[Breach]:
    assert owner.placement
    partition = state.layout.partition(rule.topology_key)
    cpus = state.running_on(owner.placement)
    others = [other for other in targets(owner, rule, group) if other.placement]
    if not rule.attracts:
        taken = partition.cover(cpus)
        intruders = [x for x in others if x.placement and state.running_on(x.placement) & taken]
        return [Breach(owner, Kind.ANTI_AFFINITY, rule, other) for other in intruders]
    met = partition.cpus if not others and matches_own_pod(owner, rule) else company(state, others, partition)
    return [Breach(owner, Kind.AFFINITY, rule)] if cpus & ~met else []


def breaches_around(state: State, residents: Iterable[Resident], *, binding_only: bool) -> list[Breach]:
    """Return the breaches of these containers' rules, and of others' rules that match them."""
    found: dict[Breach, None] = {}
    watchers: dict[tuple[Resident, int], tuple[PeerRule, Group]] = {}
    for resident in residents:
        found.update(dict.fromkeys(breaches_of(state, resident)))
        for owner, rule, group in hard_aimed_at(resident):
            if owner.placement and (not binding_only or owner.commands(resident)):
                if rule.attracts:
                    watchers[owner, id(rule)] = (rule, group)
                elif resident.placement:
                    taken = state.layout.partition(rule.topology_key).cover(state.running_on(owner.placement))
                    if taken & state.running_on(resident.placement):
                        found[Breach(owner, Kind.ANTI_AFFINITY, rule, resident)] = None
    for (owner, _), (rule, group) in watchers.items():
        found.update(dict.fromkeys(_peer_breaches(state, owner, rule, group)))
    return list(found)


def breaks_a_rule(state: State, mark: int, *, binding_only: bool = True) -> bool:
    """Whether the changes since `mark` break a hard rule that held before them."""
    before, touched = state.placed_at(mark), state.touched_since(mark)
    broken = [x for x in breaches_around(state, touched, binding_only=binding_only) if not _is_early(x)]
    if not broken:
        return False
    with state.trial():
        state.apply(before)
        excused = set(breaches_around(state, touched, binding_only=binding_only))
        # A rule that waited for its first match was not yet being met, so it cannot be broken now.
        excused.update(
            x for x in broken if x.kind is Kind.AFFINITY and _awaits_match(x) and x.owner not in before
        )
    return any(breach not in excused for breach in broken)


def is_in_breach(state: State, resident: Resident) -> bool:
    return not all(map(_is_early, breaches_of(state, resident)))


def _matches(breach: Breach) -> list[Resident]:
    aims = [(rule, group) for rule, group in breach.owner.aims if rule is breach.rule]
    return [other for rule, group in aims for other in targets(breach.owner, rule, group)]


def _awaits_match(breach: Breach) -> bool:
    return not any(other.placement for other in _matches(breach))


def _is_early(breach: Breach) -> bool:
    """Whether it is an affinity whose matches are all about to be placed, and will be drawn to its owner."""
    return breach.kind is Kind.AFFINITY and bool(_matches(breach)) and _awaits_match(breach)
