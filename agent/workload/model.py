"""Pods and containers, the same whether they come from the runtime or from a manifest."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from agent.rules.model import HintSource, PodRules
from topology.cpuset import CpuSet

CRITICAL_PRIORITY = 2_000_000_000
"""That of system-cluster-critical."""
_NAME_FROM_KUBECTL_DEBUG = re.compile("debugger-[a-z0-9]{5}")
_NO_DEVICES: Mapping[str, tuple["DeviceHint", ...]] = {}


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
class PodInfo:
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
    guaranteed: frozenset[str] | None = None
    """With pod-level resources, the containers whose own requests equal their own limits. Otherwise None."""
    gpu_holders: frozenset[str] = frozenset()
    # These two never change, and are known whenever `containers` is.
    init_containers: Mapping[str, Resources] = field(default_factory=dict, compare=False)
    qos: Qos | None = field(default=None, compare=False)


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
    info: PodInfo = PodInfo()
    qos_known: bool = True
    """False if the pod has no cgroup of its own to show its class. Then its spec decides."""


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
    """Problems met while reading it, such as a device that was not found."""
    holds_gpu: bool = False
    """On some machines a GPU's memory is a NUMA node, which its driver must be able to use."""
    hugepages_known: bool = True
    """False if nothing says whether it has huge pages: then no pool may be closed to it."""
    missing_devices: tuple[str, ...] = ()
    """The names in its nearDevices that the machine does not have."""
    mates_devices: Mapping[str, tuple[DeviceHint, ...]] = field(default_factory=lambda: _NO_DEVICES)
    """By name, what is known of the devices of the pod's other containers, which may be still to come."""

    @property
    def path(self) -> str:
        return f"{self.pod.namespace}/{self.pod.name}/{self.name}"

    @property
    def is_guaranteed(self) -> bool:
        """With pod-level resources, a Guaranteed pod can have containers that may burst."""
        pod, resources = self.pod, self.resources
        if pod.qos is not Qos.GUARANTEED or resources.cpu_limit > resources.cpu_request:
            return False
        return pod.info.guaranteed is None or self.name in pod.info.guaranteed

    @property
    def is_ephemeral(self) -> bool:
        """The runtime does not say. Such a container requests nothing, and is not among the pod's own."""
        pod, info = self.pod, self.pod.info
        if self.resources.cpu_request:
            return False
        if info.containers:
            return self.name not in info.containers and self.name not in info.init_containers
        if pod.qos is Qos.GUARANTEED and pod.qos_known and not self.resources.memory_limit:
            return True
        return _NAME_FROM_KUBECTL_DEBUG.fullmatch(self.name) is not None

    def with_mates_devices(self, devices: Mapping[str, tuple[DeviceHint, ...]]) -> "Container":
        """`devices` are those of the whole pod, by container."""
        return replace(self, mates_devices={name: x for name, x in devices.items() if name != self.name})

    def as_specified(self) -> "Container":
        """Add what only the pod's spec shows. Return this same object if that changes nothing."""
        pod, info = self.pod, self.pod.info
        spec = info.containers.get(self.name) or info.init_containers.get(self.name)
        if spec is None and info.guaranteed is not None:
            # An ephemeral container requests nothing, but the kubelet gives it the pod's limits.
            spec = Resources()
        if spec is None:
            return self
        if not pod.qos_known and info.qos:
            pod = replace(pod, qos=info.qos, qos_known=True)
        resources = self.resources
        if pod.qos is not Qos.GUARANTEED or not (info.guaranteed is None or self.name in info.guaranteed):
            resources = _with_requests_of(spec, resources, pod_level=info.guaranteed is not None)
        if not self.hugepages_known:
            resources = replace(resources, hugepages=spec.hugepages)
        holds_gpu = self.holds_gpu or self.name in info.gpu_holders
        if (
            self.hugepages_known
            and pod is self.pod
            and (resources, holds_gpu) == (self.resources, self.holds_gpu)
        ):
            return self
        return replace(self, pod=pod, resources=resources, holds_gpu=holds_gpu, hugepages_known=True)


def _with_requests_of(spec: Resources, given: Resources, *, pod_level: bool) -> Resources:
    """Correct the runtime's values for a container that may burst. `spec` may hold a pending resize."""
    return Resources(
        # The kubelet passes a pod-level limit off as the request of each container that makes none.
        cpu_request=min(spec.cpu_request, given.cpu_request) if pod_level else given.cpu_request,
        # With `cpuCFSQuota: false` the runtime gets no limit.
        cpu_limit=max(spec.cpu_limit, given.cpu_limit),
        # The OOM score is only a guess: a sidecar has that of the app, and a resize does not change it.
        memory_request=min(spec.memory_request, given.memory_limit or spec.memory_request),
        memory_limit=given.memory_limit,
        hugepages=given.hugepages,
    )
