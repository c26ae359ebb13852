"""The pods and containers on the node, as the runtime has described them."""

import re
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from agent.daemon.containers.container import EVERY, Holding, Resident, Stored
from agent.text import quoted
from agent.workload.from_nri import PodReading, read_container, read_pod
from agent.workload.model import Container, Resources, Standing
from cgroups.cgroup import DEFAULT_PERIOD, Cgroup, Quota
from cgroups.errors import PathError
from cgroups.files import Tree
from cgroups.paths import locate
from nri_proto.generated import nri_pb2 as nri
from nri_proto.watchdog import Overrun
from topology.cpuset import ListSyntaxError, parse_list

EMPTY_POD_SECONDS = 600.0
"""A restarted runtime never reports the end of older pods. The kubelet retries within five minutes."""
REMEMBERED_ENDS = 1024
# Such a runtime keeps its containers in a sandbox, where the host's cgroups do not bind them one by one.
_SANDBOXED = re.compile("kata|runsc|gvisor|firecracker", re.IGNORECASE)


@dataclass(slots=True, eq=False)
class PodEntry:
    reading: PodReading
    handler: str
    created_quota: int
    """Its containers' quotas at its creation, in microseconds; 0 if it has none."""
    overhead_quota: int
    touched_at: float = 0.0
    members: dict[str, Resident] = field(default_factory=dict)

    @property
    def sandboxed(self) -> bool:
        return bool(_SANDBOXED.search(self.handler))

    def likely_quota(self) -> Quota | None:
        """Work out the pod's own quota as the kubelet does, for when the record of it is lost."""
        quotas = [member.stored.quota for member in self.members.values() if member.stored.quota]
        if not (self.created_quota and quotas):
            return None
        now = sum(quota.limit or 0 for quota in quotas)
        return Quota(max(self.created_quota, now) + self.overhead_quota, quotas[0].period)


class Population:
    def __init__(self, tree: Tree, faulted: Callable[[str, Exception], None]) -> None:
        self.residents: dict[str, Resident] = {}
        self.pods: dict[str, PodEntry] = {}
        self.machine_memory = 0
        self._tree = tree
        self._faulted = faulted
        self._sandboxes: dict[str, set[str]] = {}
        """The ids of each pod's sandboxes, by its uid."""
        self._ended: OrderedDict[str, None] = OrderedDict()

    def enter_pod(self, sandbox: nri.PodSandbox, standing: Standing, now: float) -> PodEntry:
        entry = self.pods.get(sandbox.id)
        if entry is None:
            entry = self.pods[sandbox.id] = PodEntry(
                reading=self._read_pod(sandbox, standing),
                handler=sandbox.runtime_handler,
                created_quota=max(sandbox.linux.pod_resources.cpu.quota.value, 0),
                overhead_quota=max(sandbox.linux.pod_overhead.cpu.quota.value, 0),
            )
            self._sandboxes.setdefault(entry.reading.pod.uid, set()).add(sandbox.id)
        _set_standing(entry, standing)
        entry.touched_at = now
        return entry

    def set_standing(self, uid: str, standing: Standing) -> None:
        for entry in self.entries_of(uid):
            _set_standing(entry, standing)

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

    def read(self, entry: PodEntry, message: nri.Container) -> Resident:
        """Return a newcomer that is not yet one of the population."""
        container = read_container(message, entry.reading, self.machine_memory)
        stored = _stored(message)
        resident = Resident(message.id, container, stored, *self._find_cgroup(entry, message))
        resident.cpus, resident.mems = Holding(stored.cpus or EVERY), Holding(stored.mems or EVERY)
        return resident

    def reread(self, resident: Resident, message: nri.Container) -> None:
        resident.container = read_container(message, self.pod_of(resident).reading, self.machine_memory)
        resident.stored = _stored(message)

    def add(self, resident: Resident) -> None:
        self.residents[resident.id] = self.pod_of(resident).members[resident.id] = resident
        self._ended.pop(resident.id, None)

    def remove(self, resident: Resident, now: float) -> None:
        entry = self.pod_of(resident)
        del self.residents[resident.id], entry.members[resident.id]
        entry.touched_at = now

    def note_ended(self, container_id: str) -> None:
        self._ended[container_id] = None
        if len(self._ended) > REMEMBERED_ENDS:
            self._ended.popitem(last=False)

    def has_ended(self, container_id: str) -> bool:
        return container_id in self._ended

    def pod_of(self, resident: Resident) -> PodEntry:
        return self.pods[resident.container.pod.id]

    def mates_of(self, resident: Resident) -> Iterable[Resident]:
        """Those in its pod's earlier sandboxes too."""
        for entry in self.entries_of(resident.container.pod.uid):
            yield from (mate for mate in entry.members.values() if mate is not resident)

    def describe(self, resident: Resident) -> Container:
        """Return it as the engine should see it now."""
        container, hints = resident.container, resident.hints
        pod = self.pod_of(resident).reading.pod
        if resident.own:
            # The agent runs on the reserved CPUs, so it must not be granted others.
            return replace(container, pod=pod, resources=Resources())
        if pod is container.pod and not (hints.devices or hints.warnings):
            return container
        return replace(
            container, pod=pod, devices=hints.devices, warnings=container.warnings + hints.warnings
        )

    def _read_pod(self, sandbox: nri.PodSandbox, standing: Standing) -> PodReading:
        try:
            return read_pod(sandbox, standing)
        except Overrun:
            # The reading is kept for the pod's life, and the next event may have more time.
            raise
        except Exception as error:
            self._faulted("reading a pod's annotations", error)
            return read_pod(sandbox, standing, after_fault=True)

    def _find_cgroup(self, entry: PodEntry, message: nri.Container) -> tuple[Cgroup | None, str]:
        if entry.sandboxed:
            return None, f"it runs in a sandbox of the handler {quoted(entry.handler)}"
        if self._tree.lack:
            return None, ""
        try:
            return Cgroup(self._tree, locate(message.linux.cgroups_path)), ""
        except PathError as error:
            return None, str(error)


def _set_standing(entry: PodEntry, standing: Standing) -> None:
    if entry.reading.pod.standing != standing:
        entry.reading = replace(entry.reading, pod=replace(entry.reading.pod, standing=standing))


def _stored(message: nri.Container) -> Stored:
    cpu = message.linux.resources.cpu
    quota = Quota(cpu.quota.value, cpu.period.value or DEFAULT_PERIOD) if cpu.quota.value > 0 else None
    return Stored(_parse_set(cpu.cpus), _parse_set(cpu.mems), quota)


def _parse_set(text: str) -> int:
    try:
        return parse_list(text) if text else 0
    except ListSyntaxError:
        return 0
