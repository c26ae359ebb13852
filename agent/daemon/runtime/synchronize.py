"""Takes in what Synchronize lists, and reads the cgroups of the containers that are new to the agent."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.containers.registry import ContainerRegistry
from agent.daemon.controller import Controller
from agent.daemon.lifecycle import Lifecycle
from agent.daemon.reconcilers.cpuset.drift import CpusetValues
from agent.daemon.reconcilers.cpuset.reconciler import CpusetReconciler
from agent.daemon.reconcilers.group import Reconcilers
from agent.daemon.reconcilers.placement_file import PlacementFileReconciler
from agent.daemon.system.identity import OwnContainer
from agent.daemon.system.workers import WorkQueue
from agent.workload.from_nri import uid_of
from agent.workload.model import PodInfo
from cgroups.errors import Absent, NoController
from nri_proto.generated import nri_pb2 as nri
from nri_proto.plugin import Pinning


@dataclass(slots=True)
class CgroupState:
    cpuset: CpusetValues
    own: bool
    """The agent's process is in it."""
    readings: Mapping[str, object]
    """What each reconciler read, by its name."""
    pod_hugepages: Mapping[int, int] | None = None
    pages: Mapping[int, int] | None = None
    """The bytes on each memory node."""


@dataclass(slots=True)
class ListedContainer:
    container: TrackedContainer
    sandbox: nri.PodSandbox
    message: nri.Container
    known: bool
    """It was here at the last connection, so the agent already knows what it holds."""
    cgroup_state: CgroupState | Exception | None = None
    """Read on a worker thread; None if there was no time, or no cgroup to read."""

    @property
    def unread(self) -> bool:
        answered = isinstance(self.cgroup_state, (CgroupState, Absent, NoController))
        return self.container.cgroup is not None and not (self.known or answered)


@dataclass(slots=True)
class RuntimeListing:
    pod_ids: set[str] = field(default_factory=set)
    listed_containers: list[ListedContainer] = field(default_factory=list)


class Synchronizer:
    def __init__(
        self,
        controller: Controller,
        lifecycle: Lifecycle,
        registry: ContainerRegistry,
        reconcilers: Reconcilers,
        identity: OwnContainer,
        queue: WorkQueue,
    ) -> None:
        self._controller = controller
        self._lifecycle = lifecycle
        self._registry = registry
        self._reconcilers = reconcilers
        self._cpusets = reconcilers.get(CpusetReconciler)
        self._placement_files = reconcilers.get(PlacementFileReconciler)
        self._identity = identity
        self._queue = queue

    async def read_cgroups(self, listing: RuntimeListing, stall_seconds: float, deadline: float) -> None:
        """Read the new containers' cgroups until `deadline`, or until none has answered for `stall_seconds`.

        The reads get `stall_seconds` even if the deadline has passed. The next drift check reads the rest.
        """
        unread = {each.container: each for each in listing.listed_containers if each.unread}
        finished = asyncio.Event()

        def found(container: TrackedContainer, cgroup_state: CgroupState | Exception) -> None:
            unread.pop(container).cgroup_state = cgroup_state
            if not unread:
                finished.set()

        for container in unread:
            page_sizes = self._registry.page_sizes if self._registry.lacks_hugepages(container) else ()
            self._queue.submit(partial(self._read_cgroup, container, page_sizes), partial(found, container))
        before, now = None, asyncio.get_running_loop().time
        deadline = max(deadline, now() + stall_seconds)
        while unread and len(unread) != before and now() < deadline:
            before = len(unread)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(min(now() + stall_seconds, deadline)):
                    await finished.wait()

    def synchronize(self, listing: RuntimeListing, runtime_pid: int) -> dict[str, Pinning]:
        """Make the listed containers the agent's own, and return the updates for the reply."""
        controller, listed = self._controller, listing.listed_containers
        self._replace_containers(listing)
        controller.adopt({each.container.id: each.message.created_at / 1e9 for each in listed})
        self._reconcilers.adopt(_readings(listed))
        own = next((each.message for each in listed if each.container.own), None)
        self._placement_files.locate(own, self._identity.contained, runtime_pid)
        controller.finish_synchronize()
        updates = self._cpusets.take_updates()
        return self._cpusets.reset_stale_specs() | updates if controller.mode.unpins else updates

    def _read_cgroup(self, container: TrackedContainer, page_sizes: Sequence[int]) -> CgroupState:
        cgroup, pid = container.cgroup, self._identity.pid
        assert cgroup
        partition = cgroup.partition() if self._cpusets.may_have_partitions() else None
        cpuset, own = CpusetValues(cgroup.cpus(), cgroup.mems(), partition=partition), False
        if pid:
            with suppress(OSError):
                own = cgroup.holds_process(pid)
        hugepages = None
        if page_sizes and (pod_cgroup := container.pod_cgroup()):
            with suppress(OSError):
                hugepages = pod_cgroup.hugepage_limits(page_sizes)
        pages = None
        # One that the last agent placed keeps its place, and the next measurement reads its pages.
        if self._controller.memory_nodes.bit_count() > 1 and not self._controller.was_placed(container):
            with suppress(OSError):
                pages = cgroup.memory_by_node(self._registry.page_sizes)
        return CgroupState(cpuset, own, self._reconcilers.read_existing(container), hugepages, pages)

    def _replace_containers(self, listing: RuntimeListing) -> None:
        listed_ids = {listed.container.id for listed in listing.listed_containers}
        for key, container in list(self._registry.containers.items()):
            if key not in listed_ids:
                self._lifecycle.remove(container, ended=container.running)
        for listed in listing.listed_containers:
            if not listed.container.gone:
                self._note_state(listed)
                self._controller.add_listed(listed.container)
        for pod_id, entry in list(self._registry.pods.items()):
            if pod_id not in listing.pod_ids:
                self._lifecycle.remove_pod(pod_id, entry.reading.pod.uid)

    def _note_state(self, listed: ListedContainer) -> None:
        """Note what the runtime's message and the cgroup say about a container."""
        container, state = listed.container, listed.cgroup_state
        if listed.message.state != nri.CONTAINER_CREATED:
            if listed.known and not container.started:
                self._cpusets.started_unnoticed(container)
            self._registry.note_running(container)
        if container.id in self._identity.ids or (isinstance(state, CgroupState) and state.own):
            self._registry.note_own(container)
        if isinstance(state, CgroupState) and state.pod_hugepages is not None:
            self._registry.set_hugepages(self._registry.pod_of(container), state.pod_hugepages)
        if isinstance(state, CgroupState):
            self._registry.note_found_pages(container, state.pages)
        if state is not None:
            self._cpusets.found(container, state.cpuset if isinstance(state, CgroupState) else state)


def _readings(listed: Sequence[ListedContainer]) -> dict[TrackedContainer, Mapping[str, object] | None]:
    return {
        each.container: each.cgroup_state.readings if isinstance(each.cgroup_state, CgroupState) else None
        for each in listed
        if each.unread or isinstance(each.cgroup_state, CgroupState)
    }


def list_containers(
    registry: ContainerRegistry,
    sandboxes: Sequence[nri.PodSandbox],
    messages: Sequence[nri.Container],
    pod_info_of: Callable[[str], PodInfo],
    now: float,
    stopped_sandboxes: set[str],
) -> RuntimeListing:
    by_id = {sandbox.id: sandbox for sandbox in sandboxes}
    listing = RuntimeListing(set(by_id))
    for key in sorted(stopped_sandboxes & by_id.keys()):
        registry.enter_pod(by_id[key], pod_info_of(uid_of(by_id[key])), now)
    for message in {message.id: message for message in messages}.values():
        if message.state == nri.CONTAINER_STOPPED:
            continue
        sandbox = by_id.get(message.pod_sandbox_id) or _missing_pod(message)
        listing.pod_ids.add(sandbox.id)
        entry = registry.enter_pod(sandbox, pod_info_of(uid_of(sandbox)), now)
        known = registry.containers.get(message.id)
        if known:
            registry.reread(known, message)
        listing.listed_containers.append(
            ListedContainer(known or registry.read(entry, message), sandbox, message, bool(known))
        )
    listing.listed_containers = _without_abandoned(listing.listed_containers, registry)
    return listing


def _without_abandoned(
    listed_containers: list[ListedContainer], registry: ContainerRegistry
) -> list[ListedContainer]:
    """The kubelet replaces a container that it created and did not start, and the runtime lists both.

    If the container that is left out here starts after all, it is placed then.
    """

    def name(listed: ListedContainer) -> tuple[str, str]:
        return listed.container.spec.pod.uid, listed.container.spec.name

    def has_started(listed: ListedContainer) -> bool:
        return listed.message.state != nri.CONTAINER_CREATED

    def rank(listed: ListedContainer) -> tuple[bool, int, bool]:
        return not registry.has_ended(listed.container.id), listed.message.created_at, has_started(listed)

    if all(map(has_started, listed_containers)):
        return listed_containers
    best = {name(listed): listed for listed in sorted(listed_containers, key=rank)}
    return [listed for listed in listed_containers if has_started(listed) or best[name(listed)] is listed]


def _missing_pod(message: nri.Container) -> nri.PodSandbox:
    """A container listed without its pod must still be kept off other containers' exclusive CPUs."""
    name, namespace, uid = (
        message.labels.get(f"io.kubernetes.pod.{key}", "") for key in ("name", "namespace", "uid")
    )
    linux = nri.LinuxPodSandbox(cgroup_parent=message.linux.cgroups_path)
    return nri.PodSandbox(id=message.pod_sandbox_id, name=name, namespace=namespace, uid=uid, linux=linux)
