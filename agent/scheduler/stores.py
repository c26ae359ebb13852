"""Feeds the watches on pods, volume claims and NodePlacements into the model of the cluster."""

import msgspec
import structlog

from agent.kube.node_placement import NodePlacement, Undecodable
from agent.kube.objects import LightPod, Name, WithMetadata
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.pods import read_pod
from agent.text import shortened

_POD = msgspec.json.Decoder(LightPod)
_PLACEMENT = msgspec.json.Decoder(NodePlacement)
_CLAIM = msgspec.json.Decoder(WithMetadata)
_SELECTED_NODE = "volume.kubernetes.io/selected-node"

log = structlog.get_logger()


class PodStore:
    def __init__(self, cluster: ClusterModel) -> None:
        self._cluster = cluster
        self._static: dict[str, str] = {}
        """For the object of each static pod, the uid that the runtime knows it by."""

    def put(self, key: str, item: msgspec.Raw) -> None:
        given = _POD.decode(item)
        given.metadata.uid = key  # They are equal, and the watch keeps `key` in memory anyway.
        pod = read_pod(given)
        if pod.uid != key:
            self._static[key] = pod.uid
        self._cluster.set_pod(pod)

    def drop(self, key: str) -> None:
        self._cluster.remove_pod(self._static.pop(key, key))


class ClaimStore:
    """Its keys are namespace/name. It keeps nothing: a claim matters only just after its pod's filter."""

    def __init__(self, cluster: ClusterModel) -> None:
        self._cluster = cluster

    def put(self, key: str, item: msgspec.Raw) -> None:
        if node := _CLAIM.decode(item).metadata.annotation(_SELECTED_NODE):
            self._cluster.offers.note_claim(key, node)

    def drop(self, key: str) -> None:
        pass


class PlacementStore:
    """Its keys are the nodes' names."""

    def __init__(self, cluster: ClusterModel) -> None:
        self._cluster = cluster

    def put(self, key: str, item: msgspec.Raw) -> None:
        try:
            placement = _PLACEMENT.decode(item)
        except msgspec.ValidationError as error:
            # One node's object must not stop the watch on all the others.
            log.warning("a NodePlacement cannot be read", node=key, cause=str(error))
            placement = Undecodable(Name(key), cause=shortened(str(error), 200))
        node = self._cluster.nodes.get(key)
        if node is None or node.placement != placement:
            self._cluster.set_placement(key, placement)

    def drop(self, key: str) -> None:
        self._cluster.set_placement(key, None)
