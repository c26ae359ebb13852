"""The agent's link to the API server. Only wait_for_pod_info ever waits, and only up to its deadline."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Protocol

import msgspec

from agent.config.model import Kubernetes
from agent.engine.outcomes import Notice, NoticeKind
from agent.engine.report import CapacityReport
from agent.kube import node_placement, topology_object
from agent.kube.access import Access
from agent.kube.api import Api
from agent.kube.events import Recorder
from agent.kube.node import NodeStore
from agent.kube.objects import LightPod
from agent.kube.pods import PodInfos
from agent.kube.publisher import Publisher
from agent.kube.topology_object import topology_body, why_unpublishable
from agent.kube.watch import Watch, by_namespace_and_name
from agent.workload.model import PodInfo
from topology.machine import Machine

PENDING = PodInfo(pending=True)
_WITHDRAW_SECONDS = 5.0
_STOP_SECONDS = 1.0
_MOST_WAITS = 1024


class Listener(Protocol):
    """The daemon, as this package sees it. Every call is made on the event loop."""

    def pod_info_changed(self, uid: str, info: PodInfo) -> None:
        """Also called for pods that the runtime has not heard of yet."""

    def pod_changed(self, uid: str, pod: LightPod | None) -> None:
        """Called for each version of a pod of this node, and with None once it has ended."""

    def budgets_changed(self, allowed: Mapping[str, int]) -> None:
        """The disruptions allowed by each budget that selects a pod of this node."""

    def labels_changed(self, labels: Mapping[str, str]) -> None: ...

    def placement(self) -> tuple[Machine, CapacityReport] | None:
        """None while the agent pins nothing, and so has nothing to tell the scheduler."""

    def knows_pods(self, uids: Iterable[str]) -> bool:
        """Whether the agent hears from the runtime, and has heard of all these pods."""

    async def node_placement(self) -> dict[str, Any] | None:
        """The body of the NodePlacement object; None while the agent pins nothing."""


class Cluster:
    def __init__(self, access: Access, settings: Kubernetes, listener: Listener) -> None:
        self._settings = settings
        self._listener = listener
        self._api = Api(access)
        self._node_name = access.node
        self._node = NodeStore(listener.labels_changed, self._republish)
        by_name = {"fieldSelector": f"metadata.name={access.node}"}
        self._node_watch = Watch(self._api, "this node's labels", "/api/v1/nodes", by_name, self._node)
        self._recorder = Recorder(self._api, access.node)
        self._publisher = Publisher(
            self._api, topology_object.KIND, access.node, lambda: self._node.uid, self._topology
        )
        self._placement_publisher = Publisher(
            self._api, node_placement.KIND, access.node, lambda: self._node.uid, self._node_placement
        )
        self._has_node_placement = settings.node_placement
        """Whether the NodePlacement is or was switched on. If it never was, no request is made for it."""
        self._placed = False
        self._pods_were_current = False
        """Whether the watch on pods was current when the NodeResourceTopology was last worked out."""
        self._unpublishable: str | None = None
        self._waits: dict[str, asyncio.Event] = {}
        self._watches_switched = asyncio.Event()
        self._forget_pods()

    async def run(self) -> None:
        """Follow the cluster until cancelled. Each part outlives its own failures."""
        try:
            async with asyncio.TaskGroup() as parts:
                for part in (
                    self._node_watch.run,
                    self._follow_pods,
                    self._recorder.run,
                    self._publisher.run,
                    self._placement_publisher.run,
                ):
                    parts.create_task(part())
        finally:
            await self._api.aclose()

    async def warm_up(self, seconds: float) -> None:
        """Wait until the labels and the pods have been listed, or have failed to be."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._node_watch.tried.wait()
                # The labels may have switched priorities on or off.
                for watch in self._pod_watches():
                    await watch.tried.wait()

    def configure(self, settings: Kubernetes) -> None:
        watches, before, self._settings = self._pod_watches(), self._settings, settings
        self._has_node_placement |= settings.node_placement
        if self._pod_watches() != watches:
            self._watches_switched.set()
            self._start_afresh()
        if settings != before:
            self._republish()

    def info(self, uid: str) -> PodInfo:
        if not self._settings.priorities:
            return PodInfo()
        return self._pod_infos.of(uid) or PENDING

    async def wait_for_pod_info(self, uid: str) -> PodInfo:
        """Wait for an unknown pod, unless it has been waited for before or the server is known to be away."""
        if self.info(uid).pending and uid not in self._waits:
            arrived = self._waits[uid] = asyncio.Event()
            if len(self._waits) > _MOST_WAITS:
                del self._waits[next(iter(self._waits))]
            # The kubelet has this pod from the server, so the server may be back.
            self._pods.retry.wake()
            if self._pods.retry.warning is None:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._settings.wait_seconds):
                        await arrived.wait()
        return self.info(uid)

    def record(self, notices: Iterable[Notice]) -> None:
        if not self._settings.events:
            return
        for notice in notices:
            if notice.kind is not NoticeKind.PLACED or self._settings.placed_events:
                self._recorder.record(
                    notice, is_init=self._pod_infos.is_init_container(notice.pod_uid, notice.name)
                )

    def placement_changed(self) -> None:
        self._placed = True
        self._republish()

    async def withdraw(self) -> None:
        """Delete this node's objects now, if the server lets us."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_WITHDRAW_SECONDS):
                await asyncio.gather(*(publisher.withdraw() for publisher in self._publishers()))

    async def announce_stop(self, agent: node_placement.Agent) -> None:
        """Call this once `run` has ended, so that nothing is written after it."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_STOP_SECONDS):
                await self._placement_publisher.amend({"agent": msgspec.to_builtins(agent)})
        await self._api.aclose()

    def warnings(self) -> list[str]:
        retries = [watch.retry for watch in (self._node_watch, *self._pod_watches())]
        retries += [self._recorder.retry] if self._settings.events else []
        retries += [self._publisher.retry] if self._settings.node_resource_topology else []
        retries += [self._placement_publisher.retry] if self._settings.node_placement else []
        return list(filter(None, [*(retry.warning for retry in retries), self._unpublishable]))

    def _pod_watches(self) -> tuple[Watch, ...]:
        if self._settings.priorities:
            return self._budgets, self._pods
        return (self._pods,) if self._settings.node_placement else ()

    def _forget_pods(self) -> None:
        self._pod_infos = pod_infos = PodInfos(
            self._pod_info_changed, self._listener.budgets_changed, self._republish_topology
        )
        pod_infos.pods.on_object = self._listener.pod_changed
        here = f"spec.nodeName={self._node_name}"
        self._pods = Watch(self._api, "pods", "/api/v1/pods", {"fieldSelector": here}, pod_infos.pods)
        self._pods.on_failure = self._pod_watch_failed
        self._pods.on_open = self._pod_watch_opened
        budgets = "/apis/policy/v1/poddisruptionbudgets"
        self._budgets = Watch(
            self._api, "PodDisruptionBudgets", budgets, {}, pod_infos.budgets, key_of=by_namespace_and_name
        )

    def _start_afresh(self) -> None:
        uids = self._pod_infos.uids() | self._waits.keys()
        for uid in self._pod_infos.pods.by_uid:
            self._listener.pod_changed(uid, None)
        self._end_waits()
        self._pod_infos.close()
        self._forget_pods()
        if not self._settings.priorities:
            for uid in sorted(uids):
                self._listener.pod_info_changed(uid, PodInfo())
            self._listener.budgets_changed({})

    async def _follow_pods(self) -> None:
        while True:
            self._watches_switched.clear()
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(watch.run()) for watch in self._pod_watches()]
                await self._watches_switched.wait()
                for task in tasks:
                    task.cancel()

    def _pod_info_changed(self, uid: str, info: PodInfo) -> None:
        if arrived := self._waits.pop(uid, None):
            arrived.set()
        if self._settings.priorities:
            self._listener.pod_info_changed(uid, info)

    def _pod_watch_opened(self) -> None:
        self._placement_publisher.retry.wake()
        self._note_pod_watch()

    def _pod_watch_failed(self) -> None:
        self._end_waits()
        self._note_pod_watch()

    def _note_pod_watch(self) -> None:
        if self._pods.is_current != self._pods_were_current:
            self._republish_topology()

    def _end_waits(self) -> None:
        for arrived in self._waits.values():
            arrived.set()

    def _publishers(self) -> list[Publisher]:
        return [self._publisher, *([self._placement_publisher] if self._has_node_placement else [])]

    def _republish(self) -> None:
        if self._placed:
            for publisher in self._publishers():
                publisher.changed()

    def _republish_topology(self) -> None:
        if self._placed:
            self._publisher.changed()

    async def _node_placement(self) -> dict[str, Any] | None:
        wanted = self._settings.node_placement and not self._node.deleted
        return await self._listener.node_placement() if wanted else None

    async def _topology(self) -> dict[str, Any] | None:
        # An object that outlived its Node would have no owner, and nobody would delete it.
        wanted = self._settings.node_resource_topology and not self._node.deleted
        placement = self._listener.placement() if wanted else None
        if placement is None:
            self._unpublishable = None
            return None
        machine, report = placement
        self._unpublishable = why_unpublishable(machine)
        if self._unpublishable:
            return None
        return topology_body(machine, report, self._settings.topology_policy, self._fingerprint())

    def _fingerprint(self) -> str:
        """A fingerprint promises the scheduler that the zones count these pods. Empty if they may not."""
        pods, self._pods_were_current = self._pod_infos.pods.counted, self._pods.is_current
        is_known = self._settings.priorities and self._pods.is_current
        return pods.fingerprint() if is_known and self._listener.knows_pods(pods.running()) else ""
