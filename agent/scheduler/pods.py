"""A Pod object, reduced to what the extender needs, and the containers that a node would get for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from agent.config.model import Settings
from agent.demand.demand import demand_of
from agent.devices.found import hints_from
from agent.documents.node import from_plain
from agent.kube.objects import Condition, ContainerStatus, LightContainer, LightPod
from agent.rules.annotation_keys import is_ours
from agent.rules.compile import compile_pod
from agent.rules.model import PodRules
from agent.sharing import shared
from agent.workload.build import build_container, build_pod
from agent.workload.model import Container, PodInfo, Qos, Resources
from agent.workload.pod_info import controller_of, read_pod_info
from agent.workload.pod_resources import read_shape
from topology.machine import Machine

REASON_PREFIX = "nearfar: "
"""It begins each reason that the scheduler is given."""
_NETWORKS = "k8s.v1.cni.cncf.io/networks"


class Template(Struct):
    """What a pod's placement depends on."""

    spec: msgspec.Raw
    labels: dict[str, str]
    annotations: dict[str, str]
    owners: list[dict[str, Any]]
    brings_devices: bool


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
    nominated: str = ""
    lasting: frozenset[str] = frozenset()
    """The containers that run side by side, and are running or will be."""
    finished: frozenset[str] = frozenset()
    is_static: bool = False
    is_running: bool = False
    """The kubelet says that one of its containers is running."""
    has_started: bool = False
    """The kubelet says that all its lasting containers are running."""
    is_ready: bool = False
    is_deleted: bool = False
    was_turned_down: bool = False
    """It is unschedulable, and one of the reasons is ours."""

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

    def as_seen_by_agent(self, container: Container, machine: Machine, settings: Settings) -> Container:
        """Return the container as the agent of such a node would come to know it."""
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
    uid = pod.runtime_uid or f"{metadata.namespace}/{metadata.name}"
    init = spec.get("initContainers", [])
    sidecars = [x for x in init if x.get("restartPolicy") == "Always"]
    lasting = {x.get("name", "") for x in (*sidecars, *spec.get("containers", []))}
    statuses = status.all_containers
    finished = {x.name for x in statuses if _is_finished(x, pod, lasting, sidecars)}
    running = {x.name for x in statuses if x.state.running}
    conditions = {x.type: x for x in status.conditions}
    ready, scheduled = (conditions.get(x, Condition()) for x in ("Ready", "PodScheduled"))
    return ClusterPod(
        uid=uid,
        namespace=shared(metadata.namespace),
        name=metadata.name,
        template=shared(_template(pod)),
        priority=spec.get("priority", 0),
        node=shared(spec.get("nodeName", "")),
        nominated=status.nominated_node_name,
        lasting=shared(frozenset(lasting - finished)),
        finished=shared(frozenset(finished)),
        is_static=bool(metadata.uid) and uid != metadata.uid,
        is_running=bool(running),
        has_started=lasting - finished <= running,
        is_ready=ready.status == "True",
        is_deleted=metadata.deletion_timestamp is not None,
        was_turned_down=scheduled.status == "False" and REASON_PREFIX in scheduled.message,
    )


def _is_finished(
    status: ContainerStatus, pod: LightPod, lasting: set[str], sidecars: list[LightContainer]
) -> bool:
    ended = status.state.terminated
    if ended is None or any(x.get("name") == status.name for x in sidecars):
        return False
    policy = pod.spec.get("restartPolicy", "Always") if status.name in lasting else "OnFailure"
    return policy == "Never" or (policy == "OnFailure" and not ended.exit_code)


def _template(pod: LightPod) -> bytes:
    metadata = pod.metadata
    spec = {key: value for key, value in pod.spec.items() if key not in ("nodeName", "restartPolicy")}
    # Only the volumes' kinds matter. Their details differ between replicas, which must share a template.
    spec["volumes"] = [dict.fromkeys(x, True) for x in pod.spec.get("volumes", ()) if x]
    annotations = {x: msgspec.json.decode(v, type=str) for x, v in metadata.annotations.items() if is_ours(x)}
    resources = [x.get("resources") or {} for x in pod.all_containers]
    brings_devices = _NETWORKS in metadata.annotations or any(
        x.get("claims") or any("/" in name for name in x.get("limits") or ()) for x in resources
    )
    encoded_spec = msgspec.Raw(msgspec.json.encode(spec))
    template = Template(encoded_spec, metadata.labels, annotations, metadata.owner_references, brings_devices)
    return msgspec.json.encode(template)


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


@lru_cache(maxsize=512)
def _read_template(encoded: bytes) -> _Read:
    template = msgspec.json.decode(encoded, type=Template)
    plain_spec = msgspec.json.decode(template.spec)
    spec = from_plain(plain_spec, "spec")
    shape = read_shape(spec)
    names = [x["name"] for key in ("initContainers", "containers") for x in plain_spec.get(key, ())]
    return _Read(
        qos=shape.qos,
        info=read_pod_info(spec, shape, controller_of(from_plain({"ownerReferences": template.owners}))),
        rules=compile_pod(template.annotations, template.labels),
        labels=template.labels,
        total=shape.total,
        sizes={name: (shape.init | shape.containers)[name] for name in names},
        brings_devices=template.brings_devices,
    )
