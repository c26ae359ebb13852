"""What descheduling asks of the API server about one pod. Each call raises ApiError."""

import time
from collections.abc import Sequence
from urllib.parse import quote

import msgspec
from msgspec import Struct, field

from agent.kube.api import Api
from agent.kube.events import pod_event
from agent.kube.objects import NOT_ENDED, Identity, ObjectList
from agent.scheduler.descheduler.stranded import State, Stays
from agent.scheduler.node_fit.nodes import Volume, read_volume
from agent.scheduler.node_fit.pods import read_requirements
from agent.scheduler.pods import ClusterPod

EVENT_REASON = "Descheduled"
_COMPONENT = "nearfar-scheduler"


class _ClaimSpec(Struct, rename="camel"):
    volume_name: str = ""
    access_modes: tuple[str, ...] = ()


class _Claim(Struct):
    spec: _ClaimSpec = field(default_factory=_ClaimSpec)


class Calls:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def get(self, pod: ClusterPod) -> bytes:
        return await self._api.request("GET", _path(pod, "pods", pod.name))

    async def pods_on(self, node: str) -> list[msgspec.Raw]:
        """The server's cache answers, from its index by node."""
        selector = f"spec.nodeName={node},{NOT_ENDED}"
        query = {"fieldSelector": selector, "resourceVersion": "0"}
        body = await self._api.request("GET", "/api/v1/pods", query=query)
        return msgspec.json.decode(body, type=ObjectList).items or []

    async def volumes(self, pod: ClusterPod, claims: Sequence[str]) -> list[Volume]:
        """Raises Stays if one of them cannot follow the pod."""
        volumes, of_one_node = [], set()
        for name in claims:
            body = await self._api.request("GET", _path(pod, "persistentvolumeclaims", name))
            claim = msgspec.json.decode(body, type=_Claim).spec
            if not claim.volume_name:
                raise Stays(State.SPARED, f"its claim {name} has no volume")
            if not any(mode.endswith("Many") for mode in claim.access_modes):
                of_one_node.add(name)
            path = f"/api/v1/persistentvolumes/{quote(claim.volume_name, safe='')}"
            volumes.append(read_volume(await self._api.request("GET", path)))
        if of_one_node:
            mentions = [x for x in await self.pods_on(pod.node) if b"persistentVolumeClaim" in bytes(x)]
            users = [x for x in map(read_requirements, mentions) if x.use.namespace == pod.namespace]
            for name in sorted(of_one_node):
                if sum(name in x.claims for x in users) > 1:
                    raise Stays(State.SPARED, f"another pod keeps its claim {name} attached to the node")
        return volumes

    async def evict(self, pod: ClusterPod, *, dry_run: bool) -> None:
        """The precondition on the uid spares a StatefulSet's new pod of the same name."""
        options = {"preconditions": {"uid": pod.uid}} | ({"dryRun": ["All"]} if dry_run else {})
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.namespace, "name": pod.name},
            "deleteOptions": options,
        }
        query = {"dryRun": "All"} if dry_run else None
        await self._api.request("POST", f"{_path(pod, 'pods', pod.name)}/eviction", eviction, query)

    async def write_event(self, pod: ClusterPod, message: str) -> None:
        event = pod_event(
            Identity(pod.namespace, pod.name, pod.uid),
            name_suffix=pod.uid,
            component=_COMPONENT,
            kind="Warning",
            reason=EVENT_REASON,
            message=message,
            at=time.time(),
        )
        await self._api.request("POST", _path(pod, "events"), event)


def _path(pod: ClusterPod, *parts: str) -> str:
    return "/api/v1/namespaces/" + "/".join(quote(x, safe="") for x in (pod.namespace, *parts))
