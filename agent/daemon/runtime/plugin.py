"""The agent as an NRI plugin. Every wait before a reply is here, and each has a deadline."""

import asyncio
import gc
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

import structlog

from agent.daemon.containers.container import Resident
from agent.daemon.controller import Steward
from agent.daemon.mode import Stage
from agent.daemon.release import Release
from agent.daemon.runtime.events import Lifecycle
from agent.daemon.runtime.synchronize import Arrival, survey, take_census
from agent.devices.query import PodQuery, Query
from agent.devices.resolver import DeviceResolver
from agent.workload.from_nri import uid_of
from agent.workload.model import Standing
from nri_proto.generated.nri_pb2 import CONTAINER_RUNNING, Container, LinuxResources, PodSandbox
from nri_proto.plugin import Creation, Plugin, RuntimeInfo, Updates

# Shares of the runtime's timeout.
SURVEY_TIMEOUTS = 0.25
"""For reads that have stalled. Giving up on one may move its container, since the stored cpuset is stale."""
LOOKUP_TIMEOUTS = 0.4
"""For a pod's priority and its devices together, whatever the configuration allows them."""

log = structlog.get_logger()


class Standings(Protocol):
    def standing(self, uid: str) -> Standing: ...

    async def wait_for_standing(self, uid: str) -> Standing: ...


class NoCluster:
    def standing(self, uid: str) -> Standing:
        return Standing()

    async def wait_for_standing(self, uid: str) -> Standing:
        return Standing()


class AgentPlugin(Plugin):
    def __init__(
        self,
        steward: Steward,
        lifecycle: Lifecycle,
        release: Release,
        devices: DeviceResolver,
        standings: Standings,
    ) -> None:
        self.runtime: RuntimeInfo | None = None
        """The latest, even once it has gone."""
        self.is_connected = False
        self.on_connected: list[Callable[[RuntimeInfo], None]] = []
        self.on_failed_synchronize: list[Callable[[], None]] = []
        self._steward = steward
        self._population = steward.population
        self._lifecycle = lifecycle
        self._release = release
        self._devices = devices
        self._standings = standings
        self._reply_releases = False
        steward.on_dismissal.append(devices.forget)
        steward.on_pod_dismissal.append(devices.forget_pod)

    async def synchronize(self, pods: Sequence[PodSandbox], containers: Sequence[Container]) -> Updates:
        # Nearly all that this allocates stays, so one collection after the reply does for dozens during it.
        gc.disable()
        try:
            return await self._synchronize(pods, containers)
        finally:
            asyncio.get_running_loop().call_soon(gc.enable)

    async def _synchronize(self, pods: Sequence[PodSandbox], containers: Sequence[Container]) -> Updates:
        steward = self._steward
        # Synchronize is abandoned soon after the timeout, and the next would meet the same slow reads.
        deadline = asyncio.get_running_loop().time() + steward.faults.request_timeout
        census = take_census(self._population, pods, containers, self._standings.standing, steward.now())
        await self._find_all_devices(census.arrivals)
        patience = SURVEY_TIMEOUTS * steward.faults.request_timeout
        lane = steward.outside.lanes.readings
        await survey(census.arrivals, self._lifecycle.identity, lane, patience, deadline)
        updates = self._lifecycle.synchronize(census)
        self._reply_releases = steward.mode.stage is Stage.RELEASING
        log.info("synchronized", containers=len(self._population.residents), apply=steward.mode.apply)
        return updates

    async def create_container(self, pod: PodSandbox, container: Container) -> Creation:
        resident = await self._receive(pod, container)
        await _until(partial(self._lifecycle.clear_ended_mates, resident))
        try:
            return self._lifecycle.create(resident)
        finally:
            if container.id not in self._population.residents:
                self._devices.forget(container.id)

    async def start_container(self, pod: PodSandbox, container: Container) -> None:
        resident = self._population.residents.get(container.id)
        if resident is None:
            if self._population.has_ended(container.id):
                return
            resident = await self._receive(pod, container)
            self._lifecycle.create_late(resident)
        await _until(partial(self._lifecycle.start, resident))

    async def post_start_container(self, pod: PodSandbox, container: Container) -> None:
        heard_of = container.id in self._population.residents or self._population.has_ended(container.id)
        if container.state == CONTAINER_RUNNING and not heard_of:
            self._lifecycle.create_late(await self._receive(pod, container))
        self._lifecycle.post_start(container.id)

    async def update_container(
        self, pod: PodSandbox, container: Container, requested: LinuxResources
    ) -> Updates:
        return self._lifecycle.update(container, requested)

    async def post_update_container(self, pod: PodSandbox, container: Container) -> None:
        self._lifecycle.post_update(container.id)

    async def stop_container(self, pod: PodSandbox, container: Container) -> Updates:
        return self._lifecycle.stop(container.id)

    async def remove_container(self, pod: PodSandbox, container: Container) -> None:
        self._lifecycle.remove(container.id)

    async def stop_pod(self, pod: PodSandbox) -> None:
        self._lifecycle.end_pod(pod)

    async def remove_pod(self, pod: PodSandbox) -> None:
        self._lifecycle.end_pod(pod)

    def connected(self, runtime: RuntimeInfo) -> None:
        self.runtime, self.is_connected = runtime, True
        self._lifecycle.runtime_pid = runtime.pid
        self._steward.faults.request_timeout = runtime.request_timeout
        self._steward.pacer.runtime_is_calling = runtime.is_calling
        self._steward.outside.metrics.count_connection()
        for listener in self.on_connected:
            listener(runtime)

    def disconnected(self, reason: str) -> None:
        self.is_connected = False
        # A reply that was made but never written leaves its containers unchanged.
        self._steward.applier.reply_lost()
        self._steward.set_synchronized(False)

    def replied(self, method: str, seconds: float) -> None:
        releases, self._reply_releases = self._reply_releases, False
        self._steward.outside.metrics.observe_reply(method, seconds)
        self._lifecycle.replied()
        if method != "Synchronize":
            return
        if not self._steward.synchronized:
            for listener in self.on_failed_synchronize:
                listener()
        elif releases:
            self._release.synchronized()

    def faulted(self, method: str, error: Exception) -> None:
        self._reply_releases = False
        self._steward.outside.metrics.count_fault()
        self._steward.applier.reply_lost()

    async def _receive(self, pod: PodSandbox, container: Container) -> Resident:
        faults, uid = self._steward.faults, uid_of(pod)
        deadline = self._lookup_deadline()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await self._standings.wait_for_standing(uid)
        except Exception as error:
            faults.report("waiting for a pod's priority", error)
        entry = self._population.enter_pod(pod, self._standings.standing(uid), self._steward.now())
        resident = self._population.read(entry, container)
        try:
            resident.hints = await self._devices.resolve(_query(resident, pod, container), deadline)
        except Exception as error:
            faults.report("finding a container's devices", error)
        return resident

    async def _find_all_devices(self, arrivals: Sequence[Arrival]) -> None:
        try:
            queries = [_query(arrival.resident, arrival.sandbox, arrival.message) for arrival in arrivals]
            found = await self._devices.resolve_all(queries, self._lookup_deadline())
            for arrival, hints in zip(arrivals, found, strict=True):
                arrival.resident.hints = hints
        except Exception as error:
            self._steward.faults.report("finding containers' devices", error)

    def _lookup_deadline(self) -> float:
        return asyncio.get_running_loop().time() + LOOKUP_TIMEOUTS * self._steward.faults.request_timeout


def _query(resident: Resident, pod: PodSandbox, message: Container) -> Query:
    rules = resident.container.pod.rules.for_container(message.name)
    netns = next((each.path for each in pod.linux.namespaces if each.type == "network"), "")
    return Query(
        id=message.id,
        name=message.name,
        pod=PodQuery(pod.id, pod.namespace, pod.name, netns),
        policy=rules.preferences.hints,
        near=rules.near_devices,
        devices=message.linux.devices,
        mounts=message.mounts,
    )


async def _until(begin: Callable[[Callable[[], None]], None]) -> None:
    """Wait for a callback. If it comes at once, this does not suspend."""
    called = asyncio.Event()
    begin(called.set)
    await called.wait()
