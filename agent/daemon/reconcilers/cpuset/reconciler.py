"""Gives each container its cpuset: by writing its cgroup, or else through the replies to the runtime."""

from collections.abc import Mapping, Sequence

import structlog

from agent.daemon.containers.container import EVERY, UNTOUCHED, CpusetFileState, TrackedContainer
from agent.daemon.reconcilers.base import (
    UNREAD,
    Change,
    CreationReply,
    NodeConfig,
    Progress,
    Reconciler,
    Services,
)
from agent.daemon.reconcilers.cpuset.cpus import CpuWriter
from agent.daemon.reconcilers.cpuset.drift import CpusetValues, DriftChecker, withholds
from agent.daemon.reconcilers.cpuset.mems import MemoryWriter
from agent.daemon.reconcilers.cpuset.partitions import Partitions
from agent.daemon.reconcilers.cpuset.runtime_updates import RuntimeUpdates
from agent.daemon.reconcilers.cpuset.stored import StoredCpusets
from agent.daemon.reconcilers.cpuset.write_back import WriteBackWatcher
from agent.daemon.reconcilers.cpuset.writes import CpusetWrites
from agent.text import describe_error
from cgroups.errors import Absent, NoController
from nri_proto.plugin import Pinning
from topology.cpuset import CpuSet, NodeSet, format_list

log = structlog.get_logger()


class CpusetReconciler(Reconciler):
    """It must come first in the list, because it sets `container.direct`, which the others read."""

    name = "cpuset"
    subject = "a cpuset"

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        clock, queues = services.clock, services.queues
        cpu_writes = CpusetWrites("cpuset.cpus", queues.cpus, services, self._unreachable)
        memory_writes = CpusetWrites(
            "cpuset.mems", queues.memory, services, self._unreachable, services.progressed
        )
        self._writes_cgroups = False
        self._updates = RuntimeUpdates(clock, services.registry.note_stored)
        self._cpus = CpuWriter(cpu_writes, clock, self._progressed)
        self._partitions = Partitions(services, self._cpus, self._reconsider_all)
        self._memory = MemoryWriter(memory_writes, services)
        self._drift = DriftChecker(queues.readings, clock, self._read, self._unreachable)
        self._stored = StoredCpusets(services)
        self._write_back = WriteBackWatcher(services, self._overwritten)

    def restore(self, saved: Mapping[str, object]) -> None:
        self._partitions.restore(saved)

    def save(self) -> Mapping[str, object]:
        return self._partitions.passes.save()

    def configure(self, config: NodeConfig) -> None:
        self._cpus.online = self._updates.online_cpus = config.machine.cpus
        self._updates.online_mems = config.memory_nodes
        self._cpus.reserved = config.reserved_cpus
        self._memory.configure(config)
        self._stored.configure(config)
        self._writes_cgroups = config.mode.writes_cgroups
        self._partitions.configure(config)

    def container_changed(self, container: TrackedContainer, change: Change) -> None:
        match change:
            case Change.DESIRED:
                self._desired_changed(container)
            case Change.CREATED:
                # `adjust_creation` or `creation_missed` follows.
                self._choose_route(container)
            case Change.REFRESHED:
                self._choose_route(container)
                self._consider(container)
            case Change.STARTED:
                container.awaits_cgroup = False
                if container.cgroup:
                    container.cgroup.forget_layout()
                self._doubt_early_writes(container)
                self._runtime_wrote(container)
            case Change.RUNNING:
                self._updates.now_running(container)
                self._stored.consider(container)
            case Change.RESIZED:
                self._runtime_wrote(container)
            case Change.ENDED | Change.MISSING:
                self._drift.forget(container)
                self._consider(container)
        self._partitions.consider(container)
        self._write_back.consider(container)
        if change is Change.STARTED or change is Change.RESIZED:
            self._read_back(container)

    def shared_cpus_changed(self, containers: Sequence[TrackedContainer]) -> None:
        for container in containers:
            if not container.writable:
                self._desired_changed(container)
                continue
            self._cpus.consider(container)
            if container in self._stored.on_slivers:
                self._stored.consider(container)

    def adjust_creation(self, container: TrackedContainer, reply: CreationReply) -> None:
        reply.pinning = self.answer_update(container) if reply.repeated else self._answer_create(container)

    def synchronized(self) -> None:
        self._partitions.synchronized()

    def adopt(self, found: Mapping[TrackedContainer, object]) -> None:
        for container, reading in found.items():
            if reading is UNREAD:
                # The engine has placed it by the cpuset in the runtime's spec, but it may be on any CPU.
                container.cpus.doubt(EVERY)
                container.mems.sure = False

    def check_drift(self) -> None:
        self._drift.check_all(self._services.registry.containers.values())
        self._partitions.check_drift()

    def blocks_start(self, container: TrackedContainer) -> str:
        if container.held_cpus:
            if other := self._cpus.intruder(container):
                return f"{other.spec.path} to leave its CPUs"
            if self._cpus.is_pending(container):
                return "its cpuset to be written"
            if self._partitions.blocks_start(container):
                return "partitions to be written"
        if self._cpus.is_pending(container) and self._stored.withholds_cpus(container):
            return "its cpuset to be written"
        if self._memory.is_pending(container) and self._stored.withholds_mems(container):
            return "its memory nodes to be written"
        return ""

    def warnings(self, container: TrackedContainer | None) -> list[str]:
        if container is None:
            return [*self._partitions.warnings(), *filter(None, [self._services.watches.warning])]
        warnings = []
        if container.unwritable_reason and container.desired != UNTOUCHED:
            warnings.append(
                f"unverified: {container.unwritable_reason}, so its cpuset goes through the runtime"
            )
        if self._updates.is_pending(container):
            warnings.append("its new cpuset waits for the runtime's next create, update or stop")
        return warnings

    def is_pending(self, container: TrackedContainer) -> bool:
        parts = (self._cpus, self._memory, self._updates, self._partitions)
        return any(part.is_pending(container) for part in parts)

    def progress(self) -> Progress:
        if self._cpus.is_clearing():
            return Progress.URGENT
        if not (self._cpus.is_idle() and self._memory.is_idle() and self._partitions.passes.is_idle()):
            return Progress.WRITING
        return Progress.DONE if self._updates.is_idle() and self._partitions.is_idle() else Progress.WAITING

    def close(self) -> None:
        self._partitions.passes.close()

    # The methods below are for the replies to the runtime.

    def _answer_create(self, container: TrackedContainer) -> Pinning | None:
        pinning = None
        if container.desired != UNTOUCHED:
            wanted = self._updates.wanted(container)
            given = self._stored.to_store(container, *wanted)
            pinning = self._updates.deliver(container, *given) if any(given) else None
            # The rest is written at its start.
            container.awaits_cgroup = given != wanted
        self._consider(container)
        return pinning

    def creation_missed(self, container: TrackedContainer) -> None:
        container.cpus.sure = container.mems.sure = False
        self._consider(container)

    def answer_update(self, container: TrackedContainer) -> Pinning | None:
        """Without this the runtime would put back the cpuset that it stored at the creation."""
        if container.desired == UNTOUCHED:
            return None
        cpus, mems = self._updates.wanted(container)
        if not container.direct:
            return self._updates.deliver(container, cpus, mems)
        given = self._stored.to_store(container, self._cpus.safe_to_grant(container), mems)
        pinning = self._store(container, *given)
        return pinning if any(given) else None

    def reset_stale_specs(self) -> dict[str, Pinning]:
        """After a release, the cpusets that the runtime has stored would come back at the next resize."""
        stale = filter(_has_stale_spec, self._services.registry.containers.values())
        return {each.id: self._store(each, *self._updates.wanted(each)) for each in stale}

    def uses_replies(self) -> bool:
        """Whether the next reply may carry updates, which must then follow from the latest decisions."""
        return self._updates.has_containers() or self._stored.has_renewals()

    def has_updates(self) -> bool:
        return not self._updates.is_idle()

    def take_updates(self) -> dict[str, Pinning]:
        renewals = {each.id: self._renew(each) for each in self._stored.renewals(self._may_renew)}
        return self._updates.take() | renewals

    def reply_sent(self) -> None:
        self._updates.reply_sent()
        self._stored.reply_sent()

    def reply_lost(self) -> None:
        self._stored.reply_lost()
        for container in self._updates.reply_lost():
            self._consider(container)

    def started_unnoticed(self, container: TrackedContainer) -> None:
        """It started while the runtime was disconnected, so its cgroup got the cpuset of its spec."""
        container.cpus.doubt(container.stored.cpus)
        container.mems.doubt(container.stored.mems)
        container.awaits_cgroup = False

    def may_have_partitions(self) -> bool:
        return self._partitions.may_exist()

    def found(self, container: TrackedContainer, reading: CpusetValues | Exception) -> None:
        """Take what the cgroup held when Synchronize first listed the container."""
        if isinstance(reading, CpusetValues):
            container.cpus.learn(reading.cpus)
            container.mems.learn(reading.mems)
            container.partition = reading.partition
        elif isinstance(reading, Absent | NoController):
            container.unwritable_reason = (reading.strerror or "") if container.started else ""

    def _store(self, container: TrackedContainer, cpus: CpuSet, mems: NodeSet) -> Pinning:
        """Return a cpuset for the runtime's spec. The runtime writes it to the cgroup too."""
        self._stored.replacing(container)
        pinning = self._updates.store(container, cpus, mems)
        if container.direct:
            self._runtime_wrote(container)
        return pinning

    def _may_renew(self, container: TrackedContainer) -> bool:
        """The runtime must not overtake a migration, or a write that waits for others to leave CPUs."""
        desired = container.desired
        if self._memory.is_pending(container):
            return False
        if not self._cpus.is_pending(container):
            return True
        return not desired.exclusive and self._cpus.safe_to_grant(container) == desired.cpus

    def _renew(self, container: TrackedContainer) -> Pinning:
        """The runtime writes all that it has stored, so both sets must be the present ones."""
        cpus, mems = self._updates.wanted(container)
        return self._store(container, container.stored.cpus and cpus, container.stored.mems and mems)

    def _progressed(self) -> None:
        self._partitions.cpusets_progressed()
        self._services.progressed()

    def _reconsider_all(self) -> None:
        for container in self._services.registry.containers.values():
            self._cpus.consider(container)

    def _choose_route(self, container: TrackedContainer) -> None:
        reachable = container.cgroup is not None and not (container.unwritable_reason or container.own)
        container.direct = self._writes_cgroups and reachable

    def _desired_changed(self, container: TrackedContainer) -> None:
        # Its cgroup may have been made since the last try.
        container.awaits_cgroup = False
        self._consider(container)

    def _consider(self, container: TrackedContainer) -> None:
        if container.cpus.may_lie_outside(self._cpus.online):
            # If all its own CPUs are offline, the kernel lets it run on all the others.
            container.cpus.doubt(EVERY)
        self._cpus.consider(container)
        self._memory.consider(container)
        self._updates.consider(container)
        self._stored.consider(container)

    def _doubt_early_writes(self, container: TrackedContainer) -> None:
        """While it made the cgroup, systemd may have emptied a file for which it was given no value."""
        if not container.running:
            if container.cpus.held != EVERY and self._stored.withholds_cpus(container):
                container.cpus.doubt(container.stored.cpus)
            if container.mems.held != EVERY and self._stored.withholds_mems(container):
                container.mems.doubt(container.stored.mems)

    def _runtime_wrote(self, container: TrackedContainer) -> None:
        """The cgroup now holds the cpuset of the runtime's spec, whatever the agent wrote before."""
        if container.direct:
            stored = container.stored
            for file_state, value in ((container.cpus, stored.cpus), (container.mems, stored.mems)):
                if value and not file_state.holds(value, EVERY):
                    file_state.doubt(value)
            self._partitions.runtime_wrote(container)
        self._consider(container)

    def _read_back(self, container: TrackedContainer) -> None:
        if container.held_cpus:
            self._drift.inspect(container)
        else:
            self._drift.inspect_soon(container)

    def _read(self, container: TrackedContainer, reading: CpusetValues) -> None:
        container.warnings_by_topic.pop("read", None)
        if container.unwritable_reason or container.awaits_cgroup:
            container.unwritable_reason, container.awaits_cgroup = "", False
            self._services.writable_changed(container)
        if not container.direct and self._updates.is_in_transit(container):
            return
        files = (("cpuset.cpus", container.cpus, reading.cpus), ("cpuset.mems", container.mems, reading.mems))
        for name, file_state, value in files:
            if self._has_drifted(container, file_state, value):
                log.info(
                    "repairing drift", container=container.spec.path, file=name, found=format_list(value)
                )
        if self._partitions.passes.is_working():
            # The effective sets are about to change.
            return
        self._check_effective(container, reading)
        wanted, granted = container.desired.cpus or 0, reading.effective_cpus
        escapes = bool(wanted and granted and not wanted & granted)
        if escapes != container.escapes_cpuset and not self.is_pending(container):
            container.escapes_cpuset = escapes
            self._services.writable_changed(container)

    def _overwritten(self, container: TrackedContainer, file_state: CpusetFileState, value: int) -> bool:
        if file_state is container.cpus and not file_state.holds(value or EVERY, EVERY):
            self._partitions.runtime_wrote(container)
        return self._has_drifted(container, file_state, value)

    def _has_drifted(self, container: TrackedContainer, file_state: CpusetFileState, value: int) -> bool:
        """Take what a file was found to hold, and tell whether that has begun a repair."""
        if file_state.sure and file_state.held == (value or EVERY):
            return False
        was_pending = self.is_pending(container)
        file_state.learn(value)
        self._consider(container)
        # Before the start the runtime may still be filling in a new cgroup.
        drifted = container.started and not was_pending and self.is_pending(container)
        if drifted:
            self._services.metrics.count_drift_repairs()
        return drifted

    def _check_effective(self, container: TrackedContainer, reading: CpusetValues) -> None:
        desired, known = container.desired, container.warnings_by_topic.pop("effective", "")
        pairs = (
            ("CPUs", desired.cpus, reading.effective_cpus),
            ("memory nodes", desired.mems, reading.effective_mems),
        )
        for what, wanted, granted in pairs:
            if wanted and withholds(granted, wanted) and not self.is_pending(container):
                warning = f"the kernel grants {what} {format_list(granted)}, not {format_list(wanted)}"
                container.warnings_by_topic["effective"] = f"{warning}; a parent cgroup may be narrower"
                if not known:
                    log.warning(warning, container=container.spec.path)
                return

    def _unreachable(self, container: TrackedContainer, error: Exception) -> None:
        """A started container's cgroup could not be opened."""
        if isinstance(error, Absent) and container.cgroup and container.cgroup.seen:
            self._services.cgroup_vanished(container)
        elif not isinstance(error, Absent | NoController):
            container.warnings_by_topic["read"] = f"its cgroup could not be read ({describe_error(error)})"
        elif not container.unwritable_reason:
            container.unwritable_reason = describe_error(error)
            self._services.writable_changed(container)


def _has_stale_spec(container: TrackedContainer) -> bool:
    pairs = ((container.stored.cpus, container.desired.cpus), (container.stored.mems, container.desired.mems))
    return any(stored and wanted and stored != wanted for stored, wanted in pairs)
