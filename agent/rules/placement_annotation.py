"""The nearfar/placement annotation: an entry for each container, and one under "*" for all."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from agent.documents.node import Node
from agent.rules import size_limits
from agent.rules.cpu_terms import read_node_affinity, read_node_name, read_node_selector
from agent.rules.model import ContainerRules, CpuRule, Mention, PeerRule, SpreadRule, Toleration
from agent.rules.pod_terms import PodTermReader
from agent.rules.reading import Reading, short_list
from agent.rules.spread_terms import read_spread_constraints
from agent.rules.tolerations import read_toleration
from agent.text import quoted

AFFINITY_FIELDS = ("nodeAffinity", "podAffinity", "podAntiAffinity")
DISTRIBUTIONS = ("all", "fewest")


@dataclass(slots=True)
class Entry:
    node_name: CpuRule | None = None
    node_selector: dict[str, CpuRule] = field(default_factory=dict)
    node_affinity: list[CpuRule] = field(default_factory=list)
    peers: list[PeerRule] = field(default_factory=list)
    tolerations: list[Toleration] = field(default_factory=list)
    within: str | None = None
    whole_cores: bool | None = None
    own: str | None = None
    local_memory: bool | None = None
    distribute: str | None = None
    distribute_over: str | None = None
    threads_per_core: int | None = None
    spread: list[SpreadRule] = field(default_factory=list)
    near_devices: list[str] = field(default_factory=list)
    profile: str | None = None
    places: dict[str, Mention] = field(default_factory=dict)
    """Where each field stands."""


class Field(NamedTuple):
    attribute: str
    """Where an Entry keeps it."""
    read: Callable[[Node, Reading], Any]


def _node_name(node: Node, reading: Reading) -> CpuRule | None:
    return read_node_name(node, reading) if node.text() else None


def _pod_affinity(node: Node, reading: Reading) -> list[PeerRule]:
    return PodTermReader(reading).read(node, attracts=True)


def _pod_anti_affinity(node: Node, reading: Reading) -> list[PeerRule]:
    return PodTermReader(reading).read(node, attracts=False)


def _tolerations(node: Node, _: Reading) -> list[Toleration]:
    return [read_toleration(item) for item in short_list(node)]


def _cpu_label(node: Node, reading: Reading) -> str:
    return reading.cpu_label(node.text(), node.line)


def _boolean(node: Node, _: Reading) -> bool:
    return node.boolean()


def _distribution(node: Node, _: Reading) -> str:
    return node.choice(DISTRIBUTIONS)


def _threads_per_core(node: Node, _: Reading) -> int:
    if node.integer() != 1:
        raise node.must_be("1")
    return 1


def _device_names(node: Node, _: Reading) -> list[str]:
    return [_name(item) for item in short_list(node)]


def _profile(node: Node, reading: Reading) -> str:
    name = _name(node)
    reading.profiles.setdefault(name, Mention(reading.annotation, node.line))
    return name


FIELDS = {
    "nodeName": Field("node_name", _node_name),
    "nodeSelector": Field("node_selector", read_node_selector),
    "nodeAffinity": Field("node_affinity", read_node_affinity),
    "podAffinity": Field("peers", _pod_affinity),
    "podAntiAffinity": Field("peers", _pod_anti_affinity),
    "tolerations": Field("tolerations", _tolerations),
    "within": Field("within", _cpu_label),
    "wholeCores": Field("whole_cores", _boolean),
    "own": Field("own", _cpu_label),
    "localMemory": Field("local_memory", _boolean),
    "distribute": Field("distribute", _cpu_label),
    "distributeOver": Field("distribute_over", _distribution),
    "threadsPerCore": Field("threads_per_core", _threads_per_core),
    "topologySpreadConstraints": Field("spread", read_spread_constraints),
    "nearDevices": Field("near_devices", _device_names),
    "profile": Field("profile", _profile),
}
_KEYS = (*FIELDS, "affinity")
"""As in a pod's spec, `affinity` may wrap the AFFINITY_FIELDS."""


def only_fields(entry: Entry, names: Collection[str]) -> Entry:
    kept = Entry(places={name: place for name, place in entry.places.items() if name in names})
    for name in kept.places:
        attribute = FIELDS[name].attribute
        setattr(kept, attribute, getattr(entry, attribute))
    # Two fields share this list, so that their rules stay in the order in which they were written.
    kept.peers = [x for x in entry.peers if ("podAffinity" if x.attracts else "podAntiAffinity") in names]
    return kept


def asks_by(entry: Entry, name: str) -> bool:
    """Whether the field is neither false nor empty."""
    return name in entry.places and bool(getattr(only_fields(entry, {name}), FIELDS[name].attribute))


def combined(common: Entry, own: Entry) -> Entry:
    """Lists and maps add up; of a single value, the container's own wins. It may return one of the two."""
    if not (common.places and own.places):
        return own if own.places else common
    entry = replace(common, places=common.places | own.places)
    for attribute in {FIELDS[name].attribute for name in own.places}:
        _add(entry, attribute, getattr(own, attribute))
    return entry


def _add(entry: Entry, attribute: str, value: Any) -> None:
    """It makes a new list or map, since entries share theirs."""
    if isinstance(value, list):
        value = getattr(entry, attribute) + value
    elif isinstance(value, dict):
        value = getattr(entry, attribute) | value
    if value is not None:
        setattr(entry, attribute, value)


def rules_of(entry: Entry, hints: Sequence[PeerRule] = (), **others: Any) -> ContainerRules:
    """`hints` are the rules of the affinity annotations. `others` are fields that no entry has."""
    node_name = [entry.node_name] if entry.node_name else []
    return ContainerRules(
        peers=(*entry.peers, *hints),
        cpus=(*node_name, *entry.node_selector.values(), *entry.node_affinity),
        tolerations=tuple(dict.fromkeys(entry.tolerations)),
        within=entry.within,
        whole_cores=bool(entry.whole_cores),
        near_devices=tuple(dict.fromkeys(entry.near_devices)),
        profile=entry.profile,
        own=entry.own,
        local_memory=bool(entry.local_memory),
        distribute=entry.distribute,
        over_fewest=entry.distribute_over == "fewest",
        threads_per_core=entry.threads_per_core,
        spread=tuple(entry.spread),
        **others,
    )


def read_placement(text: str, reading: Reading) -> dict[str, Entry]:
    document, *others = reading.documents(text) or [Node("", 1)]
    if others:
        raise others[0].error("there is a second YAML document; remove the ---")
    if not (document.is_null or isinstance(document.value, dict)):
        raise document.must_be('a mapping from container names, or "*", to fields')
    entries = {}
    for name, node in document.entries().items():
        _check_name(name, node, reading)
        reading.owner = None if name == "*" else name
        entries[name] = read_entry(node, reading)
        reading.owner = None
    return entries


def _check_name(name: str, node: Node, reading: Reading) -> None:
    """Catch a block that was pasted without a container's name above it."""
    advice = 'put it under a container\'s name, or under "*"'
    if name in _KEYS and not (name.islower() and isinstance(node.value, dict)):
        raise node.key_error(f"{quoted(name)} is a field, not a container: {advice}")
    if name == "affinity":
        reading.warn(
            node.key_line, f'"affinity" is read as a container\'s name; if it is the field, {advice}'
        )
    reading.mention(name, node.key_line)


def read_entry(node: Node, reading: Reading) -> Entry:
    entry = Entry()
    for name, child in _flat_fields(node).items():
        attribute, read = FIELDS[name]
        entry.places[name] = Mention(reading.annotation, child.key_line)
        _add(entry, attribute, read(child, reading))
    return entry


def _flat_fields(node: Node) -> dict[str, Node]:
    fields = node.fields(_KEYS)
    if wrapper := fields.pop("affinity", None):
        for name, child in wrapper.fields(AFFINITY_FIELDS).items():
            if fields.setdefault(name, child) is not child:
                raise child.key_error(f"{name} stands both under affinity and beside it")
    return fields


def _name(node: Node) -> str:
    text = node.text(size_limits.TEXT_LENGTH)
    if not text or not text.isprintable():
        raise node.must_be("a name")
    return text
