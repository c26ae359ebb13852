"""Which containers each rule matches, kept current as they come and go."""

from collections import Counter
from collections.abc import Iterator
from typing import TypeVar

from agent.engine.state.container import ContainerState, Fact, GroupKey, SelectorGroup
from agent.rules.model import Condition, PeerRule, Reach, Strength

# Memory and the time of a report grow with the pairs of a rule and a match. Past the first limit on a
# node, an untrusted container may not have more than the second, or twice the node's containers.
_PAIRS_ON_A_NODE = 50_000
_PAIRS_OF_AN_OWNER = 500
_FEW_KEYS = 16

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")


def index_add(index: dict[_Key, dict[_Item, None]], key: _Key, item: _Item) -> None:
    """Dictionaries stand in for sets throughout the engine, because their order is repeatable."""
    index.setdefault(key, {})[item] = None


def index_remove(index: dict[_Key, dict[_Item, None]], key: _Key, item: _Item) -> None:
    entries = index[key]
    del entries[item]
    if not entries:
        del index[key]


class SelectorIndex:
    def __init__(self) -> None:
        self.lookups = 0
        """How many facts it has read to test containers."""
        self._pairs = 0
        self._checked_at = 0
        self._everyone: dict[ContainerState, None] = {}
        self._having: dict[str, dict[str, dict[ContainerState, None]]] = {}
        """By a fact's key and value. Only anchors' keys are here, as most facts are never asked for."""
        self._anchors_of_key: Counter[str] = Counter()
        self._groups: dict[GroupKey, SelectorGroup] = {}
        self._anchored: dict[Fact | None, dict[SelectorGroup, None]] = {}

    def add(self, container: ContainerState) -> None:
        container.own_rules, container.matched_by = [], {}
        if container.demand.preserved:
            # nearfar neither knows nor changes the CPUs of a preserved container, so rules do not see it.
            return
        self._everyone[container] = None
        candidates = list(self._anchored.get(None, ()))
        for key, value in self._indexed_facts(container):
            index_add(self._having[key], value, container)
            candidates += self._anchored.get((key, value), ())
        for group in candidates:
            self.lookups += group.lookups
            if group.accepts(container):
                group.members[container] = container.matched_by[group] = None
                self._pairs += group.uses
        for rule in container.peers:
            group = self._group(container, rule)
            group.owners.setdefault(container, []).append(rule)
            group.uses += 1
            group.levels.add(rule.topology_key)
            group.attracts |= rule.attracts
            self._pairs += len(group.members)
            container.own_rules.append((rule, group))
        if self._pairs > max(_PAIRS_ON_A_NODE, self._checked_at * 1.1):
            for owner in [x for x in self._everyone if self._is_excessive(x, x.own_rules)]:
                owner.weights_dropped = self._withdraw(owner, keep_required=True) or owner.weights_dropped
            self._checked_at = self._pairs

    def _indexed_facts(self, container: ContainerState) -> list[Fact]:
        having = self._having
        keys = having if len(having) <= _FEW_KEYS else filter(having.__contains__, container.fact_keys())
        return [(key, value) for key in keys if (value := container.lookup(key)) is not None]

    def matching(self, scope: Fact, conditions: tuple[Condition, ...]) -> Iterator[ContainerState]:
        """Yield the matches of a rule that only counts them, and so is not kept in the index."""
        return filter(SelectorGroup((scope, conditions)).accepts, self._everyone)

    def has_excessive_requirements(self, owner: ContainerState) -> bool:
        return self._is_excessive(owner, hard_peer_rules(owner))

    def _is_excessive(self, owner: ContainerState, own_rules: list[tuple[PeerRule, SelectorGroup]]) -> bool:
        if self._pairs <= _PAIRS_ON_A_NODE or owner.demand.binds_others:
            return False
        allowed = max(_PAIRS_OF_AN_OWNER, 2 * len(self._everyone))
        return sum(len(group.members) for _, group in own_rules) > allowed

    def _withdraw(self, owner: ContainerState, *, keep_required: bool) -> bool:
        """Take an owner's rules out of the index, and say whether any went."""
        own_rules, owner.own_rules = owner.own_rules, hard_peer_rules(owner) if keep_required else []
        for rule, group in own_rules:
            if not keep_required or rule.strength is Strength.PREFERRED:
                group.uses -= 1
                self._pairs -= len(group.members)
                group.owners[owner].remove(rule)
                if not group.owners[owner]:
                    del group.owners[owner]
                if not group.uses:
                    self._drop(group)
        self._checked_at = min(self._checked_at, self._pairs)
        return len(own_rules) > len(owner.own_rules)

    def remove(self, container: ContainerState) -> None:
        if container not in self._everyone:
            return
        del self._everyone[container]
        for key, value in self._indexed_facts(container):
            index_remove(self._having[key], value, container)
        for group in container.matched_by:
            del group.members[container]
            self._pairs -= group.uses
        container.matched_by = {}
        self._withdraw(container, keep_required=False)

    def _group(self, owner: ContainerState, rule: PeerRule) -> SelectorGroup:
        key = group_key(owner, rule)
        if group := self._groups.get(key):
            return group
        group = self._groups[key] = SelectorGroup(key)
        for anchor in (None,) if group.anchors is None else group.anchors:
            index_add(self._anchored, anchor, group)
            for container in self._enter_anchor(*anchor) if anchor else self._everyone:
                self.lookups += group.lookups
                if group.accepts(container):
                    group.members[container] = container.matched_by[group] = None
        return group

    def _enter_anchor(self, key: str, value: str) -> dict[ContainerState, None]:
        """Return the containers that have this fact."""
        self._anchors_of_key[key] += 1
        if key not in self._having:
            self._having[key] = {}
            for container in self._everyone:
                if (own := container.lookup(key)) is not None:
                    index_add(self._having[key], own, container)
        return self._having[key].get(value, {})

    def _drop(self, group: SelectorGroup) -> None:
        del self._groups[group.key]
        for anchor in (None,) if group.anchors is None else group.anchors:
            index_remove(self._anchored, anchor, group)
            if anchor:
                self._anchors_of_key[anchor[0]] -= 1
                if not self._anchors_of_key[anchor[0]]:
                    del self._anchors_of_key[anchor[0]], self._having[anchor[0]]
        for member in group.members:
            del member.matched_by[group]


def group_key(owner: ContainerState, rule: PeerRule) -> GroupKey:
    pod = owner.spec.pod
    scopes = {Reach.POD: ("pod/uid", pod.uid), Reach.NAMESPACE: ("namespace", pod.namespace)}
    return scopes.get(rule.reach), rule.conditions


def _applies(rule: PeerRule, owner: ContainerState, target: ContainerState) -> bool:
    if rule.skips_own_pod:
        return owner.spec.pod.uid != target.spec.pod.uid
    return owner is not target


def targets(owner: ContainerState, rule: PeerRule, group: SelectorGroup) -> list[ContainerState]:
    return [member for member in group.members if _applies(rule, owner, member)]


def hard_peer_rules(owner: ContainerState) -> list[tuple[PeerRule, SelectorGroup]]:
    return [pair for pair in owner.own_rules if pair[0].strength is not Strength.PREFERRED]


def required_targets(owner: ContainerState, *, attracting: bool) -> dict[ContainerState, None]:
    """Return the containers that the owner must be near to, or must be away from."""
    own_rules = (pair for pair in hard_peer_rules(owner) if pair[0].attracts == attracting)
    return {target: None for rule, group in own_rules for target in targets(owner, rule, group)}


def rules_matching(target: ContainerState) -> Iterator[tuple[ContainerState, PeerRule, SelectorGroup]]:
    """Yield the other containers' rules that match this one."""
    for group in target.matched_by:
        for owner, rules in group.owners.items():
            for rule in rules:
                if _applies(rule, owner, target):
                    yield owner, rule, group


def repelled_by(target: ContainerState) -> list[ContainerState]:
    """Return the containers whose required anti-affinity binds this one."""
    return [x for x, rule, _ in hard_rules_matching(target) if not rule.attracts and x.may_constrain(target)]


def hard_rules_matching(target: ContainerState) -> list[tuple[ContainerState, PeerRule, SelectorGroup]]:
    return [found for found in rules_matching(target) if found[1].strength is not Strength.PREFERRED]


def partners(container: ContainerState, attracting: bool | None = None) -> list[ContainerState]:
    """Return the containers that a rule ties to this one, in either direction."""
    found = {
        target: None
        for rule, group in container.own_rules
        if attracting in (None, rule.attracts)
        for target in targets(container, rule, group)
    }
    found.update(
        (owner, None) for owner, rule, _ in rules_matching(container) if attracting in (None, rule.attracts)
    )
    return list(found)


def matches_own_pod(owner: ContainerState, rule: PeerRule) -> bool:
    """Whether the owner's pod belongs to the group that it is affine to, and so may be its first."""
    return all(condition.matches(owner) for condition in rule.conditions if condition.about_pod)
