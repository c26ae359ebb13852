"""The search for another node that both Kubernetes and the node's agent would let a pod onto."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from agent.documents.node import DocumentError
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.descheduler.calls import Calls
from agent.scheduler.descheduler.known_pods import node_use_of
from agent.scheduler.descheduler.nodes import NodeStore
from agent.scheduler.descheduler.pace import Pace
from agent.scheduler.descheduler.stranded import State, Stays, Stranded
from agent.scheduler.inquiry import Inquiry
from agent.scheduler.node_fit.filters import why_not
from agent.scheduler.node_fit.nodes import NodeFacts, Volume
from agent.scheduler.node_fit.pods import NodeRequirements, read_node_use
from agent.scheduler.pods import ClusterPod

MOST_LISTS = 8
"""The most nodes whose pods one search reads. The next search goes on with the others."""
_STEPS_A_NODE, _STEPS_A_POD, _STEPS_A_WHOLE_POD = 3, 2, 10


class Replacement(NamedTuple):
    """The pod that the owner will make: like the evicted one, with all its containers still to run."""

    pod: ClusterPod
    requirements: NodeRequirements
    volumes: Sequence[Volume]


class Search:
    def __init__(self, cluster: ClusterModel, nodes: NodeStore, calls: Calls, pace: Pace) -> None:
        self._cluster = cluster
        self._nodes = nodes
        self._calls = calls
        self._pace = pace

    async def node_for(self, stranded: Stranded, new: Replacement, promised: Collection[str]) -> str:
        """Raises Stays if there is none."""
        inquiry, lists = Inquiry(self._cluster, new.pod), 0
        reasons: Counter[str] = Counter()
        for name in [x for x in self._nodes.by_name if x != stranded.pod.node]:
            await self._pace.spend(_STEPS_A_NODE)
            if (node := self._nodes.by_name.get(name)) is None:
                continue
            if name in promised:
                reason = "its room is promised to another pod"
            elif name in stranded.ruled_out:
                reason = "a pod on the node is in the way"
            elif not (reason := await self._by_the_model(inquiry, new, node)):
                if not (reason := await self._by_its_pods(new, node)):
                    return name
                stranded.ruled_out, lists = stranded.ruled_out | {name}, lists + 1
                if lists == MOST_LISTS:
                    raise Stays(State.NO_NODE, f"no node that was tried would take it: {reason}")
            reasons[reason] += 1
        stranded.ruled_out = frozenset()
        commonest = "; ".join(f"{count}: {reason}" for reason, count in reasons.most_common(3))
        raise Stays(State.NO_NODE, f"no other node would take it ({commonest or 'there is none'})")

    async def _by_the_model(self, inquiry: Inquiry, new: Replacement, node: NodeFacts) -> str:
        """The cheapest checks come first."""
        if reason := why_not(new.requirements, node, (), new.volumes) or await self._ask_engine(
            inquiry, node.name
        ):
            return reason
        model, residents = self._cluster.nodes.get(node.name), []
        pods = [*(model.pods.values() if model else ()), *self._cluster.offers.nominated_for(node.name)]
        for pod in pods:
            try:
                residents.append(node_use_of(pod))
            except DocumentError as error:
                return f"a pod on the node cannot be read: {error.cause}"
            await self._pace.spend(_STEPS_A_POD)
        return why_not(new.requirements, node, residents)

    async def _ask_engine(self, inquiry: Inquiry, name: str) -> str:
        # The filter passes an unknown node for a pod without hard rules. An eviction needs a sure place.
        if unknown := self._cluster.why_unknown(self._cluster.nodes.get(name)):
            return unknown
        before = inquiry.steps
        verdict = inquiry.at_a_glance(name) or inquiry.by_trial(name)
        assert verdict
        await self._pace.spend(inquiry.steps - before)
        return verdict.refusal or ""

    async def _by_its_pods(self, new: Replacement, node: NodeFacts) -> str:
        """Only the whole Pod objects show host ports, and whom those pods keep away."""
        residents = []
        for item in await self._calls.pods_on(node.name):
            try:
                residents.append(read_node_use(item))
            except DocumentError as error:
                return f"a pod on the node cannot be read: {error.cause}"
            await self._pace.spend(_STEPS_A_WHOLE_POD)
        return why_not(new.requirements, self._nodes.by_name.get(node.name, node), residents)
