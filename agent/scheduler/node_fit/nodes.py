"""Nodes, and the selectors by which pods and volumes choose among them."""

import operator
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct, field

from agent.rules.model import TaintEffect
from agent.rules.selectors import LABEL_OPERATORS, Requirement
from agent.scheduler.node_fit.reading import Amounts, Given, Metadata, read_amounts, read_as

_COMPARISONS = {"Gt": operator.gt, "Lt": operator.lt}


class Taint(Struct, frozen=True):
    key: str
    effect: TaintEffect
    value: str = ""


class _NodeSpec(Struct):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class _Condition(Struct):
    type: str = ""
    status: str = ""


class _NodeStatus(Struct):
    allocatable: Amounts = {}
    conditions: tuple[_Condition, ...] = ()


class _NodeObject(Struct):
    metadata: Metadata
    spec: _NodeSpec = field(default_factory=_NodeSpec)
    status: _NodeStatus = field(default_factory=_NodeStatus)


class NodeFacts(NamedTuple):
    name: str
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    allocatable: Mapping[str, int]
    is_ready: bool
    is_cordoned: bool


class _Test(Struct, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        if self.operator in LABEL_OPERATORS:
            return Requirement(self.key, self.operator, self.values, 0).holds(labels)
        with suppress(LookupError, ValueError):
            return bool(_COMPARISONS[self.operator](int(labels[self.key]), int(self.values[0])))
        return False


class _NodeTerm(Struct, frozen=True, rename="camel"):
    match_expressions: tuple[_Test, ...] = ()
    match_fields: tuple[_Test, ...] = ()

    def holds(self, node: NodeFacts) -> bool:
        """An empty term matches no node."""
        results = [x.holds(node.labels) for x in self.match_expressions]
        results += [x.holds({"metadata.name": node.name}) for x in self.match_fields]
        return bool(results) and all(results)


class NodeSelector(Struct, frozen=True, rename="camel"):
    node_selector_terms: tuple[_NodeTerm, ...] = ()

    def selects(self, node: NodeFacts) -> bool:
        return any(term.holds(node) for term in self.node_selector_terms)


class _VolumeAffinity(Struct):
    required: NodeSelector | None = None


class _VolumeSpec(Struct, rename="camel"):
    node_affinity: _VolumeAffinity = field(default_factory=_VolumeAffinity)


class _VolumeObject(Struct):
    metadata: Metadata
    spec: _VolumeSpec = field(default_factory=_VolumeSpec)


class Volume(NamedTuple):
    name: str
    nodes: NodeSelector | None


def read_node(node: Given) -> NodeFacts:
    read = read_as(node, _NodeObject)
    is_ready = any(x.type == "Ready" and x.status == "True" for x in read.status.conditions)
    labels, allocatable = read.metadata.labels or {}, read_amounts(read.status.allocatable)
    return NodeFacts(
        read.metadata.name, labels, read.spec.taints, allocatable, is_ready, read.spec.unschedulable
    )


def read_volume(volume: Given) -> Volume:
    """Read a PersistentVolume."""
    read = read_as(volume, _VolumeObject)
    return Volume(read.metadata.name, read.spec.node_affinity.required)
