"""Every node and pod of the cluster, and whether each node's object can be believed."""

from collections.abc import Callable
from math import inf

from agent.kube.node_placement import PLACING, NodePlacement
from agent.scheduler.node import NodeModel
from agent.scheduler.offers import Offers
from agent.scheduler.pods import ClusterPod

STALE_SECONDS = 30.0
"""An agent publishes a new pod within a second. One that has not after this long is taken to be away."""
NO_OBJECT = "the node has no NodePlacement, so nothing would keep the pod's hard rules"


class ClusterModel:
    """It does no I/O, so `plan` and `kubectl nearfar` fill one too."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.clock = clock
        self.nodes: dict[str, NodeModel] = {}
        self.pods: dict[str, ClusterPod] = {}
        """By uid. Pods that have succeeded or failed are left out."""
        self.offers = Offers(clock, lambda name: self.on_change(name))
        self.outdated: dict[str, NodeModel] = {}
        self.on_outdated: Callable[[], None] = lambda: None
        self.on_change: Callable[[str], None] = lambda _: None
        """Gets the name of a node that may now take a pod which it did not."""
        self.on_pod: Callable[[str, ClusterPod | None], None] = lambda *_: None
        self._agents: dict[str, str] = {}
        """The node of each agent, by the uid of the agent's pod."""
        self._unpublished: dict[str, dict[str, float]] = {}
        """For each node, since when each of its running pods has been missing from its object."""

    def set_placement(self, name: str, placement: NodePlacement | None) -> None:
        node = self._node(name)
        if node.placement:
            self._agents.pop(node.placement.agent.pod, None)
        if placement and placement.agent.pod:
            self._agents[placement.agent.pod] = name
        node.set_placement(placement)
        missing = self._unpublished.pop(name, {})
        for pod in node.pods.values():
            self._note_if_unpublished(node, pod, missing.get(pod.uid))
        self._outdate(node)

    def set_pod(self, pod: ClusterPod) -> None:
        before, self.pods[pod.uid] = self.pods.get(pod.uid), pod
        if pod == before:
            return
        if before and before.node != pod.node:
            self._leave(before)
        if pod.node:
            node = self._node(pod.node)
            node.set_pod(pod)
            self._note_if_unpublished(node, pod, self._forget_unpublished(pod))
            self._outdate(node)
        self.offers.note_pod(pod, before)
        if pod.uid in self._agents:
            self.on_change(self._agents[pod.uid])
        self.on_pod(pod.uid, pod)

    def remove_pod(self, uid: str) -> None:
        if pod := self.pods.pop(uid, None):
            self._leave(pod)
            self.on_pod(uid, None)
        self.offers.forget(uid)

    def refresh(self, node: NodeModel) -> None:
        """Do a slice of the work that a node needs."""
        version = node.version
        node.refresh()
        if not node.is_outdated:
            self.outdated.pop(node.name, None)
        if node.version != version:
            self.on_change(node.name)
        if node.placement is None and not node.pods:
            self.nodes.pop(node.name, None)

    def refresh_fully(self, node: NodeModel) -> None:
        while node.is_outdated:
            self.refresh(node)

    def why_unknown(self, node: NodeModel | None) -> str:
        """Say why nothing can be promised about a node; empty if something can."""
        if node is None or (placement := node.placement) is None:
            return NO_OBJECT
        if node.fault and not node.is_outdated:
            return f"the node's NodePlacement {node.fault}"
        if placement.agent.state != PLACING:
            return f"the node's agent is {placement.agent.state}"
        if (uid := placement.agent.pod) and not ((pod := self.pods.get(uid)) and pod.is_ready):
            return "the node's agent is not ready"
        missing = self._unpublished.get(node.name)
        if missing and self.clock() - min(missing.values(), default=inf) > STALE_SECONDS:
            return "the node's NodePlacement is stale"
        return ""

    def _node(self, name: str) -> NodeModel:
        return self.nodes.get(name) or self.nodes.setdefault(name, NodeModel(name))

    def _outdate(self, node: NodeModel) -> None:
        if node.is_outdated:
            self.outdated[node.name], node.changed_at = node, self.clock()
            self.on_outdated()

    def _leave(self, pod: ClusterPod) -> None:
        if node := self.nodes.get(pod.node):
            node.remove_pod(pod)
            self._forget_unpublished(pod)
            self._outdate(node)

    def _note_if_unpublished(self, node: NodeModel, pod: ClusterPod, since: float | None) -> None:
        # The uid of a mirror pod may not be the one that the runtime knows.
        is_due = pod.is_running and not (pod.is_deleted or pod.is_static)
        if is_due and node.placement and pod.uid not in node.placement.pods:
            self._unpublished.setdefault(node.name, {})[pod.uid] = self.clock() if since is None else since

    def _forget_unpublished(self, pod: ClusterPod) -> float | None:
        missing = self._unpublished.get(pod.node, {})
        since = missing.pop(pod.uid, None)
        if not missing:
            self._unpublished.pop(pod.node, None)
        return since
