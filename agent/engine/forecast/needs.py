"""What a pod asks of one kind of node, in the terms of an outline."""

from bisect import bisect_left
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from agent.demand.cpus import MILLI
from agent.engine.constraints.base import constraints_of
from agent.engine.explain.refusal import with_policy_names
from agent.engine.forecast.names import UNLISTED_FACTS, rules_read_names, settings_read_names
from agent.engine.forecast.outline import DEVICE, Outline
from agent.engine.forecast.trial import WITHOUT_PARTNER, PodOutcome
from agent.engine.nearness.memory import wanted_nodes
from agent.engine.state.container import ContainerState, Fact, SelectorGroup
from agent.engine.state.selector_index import group_key, matches_own_pod
from agent.engine.state.state import State
from agent.engine.state.wording import count_of, zone_noun
from agent.rules.model import PeerRule, Reach, Strength
from agent.workload.model import Container
from topology.machine import Level

_BOUNDED_RULES = frozenset({"within", "wholeCores", "podAffinity", "localMemory"})
"""The hard rules that an outline can vouch for. Any other always needs a trial."""
SPLIT_NEEDLESSLY = 0.25

_Anchors = frozenset[Fact] | None
"""A match has one of these facts. None if an outline cannot tell."""


class Stake(NamedTuple):
    is_hard: bool
    """The pod has a hard rule, or may turn out to have one when its devices are known."""
    competes: bool
    """It can take room that another pod needs."""


def stake_of(containers: Sequence[ContainerState]) -> Stake:
    is_hard = any(x.has_hard_rules or x.rules.refusal or x.rules.preferences.hints.strict for x in containers)
    return Stake(is_hard, is_hard or any(x.demand.exclusive for x in containers))


class Needs:
    def __init__(self, state: State, specs: Sequence[Container]) -> None:
        """`state` is that of an empty node of the kind."""
        containers = [state.new_container(x) for x in specs]
        self.is_hard, self.competes = stake_of(containers)
        self._filtered = any(x.profile.filters for x in containers)
        self._read_preferences(containers)
        by_rules = rules_read_names(x.rules for x in containers)
        self.reads_names = by_rules or settings_read_names(state.settings, state.extensions)
        """If not, all that is found for this pod holds for its replicas."""
        self._priority = max((_preempts_at(x) for x in containers), default=-inf)
        self._grants = [_grant(state, x) for x in containers if x.demand.exclusive and x.has_hard_rules]
        largest = max(containers, key=lambda x: x.demand.exclusive)
        self._largest = largest.demand.exclusive
        self._memory = largest.spec.resources.memory_limit
        self._exclusive = sum(
            x.demand.exclusive for x in containers if x.spec.name in x.spec.pod.info.containers
        )
        self._fit_level = _level(largest) if largest.rules.within else state.layout.near_level.value
        self._whole = any(x.demand.shape.whole_cores for x in containers)
        levels = {_level(x) for x in containers} - {Level.MACHINE.value}
        self._level = min(levels, default=Level.MACHINE.value)
        is_bounded = len(levels) <= 1 and all(_is_bounded(x, len(containers)) for x in containers)
        is_bounded &= all(_has_usual_memory(state, x) for x in containers if x.rules.local_memory)
        sizes = (x.spec.resources.memory_limit or x.spec.resources.memory_request for x in containers)
        self._local_memory = sum(sizes) if any(x.rules.local_memory for x in containers) else 0
        self._total = _peak(state, containers, whole=self._whole) if is_bounded else inf

    def _read_preferences(self, containers: list[ContainerState]) -> None:
        # The containers under "*" have the very same rules, and all that anchors depend on is the pod's.
        distinct = {id(rule): rule for x in containers for rule in x.peers}
        anchors_of = {key: _anchors(containers[0], rule) for key, rule in distinct.items()}
        peers = [(x, rule, anchors_of[id(rule)]) for x in containers for rule in x.peers]
        required = [(x, rule, found) for x, rule, found in peers if rule.strength is not Strength.PREFERRED]
        self.rule_count = len(peers)
        self._weighted = [(rule, anchors) for _, rule, anchors in peers if rule.weight]
        self._partners = [found for x, rule, found in required if _needs_partner(x, rule)]
        self._repelled = [found for _, rule, found in required if not rule.attracts]
        self._devices = frozenset((DEVICE, name) for x in containers for name in x.rules.near_devices)
        self.names_devices = bool(self._devices)
        self._prefers_cpus = any(rule.weight for x in containers for rule in x.rules.cpus)
        sought = [found for _, found in self._weighted]
        self._sought = None if None in sought else self._devices.union(*filter(None, sought))
        """All the facts that its preferences look for."""
        self._rules_met_alone = self._share_met(frozenset())
        self.has_preferences = bool(self._weighted or self._devices or self._prefers_cpus)

    def is_sure(self, outline: Outline) -> bool:
        """Whether the node would admit the pod beyond doubt."""
        if self._filtered:
            return False
        if not self.is_hard:
            return outline.has_open_cpu
        room = outline.rooms.get(self._level)
        if room is None or (room.sure_in_cores if self._whole else room.sure) < self._total:
            return False
        if self._local_memory > outline.least_memory:
            return False
        return not (self._repelled and any(_may_match(x, outline) for x in self._repelled))

    def is_sure_beside(self, others: Sequence["Needs"], outline: Outline) -> bool:
        """Whether the node would admit this pod and the others, in whichever order they came."""
        everyone = (self, *others)
        levels = {x._level for x in everyone} - {Level.MACHINE.value}
        if len(levels) > 1 or any(
            x._filtered or x._whole or x._repelled or x._local_memory for x in everyone
        ):
            return False
        room = outline.rooms.get(min(levels, default=Level.MACHINE.value))
        return room is not None and sum(x._total for x in everyone) <= room.sure

    def lacks_room(self, outline: Outline) -> str | None:
        """Return the refusal, if the node has too few CPUs beyond doubt."""
        if self._priority <= outline.lowest_priority:
            for level, count, refusal in self._grants:
                if (room := outline.rooms.get(level)) and room.most < count:
                    return refusal
        return None

    def may_gain_from_neighbours(self, outline: Outline) -> bool:
        """If not, a node refuses the pod whenever an empty one would."""
        return self._filtered or (
            bool(self._partners) and any(_may_match(x, outline) for x in self._partners)
        )

    def promise(self, outline: Outline) -> float:
        """Nodes are tried by this: first those that may have its partners, then those with a hole."""
        has_partners = bool(self._partners) and any(_may_match(x, outline) for x in self._partners)
        return 4 * has_partners + 2 * self._rules_met_at_best(outline) + self.fit(outline)

    def best_case(self, outline: Outline) -> PodOutcome:
        """Guess the outcome of a trial."""
        is_short = outline.free < self._largest or outline.free < self._exclusive
        preempts = is_short and self._priority > outline.lowest_priority
        is_local = self._memory <= outline.local_memory or self._spans_zones(outline)
        return PodOutcome(
            None, is_short and not preempts, self._rules_met_at_best(outline), is_local, 0, preempts
        )

    def _spans_zones(self, outline: Outline) -> bool:
        room = outline.rooms.get(self._fit_level)
        return not self._largest or room is None or self._largest > room.size

    def _rules_met_at_best(self, outline: Outline) -> float:
        return self._share_met(outline.facts) if _may_match(self._sought, outline) else self._rules_met_alone

    def _share_met(self, facts: frozenset[Fact]) -> float:
        total = sum(rule.weight for rule, _ in self._weighted)
        lonely = sum(
            x.weight
            for x, found in self._weighted
            if x.attracts and found is not None and found.isdisjoint(facts)
        )
        share = 1 - lonely * (1 - WITHOUT_PARTNER) / total if total else 1.0
        return share if self._devices <= facts else share / 2

    def may_fall_short(self, outline: Outline) -> bool:
        """Whether a trial could meet fewer of the pod's own rules than the best case does."""
        return self._prefers_cpus or _may_match(self._sought, outline)

    def fit(self, outline: Outline) -> float:
        """From 0 to 1: high if its exclusive CPUs would lie in few zones, and leave little unused there."""
        room = outline.rooms.get(self._fit_level)
        if not self._largest or room is None:
            return 1.0
        zones = -(-self._largest // room.size)
        hole = sum(room.free[-zones:])
        if hole < self._largest:
            return SPLIT_NEEDLESSLY if outline.free >= self._largest else 0.0
        if zones == 1:
            hole = room.free[bisect_left(room.free, self._largest)]
        return 1 - (hole - self._largest) / (zones * room.size) / 2


def _level(container: ContainerState) -> str:
    return container.rules.within or Level.MACHINE.value


def _preempts_at(container: ContainerState) -> float:
    return container.priority or 0 if container.spec.pod.info.preempts else -inf


def _grant(state: State, container: ContainerState) -> tuple[str, int, str]:
    """The refusal is worded as a trial's would be, so that the scheduler counts the two together."""
    level, count = _level(container), container.demand.exclusive
    zones = len(state.layout.domains_for(level).domains)
    lack = f"fewer than {count_of(count, 'free CPU')}" if count > 1 else "no free CPU"
    reason = f"0 of {zones} {zone_noun(level)}s fit: {zones} {'has' if zones == 1 else 'have'} {lack}"
    reason = f"the machine has {lack}" if level == Level.MACHINE else reason
    return level, count, f"{container.spec.name}: {with_policy_names(reason, container)}"


def _is_bounded(container: ContainerState, pod_size: int) -> bool:
    rules, demand = container.rules, container.demand
    if rules.refusal or rules.preferences.hints.strict or demand.reserved or demand.preserved:
        return False
    for rule in container.peers:
        binds_mates = pod_size > 1 and not rule.skips_own_pod
        if rule.strength is not Strength.PREFERRED and (rule.attracts or binds_mates):
            return False
    has_what_it_needs = not demand.shape.whole_cores or (demand.exclusive > 0 and not demand.mixed)
    return has_what_it_needs and all(x.name in _BOUNDED_RULES for x in constraints_of(container) if x.own)


def _has_usual_memory(state: State, container: ContainerState) -> bool:
    has_huge_pages = any(size for _, size in container.spec.resources.hugepages)
    return not has_huge_pages and list(wanted_nodes(state, container)) == [state.memory.default]


def _peak(state: State, containers: list[ContainerState], *, whole: bool) -> int:
    """Count the CPUs that one zone needs if the whole pod goes there, which is the worst case."""
    threads = state.layout.threads if whole else 1
    running = peak = 0
    for container in containers:
        demand = container.demand
        count = demand.exclusive + max(-(-demand.shared // MILLI), demand.mixed or not demand.exclusive)
        # Each CPU of a container that takes no whole cores may break one.
        count = demand.shape.most_cpus_held(count, threads)
        peak = max(peak, running + count)
        running += 0 if container.spec.name in container.spec.pod.info.init_containers else count
    return peak


def _needs_partner(container: ContainerState, rule: PeerRule) -> bool:
    return rule.attracts and rule.reach is not Reach.POD and not matches_own_pod(container, rule)


def _anchors(container: ContainerState, rule: PeerRule) -> _Anchors:
    anchors = SelectorGroup(group_key(container, rule)).anchors
    return None if anchors is None or any(key in UNLISTED_FACTS for key, _ in anchors) else frozenset(anchors)


def _may_match(anchors: _Anchors, outline: Outline) -> bool:
    return anchors is None or not anchors.isdisjoint(outline.facts)
