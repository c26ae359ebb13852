"""Makes each container hold what it should, by whichever way is open to it."""

from collections.abc import Callable, Iterable

import structlog

from agent.config.model import Settings
from agent.daemon.containers.container import EVERY, UNTOUCHED, Holding, Resident
from agent.daemon.mode import Mode
from agent.daemon.reconcilers.cpu_quota import Quotas
from agent.daemon.reconcilers.cpuset.cpus import CpuWriter
from agent.daemon.reconcilers.cpuset.drift import Inspector, Reading, withholds
from agent.daemon.reconcilers.cpuset.mems import MemoryWriter
from agent.daemon.reconcilers.cpuset.runtime_updates import Courier
from agent.daemon.reconcilers.retry import Writes, describe_error
from agent.daemon.reconcilers.start_gate import StartGate
from agent.daemon.system.clock import Clock
from agent.daemon.system.workers import Lanes
from agent.engine.outcomes import Assignment
from agent.status.metrics import Metrics
from cgroups.errors import Absent, NoController
from nri_proto.plugin import Pinning
from topology.cpuset import CpuSet, NodeSet, format_list

log = structlog.get_logger()


class Applier:
    def __init__(
        self,
        clock: Clock,
        lanes: Lanes,
        metrics: Metrics,
        vanished: Callable[[Resident], None],
        too_large: Callable[[Resident, NodeSet], None],
    ) -> None:
        self._metrics = metrics
        self._vanished = vanished
        self._writes_cgroups = False
        self._start_wait = 0.0
        self.gate = StartGate(clock, metrics, self._obstacle)
        self.courier = Courier(clock)
        self.quotas = Quotas(lanes, metrics, self.gate.check)
        cpu_writes = Writes("cpuset.cpus", lanes.cpus, clock, metrics, self._unreachable)
        memory_writes = Writes("cpuset.mems", lanes.memory, clock, metrics, self._unreachable)
        self._cpus = CpuWriter(cpu_writes, clock, self.gate.check)
        self._memory = MemoryWriter(memory_writes, clock, too_large)
        self._inspector = Inspector(lanes.readings, self._read, self._unreachable)

    def configure(self, everything: Assignment, reserved: CpuSet, settings: Settings, mode: Mode) -> None:
        """Every container must be rerouted afterwards."""
        self._cpus.online = self.courier.online_cpus = everything.cpus or 0
        self._memory.online = self.courier.online_mems = everything.mems or 0
        self._cpus.refuge = reserved
        self._memory.migrate_limit = settings.memory.migrate_limit_mib << 20
        self._start_wait = settings.start_wait_seconds
        self._writes_cgroups = mode.writes_cgroups
        self.quotas.paused = not mode.changes_containers

    def reroute(self, resident: Resident, want: Assignment) -> None:
        resident.want = want
        self._choose_route(resident)
        self._consider(resident)

    def aim(self, resident: Resident, want: Assignment) -> None:
        """The fast path for hundreds of sharers at once: it looks only at what differs."""
        before, resident.want = resident.want, want
        if resident.writable and before[1:] == want[1:]:
            self._cpus.consider(resident)
        else:
            # Its cgroup may have been made since the last try.
            resident.dormant = False
            self._consider(resident)

    def create(self, resident: Resident, want: Assignment) -> Pinning | None:
        resident.want = want
        self._choose_route(resident)
        pinning = None if want == UNTOUCHED else self.courier.deliver(resident)
        self._consider(resident)
        return pinning

    def start(self, resident: Resident, proceed: Callable[[], None]) -> None:
        """The new cgroup holds what the runtime had stored, whatever was tried or written before."""
        resident.started, resident.dormant = True, False
        if resident.cgroup:
            resident.cgroup.forget_layout()
        self._recheck(resident)
        if resident.fenced:
            self.gate.admit(resident, self._start_wait, proceed)
        else:
            proceed()

    def now_running(self, resident: Resident) -> None:
        resident.running = True
        self.courier.now_running(resident)

    def answer_update(self, resident: Resident) -> Pinning | None:
        """Without this the runtime would put back the cpuset that it stored at the creation."""
        if resident.want == UNTOUCHED:
            return None
        if not resident.direct:
            return self.courier.deliver(resident)
        return self.store(resident, self._cpus.safe_to_grant(resident))

    def store(self, resident: Resident, cpus: CpuSet = 0) -> Pinning:
        """Return a cpuset for the runtime's spec. The runtime writes it to the cgroup too."""
        pinning = self.courier.store(resident, cpus)
        if resident.direct:
            self._doubt_if_stale(resident)
            self._consider(resident)
        return pinning

    def updated(self, resident: Resident) -> None:
        self.quotas.resized(resident)
        self._recheck(resident)

    def reply_lost(self) -> None:
        for resident in self.courier.reply_lost():
            self._consider(resident)

    def forget(self, resident: Resident) -> None:
        resident.gone = True
        self._inspector.forget(resident)
        self._consider(resident)

    def sweep(self, residents: Iterable[Resident]) -> None:
        self._inspector.sweep(residents)
        self.quotas.sweep()

    def is_in_a_hurry(self) -> bool:
        """Whether a start waits, or soon will, for a thread that computing on the loop would starve."""
        return self.gate.is_holding() or self._cpus.is_clearing()

    def is_idle(self) -> bool:
        return self.has_written_all() and self.courier.is_idle()

    def has_written_all(self) -> bool:
        return all(part.is_idle() for part in (self._cpus, self._memory, self.quotas))

    def is_pending(self, resident: Resident) -> bool:
        return any(part.is_pending(resident) for part in (self._cpus, self._memory, self.courier))

    def has_finished(self, resident: Resident) -> bool:
        return not (self.is_pending(resident) or self.quotas.failures(resident))

    def warnings(self, resident: Resident) -> list[str]:
        warnings = [*resident.troubles.values(), *self.quotas.failures(resident)]
        if resident.detour and resident.want != UNTOUCHED:
            warnings.append(f"unverified: {resident.detour}, so its cpuset goes through the runtime")
        if self.courier.is_pending(resident):
            warnings.append("its new cpuset waits for the runtime's next create, update or stop")
        return warnings

    def _choose_route(self, resident: Resident) -> None:
        reachable = resident.cgroup is not None and not (resident.detour or resident.own)
        resident.direct = self._writes_cgroups and reachable

    def _consider(self, resident: Resident) -> None:
        if resident.cpus.may_lie_outside(self._cpus.online):
            # With all its own CPUs offline, the kernel lets it run on everybody else's.
            resident.cpus.doubt(EVERY)
        self._cpus.consider(resident)
        self._memory.consider(resident)
        self.courier.consider(resident)
        self.quotas.consider(resident)

    def _recheck(self, resident: Resident) -> None:
        if resident.direct:
            self._doubt_if_stale(resident)
        self._consider(resident)
        self._inspector.inspect(resident)

    def _doubt_if_stale(self, resident: Resident) -> None:
        stored = resident.stored
        for holding, value in ((resident.cpus, stored.cpus), (resident.mems, stored.mems)):
            if value and not holding.holds(value, EVERY):
                holding.doubt(value)

    def _obstacle(self, resident: Resident) -> str:
        if resident.gone:
            return ""
        if other := self._cpus.intruder(resident):
            return f"{other.container.path} to leave its CPUs"
        if self._cpus.is_pending(resident):
            return "its cpuset to be written"
        return "its quota to be lifted" if self.quotas.is_working_on(resident) else ""

    def _read(self, resident: Resident, reading: Reading) -> None:
        resident.troubles.pop("read", None)
        if resident.detour or resident.dormant:
            resident.detour, resident.dormant = "", False
            self.reroute(resident, resident.want)
        if not resident.direct and self.courier.is_in_transit(resident):
            return
        self._compare(resident, "cpuset.cpus", resident.cpus, reading.cpus)
        self._compare(resident, "cpuset.mems", resident.mems, reading.mems)
        self._check_effective(resident, reading)

    def _compare(self, resident: Resident, name: str, holding: Holding, value: int) -> None:
        if holding.sure and holding.held == (value or EVERY):
            return
        was_pending = self.is_pending(resident)
        holding.learn(value)
        self._consider(resident)
        # Before the start the runtime may still be filling in a new cgroup.
        if self.is_pending(resident) and resident.started and not was_pending:
            self._metrics.count_drift_repairs()
            log.info(
                "repairing drift", container=resident.container.path, file=name, found=format_list(value)
            )

    def _check_effective(self, resident: Resident, reading: Reading) -> None:
        want, known = resident.want, resident.troubles.pop("effective", "")
        pairs = (
            ("CPUs", want.cpus, reading.effective_cpus),
            ("memory nodes", want.mems, reading.effective_mems),
        )
        for what, wanted, granted in pairs:
            if wanted and withholds(granted, wanted) and not self.is_pending(resident):
                trouble = f"the kernel grants {what} {format_list(granted)}, not {format_list(wanted)}"
                resident.troubles["effective"] = f"{trouble}; a parent cgroup may be narrower"
                if not known:
                    log.warning(trouble, container=resident.container.path)
                return

    def _unreachable(self, resident: Resident, error: Exception) -> None:
        """A started container's cgroup could not be opened."""
        if isinstance(error, Absent) and resident.cgroup and resident.cgroup.seen:
            self._vanished(resident)
        elif not isinstance(error, Absent | NoController):
            resident.troubles["read"] = f"its cgroup could not be read ({describe_error(error)})"
        elif not resident.detour:
            resident.detour = describe_error(error)
            self.reroute(resident, resident.want)
