"""Holds the engine, and carries each of its decisions to the containers, the record and the log."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import structlog

from agent.config.model import Settings
from agent.daemon.adoption import adopt_all, nodes_with_memory
from agent.daemon.containers.container import UNTOUCHED, TrackedContainer
from agent.daemon.containers.registry import ContainerRegistry, PodEntry
from agent.daemon.mode import Mode, Stage
from agent.daemon.monitors.memory_pressure import Gauge, MemoryPressureMonitor
from agent.daemon.monitors.usage import UsageMonitor
from agent.daemon.notices import NoticePublisher
from agent.daemon.rebalance_loop import RebalanceLoop
from agent.daemon.reconcilers.group import Reconcilers
from agent.daemon.reconcilers.placement_file import PlacementFileReconciler
from agent.daemon.record import FORMAT, Record, RecordWriter
from agent.daemon.system.clock import Alarm, Clock
from agent.daemon.system.faults import FaultGuard, Watchdog
from agent.daemon.system.state_directory import Store
from agent.daemon.system.workers import WorkQueues
from agent.engine.engine import Engine
from agent.engine.outcomes import Assignment, Use
from agent.engine.profiles import Extensions
from agent.rebalancer.rebalancer import Rebalancer
from agent.status.metrics import Metrics
from agent.workload.model import Standing
from cgroups.files import Tree
from topology.cpuset import NodeSet
from topology.describe import describe
from topology.machine import Machine

TIDY_SECONDS = 60.0
LONGEST_MEASURE_SECONDS = 10.0
WHOLE_NODE_TIMEOUTS = 5.0
"""Work on every container may outlast a reply's time: to be dropped and reconnect is the lesser harm."""

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Dependencies:
    """All that the agent's core touches outside itself."""

    clock: Clock
    queues: WorkQueues
    tree: Tree
    store: Store
    gauge: Gauge
    watchdog: Watchdog
    metrics: Metrics
    placement_folder: Path | None = None


class Controller:
    def __init__(self, dependencies: Dependencies, engine: Engine, mode: Mode, record: Record) -> None:
        clock, queues, metrics = dependencies.clock, dependencies.queues, dependencies.metrics
        self.dependencies = dependencies
        self.engine = engine
        self.mode = mode
        self.inherited: Record | None = record
        """The last agent's record, until the first Synchronize has used it."""
        self.node_labels = dict(record.node_labels)
        self.synchronized = False
        self.on_change: list[Callable[[], None]] = []
        self.on_dismissal: list[Callable[[str], None]] = []
        self.on_pod_dismissal: list[Callable[[str], None]] = []
        self.faults = FaultGuard(metrics, dependencies.watchdog)
        self.notices_out = NoticePublisher(metrics)
        self.registry = ContainerRegistry(dependencies.tree, self.faults.report)
        self.reconcilers = Reconcilers(clock, queues, metrics, self._reap, self._keep_memory)
        self.record_writer = RecordWriter(dependencies.store, queues.files, clock, self._snapshot)
        self.reconcilers.quotas.on_change = self.record_writer.touch
        self.files = PlacementFileReconciler(dependencies.placement_folder, queues.files, clock)
        self.rebalance_loop = RebalanceLoop(
            Rebalancer(engine), clock, self.faults, self.reconcilers.is_in_a_hurry, self.flush
        )
        self._pressure = MemoryPressureMonitor(dependencies.gauge, queues.readings, clock, self._relieve)
        self._meter = UsageMonitor(self.registry.containers, queues.readings, clock, self._observe)
        self._sweeper = Alarm(clock, self._sweep)
        self._tidier = Alarm(clock, self._tidy)
        self._version = engine.version
        self._tidier.within(TIDY_SECONDS)
        self.refresh()

    def now(self) -> float:
        return self.dependencies.clock.now()

    def flush(self) -> None:
        """Act on whatever the engine has decided since the last call."""
        engine, containers = self.engine, self.registry.containers
        for key, assignment in engine.take_changes().items():
            if container := containers.get(key):
                self._aim(container, assignment)
        if (notices := engine.take_notices()) and self.mode.stage is Stage.PLACING:
            self.notices_out.announce(notices, self.mode.places)
        if engine.version != self._version:
            self._version = engine.version
            self.rebalance_loop.poke()
            self._changed()

    def refresh(self) -> None:
        """Work everything out again, after a change of machine, settings, mode or population."""
        machine, settings = self.engine.machine, self.engine.settings
        if self.mode.places and self.synchronized:
            self.mode = replace(self.mode, has_pinned=True)
        self.description = describe(machine)
        self.everything = Assignment(machine.cpus, nodes_with_memory(machine))
        self.registry.machine_memory = sum(node.size or 0 for node in machine.nodes.values())
        self.files.everything, self.files.isolated = self.everything, machine.isolated
        self.reconcilers.configure(self.everything, self.engine.reserved, settings, self.mode)
        self._pressure.configure(machine, settings.memory.pressure_percent)
        self._set_timers(settings)
        for key, container in self.registry.containers.items():
            assignment = self.engine.assignment(key) if key in self.engine else UNTOUCHED
            self.reconcilers.reroute(container, self.target(container, assignment))
            self.noted(container)
        self.flush()
        self._changed()

    def target(self, container: TrackedContainer, assignment: Assignment) -> Assignment:
        """Return what a container is to hold, given what the engine would have it hold."""
        if self.mode.places:
            return Assignment(self.engine.reserved, None) if container.own else assignment
        if not container.unpinning or self.mode.kubelet_conflict:
            return UNTOUCHED
        return Assignment(assignment.cpus and self.everything.cpus, assignment.mems and self.everything.mems)

    def noted(self, container: TrackedContainer) -> None:
        self._pressure.note(container)
        self.files.note(container)

    def dismiss(self, container: TrackedContainer, ended: bool = True) -> None:
        """`ended` is false if it has only gone missing, and may yet start."""
        self.registry.remove(container, self.now())
        self.reconcilers.forget(container)
        self._pressure.note(container)
        self.files.forget(container, ended)
        if ended:
            self.registry.note_ended(container.id)
        self.engine.remove(container.id)
        for listener in self.on_dismissal:
            listener(container.id)

    def dismiss_pod(self, entry: PodEntry) -> None:
        for container in list(entry.members.values()):
            self.dismiss(container)
        self.registry.drop_pod(entry)
        pod = entry.reading.pod
        self.engine.remove_pod(pod.id, pod.uid)
        for listener in self.on_pod_dismissal:
            listener(pod.id)

    def reconfigure(self, machine: Machine, settings: Settings, extensions: Extensions | None = None) -> None:
        """Take hotplug or a new configuration. If the engine raises, the caller may offer it again."""
        hotplug = machine != self.engine.machine
        try:
            with self.dependencies.watchdog(WHOLE_NODE_TIMEOUTS * self.faults.request_timeout):
                self.engine.reconfigure(machine, settings, self.now(), extensions)
        finally:
            self.set_mode(replace(self.mode, configured=self.engine.settings.apply))
        if hotplug:
            self.sweep_soon()

    def set_mode(self, mode: Mode) -> None:
        before, self.mode = self.mode, mode
        if (before.apply, before.reason, before.stage) != (mode.apply, mode.reason, mode.stage):
            log.info("the mode has changed", apply=mode.apply, stage=mode.stage.value, reason=mode.reason)
        if mode.places and not before.places:
            for container in self.registry.containers.values():
                container.unpinning = False
            if any(key not in self.engine for key in self.registry.containers):
                self.readopt()
        self.refresh()

    def readopt(self) -> None:
        """Give the engine the whole population again, with those that it refused but that run anyway."""
        with self.faults.contained("adopting containers", WHOLE_NODE_TIMEOUTS):
            adopt_all(self.engine, self.registry, self.engine.memos(), {}, self.now())

    def set_synchronized(self, synchronized: bool) -> None:
        self.synchronized = synchronized
        self._set_timers(self.engine.settings)

    def set_standing(self, uid: str, standing: Standing) -> None:
        self.registry.set_standing(uid, standing)
        self.decide("a pod's priority changed", lambda: self.engine.set_standing(uid, standing))

    def decide(self, activity: str, call: Callable[[], object]) -> None:
        """Call the engine outside any reply, and act on the outcome."""
        with self.faults.contained(activity):
            call()
        self.flush()

    def close(self) -> None:
        """Leave every container as it is from now on, and write the record a last time."""
        self.record_writer.finish()
        self.files.close()
        self.synchronized = False
        self.mode = replace(self.mode, configured="observe", stage=Stage.RELEASED)
        self.refresh()
        self._sweeper.cancel()
        self._tidier.cancel()

    def sweep_soon(self) -> None:
        self._sweeper.within(0.1)

    def _aim(self, container: TrackedContainer, assignment: Assignment) -> None:
        desired = self.target(container, assignment)
        if desired != (before := container.desired):
            self.reconcilers.aim(container, desired)
            if desired.mems != before.mems:
                self._pressure.note(container)
            self.files.note(container)

    def _changed(self) -> None:
        self.record_writer.touch()
        for listener in self.on_change:
            listener()

    def _set_timers(self, settings: Settings) -> None:
        # While the runtime is away the population is not known, so nobody is moved by choice.
        active = self.synchronized and self.mode.stage is Stage.PLACING
        interval, strategy = settings.rebalancer.interval_seconds, settings.rebalancer.strategies.utilization
        by_use = active and strategy.enabled and strategy.by == "use"
        self.rebalance_loop.configure(interval if active else None)
        self._meter.configure(min(interval, LONGEST_MEASURE_SECONDS) if by_use else None)
        self._sweeper.within(settings.drift_interval_seconds)

    def _sweep(self) -> None:
        self._sweeper.within(self.engine.settings.drift_interval_seconds)
        self.reconcilers.sweep(self.registry.containers.values())

    def _tidy(self) -> None:
        self._tidier.within(TIDY_SECONDS)
        if self.synchronized:
            self.files.tidy(self.registry.containers)
            self.decide("tidying up", self._forget_leftovers)

    def _forget_leftovers(self) -> None:
        for entry in self.registry.abandoned_pods(self.now()):
            self.dismiss_pod(entry)
        # A handler that was cut short may have left one behind.
        for key in self.engine.ids():
            if key not in self.registry.containers:
                self.engine.remove(key)

    def _reap(self, container: TrackedContainer) -> None:
        log.debug("its cgroup has gone, so it has ended", container=container.spec.path)
        self.decide("reaping a container", lambda: self.dismiss(container))

    def _keep_memory(self, container: TrackedContainer, mems: NodeSet) -> None:
        if container.id in self.engine and self.mode.places:
            self.decide("keeping memory in place", lambda: self.engine.keep_memory(container.id, mems))

    def _relieve(self, low: NodeSet) -> None:
        self.decide("relieving memory", lambda: self.engine.relieve_memory(low, self.now()))

    def _observe(self, use: Mapping[str, Use]) -> None:
        self.decide("noting measured use", lambda: self.engine.observe(use))

    def _snapshot(self) -> Record:
        if self.inherited:
            containers, quotas = self.inherited.containers, self.inherited.quotas
            memory_types = self.inherited.memory_types
        else:
            memory_types = self.engine.settings.memory.default_types
            containers = self.engine.memos() if self.mode.places else {}
            originals = self.reconcilers.quotas.originals()
            quotas = {
                "/" + "/".join(parts): (limit or 0, period) for parts, (limit, period) in originals.items()
            }
        return Record(
            format=FORMAT,
            machine=self.description,
            node_labels=self.node_labels,
            has_pinned=self.mode.has_pinned,
            memory_types=memory_types,
            containers=containers,
            quotas=quotas,
        )
