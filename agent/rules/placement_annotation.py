"""The nearfar/placement annotation: an entry for each container, and one under "*" for all."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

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
FIELDS = (
    "nodeName",
    "nodeSelector",
    "affinity",
    *AFFINITY_FIELDS,
    "tolerations",
    "within",
    "wholeCores",
    "own",
    "localMemory",
    "distribute",
    "distributeOver",
    "threadsPerCore",
    "topologySpreadConstraints",
    "nearDevices",
    "profile",
)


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


_ATTRIBUTES = {
    "nodeName": "node_name",
    "nodeSelector": "node_selector",
    "nodeAffinity": "node_affinity",
    "tolerations": "tolerations",
    "within": "within",
    "wholeCores": "whole_cores",
    "own": "own",
    "localMemory": "local_memory",
    "distribute": "distribute",
    "distributeOver": "distribute_over",
    "threadsPerCore": "threads_per_core",
    "topologySpreadConstraints": "spread",
    "nearDevices": "near_devices",
    "profile": "profile",
}
"""Where an entry keeps each field, but for the two that share `peers`."""


def only_fields(entry: Entry, names: Collection[str]) -> Entry:
    return Entry(
        peers=[x for x in entry.peers if ("podAffinity" if x.attracts else "podAntiAffinity") in names],
        places={name: place for name, place in entry.places.items() if name in names},
        **{attribute: getattr(entry, attribute) for name, attribute in _ATTRIBUTES.items() if name in names},
    )


def asks_by(entry: Entry, name: str) -> bool:
    """Whether the field is neither false nor empty."""
    return bool(
        getattr(entry, _ATTRIBUTES[name]) if name in _ATTRIBUTES else only_fields(entry, {name}).peers
    )


def combined(common: Entry, own: Entry) -> Entry:
    """Lists and maps add up; of a single value, the container's own wins."""
    entry = Entry()
    for attribute in (*_ATTRIBUTES.values(), "peers", "places"):
        wide, value = getattr(common, attribute), getattr(own, attribute)
        if isinstance(value, list | dict):
            value = wide + value if isinstance(value, list) else wide | value
        setattr(entry, attribute, wide if value is None else value)
    return entry


def rules_of(entry: Entry) -> ContainerRules:
    node_name = [entry.node_name] if entry.node_name else []
    return ContainerRules(
        peers=tuple(entry.peers),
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
    )


def read_placement(text: str, reading: Reading, labels: Mapping[str, str]) -> dict[str, Entry]:
    document, *others = reading.documents(text) or [Node("", 1)]
    if others:
        raise others[0].error("there is a second YAML document; remove the ---")
    if not (document.is_null or isinstance(document.value, dict)):
        raise document.must_be('a mapping from container names, or "*", to fields')
    entries = {}
    for name, node in document.entries().items():
        _check_name(name, node, reading)
        reading.owner = None if name == "*" else name
        entries[name] = read_entry(node, reading, labels)
        reading.owner = None
    return entries


def _check_name(name: str, node: Node, reading: Reading) -> None:
    """Catch a block that was pasted without a container's name above it."""
    advice = 'put it under a container\'s name, or under "*"'
    if name in FIELDS and not (name.islower() and isinstance(node.value, dict)):
        raise node.key_error(f"{quoted(name)} is a field, not a container: {advice}")
    if name == "affinity":
        reading.warn(
            node.key_line, f'"affinity" is read as a container\'s name; if it is the field, {advice}'
        )
    reading.mention(name, node.key_line)


def read_entry(node: Node, reading: Reading, labels: Mapping[str, str]) -> Entry:
    entry = Entry()
    for name, child in _flat_fields(node).items():
        entry.places[name] = Mention(reading.annotation, child.key_line)
        match name:
            case "nodeName" if child.text():
                entry.node_name = read_node_name(child, reading)
            case "nodeSelector":
                entry.node_selector = read_node_selector(child, reading)
            case "nodeAffinity":
                entry.node_affinity = read_node_affinity(child, reading)
            case "podAffinity" | "podAntiAffinity":
                entry.peers += PodTermReader(reading, labels).read(child, attracts=name == "podAffinity")
            case "tolerations":
                entry.tolerations = [read_toleration(item) for item in short_list(child)]
            case "within" | "own" | "distribute":
                setattr(entry, name, reading.cpu_label(child.text(), child.line))
            case "wholeCores" | "localMemory":
                setattr(entry, _ATTRIBUTES[name], child.boolean())
            case "distributeOver":
                entry.distribute_over = child.choice(DISTRIBUTIONS)
            case "threadsPerCore" if child.integer() != 1:
                raise child.must_be("1")
            case "threadsPerCore":
                entry.threads_per_core = 1
            case "topologySpreadConstraints":
                entry.spread = read_spread_constraints(child, reading, labels)
            case "nearDevices":
                entry.near_devices = [_name(item) for item in short_list(child)]
            case "profile":
                entry.profile = _name(child)
                reading.profiles.setdefault(entry.profile, Mention(reading.annotation, child.line))
    return entry


def _flat_fields(node: Node) -> dict[str, Node]:
    fields = node.fields(FIELDS)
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
