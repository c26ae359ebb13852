"""Whether Kubernetes' own filters would let a pod onto a Node, and if not, why.

The readers take objects as JSON or as plain values, and raise DocumentError.
"""

import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct, field

from agent.documents.node import DocumentError, from_plain
from agent.rules.model import TaintEffect, Toleration
from agent.rules.selectors import LABEL_OPERATORS, Requirement, Selector
from agent.rules.tolerations import read_toleration
from agent.rules.wording import describe_test
from agent.text import shortened
from agent.workload.pod_info import selector_of
from agent.workload.quantity import QuantityError, parse_bytes, parse_cpu

Given = Mapping[str, Any] | bytes | msgspec.Raw
_Amounts = dict[str, str | int | float | None]
_Read = TypeVar("_Read")

_HOSTNAME = "kubernetes.io/hostname"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_CORDON = "node.kubernetes.io/unschedulable"
_EVERY_ADDRESS = "0.0.0.0"
_COMPARISONS = {"Gt": operator.gt, "Lt": operator.lt}


class _Metadata(Struct):
    name: str = ""
    namespace: str = "default"
    labels: dict[str, str] | None = None


class _Taint(Struct, frozen=True):
    key: str
    effect: TaintEffect
    value: str = ""


class _NodeSpec(Struct):
    unschedulable: bool = False
    taints: tuple[_Taint, ...] = ()


class _Condition(Struct):
    type: str = ""
    status: str = ""


class _NodeStatus(Struct):
    allocatable: _Amounts = {}
    conditions: tuple[_Condition, ...] = ()


class _NodeObject(Struct):
    metadata: _Metadata
    spec: _NodeSpec = field(default_factory=_NodeSpec)
    status: _NodeStatus = field(default_factory=_NodeStatus)


class NodeFacts(NamedTuple):
    name: str
    labels: Mapping[str, str]
    taints: tuple[_Taint, ...]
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


class _NodeAffinity(Struct):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)


class _PodTerm(Struct, rename="camel"):
    topology_key: str = ""
    label_selector: dict[str, Any] | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: dict[str, Any] | None = None


class _PodAffinity(Struct):
    required: tuple[_PodTerm, ...] = field(default=(), name=_REQUIRED)


class _Affinity(Struct, rename="camel"):
    node_affinity: _NodeAffinity = field(default_factory=_NodeAffinity)
    pod_affinity: _PodAffinity = field(default_factory=_PodAffinity)
    pod_anti_affinity: _PodAffinity = field(default_factory=_PodAffinity)


class _Port(Struct, rename="camel"):
    container_port: int = 0
    host_port: int = 0
    protocol: str = "TCP"
    host_ip: str = field(default="", name="hostIP")


class _Resources(Struct):
    requests: _Amounts | None = None
    limits: _Amounts | None = None


class _Container(Struct, rename="camel"):
    restart_policy: str = ""
    resources: _Resources | None = None
    ports: tuple[_Port, ...] | None = None


class _PodSpec(Struct, rename="camel"):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] | None = None
    resources: _Resources | None = None
    overhead: _Amounts | None = None
    host_network: bool = False
    node_selector: dict[str, str] | None = None
    affinity: _Affinity | None = None
    tolerations: list[dict[str, Any]] | None = None
    topology_spread_constraints: list[dict[str, Any]] | None = None
    resource_claims: list[Any] | None = None
    volumes: list[dict[str, Any]] | None = None


class _PodObject(Struct):
    spec: _PodSpec
    metadata: _Metadata = field(default_factory=_Metadata)


class _VolumeAffinity(Struct):
    required: NodeSelector | None = None


class _VolumeSpec(Struct, rename="camel"):
    node_affinity: _VolumeAffinity = field(default_factory=_VolumeAffinity)


class _VolumeObject(Struct):
    metadata: _Metadata
    spec: _VolumeSpec = field(default_factory=_VolumeSpec)


class _HostPort(NamedTuple):
    number: int
    protocol: str
    address: str

    def collides_with(self, other: "_HostPort") -> bool:
        overlaps = self.address == other.address or _EVERY_ADDRESS in (self.address, other.address)
        return overlaps and (self.number, self.protocol) == (other.number, other.protocol)


class _AntiAffinity(NamedTuple):
    topology_key: str
    selector: Selector
    namespaces: tuple[str, ...] | None
    """None for all. Namespaces' labels are not known, so a namespaceSelector is taken to select all."""

    def repels(self, other: "Footprint", node: NodeFacts) -> bool:
        is_in_scope = self.namespaces is None or other.namespace in self.namespaces
        return is_in_scope and self.topology_key in node.labels and self.selector.selects(other.labels)


class Footprint(NamedTuple):
    """What a pod takes of its node, and whom it keeps away."""

    namespace: str
    labels: Mapping[str, str]
    requests: Mapping[str, int]
    ports: tuple[_HostPort, ...]
    anti_affinity: tuple[_AntiAffinity, ...]


class Demands(NamedTuple):
    """What a pod asks of a node. Its `nodeName` is ignored."""

    footprint: Footprint
    node_selector: Mapping[str, str]
    node_affinity: NodeSelector | None
    tolerations: tuple[Toleration, ...]
    claims: tuple[str, ...]
    """The names of its PersistentVolumeClaims. They are judged only if `why_not` gets their volumes."""
    unjudged: tuple[str, ...]
    """What else the scheduler would check and `why_not` does not. Each completes "the pod has ..."."""


class Volume(NamedTuple):
    name: str
    nodes: NodeSelector | None


def read_node(node: Given) -> NodeFacts:
    read = _read(node, _NodeObject)
    is_ready = any(x.type == "Ready" and x.status == "True" for x in read.status.conditions)
    labels, allocatable = read.metadata.labels or {}, _amounts(read.status.allocatable)
    return NodeFacts(
        read.metadata.name, labels, read.spec.taints, allocatable, is_ready, read.spec.unschedulable
    )


def read_footprint(pod: Given) -> Footprint:
    return _footprint(_read(pod, _PodObject))


def read_demands(pod: Given) -> Demands:
    """Read a Pod, or a workload's template."""
    read = _read(pod, _PodObject)
    spec = read.spec
    claims = (x.get("persistentVolumeClaim") for x in spec.volumes or ())
    return Demands(
        footprint=_footprint(read),
        node_selector=spec.node_selector or {},
        node_affinity=spec.affinity.node_affinity.required if spec.affinity else None,
        tolerations=tuple(read_toleration(from_plain(x, "tolerations")) for x in spec.tolerations or ()),
        claims=tuple(str(x.get("claimName")) for x in claims if isinstance(x, dict)),
        unjudged=tuple(_unjudged(spec)),
    )


def read_volume(volume: Given) -> Volume:
    """Read a PersistentVolume."""
    read = _read(volume, _VolumeObject)
    return Volume(read.metadata.name, read.spec.node_affinity.required)


def why_not(
    pod: Demands, node: NodeFacts, residents: Sequence[Footprint] = (), volumes: Iterable[Volume] = ()
) -> str:
    """Return the first objection, or nothing. `residents` are the node's pods that have not finished."""
    objections = (_to_node(pod, node, volumes), _to_room(pod.footprint, node, residents))
    return shortened(next((x for group in objections for x in group), ""), 300)


def _to_node(pod: Demands, node: NodeFacts, volumes: Iterable[Volume]) -> Iterator[str]:
    def tolerates(taint: _Taint) -> bool:
        return any(x.tolerates(taint.key, taint.value, taint.effect) for x in pod.tolerations)

    if not node.is_ready:
        yield "the node is not ready"
    if node.is_cordoned and not tolerates(_Taint(_CORDON, TaintEffect.NO_SCHEDULE)):
        yield "the node is cordoned"
    for key, value in pod.node_selector.items():
        if node.labels.get(key) != value:
            yield f"the pod's nodeSelector needs the label {key}={value}"
    if pod.node_affinity and not pod.node_affinity.selects(node):
        yield f"the pod's node affinity needs {_words(pod.node_affinity)}"
    for taint in node.taints:
        if taint.effect is not TaintEffect.PREFER_NO_SCHEDULE and not tolerates(taint):
            pair = f"{taint.key}={taint.value}" if taint.value else taint.key
            yield f"the pod does not tolerate the taint {pair}:{taint.effect}"
    for volume in volumes:
        if volume.nodes and not volume.nodes.selects(node):
            yield f"the volume {volume.name} needs {_words(volume.nodes)}"


def _to_room(pod: Footprint, node: NodeFacts, residents: Sequence[Footprint]) -> Iterator[str]:
    if len(residents) >= (most := node.allocatable.get("pods", 0)):
        yield f"the node has its limit of {most} pods"
    for name, wanted in pod.requests.items():
        free = node.allocatable.get(name, 0) - sum(x.requests.get(name, 0) for x in residents)
        if wanted > free:
            amounts = _amount_words(name, wanted), _amount_words(name, max(free, 0))
            yield f"too little {name}: the pod requests {amounts[0]}, and the node has {amounts[1]} left"
    for other in residents:
        for port in pod.ports:
            if any(map(port.collides_with, other.ports)):
                yield f"the host port {port.number}/{port.protocol} is in use"
        if any(x.repels(other, node) for x in pod.anti_affinity):
            yield "the pod has an anti-affinity to a pod on the node"
        if any(x.repels(pod, node) for x in other.anti_affinity):
            yield "a pod on the node has an anti-affinity to the pod"


def _unjudged(spec: _PodSpec) -> Iterator[str]:
    affinity = spec.affinity or _Affinity()
    if affinity.pod_affinity.required:
        yield "a required pod affinity"
    if any(x.topology_key != _HOSTNAME for x in affinity.pod_anti_affinity.required):
        yield "a required pod anti-affinity that reaches beyond one node"
    if any(x.get("whenUnsatisfiable") != "ScheduleAnyway" for x in spec.topology_spread_constraints or ()):
        yield "a topology spread constraint with DoNotSchedule"
    if spec.resource_claims:
        yield "resource claims"
    if any("ephemeral" in x for x in spec.volumes or ()):
        yield "an ephemeral volume"


def _footprint(pod: _PodObject) -> Footprint:
    spec, namespace = pod.spec, pod.metadata.namespace
    lasting = [*(x for x in spec.init_containers or () if x.restart_policy == "Always"), *spec.containers]
    ports = tuple(
        _HostPort(number, port.protocol, port.host_ip or _EVERY_ADDRESS)
        for container in lasting
        for port in container.ports or ()
        if (number := port.host_port or (port.container_port if spec.host_network else 0))
    )
    anti_affinity = tuple(
        _AntiAffinity(
            x.topology_key,
            selector_of(x.label_selector),
            (x.namespaces or (namespace,)) if x.namespace_selector is None else None,
        )
        for x in (spec.affinity.pod_anti_affinity.required if spec.affinity else ())
    )
    return Footprint(namespace, pod.metadata.labels or {}, _requests(spec), ports, anti_affinity)


def _requests(spec: _PodSpec) -> Counter[str]:
    """The most that is ever needed at once. A missing request is its limit."""
    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    members = [(x, x.restart_policy == "Always") for x in spec.init_containers or ()]
    for container, stays in (*members, *((x, True) for x in spec.containers)):
        given = container.resources or _Resources()
        together = running + Counter(_amounts(given.limits) | _amounts(given.requests))
        peak |= together
        running = together if stays else running
    own = spec.resources or _Resources()
    return Counter(_amounts(own.limits) | peak | _amounts(own.requests)) + Counter(_amounts(spec.overhead))


def _amounts(given: _Amounts | None) -> dict[str, int]:
    return {name: _amount(name, text or 0) for name, text in (given or {}).items()}


@lru_cache(maxsize=4096)
def _amount(name: str, text: str | float) -> int:
    try:
        return parse_cpu(text) if name == "cpu" else parse_bytes(text)
    except QuantityError as error:
        raise DocumentError(0, f"{shortened(name)}: {error}") from None


def _amount_words(name: str, amount: int) -> str:
    if name == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if "/" in name or amount < 1 << 20:
        return str(amount)
    return f"{amount >> 20}Mi" if amount % (1 << 30) else f"{amount >> 30}Gi"


def _words(selector: NodeSelector) -> str:
    terms = ((*x.match_expressions, *x.match_fields) for x in selector.node_selector_terms)
    words = (" and ".join(describe_test(x.key, x.operator, x.values) for x in tests) for tests in terms)
    return ", or ".join(filter(None, words)) or "an empty term, which no node matches"


def _read(given: Given, kind: type[_Read]) -> _Read:
    try:
        if isinstance(given, bytes | msgspec.Raw):
            return msgspec.json.decode(given, type=kind)
        return msgspec.convert(given, kind)
    except msgspec.DecodeError as error:
        raise DocumentError(0, str(error)) from None
