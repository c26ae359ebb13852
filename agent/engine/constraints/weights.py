"""The soft side of a request. Every preference becomes "stay inside these CPUs", with a weight."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from agent.engine.state.container import ContainerState, SelectorGroup
from agent.engine.state.layout import Layout
from agent.engine.state.selector_index import rules_matching, targets
from agent.engine.state.state import State
from agent.engine.state.zones import Domains
from agent.rules.model import EVERY_LEVEL, NEAR_LEVEL, HintSource, PeerRule, Strength, TaintEffect
from topology.cpuset import CpuSet

UNIT = 60
"""One point of rule weight. It divides evenly among up to six levels, so sums stay exact."""
STEERING = 100 * UNIT
"""A PreferNoSchedule taint, or a hard rule from a namespace that may not bind this container."""
BINDING = 10**9
"""A neighbour's required affinity: more than any sum of preferences."""
_COHESION = UNIT // 10
"""Less than any rule, so that one between the pod's own containers wins."""

Weights: TypeAlias = defaultdict[CpuSet, int]


def _no_weights() -> Weights:
    return defaultdict(int)


def missed(by_cpus: Weights, cpus: CpuSet) -> int:
    total = 0
    for wanted, weight in by_cpus.items():
        if cpus & ~wanted:
            total += weight
    return total


@dataclass(slots=True)
class RuleWeights:
    rules: Weights = field(default_factory=_no_weights)
    foreign: Weights = field(default_factory=_no_weights)
    """The part of `rules` that comes from containers with no right to move this one."""
    devices: Weights = field(default_factory=_no_weights)
    nearness: Weights = field(default_factory=_no_weights)
    """Counts only among places that meet the same weight."""
    foreign_nearness: Weights = field(default_factory=_no_weights)
    touch: Weights = field(default_factory=_no_weights)
    """Domains in which a neighbour's required affinity needs this container to have a CPU."""

    def rule_loss(self, cpus: CpuSet) -> int:
        loss = missed(self.rules, cpus)
        return loss + sum(n for domain, n in self.touch.items() if not cpus & domain) if self.touch else loss

    def loss(self, cpus: CpuSet) -> int:
        return self.rule_loss(cpus) + missed(self.devices, cpus)

    def least_loss(self, zone: CpuSet) -> int:
        """Return what is lost wherever in this zone the container goes."""
        loss = 0
        for by_cpus in (self.rules, self.devices, self.touch):
            for wanted, weight in by_cpus.items():
                if not wanted & zone:
                    loss += weight
        return loss

    def strongest_first(self, *, exclusive: bool) -> list[CpuSet]:
        merged = _no_weights()
        for by_cpus in (self.rules, self.devices, self.touch):
            for wanted, weight in by_cpus.items():
                merged[wanted] += weight
        order = sorted(
            merged, key=lambda wanted: (self.foreign.get(wanted, 0) - merged[wanted], -merged[wanted])
        )
        if exclusive:
            order += sorted(self.nearness, key=lambda wanted: -self.nearness[wanted])
        return [wanted for wanted in order if wanted]


def wanted_cpus(level: Domains, attracts: bool, other: CpuSet) -> CpuSet:
    """Return where a container must stay to meet a weighted rule towards one on `other`."""
    return level.holder(other) if attracts else ~level.cover(other)


def levels_of(layout: Layout, key: str) -> tuple[Domains, ...]:
    return layout.all_grades or (layout.near,) if key == EVERY_LEVEL else (layout.domains_for(key),)


def own_links(container: ContainerState) -> dict[tuple[ContainerState, str], int]:
    """Sum the container's weighted rules for each target and topology key; below 0 repels."""
    net: defaultdict[tuple[ContainerState, str], int] = defaultdict(int)
    for rule, group in container.own_rules:
        if weight := rule.weight if rule.attracts else -rule.weight:
            for target in targets(container, rule, group):
                net[target, rule.topology_key] += weight
    return net


def weights_of(state: State, container: ContainerState) -> RuleWeights:
    weights = RuleWeights()
    if container.own_rules or container.matched_by:
        _add_peers(state, container, weights)
        if len(state.by_pod[container.spec.pod.uid]) > 1:
            _add_mates(state, container, weights)
    layout, scale = state.layout, container.profile.weights
    for rule in container.rules.cpus:
        if rule.strength is Strength.PREFERRED:
            weights.rules[layout.select(rule)] += rule.weight * scale.get("affinity", 0) * UNIT
    for taint, cpus in layout.taints.items():
        if taint.effect == TaintEffect.PREFER_NO_SCHEDULE and not container.toleration(taint):
            weights.rules[~cpus] += STEERING
    if weight := state.settings.devices.weight * scale.get("devices", 0) * UNIT:
        for hint in container.spec.devices:
            if hint.cpus:
                # A disk behind a mount counts for less than a device that the container drives itself.
                weights.devices[hint.cpus] += weight // 2 if hint.source is HintSource.MOUNTS else weight
    if container.demand.exclusive and layout.machine.efficiency:
        _add_core_type(layout, container, weights)
    return weights


def _add_core_type(layout: Layout, container: ContainerState, weights: RuleWeights) -> None:
    wanted = container.rules.preferences.cpu_priority
    cpus = layout.machine.efficiency if wanted == "low" else ~layout.machine.efficiency
    weights.nearness[cpus] += STEERING if wanted in ("high", "low") else 1


def _add_peers(state: State, container: ContainerState, weights: RuleWeights) -> None:
    # Neighbours on the same CPUs pull alike, so they are summed before any mask is worked out.
    pulls: defaultdict[tuple[str, bool, CpuSet, bool], int] = defaultdict(int)
    for other, key, weight, foreign in _links(state, container, weights):
        if weight and other.placement:
            pulls[key, weight > 0, other.placement.footprint, foreign] += abs(weight)
    for (key, attracts, cpus, foreign), weight in pulls.items():
        by_level, by_grade = state.layout.cached(_wanted_sets, key, attracts, cpus)
        for wanted in by_level:
            weights.rules[wanted] += weight // len(by_level)
            if foreign:
                weights.foreign[wanted] += weight // len(by_level)
        for wanted in by_grade:
            weights.nearness[wanted] += weight
            if foreign:
                weights.foreign_nearness[wanted] += weight


def _add_mates(state: State, container: ContainerState, weights: RuleWeights) -> None:
    """A pod that keeps other pods out of its domains takes up as few as it can, as it would take one node."""
    layout, pod = state.layout, state.by_pod[container.spec.pod.uid]
    keys = {rule.topology_key: None for member in pod for rule in member.peers if rule.skips_own_pod}
    for level in (x for key in keys for x in levels_of(layout, key)):
        # Not in cores, where a mate on the sibling thread would cost more than it saves.
        if len(level.domains) <= len(layout.cells.domains):
            for mate in pod:
                if mate is not container and mate.placement and (mate.own_rules or mate.matched_by):
                    weights.nearness[level.holder(mate.placement.footprint)] += _COHESION


def _wanted_sets(
    layout: Layout, key: str, attracts: bool, other: CpuSet
) -> tuple[list[CpuSet], list[CpuSet]]:
    """Return where to stay for the rule's weight, and where for nearness."""
    # On a chip with one cache, clusters and cores are all that there is to be near or far in.
    grades = layout.grades or (layout.above_cores if attracts else layout.all_grades)
    return (
        [wanted_cpus(level, attracts, other) for level in levels_of(layout, key)],
        [wanted_cpus(grade, attracts, other) for grade in grades if key == NEAR_LEVEL],
    )


def _links(
    state: State, container: ContainerState, weights: RuleWeights
) -> Iterator[tuple[ContainerState, str, int, bool]]:
    """Yield each pair once, at its owner's weight, so that both ends see the same gain in a move."""
    scale = container.profile.weights.get("affinity", 0) * UNIT
    for (target, key), weight in own_links(container).items():
        yield target, key, weight * scale, False
    for rule, group in container.own_rules:
        if rule.strength is not Strength.PREFERRED and not rule.attracts:
            # The other end of the steering below; a container that is commanded is barred instead.
            for target in targets(container, rule, group):
                if not container.may_constrain(target):
                    yield target, rule.topology_key, -STEERING, False
        elif rule.strength is not Strength.PREFERRED:
            for target in group.members:
                if _leads_its_pod(state, target, group):
                    _add_pull(state, weights, rule, container, target)
    incoming: defaultdict[tuple[ContainerState, str], int] = defaultdict(int)
    needs = _Needs(state, container)
    for owner, rule, group in rules_matching(container):
        if rule.strength is Strength.PREFERRED:
            incoming[owner, rule.topology_key] += rule.weight if rule.attracts else -rule.weight
        elif not rule.attracts and not owner.may_constrain(container):
            yield owner, rule.topology_key, -STEERING, True
        elif rule.attracts and owner.may_constrain(container):
            if _leads_its_pod(state, container, group):
                _add_pull(state, weights, rule, container, owner)
            for domain in needs.unmet(owner, rule, group):
                if _is_bound(container, owner, rule, domain):
                    weights.touch[domain] += BINDING
                elif container.committed is None:
                    weights.nearness[domain] += STEERING
    for (owner, key), weight in incoming.items():
        yield (
            owner,
            key,
            weight * owner.profile.weights.get("affinity", 0) * UNIT,
            not owner.may_constrain(container),
        )


def _leads_its_pod(state: State, member: ContainerState, group: SelectorGroup) -> bool:
    """Whether it is the largest of several matches in its pod, and so the one that the rule is for."""
    pod = state.by_pod[member.spec.pod.uid]
    if len(pod) == 1:
        return False
    matched = [x for x in pod if group in x.matched_by]
    return len(matched) > 1 and member is max(matched, key=lambda x: (x.demand.total, x.spec.name))


def _add_pull(
    state: State, weights: RuleWeights, rule: PeerRule, container: ContainerState, other: ContainerState
) -> None:
    """A sidecar alone would meet a required affinity to its pod, but is not what the owner came for."""
    if other.placement and other.spec.pod.uid != container.spec.pod.uid:
        weights.nearness[state.layout.domains_for(rule.topology_key).holder(other.footprint)] += _COHESION


def _is_bound(target: ContainerState, owner: ContainerState, rule: PeerRule, domain: CpuSet) -> bool:
    """A rule that is ignored during execution keeps its target where it is, but calls for no new one."""
    serving = bool(target.committed and target.committed.footprint & domain)
    same_pod = owner.spec.pod.uid == target.spec.pod.uid
    return serving or same_pod or owner.committed is None or rule.strength is Strength.ENFORCED


class _Needs:
    """Finds where an owner's required affinity is met by nobody but one given container."""

    def __init__(self, state: State, container: ContainerState) -> None:
        self._state = state
        self._container = container
        self._present: dict[tuple[SelectorGroup, Domains], dict[CpuSet, list[ContainerState]]] = {}

    def unmet(self, owner: ContainerState, rule: PeerRule, group: SelectorGroup) -> list[CpuSet]:
        level = self._state.layout.domains_for(rule.topology_key)
        present = self._present.get((group, level))
        if present is None:
            present = self._present[group, level] = defaultdict(list)
            for member in group.members:
                if member.placement and member is not self._container:
                    for domain in level.split(self._state.running_on(member.placement)):
                        present[domain].append(member)
        return [x for x in level.split(owner.footprint) if all(y is owner for y in present.get(x, ()))]
