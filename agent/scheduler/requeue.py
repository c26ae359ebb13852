"""Has the scheduler try a pod again, once a node would take it."""

import asyncio
from datetime import UTC, datetime
from urllib.parse import quote

from agent.kube.api import Api, ApiError
from agent.kube.retry import RetryState
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.metrics import Metrics
from agent.scheduler.pods import REASON_PREFIX, ClusterPod
from agent.scheduler.view import View
from agent.scheduler.waiting import WaitingPods

ANNOTATION = "nearfar.internal/room-found-at"
IDLE_SECONDS = 0.5
PAUSE_SECONDS = 0.05
"""The pause limits the writes, and lets one pod take the room before it is offered to the next."""


class Requeuer:
    def __init__(
        self, api: Api, cluster: ClusterModel, waiting: WaitingPods, view: View, metrics: Metrics
    ) -> None:
        self._api = api
        self._cluster = cluster
        self._waiting = waiting
        self._view = view
        self._metrics = metrics
        self.retry = RetryState("have the scheduler try a pod again")

    async def run(self) -> None:
        """Start it once the cluster is known."""
        # An earlier extender turned these pods down, and the scheduler will not ask again for minutes.
        for pod in [x for x in self._cluster.pods.values() if REASON_PREFIX in x.request.failure]:
            if pod.uid not in self._waiting:
                await self._requeue(pod)
        while True:
            self._cluster.offers.expire()
            due = self._waiting.in_turn() if self._view.is_current else ()
            for uid in due:
                if self._waiting.search(uid) and (found := self._cluster.pods.get(uid)):
                    await self._requeue(found)
                await asyncio.sleep(0)
            await asyncio.sleep(PAUSE_SECONDS if due else IDLE_SECONDS)

    async def _requeue(self, pod: ClusterPod) -> None:
        """Any change makes the scheduler try a pod again. A scheduler's rights cover the pod's status."""
        path = f"/api/v1/namespaces/{quote(pod.namespace, safe='')}/pods/{quote(pod.name, safe='')}/status"
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        while (current := self._cluster.pods.get(pod.uid)) and not current.node:
            try:
                await self._api.request("PATCH", path, {"metadata": {"annotations": {ANNOTATION: now}}})
            except ApiError as error:
                if error.status != 404:
                    self.retry.note(error)
                if error.passing:
                    await self.retry.back_off()
                    continue
            else:
                self.retry.succeeded()
                self._metrics.requeues.inc()
            await asyncio.sleep(PAUSE_SECONDS)
            return
