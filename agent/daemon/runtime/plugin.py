"""The agent as an NRI plugin. Every wait before a reply is here, and each has a deadline."""

import asyncio
import gc
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

import structlog

from agent.config.model import Settings
from agent.daemon.containers.container import TrackedContainer
from agent.daemon.containers.registry import ContainerRegistry
from agent.daemon.controller import Controller
from agent.daemon.lifecycle import Lifecycle
from agent.daemon.mode import Stage
from agent.daemon.rebalance_loop import RebalanceLoop
from agent.daemon.release import Release
from agent.daemon.runtime.events import EventHandler
from agent.daemon.runtime.synchronize import ListedContainer, Synchronizer, list_containers
from agent.daemon.system.clock import Clock
from agent.daemon.system.faults import FaultGuard
from agent.demand.effective_rules import pod_rules_under
from agent.devices.query import PodQuery, Query
from agent.devices.resolver import DeviceResolver
from agent.status.metrics import Metrics
from agent.workload.from_nri import uid_of
from agent.workload.model import PodInfo
from nri_proto.generated.nri_pb2 import CONTAINER_RUNNING, Container, LinuxResources, PodSandbox
from nri_proto.plugin import Creation, Plugin, RuntimeInfo, Updates

# These two are fractions of the runtime's timeout.
CGROUP_READ_TIMEOUTS = 0.25
"""How long stalled cgroup reads are awaited. An unread container may move: its stored cpuset is stale."""
LOOKUP_TIMEOUTS = 0.4
"""For a pod's spec and its devices together, whatever the configuration allows them."""
HUGEPAGE_READ_SECONDS = 0.1
"""After this, the container is placed with every pool open to it."""
PAGES_READ_SECONDS = 0.05
"""After this, a resize goes by the last measurement."""

log = structlog.get_logger()


class PodInfoSource(Protocol):
    def info(self, uid: str) -> PodInfo: ...

    async def wait_for_pod_info(self, uid: str) -> PodInfo: ...


class NoCluster:
    _UNKNOWN = PodInfo()

    def info(self, uid: str) -> PodInfo:
        return self._UNKNOWN

    async def wait_for_pod_info(self, uid: str) -> PodInfo:
        return self._UNKNOWN


class AgentPlugin(Plugin):
    def __init__(
        self,
        *,
        controller: Controller,
        lifecycle: Lifecycle,
        registry: ContainerRegistry,
        events: EventHandler,
        synchronizer: Synchronizer,
        release: Release,
        rebalance_loop: RebalanceLoop,
        devices: DeviceResolver,
        pod_info: PodInfoSource,
        clock: Clock,
        faults: FaultGuard,
        metrics: Metrics,
    ) -> None:
        self.runtime: RuntimeInfo | None = None
        """The latest, even once it has gone."""
        self.is_connected = False
        self.on_connected: list[Callable[[RuntimeInfo], None]] = []
        self.on_failed_synchronize: list[Callable[[], None]] = []
        self._controller = controller
        self._lifecycle = lifecycle
        self._registry = registry
        self._events = events
        self._synchronizer = synchronizer
        self._release = release
        self._rebalance_loop = rebalance_loop
        self._devices = devices
        self._pod_info = pod_info
        self._clock = clock
        self._faults = faults
        self._metrics = metrics
        self._reply_releases = False
        self._stop_is_answered = False

    async def synchronize(self, pods: Sequence[PodSandbox], containers: Sequence[Container]) -> Updates:
        # Nearly all that this allocates stays. One collection after the reply replaces dozens during it.
        gc.disable()
        try:
            return await self._synchronize(pods, containers)
        finally:
            asyncio.get_running_loop().call_soon(gc.enable)

    async def _synchronize(self, pods: Sequence[PodSandbox], containers: Sequence[Container]) -> Updates:
        controller = self._controller
        # Synchronize is abandoned soon after the timeout, and the next would meet the same slow reads.
        deadline = asyncio.get_running_loop().time() + self._faults.request_timeout
        listing = list_containers(
            self._registry,
            pods,
            containers,
            self._pod_info.info,
            self._clock.now(),
            controller.stopped_sandboxes(),
        )
        await self._find_all_devices(listing.listed_containers)
        stall_seconds = CGROUP_READ_TIMEOUTS * self._faults.request_timeout
        await self._synchronizer.read_cgroups(listing, stall_seconds, deadline)
        updates = self._synchronizer.synchronize(listing, self.runtime.pid if self.runtime else 0)
        self._reply_releases = controller.mode.unpins or controller.mode.stage is Stage.RELEASING
        log.info("synchronized", containers=len(self._registry.containers), apply=controller.mode.apply)
        return updates

    async def create_container(self, pod: PodSandbox, container: Container) -> Creation:
        tracked = await self._receive(pod, container)
        if holders := self._events.cpu_holders_in_pod(tracked):
            await _until(partial(self._events.remove_ended, holders))
        try:
            return self._events.create(tracked)
        finally:
            if container.id not in self._registry.containers:
                self._devices.forget(container.id)

    async def start_container(self, pod: PodSandbox, container: Container) -> None:
        tracked = self._registry.containers.get(container.id)
        if tracked is None:
            if self._registry.has_ended(container.id):
                return
            tracked = await self._receive(pod, container)
            self._events.create_late(tracked)
        await _until(partial(self._lifecycle.start, tracked))

    async def post_start_container(self, pod: PodSandbox, container: Container) -> None:
        heard_of = container.id in self._registry.containers or self._registry.has_ended(container.id)
        if container.state == CONTAINER_RUNNING and not heard_of:
            self._events.create_late(await self._receive(pod, container))
        self._events.post_start(container.id)

    async def update_container(
        self, pod: PodSandbox, container: Container, requested: LinuxResources
    ) -> Updates:
        with suppress(TimeoutError):
            async with asyncio.timeout(PAGES_READ_SECONDS):
                await _until(partial(self._events.resizes.read_pages, container.id))
        return self._events.update(container, requested)

    async def post_update_container(self, pod: PodSandbox, container: Container) -> None:
        self._events.post_update(container.id)

    async def stop_container(self, pod: PodSandbox, container: Container) -> Updates:
        is_answered, self._stop_is_answered = self._stop_is_answered, False
        self._events.stop(container.id)
        return {} if is_answered else self._events.take_updates()

    async def remove_container(self, pod: PodSandbox, container: Container) -> None:
        self._events.remove(container.id)

    async def stop_pod(self, pod: PodSandbox) -> None:
        self._events.end_pod(pod)

    async def remove_pod(self, pod: PodSandbox) -> None:
        self._events.end_pod(pod)

    def may_answer_first(self, method: str, container_id: str) -> bool:
        """Most events only tell the agent of something, and the runtime gains nothing by waiting."""
        if method == "StopContainer":
            self._stop_is_answered = not self._events.may_have_updates()
            return self._stop_is_answered
        if method == "PostStartContainer":
            # A container whose creation was missed needs lookups.
            return container_id in self._registry.containers
        return True

    def connected(self, runtime: RuntimeInfo) -> None:
        self.runtime, self.is_connected = runtime, True
        self._faults.request_timeout = runtime.request_timeout
        self._rebalance_loop.runtime_is_calling = runtime.is_calling
        self._metrics.count_connection()
        for listener in self.on_connected:
            listener(runtime)

    def disconnected(self, reason: str) -> None:
        self.is_connected = self._stop_is_answered = False
        # A reply that was made but never written leaves its containers unchanged.
        self._events.reply_lost()
        self._events.resizes.forget_all()
        self._controller.set_synchronized(False)

    def replied(self, method: str, seconds: float) -> None:
        releases, self._reply_releases = self._reply_releases, False
        self._metrics.observe_reply(method, seconds)
        self._events.replied()
        self._rebalance_loop.note_event()
        if method != "Synchronize":
            return
        if not self._controller.synchronized:
            for listener in self.on_failed_synchronize:
                listener()
        elif releases:
            self._release.synchronized()

    def faulted(self, method: str, error: Exception) -> None:
        self._reply_releases = False
        self._metrics.count_fault()
        self._events.reply_lost()

    async def _receive(self, pod: PodSandbox, container: Container) -> TrackedContainer:
        faults, uid = self._faults, uid_of(pod)
        deadline = self._lookup_deadline()
        try:
            if self._pod_info.info(uid).pending:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await self._pod_info.wait_for_pod_info(uid)
        except Exception as error:
            faults.report("waiting for a pod's priority", error)
        entry = self._registry.enter_pod(pod, self._pod_info.info(uid), self._clock.now())
        tracked = self._registry.read(entry, container)
        try:
            hints = await self._devices.resolve(
                _query(tracked, pod, container, self._controller.settings), deadline
            )
            self._registry.set_hints(tracked, hints)
        except Exception as error:
            faults.report("finding a container's devices", error)
        if self._registry.lacks_hugepages(tracked):
            with suppress(TimeoutError):
                async with asyncio.timeout(HUGEPAGE_READ_SECONDS):
                    await _until(partial(self._events.read_hugepages, tracked))
        return tracked

    async def _find_all_devices(self, listed_containers: Sequence[ListedContainer]) -> None:
        try:
            queries = [
                _query(listed.container, listed.sandbox, listed.message, self._controller.settings)
                for listed in listed_containers
            ]
            found = await self._devices.resolve_all(queries, self._lookup_deadline())
            for listed, hints in zip(listed_containers, found, strict=True):
                self._registry.set_hints(listed.container, hints)
        except Exception as error:
            self._faults.report("finding containers' devices", error)

    def _lookup_deadline(self) -> float:
        return asyncio.get_running_loop().time() + LOOKUP_TIMEOUTS * self._faults.request_timeout


def _query(container: TrackedContainer, pod: PodSandbox, message: Container, settings: Settings) -> Query:
    pod_rules = pod_rules_under(container.spec, settings)
    rules = pod_rules.for_container(message.name)
    known, namespaces = container.spec.pod, pod.linux.namespaces
    netns = next((each.path for each in namespaces if each.type == "network"), "") if namespaces else ""
    return Query(
        id=container.id,
        name=message.name,
        pod=PodQuery(known.id, known.namespace, known.name, netns),
        policy=rules.preferences.hints,
        near=rules.near_devices,
        devices=message.linux.devices,
        mounts=message.mounts,
        pod_rules=pod_rules,
    )


async def _until(begin: Callable[[Callable[[], None]], None]) -> None:
    """Wait for a callback. If it comes at once, this does not suspend."""
    called = asyncio.get_running_loop().create_future()

    def callback() -> None:
        if not called.done():
            called.set_result(None)

    begin(callback)
    await called
