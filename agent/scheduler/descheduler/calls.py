"""What descheduling asks of the API server about one pod. Each call raises ApiError."""

from collections.abc import Sequence
from datetime import UTC, datetime
from urllib.parse import quote

import msgspec
from msgspec import Struct, field

from agent.kube.api import Api
from agent.scheduler.descheduler.stranded import State, Stays
from agent.scheduler.node_fit.nodes import Volume, read_volume
from agent.scheduler.node_fit.pods import read_demands
from agent.scheduler.pods import ClusterPod
from agent.text import shortened

EVENT_REASON = "Descheduled"
_COMPONENT = "nearfar-scheduler"
_LONGEST_MESSAGE = 1000


class _ClaimSpec(Struct, rename="camel"):
    volume_name: str = ""
    access_modes: tuple[str, ...] = ()


class _Claim(Struct):
    spec: _ClaimSpec = field(default_factory=_ClaimSpec)


class _List(Struct):
    items: list[msgspec.Raw] | None = None


class Calls:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def get(self, pod: ClusterPod) -> bytes:
        return await self._api.request("GET", _path(pod, "pods", pod.name))

    async def pods_on(self, node: str) -> list[msgspec.Raw]:
        """The server's cache answers, from its index by node."""
        selector = f"spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"
        query = {"fieldSelector": selector, "resourceVersion": "0"}
        body = await self._api.request("GET", "/api/v1/pods", query=query)
        return msgspec.json.decode(body, type=_List).items or []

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
            users = [x for x in map(read_demands, mentions) if x.footprint.namespace == pod.namespace]
            for name in sorted(of_one_node):
                if sum(name in x.claims for x in users) > 1:
                    raise Stays(State.SPARED, f"another pod keeps its claim {name} attached to the node")
        return volumes

    async def evict(self, pod: ClusterPod, *, dry_run: bool) -> None:
        """The uid keeps it from a StatefulSet's new pod of the same name."""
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
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        about = {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name}
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": pod.namespace, "name": f"{pod.name[:200].rstrip('.-')}.{pod.uid}"},
            "involvedObject": about | {"uid": pod.uid},
            "type": "Warning",
            "reason": EVENT_REASON,
            "message": shortened(message, _LONGEST_MESSAGE),
            "source": {"component": _COMPONENT},
            "reportingComponent": _COMPONENT,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        await self._api.request("POST", _path(pod, "events"), event)


def _path(pod: ClusterPod, *parts: str) -> str:
    return "/api/v1/namespaces/" + "/".join(quote(x, safe="") for x in (pod.namespace, *parts))
