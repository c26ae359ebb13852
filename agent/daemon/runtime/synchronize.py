"""What Synchronize lists, and what the cgroups of the containers new to the agent really hold."""

import asyncio
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from agent.daemon.containers.container import EVERY, Resident
from agent.daemon.containers.registry import Population
from agent.daemon.reconcilers.cpuset.drift import Reading
from agent.daemon.system.workers import Lane
from agent.workload.from_nri import uid_of
from agent.workload.model import Qos, Standing
from cgroups.errors import Absent, NoController
from nri_proto.generated import nri_pb2 as nri


@dataclass(frozen=True, slots=True)
class Identity:
    """How the agent knows its own container."""

    pid: int = 0
    """Looked for in each cgroup; 0 unless the agent is at the root of a cgroup namespace."""
    ids: frozenset[str] = frozenset()
    """The container ids in its cgroup path, which it sees without such a namespace."""
    contained: bool = False
    """It runs in some container, so its paths may not be the host's."""


def own_identity() -> Identity:
    membership = ""
    with suppress(OSError):
        membership = Path("/proc/self/cgroup").read_text(errors="replace").strip()
    namespaced = membership in ("0::/", "0::/container")
    ids = frozenset(re.findall("[0-9a-f]{64}", membership))
    marked = any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv")))
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    return Identity(os.getpid() if namespaced else 0, ids, bool(namespaced or ids or marked or in_pod))


@dataclass(slots=True)
class Arrival:
    resident: Resident
    sandbox: nri.PodSandbox
    message: nri.Container
    known: bool
    """It was here at the last connection, so the agent already knows what it holds."""
    finding: "Finding | Exception | None" = None
    """Filled in off the loop; None if there was no time, or no cgroup to read."""

    @property
    def unread(self) -> bool:
        answered = isinstance(self.finding, Finding | Absent | NoController)
        return self.resident.cgroup is not None and not (self.known or answered)

    @property
    def may_be_unthrottled(self) -> bool:
        if isinstance(self.finding, Finding):
            return self.finding.quota_lifted
        return self.unread and _has_liftable_quota(self.resident)


@dataclass(frozen=True, slots=True)
class Finding:
    reading: Reading
    quota_lifted: bool
    own: bool


@dataclass(slots=True)
class Census:
    pod_ids: set[str] = field(default_factory=set)
    arrivals: list[Arrival] = field(default_factory=list)


def take_census(
    population: Population,
    sandboxes: Sequence[nri.PodSandbox],
    messages: Sequence[nri.Container],
    standing_of: Callable[[str], Standing],
    now: float,
) -> Census:
    by_id = {sandbox.id: sandbox for sandbox in sandboxes}
    census = Census(set(by_id))
    for message in {message.id: message for message in messages}.values():
        if message.state == nri.CONTAINER_STOPPED:
            continue
        sandbox = by_id.get(message.pod_sandbox_id) or _stand_in(message)
        census.pod_ids.add(sandbox.id)
        entry = population.enter_pod(sandbox, standing_of(uid_of(sandbox)), now)
        known = population.residents.get(message.id)
        if known:
            population.reread(known, message)
        census.arrivals.append(
            Arrival(known or population.read(entry, message), sandbox, message, bool(known))
        )
    census.arrivals = _without_abandoned(census.arrivals, population)
    return census


def _without_abandoned(arrivals: list[Arrival], population: Population) -> list[Arrival]:
    """The kubelet replaces a container that it created and did not start, and the runtime lists both.

    If one that is left out does start, it is placed then.
    """

    def name(arrival: Arrival) -> tuple[str, str]:
        return arrival.resident.container.pod.uid, arrival.resident.container.name

    def has_started(arrival: Arrival) -> bool:
        return arrival.message.state != nri.CONTAINER_CREATED

    def claim(arrival: Arrival) -> tuple[bool, int, bool]:
        return not population.has_ended(arrival.resident.id), arrival.message.created_at, has_started(arrival)

    if all(map(has_started, arrivals)):
        return arrivals
    best = {name(arrival): arrival for arrival in sorted(arrivals, key=claim)}
    return [arrival for arrival in arrivals if has_started(arrival) or best[name(arrival)] is arrival]


def _stand_in(message: nri.Container) -> nri.PodSandbox:
    """A container listed without its pod must still be kept off other containers' exclusive CPUs."""
    name, namespace, uid = (
        message.labels.get(f"io.kubernetes.pod.{key}", "") for key in ("name", "namespace", "uid")
    )
    linux = nri.LinuxPodSandbox(cgroup_parent=message.linux.cgroups_path)
    return nri.PodSandbox(id=message.pod_sandbox_id, name=name, namespace=namespace, uid=uid, linux=linux)


async def survey(
    arrivals: Sequence[Arrival], identity: Identity, lane: Lane, patience: float, deadline: float
) -> None:
    """Read the newcomers' cgroups until `deadline`, or until none has answered for `patience` seconds.

    They get `patience` even if the deadline has passed. A sweep reads the rest.
    """
    unread = {each.resident: each for each in arrivals if each.unread}
    finished = asyncio.Event()

    def found(resident: Resident, finding: Finding | Exception) -> None:
        unread.pop(resident).finding = finding
        if not unread:
            finished.set()

    for resident in unread:
        lane.submit(partial(_look_at, resident, identity), partial(found, resident))
    before, now = None, asyncio.get_running_loop().time
    deadline = max(deadline, now() + patience)
    while unread and len(unread) != before and now() < deadline:
        before = len(unread)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(min(now() + patience, deadline)):
                await finished.wait()


def _look_at(resident: Resident, identity: Identity) -> Finding:
    cgroup = resident.cgroup
    assert cgroup
    reading = Reading(cgroup.cpus(), cgroup.mems())
    lifted = own = False
    with suppress(OSError):
        own = bool(identity.pid) and cgroup.holds_process(identity.pid)
        if _has_liftable_quota(resident):
            quota = cgroup.quota()
            lifted = quota is not None and not quota.limit
    return Finding(reading, lifted, own)


def _has_liftable_quota(resident: Resident) -> bool:
    return bool(resident.stored.quota) and resident.container.pod.qos is Qos.GUARANTEED


def settle(arrival: Arrival, identity: Identity) -> None:
    """Put the message's state and the survey's finding into the resident."""
    resident, finding = arrival.resident, arrival.finding
    if arrival.message.state != nri.CONTAINER_CREATED:
        if arrival.known and not resident.started:
            resident.cpus.doubt(resident.stored.cpus)
            resident.mems.doubt(resident.stored.mems)
        resident.started = resident.running = True
        resident.dormant = False
    resident.own |= resident.id in identity.ids
    if isinstance(finding, Finding):
        resident.cpus.learn(finding.reading.cpus)
        resident.mems.learn(finding.reading.mems)
        resident.own |= finding.own
    elif isinstance(finding, Absent | NoController):
        resident.detour = (finding.strerror or "") if resident.started else ""


def doubt_the_unread(arrivals: Sequence[Arrival]) -> None:
    """The stored cpuset was the best guess to place them by, but they may be on any CPU."""
    for arrival in arrivals:
        if arrival.unread:
            arrival.resident.cpus.doubt(EVERY)
            arrival.resident.mems.sure = False
