"""Pods and containers, the same whether they come from the runtime or from a manifest."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from agent.rules.model import HintSource, PodRules
from topology.cpuset import CpuSet


class Qos(StrEnum):
    BEST_EFFORT = "BestEffort"
    BURSTABLE = "Burstable"
    GUARANTEED = "Guaranteed"


@dataclass(frozen=True, slots=True)
class Resources:
    """CPU in thousandths and memory in bytes; 0 means not set."""

    cpu_request: int = 0
    cpu_limit: int = 0
    memory_request: int = 0
    memory_limit: int = 0
    hugepages: tuple[tuple[int, int], ...] = ()
    """Page size and limit."""


@dataclass(frozen=True, slots=True)
class Standing:
    """What the API server, or a manifest, knows of a pod and the runtime does not."""

    priority: int | None = None
    """None without an API server: then nearfar/priority counts in a trusted namespace, or else 0."""
    pending: bool = False
    """The API server has not answered yet, so the pod neither preempts nor is preempted."""
    preempts: bool = True
    owner: str | None = None
    """Its controller, such as ReplicaSet/web-5d9c; "" if it has none, None if not known."""
    local_storage: bool = False
    budgets: tuple[str, ...] = ()
    """The PodDisruptionBudgets that select it, as namespace/name."""
    containers: Mapping[str, Resources] = field(default_factory=dict)
    """The containers that run side by side (so no plain init container), where they are known."""


@dataclass(frozen=True, slots=True)
class Pod:
    id: str
    """The sandbox's id. A pod keeps its uid when its sandbox is made anew."""
    uid: str
    namespace: str
    name: str
    qos: Qos
    rules: PodRules
    labels: Mapping[str, str] = field(default_factory=dict)
    total: Resources = Resources()
    """The whole pod's resources, known before its first container."""
    standing: Standing = Standing()


@dataclass(frozen=True, slots=True)
class DeviceHint:
    name: str
    cpus: CpuSet
    """The CPUs local to the device."""
    source: HintSource


@dataclass(frozen=True, slots=True)
class Container:
    id: str
    name: str
    pod: Pod
    resources: Resources = Resources()
    labels: Mapping[str, str] = field(default_factory=dict)
    """The runtime's labels, not the pod's."""
    devices: tuple[DeviceHint, ...] = ()
    warnings: tuple[str, ...] = ()
    """Trouble met while reading it, such as a device that was not found."""
    holds_gpu: bool = False
    """On some machines a GPU's memory is a NUMA node, which its driver must be able to use."""
    hugepages_known: bool = True
    """False if nothing says whether it has huge pages: then no pool may be closed to it."""

    @property
    def path(self) -> str:
        return f"{self.pod.namespace}/{self.pod.name}/{self.name}"

    def as_specified(self) -> "Container":
        """The kubelet passes a pod-level limit off as the request of each container that makes none."""
        resources, spec = self.resources, self.pod.standing.containers.get(self.name)
        if spec is None:
            return self
        if not spec.cpu_request and 0 < spec.cpu_limit == resources.cpu_request:
            resources = replace(resources, cpu_request=0)
        if spec.memory_request < spec.memory_limit == resources.memory_request:
            resources = replace(resources, memory_request=spec.memory_request)
        return self if resources is self.resources else replace(self, resources=resources)
