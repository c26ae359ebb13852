"""Tells whether a pod that was turned down had room at that time."""

from tests.cluster.api import name_of, uid_of
from tests.cluster.pods import node_of


class Judge:
    """Nothing leaves while it judges, so any room that the pod then gets was there when it was turned down.

    The extender learns of new room through watches, which a busy host delays. So where a pod has just left,
    it is enough that the waiting pod gets the room with no further change.
    """

    def __init__(self, cluster):
        self.mistakes = {}
        """For each pod that had room, by name, the node and the scheduler's message."""
        self._cluster = cluster
        self._nodes = {}
        """Those of the pods at the last answer, by uid."""
        self._unpublished = set()
        """The nodes that a pod has left, until their NodePlacement is complete again."""
        self._excused = set()

    def before_arrival(self):
        pods = self._cluster.client.pods.items
        left = {node for uid, node in self._nodes.items() if node and uid not in pods}
        if any(not node and (uid not in pods or node_of(pods[uid])) for uid, node in self._nodes.items()):
            # A pod that waited has just been on its way to some node.
            left = set(self._cluster.workers)
        # A node stays excused for one arrival after we saw it published, since our watch may be ahead.
        self._excused = self._unpublished | left
        self._unpublished = {x for x in self._excused if not self._is_complete(self._cluster.workers[x])}

    async def after_answer(self, pod):
        cluster = self._cluster
        if reason := cluster.turned_down.get(name_of(pod)):
            # This fails if the pod keeps waiting beside a hole of its size.
            await cluster.settled(len(cluster.pods()))
            node = node_of(cluster.latest(pod))
            had_rival = any(not self._nodes.get(uid_of(x), True) and node_of(x) for x in cluster.pods())
            if node and node not in self._excused and not had_rival:
                self.mistakes[name_of(pod)] = (node, reason)
        self._nodes = {uid_of(x): node_of(x) for x in cluster.pods()}

    @staticmethod
    def _is_complete(worker):
        return worker.listed() == set(map(uid_of, worker.kubelet.pods()))
