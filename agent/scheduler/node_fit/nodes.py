"""Nodes, and the selectors by which pods and volumes choose among them."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct, field

from agent.kube.objects import (
    FullNode,
    Identity,
    NodeSelector,
    NodeSelectorRequirement,
    NodeSelectorTerm,
    Taint,
)
from agent.rules.selectors import label_meets
from agent.scheduler.node_fit.reading import Json, read_amounts, read_as


class NodeFacts(NamedTuple):
    name: str
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    allocatable: Mapping[str, int]
    is_ready: bool
    is_cordoned: bool


class _VolumeAffinity(Struct):
    required: NodeSelector | None = None


class _VolumeSpec(Struct, rename="camel"):
    node_affinity: _VolumeAffinity = field(default_factory=_VolumeAffinity)


class _VolumeObject(Struct):
    metadata: Identity
    spec: _VolumeSpec = field(default_factory=_VolumeSpec)


class Volume(NamedTuple):
    name: str
    nodes: NodeSelector | None


def read_node(node: Json) -> NodeFacts:
    read = read_as(node, FullNode)
    is_ready = any(x.type == "Ready" and x.status == "True" for x in read.status.conditions)
    labels, allocatable = read.metadata.labels, read_amounts(read.status.allocatable)
    return NodeFacts(
        read.metadata.name, labels, read.spec.taints, allocatable, is_ready, read.spec.unschedulable
    )


def read_volume(volume: Json) -> Volume:
    """Read a PersistentVolume."""
    read = read_as(volume, _VolumeObject)
    return Volume(read.metadata.name, read.spec.node_affinity.required)


def selects(selector: NodeSelector, node: NodeFacts) -> bool:
    return any(_matches(term, node) for term in selector.node_selector_terms)


def _matches(term: NodeSelectorTerm, node: NodeFacts) -> bool:
    """An empty term matches no node."""
    results = [_holds(x, node.labels) for x in term.match_expressions]
    results += [_holds(x, {"metadata.name": node.name}) for x in term.match_fields]
    return bool(results) and all(results)


def _holds(test: NodeSelectorRequirement, labels: Mapping[str, str]) -> bool:
    return label_meets(labels.get(test.key), test.operator, test.values)
