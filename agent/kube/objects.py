"""The shapes in which Kubernetes' objects are decoded. Each has only the fields that nearfar reads.

A Pod has two shapes. Watches decode every change of every pod, so LightPod skips all that it can.
FullPod has what Kubernetes' own filters look at, and is decoded only when those are asked.
"""

import re
from datetime import datetime
from typing import Any, TypedDict

import msgspec
from msgspec import Raw, Struct, field

from agent.rules.model import TaintEffect

Quantities = dict[str, str | int | float | None]
"""By resource name, as they were written."""

ENDED_PHASES = ("Succeeded", "Failed")
NOT_ENDED = ",".join(f"status.phase!={phase}" for phase in ENDED_PHASES)
"""A field selector for pods."""

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
# The API server's own uids have dashes, so no annotation can make a pod pass for another ordinary pod.
_STATIC_UID = re.compile("[0-9a-f]{32}")


# Any object


class Name(Struct, frozen=True):
    """The metadata of an object that must compare equal across its versions."""

    name: str


class Identity(Struct, rename="camel"):
    """A manifest, and so a request that was written by hand, may lack any of these."""

    namespace: str = "default"
    name: str = ""
    uid: str = ""
    resource_version: str = ""


class Metadata(Identity, rename="camel"):
    labels: dict[str, str] = {}
    annotations: dict[str, Raw] = {}
    """Still as JSON, since most are large and of no concern to nearfar."""
    owner_references: list[dict[str, Any]] = []
    deletion_timestamp: str | None = None

    def annotation(self, key: str) -> str | None:
        value = self.annotations.get(key)
        return None if value is None else msgspec.json.decode(value, type=str)


class AnyObject(Struct):
    metadata: Identity


class WithMetadata(Struct):
    metadata: Metadata


class ListMetadata(Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = field(default="", name="continue")


class ObjectList(Struct, omit_defaults=True):
    items: list[Raw] | None = None
    metadata: ListMetadata | None = None


class Condition(Struct):
    type: str = ""
    status: str = ""
    message: str = ""


# Nodes


class Taint(Struct, frozen=True):
    key: str
    effect: TaintEffect
    value: str = ""


class NodeSpec(Struct):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(Struct):
    allocatable: Quantities = {}
    conditions: tuple[Condition, ...] = ()


class FullNode(WithMetadata):
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)


class NodeSelectorRequirement(Struct, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class NodeSelectorTerm(Struct, frozen=True, rename="camel"):
    match_expressions: tuple[NodeSelectorRequirement, ...] = ()
    match_fields: tuple[NodeSelectorRequirement, ...] = ()


class NodeSelector(Struct, frozen=True, rename="camel"):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


# The light Pod. Its spec stays a dict, since the reader of manifests reads it too.


class _Unread(TypedDict):
    """Only its presence matters."""


class _ExitCodes(TypedDict, total=False):
    operator: str
    values: list[int]


class RestartRule(TypedDict, total=False):
    action: str
    exitCodes: _ExitCodes


class LightContainer(TypedDict, total=False):
    name: str
    restartPolicy: str
    restartPolicyRules: list[RestartRule]
    resources: Any


class _ClaimSource(TypedDict, total=False):
    claimName: str


class LightVolume(TypedDict, total=False):
    name: str
    emptyDir: Any
    hostPath: Any
    persistentVolumeClaim: _ClaimSource
    ephemeral: _Unread


class _Preferences(TypedDict, total=False):
    preferredDuringSchedulingIgnoredDuringExecution: list[_Unread]


class LightPodSpec(TypedDict, total=False):
    nodeName: str
    restartPolicy: str
    priority: int
    preemptionPolicy: str
    initContainers: list[LightContainer]
    containers: list[LightContainer]
    volumes: list[LightVolume]
    resources: Any
    overhead: Any
    affinity: dict[str, _Preferences | None]
    topologySpreadConstraints: list[_Unread]
    workloadRef: _Unread
    schedulingGroup: _Unread


class Running(Struct, rename="camel"):
    started_at: datetime | None = None


class Terminated(Struct, rename="camel"):
    exit_code: int = 0


class RunState(Struct, frozen=True):
    running: Running | None = None
    terminated: Terminated | None = None


class ContainerStatus(Struct, rename="camel"):
    name: str = ""
    state: RunState = RunState()
    last_state: RunState = RunState()
    allocated_resources: dict[str, str] = {}


class PodStatus(Struct, rename="camel"):
    phase: str = "Pending"
    nominated_node_name: str = ""
    qos_class: str = ""
    conditions: tuple[Condition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()

    @property
    def all_containers(self) -> tuple[ContainerStatus, ...]:
        return self.init_container_statuses + self.container_statuses


class LightPod(Struct):
    metadata: Metadata
    spec: LightPodSpec
    status: PodStatus = field(default_factory=PodStatus)

    @property
    def all_containers(self) -> list[LightContainer]:
        """In the order in which the kubelet starts them."""
        return [*self.spec.get("initContainers", ()), *self.spec.get("containers", ())]

    @property
    def is_mirror(self) -> bool:
        return _MIRROR_ANNOTATION in self.metadata.annotations

    @property
    def runtime_uid(self) -> str:
        """The uid that the runtime sees. For a static pod, this object is a mirror with another uid."""
        mirrored = self.metadata.annotation(_MIRROR_ANNOTATION)
        return mirrored if mirrored and is_static_uid(mirrored) else self.metadata.uid


def is_static_uid(uid: str) -> bool:
    return _STATIC_UID.fullmatch(uid) is not None


# The full Pod


class NodeAffinity(Struct):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)


class PodAffinityTerm(Struct, rename="camel"):
    topology_key: str = ""
    label_selector: dict[str, Any] | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: dict[str, Any] | None = None


class PodAffinity(Struct):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name=_REQUIRED)


class Affinity(Struct, rename="camel"):
    node_affinity: NodeAffinity = field(default_factory=NodeAffinity)
    pod_affinity: PodAffinity = field(default_factory=PodAffinity)
    pod_anti_affinity: PodAffinity = field(default_factory=PodAffinity)


class Port(Struct, rename="camel"):
    container_port: int = 0
    host_port: int = 0
    protocol: str = "TCP"
    host_ip: str = field(default="", name="hostIP")


class ResourceRequirements(Struct):
    requests: Quantities | None = None
    limits: Quantities | None = None


class FullContainer(Struct, rename="camel"):
    restart_policy: str = ""
    resources: ResourceRequirements | None = None
    ports: tuple[Port, ...] | None = None


class FullPodSpec(Struct, rename="camel"):
    containers: tuple[FullContainer, ...] = ()
    init_containers: tuple[FullContainer, ...] | None = None
    resources: ResourceRequirements | None = None
    overhead: Quantities | None = None
    host_network: bool = False
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: list[dict[str, Any]] | None = None
    topology_spread_constraints: list[dict[str, Any]] | None = None
    resource_claims: list[Any] | None = None
    volumes: list[dict[str, Any]] | None = None


class FullPod(Struct):
    spec: FullPodSpec
    metadata: Metadata = field(default_factory=Metadata)
