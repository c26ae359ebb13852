"""What Synchronize lists, and what the cgroups of the containers new to the agent really hold."""

import asyncio
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from agent.daemon.containers.container import EVERY, TrackedContainer
from agent.daemon.containers.registry import ContainerRegistry
from agent.daemon.reconcilers.cpuset.drift import CpusetValues
from agent.daemon.system.workers import WorkQueue
from agent.workload.from_nri import uid_of
from agent.workload.model import Qos, Standing
from cgroups.errors import Absent, NoController
from nri_proto.generated import nri_pb2 as nri


@dataclass(frozen=True, slots=True)
class OwnContainer:
    """How the agent knows its own container."""

    pid: int = 0
    """Looked for in each cgroup; 0 unless the agent is at the root of a cgroup namespace."""
    ids: frozenset[str] = frozenset()
    """The container ids in its cgroup path, which it sees without such a namespace."""
    contained: bool = False
    """It runs in some container, so its paths may not be the host's."""


def find_own_container() -> OwnContainer:
    membership = ""
    with suppress(OSError):
        membership = Path("/proc/self/cgroup").read_text(errors="replace").strip()
    namespaced = membership in ("0::/", "0::/container")
    ids = frozenset(re.findall("[0-9a-f]{64}", membership))
    marked = any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv")))
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    return OwnContainer(os.getpid() if namespaced else 0, ids, bool(namespaced or ids or marked or in_pod))


@dataclass(slots=True)
class ListedContainer:
    container: TrackedContainer
    sandbox: nri.PodSandbox
    message: nri.Container
    known: bool
    """It was here at the last connection, so the agent already knows what it holds."""
    cgroup_state: "CgroupState | Exception | None" = None
    """Filled in off the loop; None if there was no time, or no cgroup to read."""

    @property
    def unread(self) -> bool:
        answered = isinstance(self.cgroup_state, CgroupState | Absent | NoController)
        return self.container.cgroup is not None and not (self.known or answered)

    @property
    def may_be_unthrottled(self) -> bool:
        if isinstance(self.cgroup_state, CgroupState):
            return self.cgroup_state.quota_lifted
        return self.unread and _has_liftable_quota(self.container)


@dataclass(frozen=True, slots=True)
class CgroupState:
    reading: CpusetValues
    quota_lifted: bool
    own: bool


@dataclass(slots=True)
class RuntimeListing:
    pod_ids: set[str] = field(default_factory=set)
    listed_containers: list[ListedContainer] = field(default_factory=list)


def list_containers(
    registry: ContainerRegistry,
    sandboxes: Sequence[nri.PodSandbox],
    messages: Sequence[nri.Container],
    standing_of: Callable[[str], Standing],
    now: float,
) -> RuntimeListing:
    by_id = {sandbox.id: sandbox for sandbox in sandboxes}
    listing = RuntimeListing(set(by_id))
    for message in {message.id: message for message in messages}.values():
        if message.state == nri.CONTAINER_STOPPED:
            continue
        sandbox = by_id.get(message.pod_sandbox_id) or _stand_in(message)
        listing.pod_ids.add(sandbox.id)
        entry = registry.enter_pod(sandbox, standing_of(uid_of(sandbox)), now)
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

    If one that is left out does start, it is placed then.
    """

    def name(listed: ListedContainer) -> tuple[str, str]:
        return listed.container.spec.pod.uid, listed.container.spec.name

    def has_started(listed: ListedContainer) -> bool:
        return listed.message.state != nri.CONTAINER_CREATED

    def claim(listed: ListedContainer) -> tuple[bool, int, bool]:
        return not registry.has_ended(listed.container.id), listed.message.created_at, has_started(listed)

    if all(map(has_started, listed_containers)):
        return listed_containers
    best = {name(listed): listed for listed in sorted(listed_containers, key=claim)}
    return [listed for listed in listed_containers if has_started(listed) or best[name(listed)] is listed]


def _stand_in(message: nri.Container) -> nri.PodSandbox:
    """A container listed without its pod must still be kept off other containers' exclusive CPUs."""
    name, namespace, uid = (
        message.labels.get(f"io.kubernetes.pod.{key}", "") for key in ("name", "namespace", "uid")
    )
    linux = nri.LinuxPodSandbox(cgroup_parent=message.linux.cgroups_path)
    return nri.PodSandbox(id=message.pod_sandbox_id, name=name, namespace=namespace, uid=uid, linux=linux)


async def read_cgroups(
    listed_containers: Sequence[ListedContainer],
    identity: OwnContainer,
    queue: WorkQueue,
    patience: float,
    deadline: float,
) -> None:
    """Read the newcomers' cgroups until `deadline`, or until none has answered for `patience` seconds.

    They get `patience` even if the deadline has passed. A sweep reads the rest.
    """
    unread = {each.container: each for each in listed_containers if each.unread}
    finished = asyncio.Event()

    def found(container: TrackedContainer, cgroup_state: CgroupState | Exception) -> None:
        unread.pop(container).cgroup_state = cgroup_state
        if not unread:
            finished.set()

    for container in unread:
        queue.submit(partial(_look_at, container, identity), partial(found, container))
    before, now = None, asyncio.get_running_loop().time
    deadline = max(deadline, now() + patience)
    while unread and len(unread) != before and now() < deadline:
        before = len(unread)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(min(now() + patience, deadline)):
                await finished.wait()


def _look_at(container: TrackedContainer, identity: OwnContainer) -> CgroupState:
    cgroup = container.cgroup
    assert cgroup
    reading = CpusetValues(cgroup.cpus(), cgroup.mems())
    lifted = own = False
    with suppress(OSError):
        own = bool(identity.pid) and cgroup.holds_process(identity.pid)
        if _has_liftable_quota(container):
            quota = cgroup.quota()
            lifted = quota is not None and not quota.limit
    return CgroupState(reading, lifted, own)


def _has_liftable_quota(container: TrackedContainer) -> bool:
    return bool(container.stored.quota) and container.spec.pod.qos is Qos.GUARANTEED


def settle(listed: ListedContainer, identity: OwnContainer) -> None:
    """Put the message's state and the survey's finding into the resident."""
    container, cgroup_state = listed.container, listed.cgroup_state
    if listed.message.state != nri.CONTAINER_CREATED:
        if listed.known and not container.started:
            container.cpus.doubt(container.stored.cpus)
            container.mems.doubt(container.stored.mems)
        container.started = container.running = True
        container.awaits_cgroup = False
    container.own |= container.id in identity.ids
    if isinstance(cgroup_state, CgroupState):
        container.cpus.learn(cgroup_state.reading.cpus)
        container.mems.learn(cgroup_state.reading.mems)
        container.own |= cgroup_state.own
    elif isinstance(cgroup_state, Absent | NoController):
        container.unwritable_reason = (cgroup_state.strerror or "") if container.started else ""


def doubt_the_unread(listed_containers: Sequence[ListedContainer]) -> None:
    """The stored cpuset was the best guess to place them by, but they may be on any CPU."""
    for listed in listed_containers:
        if listed.unread:
            listed.container.cpus.doubt(EVERY)
            listed.container.mems.sure = False
