"""A Pod object, reduced to what the extender needs, and the containers that a node would get for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from agent.config.model import Settings
from agent.demand.demand import demand_of
from agent.devices.found import hints_from
from agent.documents.node import from_plain
from agent.kube.pods import Metadata, PodSpec, runtime_uid
from agent.rules.annotation_keys import is_ours
from agent.rules.compile import compile_pod
from agent.sharing import shared
from agent.workload import kubelet_labels
from agent.workload.model import Container, Pod, Resources
from agent.workload.pod_info import controller_of, read_pod_info
from agent.workload.pod_resources import read_shape
from topology.machine import Machine

REASON_PREFIX = "nearfar: "
"""It begins each reason that the scheduler is given."""
_NETWORKS = "k8s.v1.cni.cncf.io/networks"


class _Spec(PodSpec, total=False):
    nodeName: str
    restartPolicy: str


class _Ended(Struct, rename="camel"):
    exit_code: int = 0


class _State(Struct):
    running: msgspec.Raw = msgspec.Raw()
    terminated: _Ended | None = None


class _ContainerStatus(Struct):
    name: str = ""
    state: _State = field(default_factory=_State)


class _Condition(Struct):
    type: str = ""
    status: str = ""
    message: str = ""


class _Status(Struct, rename="camel"):
    nominated_node_name: str = ""
    conditions: list[_Condition] = []
    init_container_statuses: list[_ContainerStatus] = []
    container_statuses: list[_ContainerStatus] = []


class _Metadata(Metadata, rename="camel"):
    # A manifest, and so a request written by hand, may lack these.
    namespace: str = "default"
    name: str = ""
    uid: str = ""


class PodObject(Struct):
    metadata: _Metadata
    spec: _Spec
    status: _Status = field(default_factory=_Status)


class _Template(Struct):
    spec: dict[str, Any]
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
    """What placement depends on, as JSON. Replicas share it, and most pods' is never read."""
    priority: int = 0
    node: str = ""
    nominated: str = ""
    lasting: frozenset[str] = frozenset()
    """The containers that run side by side, and are running or will be."""
    finished: frozenset[str] = frozenset()
    is_static: bool = False
    is_running: bool = False
    """The kubelet says that one of its containers is."""
    has_started: bool = False
    """It says so of all the lasting ones."""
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
        place = (self.namespace, self.name, self.uid)
        labels = {**read.pod.labels, **kubelet_labels.pod_labels(*place)}
        pod = replace(read.pod, id=self.uid, uid=self.uid, namespace=place[0], name=place[1], labels=labels)
        return [
            Container(f"{self.uid}/{name}", name, pod, size, kubelet_labels.container_labels(*place, name))
            for name, size in read.sizes.items()
            if name not in self.finished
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


def read_pod(pod: PodObject) -> ClusterPod:
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    uid = runtime_uid(metadata) or f"{metadata.namespace}/{metadata.name}"
    init = spec.get("initContainers", [])
    sidecars = [x for x in init if x.get("restartPolicy") == "Always"]
    lasting = {x.get("name", "") for x in (*sidecars, *spec.get("containers", []))}
    statuses = (*status.init_container_statuses, *status.container_statuses)
    finished = {x.name for x in statuses if _is_finished(x, pod, lasting, sidecars)}
    running = {x.name for x in statuses if x.state.running}
    conditions = {x.type: x for x in status.conditions}
    ready, scheduled = (conditions.get(x, _Condition()) for x in ("Ready", "PodScheduled"))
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


def _is_finished(status: _ContainerStatus, pod: PodObject, lasting: set[str], sidecars: list[Any]) -> bool:
    ended = status.state.terminated
    if ended is None or any(x.get("name") == status.name for x in sidecars):
        return False
    policy = pod.spec.get("restartPolicy", "Always") if status.name in lasting else "OnFailure"
    return policy == "Never" or (policy == "OnFailure" and not ended.exit_code)


def _template(pod: PodObject) -> bytes:
    metadata = pod.metadata
    spec = {key: value for key, value in pod.spec.items() if key not in ("nodeName", "restartPolicy")}
    # Each pod has a volume of its own for its token, and only the kinds matter.
    spec["volumes"] = [dict.fromkeys(x, True) for x in pod.spec.get("volumes", ()) if x]
    annotations = {x: msgspec.json.decode(v, type=str) for x, v in metadata.annotations.items() if is_ours(x)}
    resources = [
        x.get("resources") or {}
        for x in (*pod.spec.get("initContainers", ()), *pod.spec.get("containers", ()))
    ]
    brings_devices = _NETWORKS in metadata.annotations or any(
        x.get("claims") or any("/" in name for name in x.get("limits") or ()) for x in resources
    )
    template = _Template(spec, metadata.labels, annotations, metadata.owner_references, brings_devices)
    return msgspec.json.encode(template)


class _Read(NamedTuple):
    pod: Pod
    sizes: Mapping[str, Resources]
    brings_devices: bool


@lru_cache(maxsize=512)
def _read_template(encoded: bytes) -> _Read:
    template = msgspec.json.decode(encoded, type=_Template)
    spec = from_plain(template.spec, "spec")
    shape = read_shape(spec)
    info = read_pod_info(spec, shape, controller_of(from_plain({"ownerReferences": template.owners})))
    rules = compile_pod(template.annotations, template.labels)
    names = [x["name"] for key in ("initContainers", "containers") for x in template.spec.get(key, ())]
    return _Read(
        Pod("", "", "", "", shape.qos, rules, template.labels, shape.total, info),
        {name: (shape.init | shape.containers)[name] for name in names},
        template.brings_devices,
    )
