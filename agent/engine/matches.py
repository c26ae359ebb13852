"""Which containers each rule matches, kept current as they come and go."""

from collections.abc import Iterator
from typing import TypeAlias, TypeVar

from agent.engine.resident import Resident
from agent.rules.model import Condition, PeerRule, Reach, Strength

Fact: TypeAlias = tuple[str, str]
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

    __slots__ = ("anchors", "key", "members", "owners")

    def __init__(self, key: _GroupKey) -> None:
        self.key = key
        self.members: dict[Resident, None] = {}
        self.owners: dict[Resident, list[PeerRule]] = {}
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
        for rule in resident.peers:
            group = self._group(resident, rule)
            group.owners.setdefault(resident, []).append(rule)
            resident.aims.append((rule, group))

    def remove(self, resident: Resident) -> None:
        if resident not in self._everyone:
            return
        del self._everyone[resident]
        for fact in resident.facts.items():
            unfile(self._having, fact, resident)
        for group in resident.aimed:
            del group.members[resident]
        resident.aimed = {}
        for _, group in resident.aims:
            if group.owners.pop(resident, None) and not group.owners:
                self._drop(group)
        resident.aims = []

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
