"""Answers the scheduler's three calls."""

import asyncio
from collections.abc import Sequence

from agent.kube.objects import LightPod
from agent.scheduler import filter as filtering
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.filter import Filtered, filter_nodes
from agent.scheduler.inquiry import TAKES, Inquiry
from agent.scheduler.pods import REASON_PREFIX, ClusterPod, read_pod
from agent.scheduler.preempt import STEPS as PREEMPT_STEPS
from agent.scheduler.preempt import useful_victims
from agent.scheduler.prioritize import prioritize
from agent.scheduler.protocol import (
    FilterReply,
    HostPriority,
    NodesRequest,
    PreemptReply,
    PreemptRequest,
)
from agent.scheduler.view import MAY_BE_OLD, View
from agent.scheduler.waiting import WaitingPods
from agent.text import shortened

WAIT_SECONDS = 2.0
"""The longest that one call waits for news, in all. The scheduler serves no other pod meanwhile."""
POD_SECONDS = 0.25
"""The longest wait for our own watch to show the pod. Then we have seen all that the scheduler has."""
_LONGEST_REASON = 300


class Extender:
    """Each call raises DocumentError if the pod's spec cannot be read."""

    def __init__(self, cluster: ClusterModel, waiting: WaitingPods, view: View) -> None:
        self._cluster = cluster
        self._waiting = waiting
        self._view = view

    async def filter(self, request: NodesRequest) -> FilterReply:
        inquiry, names = self._inquiry(request.pod), request.names()
        # A pod that the API server has never held cannot be bound, so nothing is kept for it.
        is_real = bool(request.pod.metadata.resource_version)
        filtered = await self._filter(inquiry, names, is_real=is_real)
        passed = filtered.passed
        if is_real:
            self._remember(inquiry, names, passed, filtered.untried)
        reply, note = request.passing(passed), "" if self._view.is_current else f" ({MAY_BE_OLD})"
        refusals = {x.refusal for x in filtered.verdicts.values()}
        reasons = {x: f"{REASON_PREFIX}{shortened(x, _LONGEST_REASON)}{note}" for x in refusals if x}
        # The scheduler seeks victims on each node in FailedNodes, though it cannot know who is in the way.
        failed = reply.failed_and_unresolvable_nodes
        failed |= {name: reasons[x.refusal] for name, x in filtered.verdicts.items() if x.refusal}
        # It would preempt anew if the nominated node seemed hopeless while the victims there still end.
        nominated = inquiry.pod.request.nominated
        if nominated in failed and not filtered.verdicts[nominated].is_final:
            reply.failed_nodes[nominated] = failed.pop(nominated)
        return reply

    async def prioritize(self, request: NodesRequest) -> list[HostPriority]:
        scores = {} if self._view.is_outdated else prioritize(self._inquiry(request.pod), request.names())
        return [HostPriority(name, score) for name, score in scores.items()]

    async def preempt(self, request: PreemptRequest) -> PreemptReply:
        proposed = {name: [pod.uid for pod in x.pods or ()] for name, x in request.victims().items()}
        inquiry = self._inquiry(request.pod)
        pod = inquiry.pod
        if self._view.is_outdated:
            return request.as_if_not_asked()
        if self._waiting.defers_preemption(pod.uid):
            return request.evicting({})
        inquiry.allow(PREEMPT_STEPS)
        found = {name: x for name, x in proposed.items() if name == self._waiting.node_found_for(pod.uid)}
        kept = useful_victims(self._cluster, inquiry, found) or useful_victims(
            self._cluster, inquiry, proposed
        )
        if inquiry.is_hard and not self._view.is_current:
            self._waiting.retry_later(pod)
            return request.evicting({})
        if request.pod.metadata.resource_version and not _is_settled(self._cluster.pods.get(pod.uid)):
            in_vain = {} if kept else {name: x for name, x in proposed.items() if x}
            self._waiting.set_evictions(pod, in_vain, all_tried=inquiry.has_steps)
        return request.evicting(kept)

    def _inquiry(self, given: LightPod) -> Inquiry:
        pod = read_pod(given)
        return Inquiry(self._cluster, pod, self._waiting.findings.of(pod))

    async def _filter(self, inquiry: Inquiry, names: Sequence[str], *, is_real: bool) -> Filtered:
        cluster, view, uid = self._cluster, self._view, inquiry.pod.uid
        clock = asyncio.get_running_loop().time
        deadline, first = clock() + WAIT_SECONDS, self._waiting.node_found_for(uid)
        if not view.is_current or (
            is_real and not await view.until(lambda: uid in cluster.pods, POD_SECONDS)
        ):
            view.wake()
            if not (view.is_current or view.is_outdated) and inquiry.stake_anywhere.competes:
                await view.until(lambda: view.is_current, deadline - clock())
        if view.is_outdated:
            return Filtered(dict.fromkeys(names, TAKES), [])
        filtered = filter_nodes(inquiry, names, first=first)
        if await self._has_news(inquiry, filtered, deadline - clock()):
            steps = max(filtering.STEPS - inquiry.steps, filtering.STEPS // 4)
            filtered = filter_nodes(inquiry, names, first=first, steps=steps)
        return filtered.with_doubts_passed()

    async def _has_news(self, inquiry: Inquiry, filtered: Filtered, seconds: float) -> bool:
        """Wait for what could change the answer: where the last pods went, or a node's next object."""
        cluster, passed = self._cluster, filtered.passed
        if rivals := inquiry.contested_by(
            passed or [x for x, verdict in filtered.verdicts.items() if verdict.is_doubt]
        ):
            seconds = min(seconds, max(x.awaited_until for x in rivals) - cluster.clock())
            await self._view.until(lambda: not any(map(cluster.offers.is_awaited, rivals)), seconds)
            return True
        nodes = (
            cluster.nodes.get(name) for name, x in filtered.verdicts.items() if not (passed or x.is_final)
        )
        if unsettled := [x for x in nodes if x and x.is_unsettled]:
            seconds = min(seconds, max(x.changed_at for x in unsettled) + WAIT_SECONDS - cluster.clock())
            return await self._view.until(lambda: not any(x.is_unsettled for x in unsettled), seconds)
        return False

    def _remember(self, inquiry: Inquiry, names: list[str], passed: list[str], untried: list[str]) -> None:
        pod, offers = inquiry.pod, self._cluster.offers
        is_settled = _is_settled(self._cluster.pods.get(pod.uid))
        if passed or is_settled:
            self._waiting.remove(pod.uid)
        else:
            self._waiting.add(pod, names, untried)
        if passed and inquiry.competes and not is_settled:
            offers.make(pod, passed, inquiry.needs_by_kind(), is_hard=inquiry.is_hard)
        else:
            offers.withdraw(pod.uid)


def _is_settled(pod: ClusterPod | None) -> bool:
    return pod is not None and bool(pod.node or pod.is_deleted)
