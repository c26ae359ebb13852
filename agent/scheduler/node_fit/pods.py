"""What a pod takes of its node, and what it asks of it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from agent.documents.node import from_plain
from agent.kube.objects import (
    Affinity,
    FullContainer,
    FullPod,
    FullPodSpec,
    NodeSelector,
    ResourceRequirements,
)
from agent.rules.model import Toleration
from agent.rules.selectors import Selector
from agent.rules.tolerations import read_toleration
from agent.scheduler.node_fit.nodes import NodeFacts
from agent.scheduler.node_fit.reading import Json, read_amounts, read_as
from agent.workload.pod_info import selector_of
from agent.workload.pod_resources import pod_requests

_HOSTNAME = "kubernetes.io/hostname"
_EVERY_ADDRESS = "0.0.0.0"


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

    use: NodeUse
    node_selector: Mapping[str, str]
    node_affinity: NodeSelector | None
    tolerations: tuple[Toleration, ...]
    claims: tuple[str, ...]
    """The names of its PersistentVolumeClaims. They are judged only if `why_not` gets their volumes."""
    unjudged: tuple[str, ...]
    """What else the scheduler would check and `why_not` does not. Each completes "the pod has ..."."""


def read_node_use(pod: Json) -> NodeUse:
    return _node_use(read_as(pod, FullPod))


def read_requirements(pod: Json) -> NodeRequirements:
    """Read a Pod, or a workload's template."""
    read = read_as(pod, FullPod)
    spec = read.spec
    claims = (x.get("persistentVolumeClaim") for x in spec.volumes or ())
    return NodeRequirements(
        use=_node_use(read),
        node_selector=spec.node_selector or {},
        node_affinity=spec.affinity.node_affinity.required if spec.affinity else None,
        tolerations=tuple(read_toleration(from_plain(x, "tolerations")) for x in spec.tolerations or ()),
        claims=tuple(str(x.get("claimName")) for x in claims if isinstance(x, dict)),
        unjudged=tuple(_unjudged(spec)),
    )


def _unjudged(spec: FullPodSpec) -> Iterator[str]:
    affinity = spec.affinity or Affinity()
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


def _node_use(pod: FullPod) -> NodeUse:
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
        for x in (spec.affinity or Affinity()).pod_anti_affinity.required
    )
    return NodeUse(namespace, pod.metadata.labels, _requests(spec), ports, anti_affinity)


def _requests(spec: FullPodSpec) -> Counter[str]:
    containers = [(_container_requests(x), x.restart_policy == "Always") for x in spec.init_containers or ()]
    containers += [(_container_requests(x), True) for x in spec.containers]
    own = spec.resources or ResourceRequirements()
    return pod_requests(
        containers,
        own_requests=read_amounts(own.requests),
        own_limits=read_amounts(own.limits),
        overhead=Counter(read_amounts(spec.overhead)),
    )


def _container_requests(container: FullContainer) -> Counter[str]:
    """A missing request is the limit."""
    given = container.resources or ResourceRequirements()
    return Counter(read_amounts(given.limits) | read_amounts(given.requests))
