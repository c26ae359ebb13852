"""Answers the scheduler's three calls."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import msgspec

from agent.kube.objects import AnyObject, LightPod, ObjectList
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.filter import filter_nodes
from agent.scheduler.inquiry import Inquiry
from agent.scheduler.pods import REASON_PREFIX, ClusterPod, read_pod
from agent.scheduler.preempt import useful_victims
from agent.scheduler.prioritize import prioritize
from agent.scheduler.protocol import (
    FilterReply,
    HostPriority,
    MetaPod,
    MetaVictims,
    NodesRequest,
    PreemptReply,
    PreemptRequest,
)
from agent.scheduler.waiting import WaitingPods
from agent.text import shortened

BINDING_SECONDS = 0.25
"""How long after its filter a pod's binding is waited for. It usually takes a few milliseconds."""
_LONGEST_REASON = 300


class Extender:
    """Each call raises DocumentError if the pod's spec cannot be read."""

    def __init__(self, cluster: ClusterModel, waiting: WaitingPods) -> None:
        self._cluster = cluster
        self._waiting = waiting
        self._last: Inquiry | None = None
        self._offer_ended = asyncio.Event()
        cluster.offers.on_end = self._offer_ended.set

    async def filter(self, request: NodesRequest) -> FilterReply:
        inquiry, names = self._inquiry(request.pod), _names(request)
        pod = inquiry.pod
        await self._wait_for_bindings(inquiry, names)
        filtered = filter_nodes(inquiry, names, first=self._waiting.node_found_for(pod.uid))
        passed = filtered.passed
        # A pod that the API server has never held cannot be bound, so nothing is kept for it.
        if request.pod.metadata.resource_version:
            self._remember(inquiry, names, passed, filtered.untried)
        reply = FilterReply(passed)
        refusals = {x.refusal for x in filtered.verdicts.values()}
        reasons = {x: REASON_PREFIX + shortened(x, _LONGEST_REASON) for x in refusals if x}
        for name, verdict in filtered.verdicts.items():
            if verdict.refusal:
                failed = reply.failed_and_unresolvable_nodes if verdict.is_final else reply.failed_nodes
                failed[name] = reasons[verdict.refusal]
        if request.node_names is None and request.nodes:
            by_name = dict(zip(names, request.nodes.items or (), strict=True))
            reply.node_names, reply.nodes = None, ObjectList([by_name[name] for name in passed])
        return reply

    async def prioritize(self, request: NodesRequest) -> list[HostPriority]:
        scores = prioritize(self._inquiry(request.pod), _names(request))
        return [HostPriority(name, score) for name, score in scores.items()]

    async def preempt(self, request: PreemptRequest) -> PreemptReply:
        given = request.victims()
        proposed = {name: [pod.uid for pod in x.pods or ()] for name, x in given.items()}
        inquiry = self._inquiry(request.pod)
        kept = useful_victims(self._cluster, inquiry, proposed)
        if request.pod.metadata.resource_version and not _is_settled(self._cluster.pods.get(inquiry.pod.uid)):
            ask = partial(useful_victims, self._cluster, inquiry)
            dropped = {} if kept else {name: partial(ask, {name: uids}) for name, uids in proposed.items()}
            self._waiting.set_evictions(inquiry, dropped)
        return PreemptReply(
            {x: MetaVictims(list(map(MetaPod, uids)), given[x].budget_violations) for x, uids in kept.items()}
        )

    def _inquiry(self, given: LightPod) -> Inquiry:
        """The calls about one pod come in a row, and the later ones reuse the trials of the first."""
        pod = read_pod(given)
        if self._last is None or self._last.pod != pod:
            self._last = Inquiry(self._cluster, pod)
        return self._last

    async def _wait_for_bindings(self, inquiry: Inquiry, names: Sequence[str]) -> None:
        """A pod that is not seen bound in time is counted on every node that it was offered."""
        inquiry.meet(names)
        while inquiry.rivals:
            left = max(x.made_at for x in inquiry.rivals) + BINDING_SECONDS - self._cluster.clock()
            if left <= 0:
                return
            self._offer_ended.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._offer_ended.wait(), left)
            inquiry.meet(names)

    def _remember(self, inquiry: Inquiry, names: list[str], passed: list[str], untried: list[str]) -> None:
        pod, offers = inquiry.pod, self._cluster.offers
        offers.withdraw(pod.uid)
        self._waiting.remove(pod.uid)
        if _is_settled(self._cluster.pods.get(pod.uid)):
            return
        if not passed:
            self._waiting.add(inquiry, names, untried)
        elif inquiry.competes:
            offers.make(pod, passed, is_hard=inquiry.is_hard)


def _is_settled(pod: ClusterPod | None) -> bool:
    return pod is not None and bool(pod.node or pod.is_deleted)


def _names(request: NodesRequest) -> list[str]:
    if request.node_names is not None or request.nodes is None:
        return request.node_names or []
    return [msgspec.json.decode(x, type=AnyObject).metadata.name for x in request.nodes.items or ()]
