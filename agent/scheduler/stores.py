"""Feeds the watches on pods and NodePlacements into the model of the cluster."""

import msgspec
import structlog

from agent.kube.node_placement import Metadata, NodePlacement
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.pods import PodObject, read_pod
from agent.scheduler.protocol import Named

_NAMED = msgspec.json.Decoder(Named)
_POD = msgspec.json.Decoder(PodObject)
_PLACEMENT = msgspec.json.Decoder(NodePlacement)

log = structlog.get_logger()


class PodStore:
    def __init__(self, cluster: ClusterModel) -> None:
        self._cluster = cluster
        self._static: dict[str, str] = {}
        """For the object of each static pod, the uid that the runtime knows it by."""

    def put(self, item: msgspec.Raw) -> None:
        given = _POD.decode(item)
        pod = read_pod(given)
        if pod.is_static:
            self._static[given.metadata.uid] = pod.uid
        self._cluster.set_pod(pod)

    def drop(self, key: str) -> None:
        self._cluster.remove_pod(self._static.pop(key, key))

    def keys(self) -> set[str]:
        return {uid for uid, pod in self._cluster.pods.items() if not pod.is_static} | self._static.keys()

    def key_of(self, item: msgspec.Raw) -> str:
        return _NAMED.decode(item).metadata.uid


class PlacementStore:
    def __init__(self, cluster: ClusterModel) -> None:
        self._cluster = cluster

    def put(self, item: msgspec.Raw) -> None:
        name = self.key_of(item)
        try:
            placement = _PLACEMENT.decode(item)
        except msgspec.ValidationError as error:
            # One node's object must not stop the watch on all the others.
            log.warning("a NodePlacement cannot be read", node=name, cause=str(error))
            placement = NodePlacement(Metadata(name))
        node = self._cluster.nodes.get(name)
        if node is None or node.placement != placement:
            self._cluster.set_placement(name, placement)

    def drop(self, key: str) -> None:
        self._cluster.set_placement(key, None)

    def keys(self) -> set[str]:
        return {name for name, node in self._cluster.nodes.items() if node.placement}

    def key_of(self, item: msgspec.Raw) -> str:
        return _NAMED.decode(item).metadata.name
