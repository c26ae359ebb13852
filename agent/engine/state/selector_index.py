"""Which containers each rule matches, kept current as they come and go."""

from collections.abc import Iterator
from typing import TypeAlias, TypeVar

from agent.engine.state.container import Resident
from agent.rules.model import Condition, PeerRule, Reach, Strength

Fact: TypeAlias = tuple[str, str]
# Memory and the time of a report grow with the pairs of a rule and a match. Past the first limit on a
# node, an untrusted container may not have more than the second, or twice the node's containers.
_PAIRS_ON_A_NODE = 50_000
_PAIRS_OF_AN_OWNER = 500

_GroupKey: TypeAlias = tuple[Fact | None, tuple[Condition, ...]]
_Key = TypeVar("_Key")
_Item = TypeVar("_Item")


def file_under(shelves: dict[_Key, dict[_Item, None]], key: _Key, item: _Item) -> None:
    """Dictionaries stand in for sets throughout the engine, because their order is repeatable."""
    shelves.setdefault(key, {})[item] = None


def unfile(shelves: dict[_Key, dict[_Item, None]], key: _Key, item: _Item) -> None:
    shelf = shelves[key]
    del shelf[item]
    if not shelf:
        del shelves[key]


class Group:
    """The containers that one selector matches, and the containers whose rules use it."""

    __slots__ = ("anchors", "key", "members", "owners", "uses")

    def __init__(self, key: _GroupKey) -> None:
        self.key = key
        self.members: dict[Resident, None] = {}
        self.owners: dict[Resident, list[PeerRule]] = {}
        self.uses = 0
        """How many rules use it."""
        self.anchors = _anchors(*key)
        """Every member has one of these facts. None if it could be any container."""

    def accepts(self, resident: Resident) -> bool:
        scope, conditions = self.key
        if scope and resident.facts[scope[0]] != scope[1]:
            return False
        return all(condition.matches(resident) for condition in conditions)


def _anchors(scope: Fact | None, conditions: tuple[Condition, ...]) -> tuple[Fact, ...] | None:
    if scope and scope[0] == "pod/uid":
        return (scope,)
    anchors = [anchor for condition in conditions if (anchor := condition.anchor)]
    if not anchors:
        return (scope,) if scope else None
    # A label or a name picks out fewer containers than a namespace does.
    key, values = min(anchors, key=lambda anchor: (anchor[0].endswith("namespace"), anchor[0] == "name"))
    return tuple((key, value) for value in sorted(values))


class Matches:
    def __init__(self) -> None:
        self._pairs = 0
        self._checked_at = 0
        self._everyone: dict[Resident, None] = {}
        self._having: dict[Fact, dict[Resident, None]] = {}
        self._groups: dict[_GroupKey, Group] = {}
        self._anchored: dict[Fact | None, dict[Group, None]] = {}

    def add(self, resident: Resident) -> None:
        resident.aims, resident.aimed = [], {}
        if resident.demand.preserved:
            # Its CPUs are not ours to know or change, so rules do not see it.
            return
        self._everyone[resident] = None
        candidates = list(self._anchored.get(None, ()))
        for fact in resident.facts.items():
            file_under(self._having, fact, resident)
            if fact in self._anchored:
                candidates += self._anchored[fact]
        for group in candidates:
            if group.accepts(resident):
                group.members[resident] = resident.aimed[group] = None
                self._pairs += group.uses
        for rule in resident.peers:
            group = self._group(resident, rule)
            group.owners.setdefault(resident, []).append(rule)
            group.uses += 1
            self._pairs += len(group.members)
            resident.aims.append((rule, group))
        if self._pairs > max(_PAIRS_ON_A_NODE, self._checked_at * 1.1):
            for owner in [x for x in self._everyone if self._is_excessive(x, x.aims)]:
                owner.muted = self._withdraw(owner, keep_required=True) or owner.muted
            self._checked_at = self._pairs

    def has_excessive_requirements(self, owner: Resident) -> bool:
        return self._is_excessive(owner, hard_aims(owner))

    def _is_excessive(self, owner: Resident, aims: list[tuple[PeerRule, Group]]) -> bool:
        if self._pairs <= _PAIRS_ON_A_NODE or owner.trusted:
            return False
        allowed = max(_PAIRS_OF_AN_OWNER, 2 * len(self._everyone))
        return sum(len(group.members) for _, group in aims) > allowed

    def _withdraw(self, owner: Resident, *, keep_required: bool) -> bool:
        """Take an owner's rules out of the index, and say whether any went."""
        aims, owner.aims = owner.aims, hard_aims(owner) if keep_required else []
        for rule, group in aims:
            if not keep_required or rule.strength is Strength.PREFERRED:
                group.uses -= 1
                self._pairs -= len(group.members)
                group.owners[owner].remove(rule)
                if not group.owners[owner]:
                    del group.owners[owner]
                if not group.uses:
                    self._drop(group)
        self._checked_at = min(self._checked_at, self._pairs)
        return len(aims) > len(owner.aims)

    def remove(self, resident: Resident) -> None:
        if resident not in self._everyone:
            return
        del self._everyone[resident]
        for fact in resident.facts.items():
            unfile(self._having, fact, resident)
        for group in resident.aimed:
            del group.members[resident]
            self._pairs -= group.uses
        resident.aimed = {}
        self._withdraw(resident, keep_required=False)

    def _group(self, owner: Resident, rule: PeerRule) -> Group:
        pod = owner.container.pod
        scope = {Reach.POD: ("pod/uid", pod.uid), Reach.NAMESPACE: ("namespace", pod.namespace)}.get(
            rule.reach
        )
        key = (scope, rule.conditions)
        if group := self._groups.get(key):
            return group
        group = self._groups[key] = Group(key)
        for anchor in (None,) if group.anchors is None else group.anchors:
            file_under(self._anchored, anchor, group)
            for resident in self._having.get(anchor, ()) if anchor else self._everyone:
                if group.accepts(resident):
                    group.members[resident] = resident.aimed[group] = None
        return group

    def _drop(self, group: Group) -> None:
        del self._groups[group.key]
        for anchor in (None,) if group.anchors is None else group.anchors:
            unfile(self._anchored, anchor, group)
        for member in group.members:
            del member.aimed[group]


def _applies(rule: PeerRule, owner: Resident, target: Resident) -> bool:
    if rule.skips_own_pod:
        return owner.container.pod.uid != target.container.pod.uid
    return owner is not target


def targets(owner: Resident, rule: PeerRule, group: Group) -> list[Resident]:
    return [member for member in group.members if _applies(rule, owner, member)]


def hard_aims(owner: Resident) -> list[tuple[PeerRule, Group]]:
    return [aim for aim in owner.aims if aim[0].strength is not Strength.PREFERRED]


def required_targets(owner: Resident, *, attracting: bool) -> dict[Resident, None]:
    """Return the containers that the owner must be near to, or must be away from."""
    aims = (aim for aim in hard_aims(owner) if aim[0].attracts == attracting)
    return {target: None for rule, group in aims for target in targets(owner, rule, group)}


def aimed_at(target: Resident) -> Iterator[tuple[Resident, PeerRule, Group]]:
    """Yield the other containers' rules that match this one."""
    for group in target.aimed:
        for owner, rules in group.owners.items():
            for rule in rules:
                if _applies(rule, owner, target):
                    yield owner, rule, group


def hard_aimed_at(target: Resident) -> list[tuple[Resident, PeerRule, Group]]:
    return [found for found in aimed_at(target) if found[1].strength is not Strength.PREFERRED]


def partners(resident: Resident, attracting: bool | None = None) -> list[Resident]:
    """Return the containers that a rule ties to this one, in either direction."""
    found = {
        target: None
        for rule, group in resident.aims
        if attracting in (None, rule.attracts)
        for target in targets(resident, rule, group)
    }
    found.update(
        (owner, None) for owner, rule, _ in aimed_at(resident) if attracting in (None, rule.attracts)
    )
    return list(found)


def matches_own_pod(owner: Resident, rule: PeerRule) -> bool:
    """Whether the owner's pod belongs to the group that it is affine to, and so may be its first."""
    return all(condition.matches(owner) for condition in rule.conditions if condition.about_pod)
