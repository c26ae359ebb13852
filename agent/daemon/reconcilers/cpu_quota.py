"""Lifts the CFS quota of unthrottled containers and of their pods, and puts it back.

Only cpu.max is written. The runtime's spec keeps a container's original, whatever becomes of the agent.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import structlog

from agent.daemon.containers.container import Resident
from agent.daemon.reconcilers.retry import describe_error
from agent.daemon.system.workers import Lanes
from agent.status.metrics import Metrics
from cgroups.cgroup import Cgroup, Quota
from cgroups.errors import Absent
from cgroups.paths import Parts

log = structlog.get_logger()


@dataclass(slots=True, eq=False)
class _Ration:
    """A cpu.max that is lifted, or has yet to be put back."""

    cgroup: Cgroup
    original: Quota | None = None
    lifted_for: set[str] = field(default_factory=set)
    """The ids of the containers that need it lifted."""
    working: bool = False
    again: bool = False
    failure: str = ""


class Quotas:
    def __init__(self, lanes: Lanes, metrics: Metrics, progressed: Callable[[], None]) -> None:
        self.paused = True
        self.on_change: Callable[[], None] = lambda: None
        """Called when `originals` may differ."""
        self._lanes = lanes
        self._metrics = metrics
        self._progressed = progressed
        self._rations: dict[Parts, _Ration] = {}
        self._lifted: set[str] = set()
        self._sweeping = False

    def consider(self, resident: Resident) -> None:
        """Call after any change to what it wants."""
        lift = resident.want.unthrottled and resident.started and resident.writable
        if lift == (resident.id in self._lifted) or not resident.cgroup:
            return
        (self._lifted.add if lift else self._lifted.discard)(resident.id)
        for cgroup in _levels(resident):
            ration = self._ration(cgroup)
            if cgroup is resident.cgroup:
                ration.original = resident.stored.quota or ration.original
            (ration.lifted_for.add if lift else ration.lifted_for.discard)(resident.id)
            self._align(ration)

    def remember(self, cgroup: Cgroup, original: Quota) -> None:
        """An earlier agent may have lifted this. It is put back at the next check, unless it is needed."""
        ration = self._ration(cgroup)
        ration.original = ration.original or original

    def adopt(self, resident: Resident, pod_quota: Quota | None) -> None:
        """Take over a container that has no limit in its cgroup, though the runtime gave it one."""
        for cgroup in _levels(resident):
            if original := resident.stored.quota if cgroup is resident.cgroup else pod_quota:
                self.remember(cgroup, original)

    def resized(self, resident: Resident) -> None:
        """The runtime and the kubelet write new quotas over ours."""
        for cgroup in _levels(resident):
            if ration := self._rations.get(cgroup.parts):
                if cgroup is resident.cgroup:
                    ration.original = resident.stored.quota
                self._align(ration)

    def check_all(self) -> None:
        for ration in list(self._rations.values()):
            self._align(ration)

    def sweep(self) -> None:
        """Glance at them behind the cpusets, on the same thread: two would spend longer trading the GIL."""
        if self._sweeping:
            # The last glance has stalled, and these go round whichever cgroup stalls it.
            self.check_all()
        elif self._rations and not self.paused:
            self._sweeping = True
            self._lanes.readings.submit(partial(_suspects, list(self._rations.values())), self._swept)

    def _swept(self, suspects: list[_Ration] | Exception) -> None:
        self._sweeping = False
        if isinstance(suspects, Exception):
            raise suspects
        for ration in suspects:
            if self._rations.get(ration.cgroup.parts) is ration:
                self._align(ration)

    def originals(self) -> Mapping[Parts, Quota]:
        return {parts: ration.original for parts, ration in self._rations.items() if ration.original}

    def is_working_on(self, resident: Resident) -> bool:
        return any(ration.working for ration in self._rations_of(resident))

    def is_idle(self) -> bool:
        return all(ration.lifted_for and not ration.working for ration in self._rations.values())

    def failures(self, resident: Resident) -> list[str]:
        return [ration.failure for ration in self._rations_of(resident) if ration.failure]

    def _rations_of(self, resident: Resident) -> list[_Ration]:
        parts = resident.cgroup.parts if resident.cgroup else ()
        return [self._rations[key] for key in (parts, parts[:-1]) if key in self._rations]

    def _ration(self, cgroup: Cgroup) -> _Ration:
        return self._rations.setdefault(cgroup.parts, _Ration(cgroup))

    def _align(self, ration: _Ration) -> None:
        ration.again = ration.working
        if not (ration.working or self.paused):
            ration.working = True
            lift = bool(ration.lifted_for)
            # What a lift finds is noted before it writes, in case the write half succeeds.
            found: list[Quota] = []
            work = (
                partial(_lift, ration.cgroup, found)
                if lift
                else partial(_restore, ration.cgroup, ration.original)
            )
            self._lanes.cpus.submit(work, partial(self._aligned, ration, lift, found))

    def _aligned(self, ration: _Ration, lifted: bool, found: list[Quota], result: Exception | None) -> None:
        ration.working = False
        if found:
            ration.original = found[0]
            self.on_change()
        failed = result is not None and not isinstance(result, Absent)
        self._note(ration, result if failed else None)
        if ration.again or lifted != bool(ration.lifted_for):
            self._align(ration)
        elif not (lifted or failed):
            del self._rations[ration.cgroup.parts]
            self.on_change()
        self._progressed()

    def _note(self, ration: _Ration, error: Exception | None) -> None:
        failure = ""
        if error:
            self._metrics.count_write_failures()
            failure = f"cpu.max of {ration.cgroup.parts[-1]} could not be written ({describe_error(error)})"
            if not ration.failure:
                log.warning(failure)
        ration.failure = failure


def _levels(resident: Resident) -> list[Cgroup]:
    """Return its cgroup and its pod's. A parent that is not one pod's, such as kubepods, is left out."""
    cgroup = resident.cgroup
    if cgroup is None:
        return []
    parent = cgroup.parts[-2].replace("_", "-") if len(cgroup.parts) > 1 else ""
    is_pods = resident.container.pod.uid.replace("_", "-") in parent or "pod" in parent.replace(
        "kubepods", ""
    )
    return [cgroup, cgroup.parent()] if parent and is_pods else [cgroup]


def _suspects(rations: list[_Ration]) -> list[_Ration]:
    return [ration for ration in rations if not _is_still_lifted(ration)]


def _is_still_lifted(ration: _Ration) -> bool:
    if ration.failure or not ration.lifted_for:
        return False
    try:
        quota = ration.cgroup.quota()
    except OSError:
        return False
    return not (quota and quota.limit)


def _lift(cgroup: Cgroup, found: list[Quota]) -> None:
    quota = cgroup.quota()
    if quota and quota.limit:
        found.append(quota)
        cgroup.set_quota(Quota(None, quota.period))


def _restore(cgroup: Cgroup, original: Quota | None) -> None:
    quota = cgroup.quota()
    if original and quota and not quota.limit:
        cgroup.set_quota(original)
