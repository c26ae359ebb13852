"""What is known of a pod beyond its sandbox, read the same way from a manifest and from the API server."""

from collections.abc import Mapping
from typing import Any

from agent.documents.node import Node, from_plain
from agent.rules.affinity import INT32
from agent.rules.selectors import Selector
from agent.workload.model import PodInfo
from agent.workload.pod_resources import PodShape, read_shape

PREEMPTION_POLICIES = ("PreemptLowerPriority", "Never")
_LOCAL_VOLUMES = ("emptyDir", "hostPath")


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
            kind in volume.entries() for volume in spec.at("volumes").items() for kind in _LOCAL_VOLUMES
        ),
        containers=shape.containers,
        init_containers=shape.init,
        guaranteed=shape.guaranteed,
        gpu_holders=shape.gpu_holders,
        qos=shape.qos,
    )


def pod_info_of(pod: Mapping[str, Any]) -> PodInfo:
    """Return the pod info, budgets apart, of a Pod object in decoded JSON. Raises DocumentError."""
    spec = from_plain(pod.get("spec"), "spec")
    owners = from_plain({"ownerReferences": (pod.get("metadata") or {}).get("ownerReferences")})
    return read_pod_info(spec, read_shape(spec), controller_of(owners))


def selector_of(selector: Mapping[str, Any] | None) -> Selector:
    """Read a label selector in decoded JSON. Raises DocumentError."""
    return Selector.read(from_plain(selector))
