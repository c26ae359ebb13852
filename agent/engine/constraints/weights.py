"""What soft rules ask of one container. Most become "stay inside these CPUs", with a weight."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, TypeAlias

from agent.engine.constraints.hard.topology_spread import pod_counts
from agent.engine.nearness.devices import DeviceDistance, device_distance, leading_hints
from agent.engine.nearness.partners import Enclosure, attraction, levels_of, repulsion
from agent.engine.state.container import ContainerState, SelectorGroup
from agent.engine.state.pools import sparable
from agent.engine.state.selector_index import hard_peer_rules, rules_matching, targets
from agent.engine.state.state import State
from agent.engine.zones.domains import Domains
from agent.engine.zones.layout import Layout
from agent.rules.model import HintSource, PeerRule, Strength, TaintEffect
from topology.cpuset import CpuSet, first, union

UNIT = 60 << 24
"""One point of rule weight. It divides evenly among up to six levels, and finely enough for any distance."""
STEERING = 100 * UNIT
"""A PreferNoSchedule taint, or a hard rule from a namespace that may not bind this container."""
BINDING = 10**8 * UNIT
"""A neighbour's required affinity: more than any sum of preferences."""
_DISTANCE_PART = 5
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
    enclosures: dict[Enclosure, int] = field(default_factory=dict)
    devices: DeviceDistance | None = None
    device_weight: int = 0
    free_excess: int = 0
    """Of the nearest place that it could have now."""
    nearness: Weights = field(default_factory=_no_weights)
    """Counts only among places that meet the same weight."""
    foreign_nearness: Weights = field(default_factory=_no_weights)
    other_core_type: CpuSet = 0
    core_type_weight: int = 0
    """It counts as nearness, by the share of the CPUs that are of the other type."""
    touch: Weights = field(default_factory=_no_weights)
    """Domains in which a neighbour's required affinity needs this container to have a CPU."""

    @property
    def narrower_is_no_worse(self) -> bool:
        """Whether a part of a place always meets as much weight as the whole."""
        return not (self.touch or self.enclosures or self.devices)

    def rule_loss(self, cpus: CpuSet) -> int:
        loss = missed(self.rules, cpus)
        if self.touch or self.enclosures:
            loss += sum(n for domain, n in self.touch.items() if not cpus & domain)
            loss += sum(n for enclosure, n in self.enclosures.items() if not enclosure.is_met(cpus))
        return loss

    def loss(self, cpus: CpuSet) -> int:
        loss = self.rule_loss(cpus)
        return loss + self._device_loss(self.devices, self.devices.excess(cpus)) if self.devices else loss

    def _device_loss(self, devices: DeviceDistance, excess: int) -> int:
        """Most of the weight is for being as near as can be, and the rest falls with the distance.

        Where others have the best CPUs, the nearest free ones take their place, and win by as much.
        """
        steps = (excess > 0) + (excess > self.free_excess > 0)
        rest = self.device_weight // _DISTANCE_PART
        return steps * (self.device_weight - rest) + rest * excess // devices.worst

    def least_rule_loss(self, zone: CpuSet) -> int:
        """Return what any place loses that touches this zone."""
        loss = 0
        for wanted, weight in self.rules.items():
            if not wanted & zone:
                loss += weight
        return loss

    def least_loss(self, zone: CpuSet) -> int:
        """Return what is lost wherever in this zone the container goes."""
        loss = self.least_rule_loss(zone)
        if self.enclosures or self.touch:
            loss += sum(n for domain, n in self.touch.items() if not domain & zone)
            loss += sum(n for x, n in self.enclosures.items() if x.partner & ~x.level.cover(zone))
        return (
            loss + self._device_loss(self.devices, self.devices.least_excess(zone)) if self.devices else loss
        )

    def remoteness(self, cpus: CpuSet) -> int:
        """Return the nearness that these CPUs miss."""
        total = missed(self.nearness, cpus)
        if wrong := cpus & self.other_core_type:
            total += self.core_type_weight * wrong.bit_count() // cpus.bit_count()
        return total

    def strongest_first(self, *, exclusive: bool) -> list[CpuSet]:
        merged = _no_weights()
        for by_cpus in (self.rules, self.touch):
            for wanted, weight in by_cpus.items():
                merged[wanted] += weight
        order = sorted(
            merged, key=lambda wanted: (self.foreign.get(wanted, 0) - merged[wanted], -merged[wanted])
        )
        if exclusive:
            order += sorted(self.nearness, key=lambda wanted: -self.nearness[wanted])
        return [wanted for wanted in order if wanted]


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
        if not (container.movable or container.committed):
            _add_fellow_owners(state, container, weights)
        if container.has_hard_rules:
            _add_closed_zones(state, container, weights)
    layout = state.layout
    if container.rules.cpus or container.rules.spread or layout.taints:
        _add_zone_preferences(state, container, weights)
    if container.spec.devices:
        _add_devices(state, container, weights)
    if container.demand.exclusive and layout.machine.efficiency:
        weights.other_core_type = other_core_type(layout, container)
        asked = container.rules.preferences.cpu_priority in ("high", "low")
        weights.core_type_weight = STEERING if asked else _COHESION // 10
    return weights


def _add_zone_preferences(state: State, container: ContainerState, weights: RuleWeights) -> None:
    layout, scale = state.layout, container.profile.weights.get("affinity", 0) * UNIT
    for rule in container.rules.cpus:
        if rule.strength is Strength.PREFERRED:
            weights.rules[layout.select(rule)] += rule.weight * scale
    for spread in container.rules.spread:
        if spread.strength is Strength.PREFERRED:
            for zone, count in pod_counts(state, container, spread).items():
                if count:
                    weights.nearness[~zone] += count * UNIT
    for taint, cpus in layout.taints.items():
        if taint.effect == TaintEffect.PREFER_NO_SCHEDULE and not container.toleration(taint):
            weights.rules[~cpus] += STEERING


def other_core_type(layout: Layout, container: ContainerState) -> CpuSet:
    efficiency = layout.machine.efficiency
    return (
        layout.cpus & ~efficiency
        if efficiency and container.rules.preferences.cpu_priority == "low"
        else efficiency
    )


def _add_devices(state: State, container: ContainerState, weights: RuleWeights) -> None:
    weight = state.settings.devices.weight * container.profile.weights.get("devices", 0) * UNIT
    if not (weight or container.rules.preferences.hints.strict):
        return
    leading = leading_hints(state.layout, container)
    for hint in container.spec.devices:
        # A disk behind a mount counts for less than a device that the container drives itself.
        share = weight // 2 if hint.source is HintSource.MOUNTS else weight
        if hint in leading:
            weights.device_weight += share
        if hint.source is HintSource.MOUNTS:
            weights.nearness[hint.cpus] += share
    if devices := device_distance(state.layout, container):
        weights.devices = devices
        weights.free_excess = devices.excess(devices.nearest_among(_open_cpus(state, container)))


def _open_cpus(state: State, container: ContainerState) -> CpuSet:
    """Return the CPUs that it could have if nobody else moved."""
    free = state.layout.cpus & ~state.capacity.held
    grantable = state.layout.unreserved(free)
    withheld = grantable & ~sparable(
        grantable, state.capacity.margins(), _last, need=container.demand.exclusive
    )
    return free & ~withheld | container.held


def _last(cpus: CpuSet, count: int) -> CpuSet:
    return cpus & ~first(cpus, cpus.bit_count() - count)


def _add_peers(state: State, container: ContainerState, weights: RuleWeights) -> None:
    # Neighbours on the same CPUs pull alike, so they are summed before any mask is worked out.
    sums: defaultdict[tuple[str, CpuSet, int | None, bool], int] = defaultdict(int)
    for other, key, weight, foreign in chain(
        _own_pairs(state, container, weights), _others_pairs(state, container, weights)
    ):
        if weight and other.placement:
            sums[key, other.placement.footprint, other.width if weight > 0 else None, foreign] += abs(weight)
    layout = state.layout
    for (key, cpus, width, foreign), weight in sums.items():
        pull = (
            repulsion(layout, key, cpus)
            if width is None
            else attraction(layout, key, cpus, width, container.width)
        )
        if pull.enclosure and not foreign:
            weights.enclosures[pull.enclosure] = weights.enclosures.get(pull.enclosure, 0) + weight
        for wanted in pull.inside:
            weights.rules[wanted] += weight // len(pull.inside)
            if foreign:
                weights.foreign[wanted] += weight // len(pull.inside)
        for wanted in pull.nearer:
            weights.nearness[wanted] += weight
            if foreign:
                weights.foreign_nearness[wanted] += weight


def _add_fellow_owners(state: State, container: ContainerState, weights: RuleWeights) -> None:
    """Two that cannot move, and want to be near one that is still to come, can both be so only together."""
    for rule, group in container.own_rules:
        if rule.attracts and rule.weight and not targets(container, rule, group):
            level = state.layout.domains_for(rule.topology_key)
            for other, rules in group.owners.items():
                replica = other.replica_of and other.replica_of == container.replica_of
                if (
                    other.placement
                    and not (other.movable or replica)
                    and other is not container
                    and rules[0].attracts
                ):
                    weights.nearness[level.holder(other.footprint)] += _COHESION


def _add_closed_zones(state: State, container: ContainerState, weights: RuleWeights) -> None:
    """Those that keep the same containers away draw together, rather than close over half the machine."""
    layout = state.layout
    for rule, group in hard_peer_rules(container):
        level = layout.domains_for(rule.topology_key)
        by_core = level in layout.below_caches
        if rule.attracts or container in group.members or (by_core and container.demand.exclusive):
            continue
        fellows = (
            other
            for other, rules in group.owners.items()
            if other is not container and any(x.strength is rule.strength and not x.attracts for x in rules)
        )
        closed = level.cover(union(x.footprint for x in fellows))
        home = layout.near.largest if by_core else level.largest
        if closed and 2 * (closed.bit_count() + home) > layout.cpus.bit_count():
            weights.nearness[closed] += _COHESION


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


class _Pair(NamedTuple):
    """Each pair counts once, at its owner's weight, so that both ends see the same gain in a move."""

    other: ContainerState
    topology_key: str
    weight: int
    """Below 0 repels."""
    foreign: bool
    """The rule is that of a container with no right to move this one."""


def _own_pairs(state: State, container: ContainerState, weights: RuleWeights) -> Iterator[_Pair]:
    scale = container.profile.weights.get("affinity", 0) * UNIT
    for (target, key), weight in own_links(container).items():
        yield _Pair(target, key, weight * scale, False)
    for rule, group in hard_peer_rules(container):
        if rule.attracts:
            for target in group.members:
                if _leads_its_pod(state, target, group):
                    _add_pull(state, weights, rule, container, target)
        else:
            # A required anti-affinity excludes CPUs where it binds its target. Elsewhere it only steers.
            for target in targets(container, rule, group):
                if not container.may_constrain(target):
                    yield _Pair(target, rule.topology_key, -STEERING, False)


def _others_pairs(state: State, container: ContainerState, weights: RuleWeights) -> Iterator[_Pair]:
    incoming: defaultdict[tuple[ContainerState, str], int] = defaultdict(int)
    needs = _Needs(state, container)
    for owner, rule, group in rules_matching(container):
        if rule.strength is Strength.PREFERRED:
            incoming[owner, rule.topology_key] += rule.weight if rule.attracts else -rule.weight
        elif not rule.attracts and not owner.may_constrain(container):
            yield _Pair(owner, rule.topology_key, -STEERING, True)
        elif rule.attracts and owner.may_constrain(container):
            if _leads_its_pod(state, container, group):
                _add_pull(state, weights, rule, container, owner)
            for domain in needs.unmet(owner, rule, group):
                if _is_bound(container, owner, rule, domain):
                    weights.touch[domain] += BINDING
                elif container.committed is None:
                    weights.nearness[domain] += STEERING
    for (owner, key), weight in incoming.items():
        scale = owner.profile.weights.get("affinity", 0) * UNIT
        yield _Pair(owner, key, weight * scale, not owner.may_constrain(container))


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
