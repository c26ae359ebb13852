"""Makes a quiet container's cgroup a cpuset partition, so that the kernel keeps others off its CPUs."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import structlog

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.reconcilers.base import NodeConfig, Services
from agent.daemon.reconcilers.cpuset.cpus import CpuWriter
from agent.daemon.reconcilers.cpuset.ownership import find_marks, is_recorded, record_marks
from agent.daemon.reconcilers.passes import Pass, Passes
from agent.demand.quiet import highest_level
from agent.rules.model import QuietLevel
from cgroups.partitions import ISOLATED, ROOT, Partition
from cgroups.paths import Parts
from topology.cpuset import CpuSet, union

if TYPE_CHECKING:
    from agent.daemon.reconcilers.cpuset.partition_pass import Outcomes, Wanted

_TOPIC = "partition"

log = structlog.get_logger()


class Partitions:
    """It sets `container.partition`, and tells the CpuWriter which CPUs the kernel keeps clear by itself."""

    def __init__(self, services: Services, cpus: CpuWriter, reconsider_all: Callable[[], None]) -> None:
        self.passes = Passes("cpuset.cpus.partition", services, services.queues.cpus, self._plan)
        self._services = services
        self._cpus = cpus
        self._reconsider_all = reconsider_all
        self._targets: dict[TrackedContainer, Partition] = {}
        self._members: dict[TrackedContainer, None] = {}
        """Those that have a target or a partition. One that has ended stays until the next pass."""
        self._sent: dict[TrackedContainer, Wanted] = {}
        """What the last pass was asked for."""
        self._synchronized = self._thorough = self._last_failed = False
        self._leftover = ""

    def restore(self, saved: Mapping[str, object]) -> None:
        """This blocks. The marks count even if the record is damaged."""
        try:
            self.passes.restore(saved)
        finally:
            if marks := find_marks(self._services.tree):
                self.passes.amend(partial(record_marks, marks))

    def configure(self, config: NodeConfig) -> None:
        self._config = config
        self._thorough = True
        self._pass_soon()

    def synchronized(self) -> None:
        """Until now, a partition that no container explains may belong to one that is not known yet."""
        self._synchronized = True
        self._pass_soon()

    def may_exist(self) -> bool:
        return bool(self.passes.originals) or highest_level(self._config.settings) is not QuietLevel.NONE

    def consider(self, container: TrackedContainer) -> None:
        """Call after any change to the container, except to its shared CPUs."""
        target = self._target(container)
        if target:
            self._targets[container] = target
        elif container in self._members:
            self._targets.pop(container, None)
            container.warnings_by_topic.pop(_TOPIC, None)
        elif not (container.partition and is_recorded(_parts(container), self.passes.originals)):
            if container.held_cpus & self._cpus.enforced:
                self._update_enforced()
            return
        self._members[container] = None
        self._update_enforced()
        self.cpusets_progressed()

    def runtime_wrote(self, container: TrackedContainer) -> None:
        """A stale cpuset in the spec of a pod mate makes a partition invalid, until it is made again."""
        if self._members and any(
            mate in self._members for mate in self._services.registry.others_in_pod(container)
        ):
            self._thorough = True
            self.passes.changed()

    def cpusets_progressed(self) -> None:
        if any(map(self._needs_pass, self._members)):
            self.passes.changed()

    def check_drift(self) -> None:
        if self._members or self.passes.originals:
            self._thorough = True
            self.passes.check()

    def is_pending(self, container: TrackedContainer) -> bool:
        return container in self._members and container not in self._targets

    def blocks_start(self, container: TrackedContainer) -> bool:
        """Its cpuset may have just been written, before the pass that follows has been asked for."""
        return self.passes.is_working() or (container in self._members and self._needs_pass(container))

    def is_idle(self) -> bool:
        return self.passes.is_idle() and not self._leftover

    def warnings(self) -> list[str]:
        return [f"a partition could not be undone ({self._leftover}); trying again"] if self._leftover else []

    def _may_write(self) -> bool:
        return self._synchronized and self._config.mode.changes_containers

    def _needs_pass(self, container: TrackedContainer) -> bool:
        wanted = self._wanted(container)
        if wanted is None:
            return container.gone or self._may_write()
        return self._may_write() and wanted != self._sent.get(container)

    def _pass_soon(self) -> None:
        if self._members or self.passes.originals:
            self.passes.changed()

    def _target(self, container: TrackedContainer) -> Partition | None:
        cpus, config = container.desired.exclusive, self._config
        # A partition runs on its own CPUs only, so a mixed container cannot be one.
        if not cpus or cpus != container.desired.cpus or container.gone or not container.direct:
            return None
        grant = self._services.registry.demand(container).quiet
        if grant.level is QuietLevel.NONE or grant.partition_is_crios:
            return None
        # The kernel lets only an isolated partition have CPUs that were isolated at boot.
        isolated = grant.level is QuietLevel.FULL or cpus & config.machine.isolated
        return Partition(cpus, ISOLATED if isolated else ROOT)

    def _wanted(self, container: TrackedContainer) -> "Wanted | None":
        """A partition gives up CPUs at once. It gains CPUs only once its pod's cpusets have been written."""
        from agent.daemon.reconcilers.cpuset.partition_pass import Wanted

        if container.gone:
            return None
        target, partition = self._targets.get(container), container.partition
        kept = partition.cpus & container.desired.exclusive if partition else 0
        if target:
            mates = self._services.registry.others_in_pod(container)
            waits = self._cpus.is_pending(container) or self._cpus.intruder(container, among=mates)
            return Wanted(target.cpus if container.started and not waits else kept, *target)
        # The partition stays until no shared container's cpuset names its CPUs.
        return (
            Wanted(kept, 0, partition.kind) if partition and kept and self._cpus.intruder(container) else None
        )

    def _plan(self) -> "Pass[Outcomes] | None":
        if not self._may_write():
            self._members = {each: None for each in self._members if not each.gone}
            self._sent = {}
            self._update_enforced()
            return None
        from agent.daemon.reconcilers.cpuset.partition_pass import run_pass

        wanted = {each: value for each in self._members if (value := self._wanted(each))}
        settled = {
            _parts(each)
            for each, value in wanted.items()
            if not self._thorough
            and value == self._sent.get(each)
            and each.partition == (value.cpus, value.kind)
        }
        self._sent, self._thorough = wanted, False
        by_cgroup = {_parts(each): value for each, value in wanted.items()}
        work = partial(run_pass, self._services.tree, by_cgroup, settled)
        return Pass(work, partial(self._done, list(self._members), wanted))

    def _done(
        self, members: list[TrackedContainer], wanted: dict[TrackedContainer, "Wanted"], outcomes: "Outcomes"
    ) -> None:
        if outcomes.leftover and not self._leftover:
            log.warning("a partition could not be undone", cause=outcomes.leftover)
        self._leftover = outcomes.leftover
        for container in members:
            if container not in wanted:
                container.partition = None
                if container not in self._targets:
                    del self._members[container]
            elif outcome := outcomes.by_cgroup.get(_parts(container)):
                container.partition = outcome.partition
                if container in self._targets and (outcome.fault or outcome.partition):
                    self._note_fault(container, outcome.fault)
        self._update_enforced()
        self.cpusets_progressed()

    def _note_fault(self, container: TrackedContainer, fault: str) -> None:
        known = container.warnings_by_topic.pop(_TOPIC, None)
        if fault:
            container.warnings_by_topic[_TOPIC] = f"other processes may use its CPUs: {fault}"
            if not known:
                log.warning("its partition could not be made", container=container.spec.path, cause=fault)
        if bool(fault) != bool(known) or not container.running:
            self._last_failed = bool(fault)

    def _enforced_cpus(self, container: TrackedContainer) -> CpuSet:
        """Return the CPUs that the kernel keeps others off, or will before the container's program runs."""
        target, partition = self._targets.get(container), container.partition
        if container.gone:
            # Shared containers are about to get these CPUs back, so do not move them off first.
            # CPUs that already have a new holder are left out: the ended partition does not protect them.
            others = self._services.registry.containers.values()
            return partition.cpus & ~union(x.held_cpus for x in others if not x.gone) if partition else 0
        if target is None:
            return 0
        if not (container.running or self._last_failed or _TOPIC in container.warnings_by_topic):
            return target.cpus
        return partition.cpus & target.cpus if partition else 0

    def _update_enforced(self) -> None:
        by_pod: dict[Parts, CpuSet] = {}
        for container in self._members:
            pod = _parts(container)[:-1]
            by_pod[pod] = by_pod.get(pod, 0) | self._enforced_cpus(container)
        before, after = self._cpus.enforced, union(by_pod.values())
        self._cpus.set_enforced(after, by_pod)
        if before & ~after:
            self._reconsider_all()


def _parts(container: TrackedContainer) -> Parts:
    return container.cgroup.parts if container.cgroup else ()
