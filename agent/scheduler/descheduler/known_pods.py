"""What the model of the cluster tells of a pod's owner and requests, with no call to the API server."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from agent.caches import MEGABYTE, cached
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.descheduler.pace import Pace
from agent.scheduler.node_fit.pods import NodeUse, read_node_use
from agent.scheduler.pods import ClusterPod, Template

_CHUNK, _STEPS_A_CHUNK = 1000, 20


class Owner(NamedTuple):
    """An owner is known by name, not by uid: some operators answer an eviction by making it anew."""

    namespace: str
    kind: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


class Replicas(NamedTuple):
    bound: int
    unbound: int


def controller_in(namespace: str, references: Iterable[Mapping[str, Any]]) -> Owner | None:
    """Only a controller makes a replacement."""
    found = next((x for x in references if x.get("controller")), None)
    return Owner(namespace, found.get("kind", ""), found.get("name", "")) if found else None


def owner_of(pod: ClusterPod) -> Owner | None:
    return controller_in(pod.namespace, msgspec.json.decode(pod.template, type=Template).owners)


def node_use_of(pod: ClusterPod) -> NodeUse:
    """The result lacks the pod's host ports and anti-affinity, which the model does not keep."""
    return _node_use(pod.namespace, pod.template)


@cached(4 * MEGABYTE)
def _node_use(namespace: str, encoded: bytes) -> NodeUse:
    template = msgspec.json.decode(encoded, type=Template)
    metadata = {"namespace": namespace, "labels": template.labels}
    return read_node_use(msgspec.json.encode({"metadata": metadata, "spec": template.spec}))


async def replicas_of(owner: Owner, cluster: ClusterModel, pace: Pace) -> Replicas:
    """Count the pods that are not being deleted. An index would cost at every change of every pod."""
    pods, name = list(cluster.pods.values()), msgspec.json.encode(owner.name)
    bound = unbound = 0
    for start in range(0, len(pods), _CHUNK):
        chunk = pods[start : start + _CHUNK]
        for pod in [x for x in chunk if x.namespace == owner.namespace and name in x.template]:
            if not pod.is_deleted and owner_of(pod) == owner:
                bound, unbound = bound + bool(pod.node), unbound + (not pod.node)
            await pace.spend(1)
        await pace.spend(_STEPS_A_CHUNK)
    return Replicas(bound, unbound)
