"""The pods and containers on the node, as the runtime has described them."""

import re
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

from agent.config.model import Settings
from agent.daemon.containers.container import EVERY, CpusetFileState, RuntimeSpec, TrackedContainer
from agent.demand.demand import Demand, demand_of
from agent.demand.shared_demands import SharedDemands
from agent.demand.trust import is_trusted
from agent.devices.query import NO_HINTS, Hints
from agent.text import quoted
from agent.workload.from_nri import PodReading, read_container, read_pod
from agent.workload.model import Container, PodInfo, Qos, Resources
from cgroups.cgroup import DEFAULT_PERIOD, Cgroup, Quota
from cgroups.errors import PathError
from cgroups.files import Tree
from cgroups.paths import locate
from nri_proto.generated import nri_pb2 as nri
from nri_proto.watchdog import Overrun
from topology.cpuset import CpuSet, ListSyntaxError, NodeSet, parse_list
from topology.machine import Machine

EMPTY_POD_SECONDS = 600.0
"""A restarted runtime never reports the end of older pods. The kubelet retries within five minutes."""
REMEMBERED_ENDS = 1024
# Such a runtime keeps its containers in a sandbox, where the host's cgroups do not limit them one by one.
_SANDBOXED = re.compile("kata|runsc|gvisor|firecracker", re.IGNORECASE)


@dataclass(slots=True, eq=False)
class PodEntry:
    reading: PodReading
    handler: str
    created_quota: int
    """Its containers' quotas at its creation, in microseconds; 0 if it has none."""
    overhead_quota: int
    touched_at: float = 0.0
    hugepages: tuple[tuple[int, int], ...] | None = None
    """The limits in its cgroup, by page size. None if they were not read, or there are none."""
    members: dict[str, TrackedContainer] = field(default_factory=dict)
    ended: dict[str, Container] = field(default_factory=dict)
    """The last container of each name that has ended. The engine may keep its place for a restart."""

    @property
    def sandboxed(self) -> bool:
        return bool(_SANDBOXED.search(self.handler))


class ContainerRegistry:
    def __init__(self, tree: Tree, faulted: Callable[[str, Exception], None]) -> None:
        self.containers: dict[str, TrackedContainer] = {}
        self.pods: dict[str, PodEntry] = {}
        self.page_sizes: tuple[int, ...] = ()
        """The sizes of huge pages for which the machine has a pool."""
        self._settings = Settings()
        self._demands = SharedDemands(self._settings)
        self.under_crio = False
        self._machine_memory = 0
        self._tree = tree
        self._faulted = faulted
        self._sandboxes: dict[str, set[str]] = {}
        """The ids of each pod's sandboxes, by its uid."""
        self._ended: OrderedDict[str, None] = OrderedDict()

    def configure(self, machine: Machine, settings: Settings) -> None:
        if settings is not self._settings:
            self._settings, self._demands = settings, SharedDemands(settings)
            _forget_demands(self.containers.values())
        self._machine_memory = sum(node.size or 0 for node in machine.nodes.values())
        sizes = {size for node in machine.nodes.values() for size, pool in node.hugepages.items() if pool}
        self.page_sizes = tuple(sorted(sizes))

    def enter_pod(self, sandbox: nri.PodSandbox, info: PodInfo, now: float) -> PodEntry:
        entry = self.pods.get(sandbox.id)
        if entry is None:
            entry = self.pods[sandbox.id] = PodEntry(
                reading=self._read_pod(sandbox, info),
                handler=sandbox.runtime_handler,
                created_quota=max(sandbox.linux.pod_resources.cpu.quota.value, 0),
                overhead_quota=max(sandbox.linux.pod_overhead.cpu.quota.value, 0),
            )
            self._sandboxes.setdefault(entry.reading.pod.uid, set()).add(sandbox.id)
        _set_pod_info(entry, info)
        entry.touched_at = now
        return entry

    def set_pod_info(self, uid: str, info: PodInfo) -> None:
        for entry in self.entries_of(uid):
            _set_pod_info(entry, info)

    def entries_of(self, uid: str) -> list[PodEntry]:
        return [self.pods[pod_id] for pod_id in sorted(self._sandboxes.get(uid, ()))]

    def drop_pod(self, entry: PodEntry) -> None:
        pod = entry.reading.pod
        del self.pods[pod.id]
        self._sandboxes[pod.uid].remove(pod.id)
        if not self._sandboxes[pod.uid]:
            del self._sandboxes[pod.uid]

    def abandoned_pods(self, now: float) -> list[PodEntry]:
        before = now - EMPTY_POD_SECONDS
        return [entry for entry in self.pods.values() if not entry.members and entry.touched_at < before]

    def read(self, entry: PodEntry, message: nri.Container) -> TrackedContainer:
        """Return a new container. It is not in the registry until `add`."""
        spec = self._read_spec(message, entry.reading)
        stored = _stored(message)
        cpus, mems = CpusetFileState(stored.cpus or EVERY), CpusetFileState(stored.mems or EVERY)
        cgroup, trouble = self._find_cgroup(entry, message)
        return TrackedContainer(spec.id, spec, stored, cgroup, trouble, hints=NO_HINTS, cpus=cpus, mems=mems)

    def reread(self, container: TrackedContainer, message: nri.Container) -> None:
        self.expect(container, message)
        container.stored = _stored(message)

    def expect(self, container: TrackedContainer, message: nri.Container) -> None:
        """Take a description that the runtime has not stored yet."""
        container.spec = self._read_spec(message, self.pod_of(container).reading)
        container.demand = None

    def add(self, container: TrackedContainer) -> None:
        self.containers[container.id] = self.pod_of(container).members[container.id] = container
        self._ended.pop(container.id, None)

    def remove(self, container: TrackedContainer, now: float, ended: bool) -> None:
        entry = self.pod_of(container)
        del self.containers[container.id], entry.members[container.id]
        entry.touched_at = now
        container.gone = True
        if ended:
            entry.ended[container.spec.name] = self.describe(container)
            self.note_ended(container.id)

    def set_hints(self, container: TrackedContainer, hints: Hints) -> None:
        if hints is not container.hints:
            container.hints, container.demand = hints, None

    def lacks_hugepages(self, container: TrackedContainer) -> bool:
        """Whether its huge pages matter on this machine, and only its pod's cgroup can tell them."""
        return bool(self.page_sizes) and not self.describe(container).as_specified().hugepages_known

    def has_hugepages(self, container: TrackedContainer) -> bool:
        return bool(self.describe(container).as_specified().resources.hugepages)

    def set_hugepages(self, entry: PodEntry, limits: Mapping[int, int]) -> None:
        entry.hugepages = tuple((size, limit) for size, limit in sorted(limits.items()) if limit)
        _forget_demands(entry.members.values())

    def note_found_pages(self, container: TrackedContainer, pages: Mapping[int, int] | None) -> None:
        container.found_pages = pages

    def note_runtime(self, name: str) -> None:
        self.under_crio = name.lower() == "cri-o"
        _forget_demands(self.containers.values())

    def note_own(self, container: TrackedContainer) -> None:
        container.own, container.demand = True, None

    def note_started(self, container: TrackedContainer) -> None:
        container.started = True

    def note_running(self, container: TrackedContainer) -> None:
        container.started = container.running = True

    def note_stored(self, container: TrackedContainer, cpus: CpuSet, mems: NodeSet) -> None:
        """A reply puts these sets in the runtime's spec. An empty set changes nothing."""
        stored = container.stored
        container.stored = RuntimeSpec(cpus or stored.cpus, mems or stored.mems, stored.quota)

    def note_ended(self, container_id: str) -> None:
        self._ended[container_id] = None
        if len(self._ended) > REMEMBERED_ENDS:
            self._ended.popitem(last=False)

    def has_ended(self, container_id: str) -> bool:
        return container_id in self._ended

    def pod_of(self, container: TrackedContainer) -> PodEntry:
        return self.pods[container.spec.pod.id]

    def others_in_pod(self, container: TrackedContainer) -> Iterable[TrackedContainer]:
        """Return the other containers of its pod, including those in earlier sandboxes."""
        for entry in self.entries_of(container.spec.pod.uid):
            yield from (other for other in entry.members.values() if other is not container)

    def describe(self, container: TrackedContainer) -> Container:
        """Return it as the engine should see it now."""
        spec, hints, entry = container.spec, container.hints, self.pod_of(container)
        pod = entry.reading.pod
        if not pod.qos_known:
            pod = replace(pod, qos=spec.pod.qos)
        if entry.hugepages is not None and not replace(spec, pod=pod).as_specified().hugepages_known:
            # The limit is the whole pod's, and any of its containers may use all of it.
            resources = replace(spec.resources, hugepages=entry.hugepages)
            spec = replace(spec, resources=resources, hugepages_known=True)
        if container.own:
            # The agent runs on the reserved CPUs, so it must not be granted others.
            return replace(spec, pod=pod, resources=Resources())
        spec = spec if pod is spec.pod else replace(spec, pod=pod)
        return spec if hints is NO_HINTS or hints == NO_HINTS else hints.added_to(spec)

    def demand(self, container: TrackedContainer) -> Demand:
        """Return what it is due. Replies need that for few containers, so it is worked out at first use."""
        if container.demand is None:
            spec = self.describe(container).as_specified()
            container.demand = self._demands.of(spec, runs_shared=False, under_crio=self.under_crio)
        return container.demand

    def may_hold_cpus(self, container: TrackedContainer) -> bool:
        """Any container of a Guaranteed pod may be resized to whole CPUs.

        A worker thread may ask, so nothing is kept.
        """
        spec = container.spec
        if spec.pod.qos is Qos.GUARANTEED:
            return True
        if spec.resources.cpu_request < 1000:
            return False
        demand = container.demand or demand_of(self.describe(container).as_specified(), self._settings)
        return bool(demand.exclusive)

    def _read_spec(self, message: nri.Container, reading: PodReading) -> Container:
        trusted = is_trusted(reading.pod.namespace, self._settings)
        return read_container(message, reading, self._machine_memory, trusted=trusted)

    def _read_pod(self, sandbox: nri.PodSandbox, info: PodInfo) -> PodReading:
        try:
            return read_pod(sandbox, info)
        except Overrun:
            # The reading is kept for the pod's life, and the next event may have more time.
            raise
        except Exception as error:
            self._faulted("reading a pod's annotations", error)
            return read_pod(sandbox, info, after_fault=True)

    def _find_cgroup(self, entry: PodEntry, message: nri.Container) -> tuple[Cgroup | None, str]:
        if entry.sandboxed:
            return None, f"it runs in a sandbox of the handler {quoted(entry.handler)}"
        if self._tree.lack:
            return None, ""
        try:
            return Cgroup(self._tree, locate(message.linux.cgroups_path)), ""
        except PathError as error:
            return None, str(error)


def _set_pod_info(entry: PodEntry, info: PodInfo) -> None:
    known = entry.reading.pod.info
    if known is not info and known != info:
        entry.reading = replace(entry.reading, pod=replace(entry.reading.pod, info=info))
        _forget_demands(entry.members.values())


def _forget_demands(containers: Iterable[TrackedContainer]) -> None:
    for container in containers:
        container.demand = None


def _stored(message: nri.Container) -> RuntimeSpec:
    cpu = message.linux.resources.cpu
    return _runtime_spec(cpu.cpus, cpu.mems, cpu.quota.value, cpu.period.value)


@lru_cache(maxsize=128)
def _runtime_spec(cpus: str, mems: str, limit: int, period: int) -> RuntimeSpec:
    quota = Quota(limit, period or DEFAULT_PERIOD) if limit > 0 else None
    return RuntimeSpec(_parse_set(cpus), _parse_set(mems), quota)


def _parse_set(text: str) -> int:
    try:
        return parse_list(text) if text else 0
    except ListSyntaxError:
        return 0
