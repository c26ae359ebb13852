"""Lifts the CFS quota of unthrottled containers and of their pods, and puts it back.

Only cpu.max is written. The runtime's spec keeps a container's original, even if the agent dies.
So, unlike a setting of the node, a quota may be lifted before its original is in the record.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import msgspec
import structlog

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.containers.registry import PodEntry
from agent.daemon.reconcilers.base import UNREAD, Change, NodeConfig, Progress, Reconciler, Services
from agent.daemon.system.jobs import Job, Jobs
from agent.text import describe_error
from cgroups.cgroup import Cgroup, Quota
from cgroups.errors import Absent
from cgroups.paths import Parts, locate

log = structlog.get_logger()


@dataclass(slots=True, eq=False)
class _LiftedQuota:
    """A cpu.max that is lifted, or has yet to be put back."""

    cgroup: Cgroup
    original: Quota | None = None
    lifted_for: set[str] = field(default_factory=set)
    """The ids of the containers that need it lifted."""
    failure: str = ""


class QuotaReconciler(Reconciler):
    name = "quotas"
    subject = "a pod's quota"

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._paused = True
        self._quotas: dict[Parts, _LiftedQuota] = {}
        self._jobs: Jobs[_LiftedQuota] = Jobs(services.queues.cpus, services.clock, self._plan)
        self._lifted: set[str] = set()
        self._checking = False
        self._restored: dict[str, tuple[int, int]] | None = None
        """The last agent's originals. They wait for Synchronize, which says which must stay lifted."""

    def restore(self, saved: Mapping[str, object]) -> None:
        self._restored = msgspec.convert(saved, dict[str, tuple[int, int]])

    def save(self) -> Mapping[str, object]:
        """Return the limit and the period of each cgroup, by its path."""
        if self._restored is not None:
            return self._restored
        return {
            "/" + "/".join(parts): (each.original.limit or 0, each.original.period)
            for parts, each in self._quotas.items()
            if each.original
        }

    def configure(self, config: NodeConfig) -> None:
        self._paused = not config.mode.changes_containers

    def container_changed(self, container: TrackedContainer, change: Change) -> None:
        if change is Change.RESIZED:
            self._resized(container)
        elif change is Change.RUNNING and container.id in self._lifted:
            for lifted_quota in self._quotas_of(container):
                self._watch(lifted_quota)
        self.consider(container)

    def consider(self, container: TrackedContainer) -> None:
        """Lift its quota, or put it back, if the need for that has changed."""
        # Only a cpuset that holds may replace the quota.
        confined = container.writable and not container.escapes_cpuset
        lift = container.desired.unthrottled and container.started and confined
        if lift == (container.id in self._lifted) or not container.cgroup:
            return
        (self._lifted.add if lift else self._lifted.discard)(container.id)
        for cgroup in _levels(container):
            lifted_quota = self._quota_of(cgroup)
            if cgroup is container.cgroup:
                lifted_quota.original = container.stored.quota or lifted_quota.original
            (lifted_quota.lifted_for.add if lift else lifted_quota.lifted_for.discard)(container.id)
            if container.running or not lift:
                self._watch(lifted_quota)
            self._jobs.request(lifted_quota)

    def read_existing(self, container: TrackedContainer) -> bool:
        """Return whether its cgroup has no limit, although the runtime gave it one."""
        quota = container.cgroup.quota() if container.cgroup and self._is_liftable(container) else None
        return quota is not None and not quota.limit

    def _is_liftable(self, container: TrackedContainer) -> bool:
        return bool(container.stored.quota) and self._services.registry.may_hold_cpus(container)

    def adopt(self, found: Mapping[TrackedContainer, object]) -> None:
        for path, original in (self._restored or {}).items():
            self._remember(Cgroup(self._services.tree, locate(path)), Quota(*original))
        self._restored = None
        for container, lifted in found.items():
            if not container.gone and (self._is_liftable(container) if lifted is UNREAD else lifted):
                pod_quota = _likely_quota(self._services.registry.pod_of(container))
                for cgroup in _levels(container):
                    self._remember(
                        cgroup, container.stored.quota if cgroup is container.cgroup else pod_quota
                    )

    def synchronized(self) -> None:
        # Some starts may have finished unseen.
        for lifted_quota in self._quotas.values():
            self._watch(lifted_quota)
        self._align_all()

    def check_drift(self) -> None:
        """The reads share the thread of the cpusets' reads: two threads would compete for the GIL."""
        if self._checking:
            # The previous check is still blocked on some cgroup, so check each one separately.
            self._align_all()
        elif self._quotas and not self._paused:
            self._checking = True
            work = partial(_find_drifted, list(self._quotas.values()))
            self._services.queues.readings.submit(work, self._checked)

    def blocks_start(self, container: TrackedContainer) -> str:
        if container.held_cpus and any(map(self._jobs.is_busy, self._quotas_of(container))):
            return "its quota to be lifted"
        return ""

    def warnings(self, container: TrackedContainer | None) -> list[str]:
        return [each.failure for each in self._quotas_of(container) if each.failure] if container else []

    def is_pending(self, container: TrackedContainer) -> bool:
        return any(each.failure for each in self._quotas_of(container))

    def progress(self) -> Progress:
        if not self._jobs.is_idle():
            return Progress.WRITING
        return Progress.DONE if all(each.lifted_for for each in self._quotas.values()) else Progress.WAITING

    def _remember(self, cgroup: Cgroup, original: Quota | None) -> None:
        """An earlier agent may have lifted this. It is put back at the next check, unless it is needed."""
        if original:
            lifted_quota = self._quota_of(cgroup)
            lifted_quota.original = lifted_quota.original or original

    def _watch(self, lifted_quota: _LiftedQuota) -> None:
        """systemd may write the original back at any time."""
        parts, watches = lifted_quota.cgroup.parts, self._services.watches
        if not lifted_quota.lifted_for:
            watches.forget(parts, "cpu.max")
        elif self._services.tree.belongs_to_systemd(parts):
            watches.watch(parts, "cpu.max", partial(self._written, lifted_quota))

    def _written(self, lifted_quota: _LiftedQuota) -> None:
        # The agent's own attempts count as writes too, so one that fails would be repeated with no pause.
        if not lifted_quota.failure:
            self._jobs.request(lifted_quota)

    def _resized(self, container: TrackedContainer) -> None:
        """The runtime and the kubelet write new quotas over ours."""
        for cgroup in _levels(container):
            if lifted_quota := self._quotas.get(cgroup.parts):
                if cgroup is container.cgroup:
                    lifted_quota.original = container.stored.quota
                self._jobs.request(lifted_quota)

    def _align_all(self) -> None:
        for lifted_quota in list(self._quotas.values()):
            self._jobs.request(lifted_quota)

    def _checked(self, drifted: list[_LiftedQuota] | Exception) -> None:
        self._checking = False
        if isinstance(drifted, Exception):
            raise drifted
        for lifted_quota in drifted:
            if self._quotas.get(lifted_quota.cgroup.parts) is lifted_quota:
                self._jobs.request(lifted_quota)

    def _quotas_of(self, container: TrackedContainer) -> list[_LiftedQuota]:
        parts = container.cgroup.parts if container.cgroup else ()
        return [self._quotas[key] for key in (parts, parts[:-1]) if key in self._quotas]

    def _quota_of(self, cgroup: Cgroup) -> _LiftedQuota:
        return self._quotas.setdefault(cgroup.parts, _LiftedQuota(cgroup))

    def _plan(self, lifted_quota: _LiftedQuota) -> Job[None] | None:
        if self._paused:
            return None
        lift = bool(lifted_quota.lifted_for)
        # The original is noted before the write, in case only a part of the write succeeds.
        found: list[Quota] = []
        if lift:
            work = partial(_lift, lifted_quota.cgroup, found)
        else:
            work = partial(_restore, lifted_quota.cgroup, lifted_quota.original)
        return Job(work, partial(self._aligned, lifted_quota, lift, found))

    def _aligned(
        self, lifted_quota: _LiftedQuota, lifted: bool, found: list[Quota], error: Exception | None
    ) -> None:
        if found:
            lifted_quota.original = found[0]
            self._services.save_soon()
        self._note(lifted_quota, error)
        if not (lifted or error or self._jobs.is_busy(lifted_quota)):
            del self._quotas[lifted_quota.cgroup.parts]
            self._services.save_soon()
        self._services.progressed()

    def _note(self, lifted_quota: _LiftedQuota, error: Exception | None) -> None:
        failure = ""
        if error:
            self._services.metrics.count_write_failures()
            failure = (
                f"cpu.max of {lifted_quota.cgroup.parts[-1]} could not be written ({describe_error(error)})"
            )
            if not lifted_quota.failure:
                log.warning(failure)
        lifted_quota.failure = failure


def _levels(container: TrackedContainer) -> list[Cgroup]:
    return [cgroup for cgroup in (container.cgroup, container.pod_cgroup()) if cgroup]


def _find_drifted(lifted_quotas: list[_LiftedQuota]) -> list[_LiftedQuota]:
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
    with suppress(Absent):
        quota = cgroup.quota()
        if quota and quota.limit:
            found.append(quota)
            cgroup.set_quota(Quota(None, quota.period))


def _restore(cgroup: Cgroup, original: Quota | None) -> None:
    with suppress(Absent):
        quota = cgroup.quota()
        if original and quota and not quota.limit:
            cgroup.set_quota(original)


def _likely_quota(pod: PodEntry) -> Quota | None:
    """Work out the pod's own quota as the kubelet does, in case the record is lost."""
    quotas = [member.stored.quota for member in pod.members.values() if member.stored.quota]
    if not (pod.created_quota and quotas):
        return None
    now = sum(quota.limit or 0 for quota in quotas)
    return Quota(max(pod.created_quota, now) + pod.overhead_quota, quotas[0].period)
