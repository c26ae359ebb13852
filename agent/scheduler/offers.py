"""Pods that are on their way to a node, and whose binding has not been seen.

The scheduler does not say which node it chose, and goes on to the next pod before it binds this one.
A pod counts on a node once that node is known, and until then on none.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from agent.engine.forecast.needs import Needs
from agent.scheduler.kinds import Kind
from agent.scheduler.pods import ClusterPod

BINDING_SECONDS = 2.0
"""How long after its filter a pod's node is waited for. It usually takes a few milliseconds."""
LIFETIME_SECONDS = 600.0
"""As long as the scheduler waits for a pod's volumes."""


@dataclass(slots=True, eq=False)
class Offer:
    pod: ClusterPod
    nodes: frozenset[str]
    """Those that passed the filter."""
    is_hard: bool
    needs: Mapping[Kind, Needs]
    made_at: float
    awaited_until: float
    node: str = ""


class Offers:
    def __init__(self, clock: Callable[[], float], changed: Callable[[str], None]) -> None:
        """`changed` gets the name of a node on which a pod has ceased to count."""
        self._clock = clock
        self._changed = changed
        self._by_uid: dict[str, Offer] = {}
        self._awaited: dict[str, Offer] = {}
        self._by_claim: dict[str, Offer] = {}
        self._nominees: dict[str, ClusterPod] = {}
        self._by_node: dict[str, dict[str, None]] = {}
        """The uids of the pods that count on each node."""
        self._node_of: dict[str, str] = {}
        self.on_news: Callable[[], None] = lambda: None

    def make(
        self, pod: ClusterPod, nodes: Collection[str], needs: Mapping[Kind, Needs], *, is_hard: bool
    ) -> None:
        now, earlier = self._clock(), self._by_uid.get(pod.uid)
        # A gang is bound only when all of it is filtered. A binding that failed once may fail again.
        is_awaited = not (pod.request.is_in_gang or (earlier and not earlier.node))
        self.withdraw(pod.uid)
        offer = Offer(pod, frozenset(nodes), is_hard, needs, now, now + BINDING_SECONDS * is_awaited)
        self._by_uid[pod.uid] = self._awaited[pod.uid] = offer
        self._by_claim |= dict.fromkeys(pod.request.volume_claims, offer)
        if len(nodes) == 1:
            self._locate(offer, *nodes)

    def withdraw(self, uid: str) -> None:
        if offer := self._by_uid.pop(uid, None):
            self._awaited.pop(uid, None)
            for claim in offer.pod.request.volume_claims:
                if self._by_claim.get(claim) is offer:
                    del self._by_claim[claim]
            self._count(uid)

    def expire(self) -> None:
        now = self._clock()
        for uid in [uid for uid, x in self._by_uid.items() if now - x.made_at >= LIFETIME_SECONDS]:
            self.withdraw(uid)

    def note_pod(self, pod: ClusterPod, before: ClusterPod | None) -> None:
        if pod.node or pod.is_deleted:
            self.forget(pod.uid)
            return
        request, offer = pod.request, self._by_uid.get(pod.uid)
        if (
            offer
            and offer.node
            and before
            and request.failure not in (before.request.failure, offer.pod.request.failure)
        ):
            # The scheduler has given it up, without asking us again.
            self.withdraw(pod.uid)
        elif offer and request.nominated != offer.pod.request.nominated:
            self._locate(offer, request.nominated)
        if request.nominated:
            self._nominees[pod.uid] = pod
        else:
            self._nominees.pop(pod.uid, None)
        self._count(pod.uid)

    def note_claim(self, claim: str, node: str) -> None:
        """The scheduler has asked for a volume on this node."""
        if (offer := self._by_claim.get(claim)) and not offer.node:
            self._locate(offer, node)

    def forget(self, uid: str) -> None:
        if self._nominees.pop(uid, None):
            self._count(uid)
        self.withdraw(uid)

    def unbound_on(self, node: str, newcomer: ClusterPod) -> list[ClusterPod]:
        """As in the scheduler, a pod that is only nominated does not count against a higher priority."""
        found = []
        for uid in self._by_node.get(node, ()):
            if (offer := self._by_uid.get(uid)) and offer.node:
                found.append(offer.pod)
            elif self._nominees[uid].priority >= newcomer.priority:
                found.append(self._nominees[uid])
        return [x for x in found if x.uid != newcomer.uid]

    def nominated_for(self, node: str) -> list[ClusterPod]:
        return [self._nominees[uid] for uid in self._by_node.get(node, ()) if uid in self._nominees]

    @property
    def nodes(self) -> Collection[str]:
        """The names of those on which a pod counts."""
        return self._by_node

    def rivals_of(self, pod: ClusterPod, *, is_hard: bool) -> list[Offer]:
        """List those whose node is awaited. Two pods can strand each other only if one has a hard rule."""
        now = self._clock()
        self._awaited = {uid: x for uid, x in self._awaited.items() if x.awaited_until > now}
        return [x for uid, x in self._awaited.items() if uid != pod.uid and (is_hard or x.is_hard)]

    def is_awaited(self, offer: Offer) -> bool:
        return self._awaited.get(offer.pod.uid) is offer

    def _locate(self, offer: Offer, node: str) -> None:
        if node in offer.nodes:
            offer.node = node
            self._awaited.pop(offer.pod.uid, None)
            self._count(offer.pod.uid)

    def _count(self, uid: str) -> None:
        """Count the pod on the one node that it is known to go to."""
        offer, nominee = self._by_uid.get(uid), self._nominees.get(uid)
        node = (offer.node if offer else "") or (nominee.request.nominated if nominee else "")
        if before := self._node_of.pop(uid, ""):
            del self._by_node[before][uid]
            if not self._by_node[before]:
                del self._by_node[before]
            self._changed(before)
        if node:
            self._node_of[uid] = node
            self._by_node.setdefault(node, {})[uid] = None
        self.on_news()
