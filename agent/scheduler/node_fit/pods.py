"""What a pod takes of its node, and what it asks of it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from msgspec import Struct, field

from agent.documents.node import from_plain
from agent.rules.model import Toleration
from agent.rules.selectors import Selector
from agent.rules.tolerations import read_toleration
from agent.scheduler.node_fit.nodes import NodeFacts, NodeSelector
from agent.scheduler.node_fit.reading import Amounts, Given, Metadata, read_amounts, read_as
from agent.workload.pod_info import selector_of

_HOSTNAME = "kubernetes.io/hostname"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_EVERY_ADDRESS = "0.0.0.0"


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
    requests: Amounts | None = None
    limits: Amounts | None = None


class _Container(Struct, rename="camel"):
    restart_policy: str = ""
    resources: _Resources | None = None
    ports: tuple[_Port, ...] | None = None


class _PodSpec(Struct, rename="camel"):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] | None = None
    resources: _Resources | None = None
    overhead: Amounts | None = None
    host_network: bool = False
    node_selector: dict[str, str] | None = None
    affinity: _Affinity | None = None
    tolerations: list[dict[str, Any]] | None = None
    topology_spread_constraints: list[dict[str, Any]] | None = None
    resource_claims: list[Any] | None = None
    volumes: list[dict[str, Any]] | None = None


class _PodObject(Struct):
    spec: _PodSpec
    metadata: Metadata = field(default_factory=Metadata)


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

    def repels(self, other: "NodeUse", node: NodeFacts) -> bool:
        is_in_scope = self.namespaces is None or other.namespace in self.namespaces
        return is_in_scope and self.topology_key in node.labels and self.selector.selects(other.labels)


class NodeUse(NamedTuple):
    """What a pod takes of its node, and whom it keeps away."""

    namespace: str
    labels: Mapping[str, str]
    requests: Mapping[str, int]
    ports: tuple[_HostPort, ...]
    anti_affinity: tuple[_AntiAffinity, ...]


class NodeRequirements(NamedTuple):
    """What a pod asks of a node. Its `nodeName` is ignored."""

    footprint: NodeUse
    node_selector: Mapping[str, str]
    node_affinity: NodeSelector | None
    tolerations: tuple[Toleration, ...]
    claims: tuple[str, ...]
    """The names of its PersistentVolumeClaims. They are judged only if `why_not` gets their volumes."""
    unjudged: tuple[str, ...]
    """What else the scheduler would check and `why_not` does not. Each completes "the pod has ..."."""


def read_footprint(pod: Given) -> NodeUse:
    return _footprint(read_as(pod, _PodObject))


def read_demands(pod: Given) -> NodeRequirements:
    """Read a Pod, or a workload's template."""
    read = read_as(pod, _PodObject)
    spec = read.spec
    claims = (x.get("persistentVolumeClaim") for x in spec.volumes or ())
    return NodeRequirements(
        footprint=_footprint(read),
        node_selector=spec.node_selector or {},
        node_affinity=spec.affinity.node_affinity.required if spec.affinity else None,
        tolerations=tuple(read_toleration(from_plain(x, "tolerations")) for x in spec.tolerations or ()),
        claims=tuple(str(x.get("claimName")) for x in claims if isinstance(x, dict)),
        unjudged=tuple(_unjudged(spec)),
    )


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


def _footprint(pod: _PodObject) -> NodeUse:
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
    return NodeUse(namespace, pod.metadata.labels or {}, _requests(spec), ports, anti_affinity)


def _requests(spec: _PodSpec) -> Counter[str]:
    """The most that is ever needed at once. A missing request is its limit."""
    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    members = [(x, x.restart_policy == "Always") for x in spec.init_containers or ()]
    for container, stays in (*members, *((x, True) for x in spec.containers)):
        given = container.resources or _Resources()
        together = running + Counter(read_amounts(given.limits) | read_amounts(given.requests))
        peak |= together
        running = together if stays else running
    own = spec.resources or _Resources()
    return Counter(read_amounts(own.limits) | peak | read_amounts(own.requests)) + Counter(
        read_amounts(spec.overhead)
    )
