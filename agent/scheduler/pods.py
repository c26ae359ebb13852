"""A Pod object, reduced to what the extender needs, and the containers that a node would get for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from agent.caches import MEGABYTE, cached
from agent.config.model import Settings
from agent.demand.demand import demand_of
from agent.devices.found import hints_from
from agent.kube.objects import Condition, LightPod
from agent.rules.annotation_keys import is_ours
from agent.rules.compile import compile_pod
from agent.rules.model import PodRules
from agent.scheduler.restarts import finished_containers
from agent.sharing import shared
from agent.workload.build import build_container, build_pod
from agent.workload.model import Container, PodInfo, Qos, Resources
from agent.workload.pod_info import LOCAL_VOLUMES, read_stored_pod
from topology.machine import Machine

REASON_PREFIX = "nearfar: "
"""It begins each reason that the scheduler is given."""
_NETWORKS = "k8s.v1.cni.cncf.io/networks"
_PLACED_BY = ("priority", "preemptionPolicy", "resources", "overhead")
_CONTAINER_GROUPS = ("initContainers", "containers")
_MOST_TO_READ = 64
"""A pod can have ten thousand containers, so only this many are read, those that its rules name first."""


class Template(Struct):
    """What a pod's placement depends on."""

    spec: msgspec.Raw
    labels: dict[str, str]
    annotations: dict[str, str]
    owners: list[dict[str, Any]]
    brings_devices: bool
    qos_class: str = ""


class Request(NamedTuple):
    """What matters of a pod only until it has a node."""

    nominated: str = ""
    volume_claims: tuple[str, ...] = ()
    """As namespace/name."""
    has_preferences: bool = False
    """It has a spread constraint, or a preferred affinity or anti-affinity, of Kubernetes' own."""
    owner_kind: str = ""
    is_in_gang: bool = False
    failure: str = ""
    """The scheduler's message, if it has found no node."""


_NO_REQUEST = Request()


@dataclass(frozen=True, slots=True)
class ClusterPod:
    uid: str
    """As the runtime knows it. For a static pod, that is not the uid of its object."""
    namespace: str
    name: str
    template: bytes
    """A Template as JSON. Replicas share it, and for most pods it is never parsed."""
    priority: int = 0
    node: str = ""
    request: Request = _NO_REQUEST
    size: int = 1
    """How many containers it has, init containers included."""
    lasting: frozenset[str] = frozenset()
    """The containers that run side by side, and are running or will be."""
    finished: frozenset[str] = frozenset()
    is_static: bool = False
    is_running: bool = False
    """The kubelet says that one of its containers is running."""
    is_ready: bool = False
    is_deleted: bool = False

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}"

    def containers(self) -> list[Container]:
        """Return those still to run, in the kubelet's order and without devices. Raises DocumentError."""
        read = _read_template(self.template)
        pod = build_pod(
            self.namespace,
            self.name,
            self.uid,
            qos=read.qos,
            rules=read.rules,
            labels=read.labels,
            info=read.info,
            total=read.total,
        )
        return [
            build_container(pod, name, size) for name, size in read.sizes.items() if name not in self.finished
        ]

    def containers_on(self, machine: Machine, settings: Settings) -> list[Container]:
        """Like `containers`, but as the agent of such a node would come to know them."""
        containers = [self._as_seen_by_agent(x, machine, settings) for x in self.containers()]
        if devices := {x.name: x.devices for x in containers if x.devices}:
            return [x.with_mates_devices(devices) for x in containers]
        return containers

    def _as_seen_by_agent(self, container: Container, machine: Machine, settings: Settings) -> Container:
        if not settings.kubernetes.priorities:
            info = replace(container.pod.info, priority=None)
            container = replace(container, pod=replace(container.pod, info=info))
        rules = demand_of(container, settings).rules
        if not rules.near_devices:
            return container
        hints = hints_from(machine, (), rules.preferences.hints, rules.near_devices)
        # A name that the machine lacks may be that of a device which the pod is still to be given.
        missing = () if _read_template(self.template).brings_devices else hints.missing
        return replace(container, devices=hints.devices, missing_devices=missing)


def read_pod(pod: LightPod) -> ClusterPod:
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    sidecars = [x for x in spec.get("initContainers", ()) if x.get("restartPolicy") == "Always"]
    lasting = {x.get("name", "") for x in (*sidecars, *spec.get("containers", ()))}
    finished = finished_containers(pod)
    node = shared(spec.get("nodeName", ""))
    return ClusterPod(
        uid=pod.runtime_uid or f"{metadata.namespace}/{metadata.name}",
        namespace=shared(metadata.namespace),
        name=metadata.name,
        template=shared(_template(pod)),
        priority=spec.get("priority", 0),
        node=node,
        request=_NO_REQUEST if node else _request(pod),
        size=len(pod.all_containers),
        lasting=shared(frozenset(lasting - finished)),
        finished=shared(finished),
        is_static=pod.is_mirror,
        is_running=any(x.state.running for x in status.all_containers),
        is_ready=_condition(pod, "Ready").status == "True",
        is_deleted=metadata.deletion_timestamp is not None,
    )


def _condition(pod: LightPod, kind: str) -> Condition:
    return next((x for x in pod.status.conditions if x.type == kind), Condition())


def _request(pod: LightPod) -> Request:
    metadata, spec, scheduled = pod.metadata, pod.spec, _condition(pod, "PodScheduled")
    volumes = spec.get("volumes", ())
    claims = [x["persistentVolumeClaim"].get("claimName") for x in volumes if "persistentVolumeClaim" in x]
    claims += [f"{metadata.name}-{x.get('name')}" for x in volumes if "ephemeral" in x]
    affinities = filter(None, spec.get("affinity", {}).values())
    return Request(
        nominated=pod.status.nominated_node_name,
        volume_claims=tuple(f"{metadata.namespace}/{x}" for x in claims),
        has_preferences=bool(spec.get("topologySpreadConstraints"))
        or any(any(x.values()) for x in affinities),
        owner_kind=next((x.get("kind", "") for x in metadata.owner_references if x.get("controller")), ""),
        is_in_gang="workloadRef" in spec or "schedulingGroup" in spec,
        failure=scheduled.message if scheduled.status == "False" else "",
    )


def _template(pod: LightPod) -> bytes:
    metadata = pod.metadata
    spec: dict[str, Any] = {
        key: value for key, value in pod.spec.items() if key in _PLACED_BY + _CONTAINER_GROUPS
    }
    # Only the volumes' kinds matter. Their details differ between replicas, which must share a template.
    kinds = (kind for x in pod.spec.get("volumes", ()) for kind in x if kind in LOCAL_VOLUMES)
    spec["volumes"] = [{kind: True} for kind in dict.fromkeys(kinds)]
    annotations = {x: msgspec.json.decode(v, type=str) for x, v in metadata.annotations.items() if is_ours(x)}
    resources = [x.get("resources") or {} for x in pod.all_containers]
    brings_devices = _NETWORKS in metadata.annotations or any(
        x.get("claims") or any("/" in name for name in x.get("limits") or ()) for x in resources
    )
    return msgspec.json.encode(
        Template(
            msgspec.Raw(msgspec.json.encode(spec)),
            metadata.labels,
            annotations,
            metadata.owner_references,
            brings_devices,
            pod.status.qos_class,
        )
    )


class _Read(NamedTuple):
    """A template, parsed once for all the pods that share it."""

    qos: Qos
    rules: PodRules
    labels: Mapping[str, str]
    info: PodInfo
    total: Resources
    sizes: Mapping[str, Resources]
    """By container name, in the kubelet's order."""
    brings_devices: bool


# A template can be too large for the cache, and one call reads it for each trial.
@lru_cache(maxsize=1)
@cached(16 * MEGABYTE)
def _read_template(encoded: bytes) -> _Read:
    template = msgspec.json.decode(encoded, type=Template)
    spec, rules = msgspec.json.decode(template.spec), compile_pod(template.annotations, template.labels)
    for key in spec.keys() & _CONTAINER_GROUPS:
        if len(spec[key]) > _MOST_TO_READ:
            spec[key] = sorted(spec[key], key=lambda x: x.get("name") not in rules.mentions)[:_MOST_TO_READ]
    metadata, status = {"ownerReferences": template.owners}, {"qosClass": template.qos_class}
    shape, info = read_stored_pod({"spec": spec, "metadata": metadata, "status": status})
    names, sizes = (
        [x["name"] for key in _CONTAINER_GROUPS for x in spec.get(key, ())],
        shape.init | shape.containers,
    )
    return _Read(
        qos=shape.qos,
        info=info,
        rules=rules,
        labels=template.labels,
        total=shape.total,
        sizes={name: sizes[name] for name in names},
        brings_devices=template.brings_devices,
    )
