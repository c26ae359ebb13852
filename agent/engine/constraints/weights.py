"""The soft side of a request. Every preference becomes "stay inside these CPUs", with a weight."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeAlias

from agent.engine.state.container import Resident
from agent.engine.state.layout import Layout
from agent.engine.state.selector_index import Group, aimed_at, targets
from agent.engine.state.state import State
from agent.engine.state.zones import Partition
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


def _weights() -> Weights:
    return defaultdict(int)


def missed(weights: Weights, cpus: CpuSet) -> int:
    total = 0
    for wanted, weight in weights.items():
        if cpus & ~wanted:
            total += weight
    return total


@dataclass(slots=True)
class Wishes:
    rules: Weights = field(default_factory=_weights)
    foreign: Weights = field(default_factory=_weights)
    """The part of `rules` that comes from containers with no right to move this one."""
    devices: Weights = field(default_factory=_weights)
    nearness: Weights = field(default_factory=_weights)
    """Counts only among places that meet the same weight."""
    foreign_nearness: Weights = field(default_factory=_weights)
    touch: Weights = field(default_factory=_weights)
    """Domains in which a neighbour's required affinity needs this container to have a CPU."""

    def rule_loss(self, cpus: CpuSet) -> int:
        loss = missed(self.rules, cpus)
        return loss + sum(n for domain, n in self.touch.items() if not cpus & domain) if self.touch else loss

    def loss(self, cpus: CpuSet) -> int:
        return self.rule_loss(cpus) + missed(self.devices, cpus)

    def least_loss(self, zone: CpuSet) -> int:
        """Return what is lost wherever in this zone the container goes."""
        loss = 0
        for weights in (self.rules, self.devices, self.touch):
            for wanted, weight in weights.items():
                if not wanted & zone:
                    loss += weight
        return loss

    def strongest_first(self, *, exclusive: bool) -> list[CpuSet]:
        merged = _weights()
        for weights in (self.rules, self.devices, self.touch):
            for wanted, weight in weights.items():
                merged[wanted] += weight
        order = sorted(
            merged, key=lambda wanted: (self.foreign.get(wanted, 0) - merged[wanted], -merged[wanted])
        )
        if exclusive:
            order += sorted(self.nearness, key=lambda wanted: -self.nearness[wanted])
        return [wanted for wanted in order if wanted]


def wanted_cpus(partition: Partition, attracts: bool, other: CpuSet) -> CpuSet:
    """Return where a container must stay to meet a weighted rule towards one on `other`."""
    return partition.holder(other) if attracts else ~partition.cover(other)


def levels_of(layout: Layout, key: str) -> tuple[Partition, ...]:
    return layout.all_grades or (layout.near,) if key == EVERY_LEVEL else (layout.partition(key),)


def own_links(resident: Resident) -> dict[tuple[Resident, str], int]:
    """Sum the container's weighted rules for each target and topology key; below 0 repels."""
    net: defaultdict[tuple[Resident, str], int] = defaultdict(int)
    for rule, group in resident.aims:
        if weight := rule.weight if rule.attracts else -rule.weight:
            for target in targets(resident, rule, group):
                net[target, rule.topology_key] += weight
    return net


def wishes_of(state: State, resident: Resident) -> Wishes:
    wishes = Wishes()
    if resident.aims or resident.aimed:
        _add_peers(state, resident, wishes)
        if len(state.by_pod[resident.container.pod.uid]) > 1:
            _add_mates(state, resident, wishes)
    layout, weights = state.layout, resident.profile.weights
    for rule in resident.rules.cpus:
        if rule.strength is Strength.PREFERRED:
            wishes.rules[layout.select(rule)] += rule.weight * weights.get("affinity", 0) * UNIT
    for taint, cpus in layout.taints.items():
        if taint.effect == TaintEffect.PREFER_NO_SCHEDULE and not resident.toleration(taint):
            wishes.rules[~cpus] += STEERING
    if weight := state.settings.devices.weight * weights.get("devices", 0) * UNIT:
        for hint in resident.container.devices:
            if hint.cpus:
                # A disk behind a mount counts for less than a device that the container drives itself.
                wishes.devices[hint.cpus] += weight // 2 if hint.source is HintSource.MOUNTS else weight
    if resident.demand.exclusive and layout.machine.efficiency:
        _add_core_type(layout, resident, wishes)
    return wishes


def _add_core_type(layout: Layout, resident: Resident, wishes: Wishes) -> None:
    wanted = resident.rules.preferences.cpu_priority
    cpus = layout.machine.efficiency if wanted == "low" else ~layout.machine.efficiency
    wishes.nearness[cpus] += STEERING if wanted in ("high", "low") else 1


def _add_peers(state: State, resident: Resident, wishes: Wishes) -> None:
    # Neighbours on the same CPUs pull alike, so they are summed before any mask is worked out.
    pulls: defaultdict[tuple[str, bool, CpuSet, bool], int] = defaultdict(int)
    for other, key, weight, foreign in _links(state, resident, wishes):
        if weight and other.placement:
            pulls[key, weight > 0, other.placement.footprint, foreign] += abs(weight)
    for (key, attracts, cpus, foreign), weight in pulls.items():
        by_level, by_grade = _wanted_sets(state.layout, key, attracts, cpus)
        for wanted in by_level:
            wishes.rules[wanted] += weight // len(by_level)
            if foreign:
                wishes.foreign[wanted] += weight // len(by_level)
        for wanted in by_grade:
            wishes.nearness[wanted] += weight
            if foreign:
                wishes.foreign_nearness[wanted] += weight


def _add_mates(state: State, resident: Resident, wishes: Wishes) -> None:
    """A pod that keeps other pods out of its domains takes up as few as it can, as it would take one node."""
    layout, pod = state.layout, state.by_pod[resident.container.pod.uid]
    keys = {rule.topology_key: None for member in pod for rule in member.peers if rule.skips_own_pod}
    for level in (x for key in keys for x in levels_of(layout, key)):
        # Not in cores, where a mate on the sibling thread would cost more than it saves.
        if len(level.domains) <= len(layout.cells.domains):
            for mate in pod:
                if mate is not resident and mate.placement and (mate.aims or mate.aimed):
                    wishes.nearness[level.holder(mate.placement.footprint)] += _COHESION


@lru_cache(maxsize=1024)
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


def _links(state: State, resident: Resident, wishes: Wishes) -> Iterator[tuple[Resident, str, int, bool]]:
    """Yield each pair once, at its owner's weight, so that both ends see the same gain in a move."""
    scale = resident.profile.weights.get("affinity", 0) * UNIT
    for (target, key), weight in own_links(resident).items():
        yield target, key, weight * scale, False
    for rule, group in resident.aims:
        if rule.strength is not Strength.PREFERRED and not rule.attracts:
            # The other end of the steering below; a container that is commanded is barred instead.
            for target in targets(resident, rule, group):
                if not resident.commands(target):
                    yield target, rule.topology_key, -STEERING, False
        elif rule.strength is not Strength.PREFERRED:
            for target in group.members:
                if _leads_its_pod(state, target, group):
                    _add_pull(state, wishes, rule, resident, target)
    incoming: defaultdict[tuple[Resident, str], int] = defaultdict(int)
    needs = _Needs(state, resident)
    for owner, rule, group in aimed_at(resident):
        if rule.strength is Strength.PREFERRED:
            incoming[owner, rule.topology_key] += rule.weight if rule.attracts else -rule.weight
        elif not rule.attracts and not owner.commands(resident):
            yield owner, rule.topology_key, -STEERING, True
        elif rule.attracts and owner.commands(resident):
            if _leads_its_pod(state, resident, group):
                _add_pull(state, wishes, rule, resident, owner)
            for domain in needs.unmet(owner, rule, group):
                if _is_bound(resident, owner, rule, domain):
                    wishes.touch[domain] += BINDING
                elif resident.settled is None:
                    wishes.nearness[domain] += STEERING
    for (owner, key), weight in incoming.items():
        yield (
            owner,
            key,
            weight * owner.profile.weights.get("affinity", 0) * UNIT,
            not owner.commands(resident),
        )


def _leads_its_pod(state: State, member: Resident, group: Group) -> bool:
    """Whether it is the largest of several matches in its pod, and so the one that the rule is for."""
    pod = state.by_pod[member.container.pod.uid]
    if len(pod) == 1:
        return False
    matched = [x for x in pod if group in x.aimed]
    return len(matched) > 1 and member is max(matched, key=lambda x: (x.demand.total, x.container.name))


def _add_pull(state: State, wishes: Wishes, rule: PeerRule, resident: Resident, other: Resident) -> None:
    """A sidecar alone would meet a required affinity to its pod, but is not what the owner came for."""
    if other.placement and other.container.pod.uid != resident.container.pod.uid:
        wishes.nearness[state.layout.partition(rule.topology_key).holder(other.footprint)] += _COHESION


def _is_bound(target: Resident, owner: Resident, rule: PeerRule, domain: CpuSet) -> bool:
    """A rule that is ignored during execution keeps its target where it is, but calls for no new one."""
    serving = bool(target.settled and target.settled.footprint & domain)
    same_pod = owner.container.pod.uid == target.container.pod.uid
    return serving or same_pod or owner.settled is None or rule.strength is Strength.ENFORCED


class _Needs:
    """Finds where an owner's required affinity is met by nobody but one given container."""

    def __init__(self, state: State, resident: Resident) -> None:
        self._state = state
        self._resident = resident
        self._present: dict[tuple[Group, Partition], dict[CpuSet, list[Resident]]] = {}

    def unmet(self, owner: Resident, rule: PeerRule, group: Group) -> list[CpuSet]:
        partition = self._state.layout.partition(rule.topology_key)
        present = self._present.get((group, partition))
        if present is None:
            present = self._present[group, partition] = defaultdict(list)
            for member in group.members:
                if member.placement and member is not self._resident:
                    for domain in partition.split(self._state.running_on(member.placement)):
                        present[domain].append(member)
        return [x for x in partition.split(owner.footprint) if all(y is owner for y in present.get(x, ()))]
