"""What is known of a pod beyond its sandbox, read the same way from a manifest and from the API server."""

from collections.abc import Mapping
from typing import Any

from agent.documents.node import Node, from_plain
from agent.rules.affinity import INT32
from agent.rules.selectors import Selector
from agent.workload.model import PodInfo, Qos
from agent.workload.pod_resources import PodShape, is_known_resource, read_shape

PREEMPTION_POLICIES = ("PreemptLowerPriority", "Never")
LOCAL_VOLUMES = ("emptyDir", "hostPath")


def controller_of(metadata: Node) -> str:
    """Return the controlling owner as Kind/name, or else the first owner, or else nothing."""
    owners = metadata.at("ownerReferences").items()
    controllers = [
        item for item in owners if not item.at("controller").is_null and item.at("controller").boolean()
    ]
    return next((f"{item.at('kind').text()}/{item.at('name').text()}" for item in controllers or owners), "")


def preempts(node: Node) -> bool:
    """Read the preemptionPolicy of a pod spec or a PriorityClass."""
    policy = node.at("preemptionPolicy")
    return policy.is_null or policy.choice(PREEMPTION_POLICIES) != "Never"


def read_pod_info(spec: Node, shape: PodShape, owner: str) -> PodInfo:
    priority = spec.at("priority")
    return PodInfo(
        priority=None if priority.is_null else priority.integer(*INT32),
        preempts=preempts(spec),
        owner=owner,
        local_storage=any(
            kind in volume.entries() for volume in spec.at("volumes").items() for kind in LOCAL_VOLUMES
        ),
        containers=shape.containers,
        init_containers=shape.init,
        guaranteed=shape.guaranteed,
        gpu_holders=shape.gpu_holders,
        qos=shape.qos,
    )


def read_stored_pod(pod: Mapping[str, Any]) -> tuple[PodShape, PodInfo]:
    """Read a Pod object in decoded JSON, budgets apart. Raises DocumentError.

    The API server has accepted it, and may be newer than we are. So its resource names and its class stand.
    """
    spec = from_plain(_with_known_resources(pod.get("spec")), "spec")
    owners = from_plain({"ownerReferences": (pod.get("metadata") or {}).get("ownerReferences")})
    shape = read_shape(spec)
    if (qos := (pod.get("status") or {}).get("qosClass")) in tuple(Qos):
        shape = shape._replace(qos=Qos(qos))
    return shape, read_pod_info(spec, shape, controller_of(owners))


def pod_info_of(pod: Mapping[str, Any]) -> PodInfo:
    return read_stored_pod(pod)[1]


def _with_known_resources(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        return [_with_known_resources(x) for x in value]
    if not isinstance(value, dict):
        return value
    if key in ("requests", "limits", "overhead"):
        return {name: amount for name, amount in value.items() if is_known_resource(name)}
    return {name: _with_known_resources(x, name) for name, x in value.items()}


def selector_of(selector: Mapping[str, Any] | None) -> Selector:
    """Read a label selector in decoded JSON. Raises DocumentError."""
    return Selector.read(from_plain(selector))
