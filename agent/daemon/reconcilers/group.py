"""Makes each container hold what it should, by whichever way is open to it."""

from collections.abc import Callable, Iterable

import structlog

from agent.config.model import Settings
from agent.daemon.containers.container import EVERY, UNTOUCHED, CpusetFileState, TrackedContainer
from agent.daemon.mode import Mode
from agent.daemon.reconcilers.cpu_quota import QuotaReconciler
from agent.daemon.reconcilers.cpuset.cpus import CpuWriter
from agent.daemon.reconcilers.cpuset.drift import CpusetValues, DriftChecker, withholds
from agent.daemon.reconcilers.cpuset.mems import MemoryWriter
from agent.daemon.reconcilers.cpuset.runtime_updates import RuntimeUpdates
from agent.daemon.reconcilers.retry import RetriedWrites, describe_error
from agent.daemon.reconcilers.start_gate import StartGate
from agent.daemon.system.clock import Clock
from agent.daemon.system.workers import WorkQueues
from agent.engine.outcomes import Assignment
from agent.status.metrics import Metrics
from cgroups.errors import Absent, NoController
from nri_proto.plugin import Pinning
from topology.cpuset import CpuSet, NodeSet, format_list

log = structlog.get_logger()


class Reconcilers:
    def __init__(
        self,
        clock: Clock,
        queues: WorkQueues,
        metrics: Metrics,
        vanished: Callable[[TrackedContainer], None],
        too_large: Callable[[TrackedContainer, NodeSet], None],
    ) -> None:
        self._metrics = metrics
        self._vanished = vanished
        self._writes_cgroups = False
        self._start_wait = 0.0
        self.gate = StartGate(clock, metrics, self._obstacle)
        self.runtime_updates = RuntimeUpdates(clock)
        self.quotas = QuotaReconciler(queues, metrics, self.gate.check)
        cpu_writes = RetriedWrites("cpuset.cpus", queues.cpus, clock, metrics, self._unreachable)
        memory_writes = RetriedWrites("cpuset.mems", queues.memory, clock, metrics, self._unreachable)
        self._cpus = CpuWriter(cpu_writes, clock, self.gate.check)
        self._memory = MemoryWriter(memory_writes, clock, too_large)
        self._drift = DriftChecker(queues.readings, self._read, self._unreachable)

    def configure(self, everything: Assignment, reserved: CpuSet, settings: Settings, mode: Mode) -> None:
        """Every container must be rerouted afterwards."""
        self._cpus.online = self.runtime_updates.online_cpus = everything.cpus or 0
        self._memory.online = self.runtime_updates.online_mems = everything.mems or 0
        self._cpus.stand_aside_cpus = reserved
        self._memory.migrate_limit = settings.memory.migrate_limit_mib << 20
        self._start_wait = settings.start_wait_seconds
        self._writes_cgroups = mode.writes_cgroups
        self.quotas.paused = not mode.changes_containers

    def reroute(self, container: TrackedContainer, desired: Assignment) -> None:
        container.desired = desired
        self._choose_route(container)
        self._consider(container)

    def aim(self, container: TrackedContainer, desired: Assignment) -> None:
        """The fast path for hundreds of sharers at once: it looks only at what differs."""
        before, container.desired = container.desired, desired
        if container.writable and before[1:] == desired[1:]:
            self._cpus.consider(container)
        else:
            # Its cgroup may have been made since the last try.
            container.awaits_cgroup = False
            self._consider(container)

    def create(self, container: TrackedContainer, desired: Assignment) -> Pinning | None:
        container.desired = desired
        self._choose_route(container)
        pinning = None if desired == UNTOUCHED else self.runtime_updates.deliver(container)
        self._consider(container)
        return pinning

    def start(self, container: TrackedContainer, proceed: Callable[[], None]) -> None:
        """The new cgroup holds what the runtime had stored, whatever was tried or written before."""
        container.started, container.awaits_cgroup = True, False
        if container.cgroup:
            container.cgroup.forget_layout()
        self._recheck(container)
        if container.held_cpus:
            self.gate.admit(container, self._start_wait, proceed)
        else:
            proceed()

    def now_running(self, container: TrackedContainer) -> None:
        container.running = True
        self.runtime_updates.now_running(container)

    def answer_update(self, container: TrackedContainer) -> Pinning | None:
        """Without this the runtime would put back the cpuset that it stored at the creation."""
        if container.desired == UNTOUCHED:
            return None
        if not container.direct:
            return self.runtime_updates.deliver(container)
        return self.store(container, self._cpus.safe_to_grant(container))

    def store(self, container: TrackedContainer, cpus: CpuSet = 0) -> Pinning:
        """Return a cpuset for the runtime's spec. The runtime writes it to the cgroup too."""
        pinning = self.runtime_updates.store(container, cpus)
        if container.direct:
            self._doubt_if_stale(container)
            self._consider(container)
        return pinning

    def updated(self, container: TrackedContainer) -> None:
        self.quotas.resized(container)
        self._recheck(container)

    def reply_lost(self) -> None:
        for container in self.runtime_updates.reply_lost():
            self._consider(container)

    def forget(self, container: TrackedContainer) -> None:
        container.gone = True
        self._drift.forget(container)
        self._consider(container)

    def sweep(self, containers: Iterable[TrackedContainer]) -> None:
        self._drift.sweep(containers)
        self.quotas.sweep()

    def is_in_a_hurry(self) -> bool:
        """Whether a start waits, or soon will, for a thread that computing on the loop would starve."""
        return self.gate.is_holding() or self._cpus.is_clearing()

    def is_idle(self) -> bool:
        return self.has_written_all() and self.runtime_updates.is_idle()

    def has_written_all(self) -> bool:
        return all(part.is_idle() for part in (self._cpus, self._memory, self.quotas))

    def is_pending(self, container: TrackedContainer) -> bool:
        return any(part.is_pending(container) for part in (self._cpus, self._memory, self.runtime_updates))

    def has_finished(self, container: TrackedContainer) -> bool:
        return not (self.is_pending(container) or self.quotas.failures(container))

    def warnings(self, container: TrackedContainer) -> list[str]:
        warnings = [*container.warnings_by_topic.values(), *self.quotas.failures(container)]
        if container.unwritable_reason and container.desired != UNTOUCHED:
            warnings.append(
                f"unverified: {container.unwritable_reason}, so its cpuset goes through the runtime"
            )
        if self.runtime_updates.is_pending(container):
            warnings.append("its new cpuset waits for the runtime's next create, update or stop")
        return warnings

    def _choose_route(self, container: TrackedContainer) -> None:
        reachable = container.cgroup is not None and not (container.unwritable_reason or container.own)
        container.direct = self._writes_cgroups and reachable

    def _consider(self, container: TrackedContainer) -> None:
        if container.cpus.may_lie_outside(self._cpus.online):
            # With all its own CPUs offline, the kernel lets it run on everybody else's.
            container.cpus.doubt(EVERY)
        self._cpus.consider(container)
        self._memory.consider(container)
        self.runtime_updates.consider(container)
        self.quotas.consider(container)

    def _recheck(self, container: TrackedContainer) -> None:
        if container.direct:
            self._doubt_if_stale(container)
        self._consider(container)
        self._drift.inspect(container)

    def _doubt_if_stale(self, container: TrackedContainer) -> None:
        stored = container.stored
        for file_state, value in ((container.cpus, stored.cpus), (container.mems, stored.mems)):
            if value and not file_state.holds(value, EVERY):
                file_state.doubt(value)

    def _obstacle(self, container: TrackedContainer) -> str:
        if container.gone:
            return ""
        if other := self._cpus.intruder(container):
            return f"{other.spec.path} to leave its CPUs"
        if self._cpus.is_pending(container):
            return "its cpuset to be written"
        return "its quota to be lifted" if self.quotas.is_working_on(container) else ""

    def _read(self, container: TrackedContainer, reading: CpusetValues) -> None:
        container.warnings_by_topic.pop("read", None)
        if container.unwritable_reason or container.awaits_cgroup:
            container.unwritable_reason, container.awaits_cgroup = "", False
            self.reroute(container, container.desired)
        if not container.direct and self.runtime_updates.is_in_transit(container):
            return
        self._compare(container, "cpuset.cpus", container.cpus, reading.cpus)
        self._compare(container, "cpuset.mems", container.mems, reading.mems)
        self._check_effective(container, reading)

    def _compare(
        self, container: TrackedContainer, name: str, file_state: CpusetFileState, value: int
    ) -> None:
        if file_state.sure and file_state.held == (value or EVERY):
            return
        was_pending = self.is_pending(container)
        file_state.learn(value)
        self._consider(container)
        # Before the start the runtime may still be filling in a new cgroup.
        if self.is_pending(container) and container.started and not was_pending:
            self._metrics.count_drift_repairs()
            log.info("repairing drift", container=container.spec.path, file=name, found=format_list(value))

    def _check_effective(self, container: TrackedContainer, reading: CpusetValues) -> None:
        desired, known = container.desired, container.warnings_by_topic.pop("effective", "")
        pairs = (
            ("CPUs", desired.cpus, reading.effective_cpus),
            ("memory nodes", desired.mems, reading.effective_mems),
        )
        for what, wanted, granted in pairs:
            if wanted and withholds(granted, wanted) and not self.is_pending(container):
                trouble = f"the kernel grants {what} {format_list(granted)}, not {format_list(wanted)}"
                container.warnings_by_topic["effective"] = f"{trouble}; a parent cgroup may be narrower"
                if not known:
                    log.warning(trouble, container=container.spec.path)
                return

    def _unreachable(self, container: TrackedContainer, error: Exception) -> None:
        """A started container's cgroup could not be opened."""
        if isinstance(error, Absent) and container.cgroup and container.cgroup.seen:
            self._vanished(container)
        elif not isinstance(error, Absent | NoController):
            container.warnings_by_topic["read"] = f"its cgroup could not be read ({describe_error(error)})"
        elif not container.unwritable_reason:
            container.unwritable_reason = describe_error(error)
            self.reroute(container, container.desired)
