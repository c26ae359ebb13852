"""Lifts the CFS quota of unthrottled containers and of their pods, and puts it back.

Only cpu.max is written. The runtime's spec keeps a container's original, whatever becomes of the agent.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import structlog

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.reconcilers.retry import describe_error
from agent.daemon.system.workers import WorkQueues
from agent.status.metrics import Metrics
from cgroups.cgroup import Cgroup, Quota
from cgroups.errors import Absent
from cgroups.paths import Parts

log = structlog.get_logger()


@dataclass(slots=True, eq=False)
class _LiftedQuota:
    """A cpu.max that is lifted, or has yet to be put back."""

    cgroup: Cgroup
    original: Quota | None = None
    lifted_for: set[str] = field(default_factory=set)
    """The ids of the containers that need it lifted."""
    working: bool = False
    again: bool = False
    failure: str = ""


class QuotaReconciler:
    def __init__(self, queues: WorkQueues, metrics: Metrics, progressed: Callable[[], None]) -> None:
        self.paused = True
        self.on_change: Callable[[], None] = lambda: None
        """Called when `originals` may differ."""
        self._queues = queues
        self._metrics = metrics
        self._progressed = progressed
        self._quotas: dict[Parts, _LiftedQuota] = {}
        self._lifted: set[str] = set()
        self._sweeping = False

    def consider(self, container: TrackedContainer) -> None:
        """Call after any change to what it wants."""
        lift = container.desired.unthrottled and container.started and container.writable
        if lift == (container.id in self._lifted) or not container.cgroup:
            return
        (self._lifted.add if lift else self._lifted.discard)(container.id)
        for cgroup in _levels(container):
            lifted_quota = self._quota_of(cgroup)
            if cgroup is container.cgroup:
                lifted_quota.original = container.stored.quota or lifted_quota.original
            (lifted_quota.lifted_for.add if lift else lifted_quota.lifted_for.discard)(container.id)
            self._align(lifted_quota)

    def remember(self, cgroup: Cgroup, original: Quota) -> None:
        """An earlier agent may have lifted this. It is put back at the next check, unless it is needed."""
        lifted_quota = self._quota_of(cgroup)
        lifted_quota.original = lifted_quota.original or original

    def adopt(self, container: TrackedContainer, pod_quota: Quota | None) -> None:
        """Take over a container that has no limit in its cgroup, though the runtime gave it one."""
        for cgroup in _levels(container):
            if original := container.stored.quota if cgroup is container.cgroup else pod_quota:
                self.remember(cgroup, original)

    def resized(self, container: TrackedContainer) -> None:
        """The runtime and the kubelet write new quotas over ours."""
        for cgroup in _levels(container):
            if lifted_quota := self._quotas.get(cgroup.parts):
                if cgroup is container.cgroup:
                    lifted_quota.original = container.stored.quota
                self._align(lifted_quota)

    def check_all(self) -> None:
        for lifted_quota in list(self._quotas.values()):
            self._align(lifted_quota)

    def sweep(self) -> None:
        """Glance at them behind the cpusets, on the same thread: two would spend longer trading the GIL."""
        if self._sweeping:
            # The last glance has stalled, and these go round whichever cgroup stalls it.
            self.check_all()
        elif self._quotas and not self.paused:
            self._sweeping = True
            self._queues.readings.submit(partial(_suspects, list(self._quotas.values())), self._swept)

    def _swept(self, suspects: list[_LiftedQuota] | Exception) -> None:
        self._sweeping = False
        if isinstance(suspects, Exception):
            raise suspects
        for lifted_quota in suspects:
            if self._quotas.get(lifted_quota.cgroup.parts) is lifted_quota:
                self._align(lifted_quota)

    def originals(self) -> Mapping[Parts, Quota]:
        return {
            parts: lifted_quota.original
            for parts, lifted_quota in self._quotas.items()
            if lifted_quota.original
        }

    def is_working_on(self, container: TrackedContainer) -> bool:
        return any(lifted_quota.working for lifted_quota in self._quotas_of(container))

    def is_idle(self) -> bool:
        return all(
            lifted_quota.lifted_for and not lifted_quota.working for lifted_quota in self._quotas.values()
        )

    def failures(self, container: TrackedContainer) -> list[str]:
        return [lifted_quota.failure for lifted_quota in self._quotas_of(container) if lifted_quota.failure]

    def _quotas_of(self, container: TrackedContainer) -> list[_LiftedQuota]:
        parts = container.cgroup.parts if container.cgroup else ()
        return [self._quotas[key] for key in (parts, parts[:-1]) if key in self._quotas]

    def _quota_of(self, cgroup: Cgroup) -> _LiftedQuota:
        return self._quotas.setdefault(cgroup.parts, _LiftedQuota(cgroup))

    def _align(self, lifted_quota: _LiftedQuota) -> None:
        lifted_quota.again = lifted_quota.working
        if not (lifted_quota.working or self.paused):
            lifted_quota.working = True
            lift = bool(lifted_quota.lifted_for)
            # What a lift finds is noted before it writes, in case the write half succeeds.
            found: list[Quota] = []
            work = (
                partial(_lift, lifted_quota.cgroup, found)
                if lift
                else partial(_restore, lifted_quota.cgroup, lifted_quota.original)
            )
            self._queues.cpus.submit(work, partial(self._aligned, lifted_quota, lift, found))

    def _aligned(
        self, lifted_quota: _LiftedQuota, lifted: bool, found: list[Quota], result: Exception | None
    ) -> None:
        lifted_quota.working = False
        if found:
            lifted_quota.original = found[0]
            self.on_change()
        failed = result is not None and not isinstance(result, Absent)
        self._note(lifted_quota, result if failed else None)
        if lifted_quota.again or lifted != bool(lifted_quota.lifted_for):
            self._align(lifted_quota)
        elif not (lifted or failed):
            del self._quotas[lifted_quota.cgroup.parts]
            self.on_change()
        self._progressed()

    def _note(self, lifted_quota: _LiftedQuota, error: Exception | None) -> None:
        failure = ""
        if error:
            self._metrics.count_write_failures()
            failure = (
                f"cpu.max of {lifted_quota.cgroup.parts[-1]} could not be written ({describe_error(error)})"
            )
            if not lifted_quota.failure:
                log.warning(failure)
        lifted_quota.failure = failure


def _levels(container: TrackedContainer) -> list[Cgroup]:
    """Return its cgroup and its pod's. A parent that is not one pod's, such as kubepods, is left out."""
    cgroup = container.cgroup
    if cgroup is None:
        return []
    parent = cgroup.parts[-2].replace("_", "-") if len(cgroup.parts) > 1 else ""
    is_pods = container.spec.pod.uid.replace("_", "-") in parent or "pod" in parent.replace("kubepods", "")
    return [cgroup, cgroup.parent()] if parent and is_pods else [cgroup]


def _suspects(lifted_quotas: list[_LiftedQuota]) -> list[_LiftedQuota]:
    return [lifted_quota for lifted_quota in lifted_quotas if not _is_still_lifted(lifted_quota)]


def _is_still_lifted(lifted_quota: _LiftedQuota) -> bool:
    if lifted_quota.failure or not lifted_quota.lifted_for:
        return False
    try:
        quota = lifted_quota.cgroup.quota()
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
