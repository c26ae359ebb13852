"""Keeps the mode, and passes the engine's decisions on to the reconcilers, the record and the log."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import structlog

from agent.config.model import Settings
from agent.daemon.containers.adoption import Adoption
from agent.daemon.containers.container import TrackedContainer
from agent.daemon.containers.found import nodes_with_memory
from agent.daemon.containers.registry import ContainerRegistry
from agent.daemon.desired import DesiredCpusets
from agent.daemon.mode import Mode, Stage
from agent.daemon.monitors.base import Monitor
from agent.daemon.notices import NoticePublisher
from agent.daemon.rebalance_loop import RebalanceLoop
from agent.daemon.reconcilers.base import NodeConfig
from agent.daemon.reconcilers.group import Reconcilers
from agent.daemon.record import Record, RecordWriter, snapshot
from agent.daemon.system.clock import Alarm, Clock
from agent.daemon.system.faults import WHOLE_NODE_TIMEOUTS, FaultGuard
from agent.engine.engine import Engine
from agent.engine.profiles import Extensions
from topology.describe import describe
from topology.machine import Machine

log = structlog.get_logger()


class Controller:
    """The only writer of the mode, and of each container's `unpinning`."""

    def __init__(
        self,
        *,
        engine: Engine,
        mode: Mode,
        inherited: Record,
        clock: Clock,
        faults: FaultGuard,
        registry: ContainerRegistry,
        desired: DesiredCpusets,
        reconcilers: Reconcilers,
        monitors: Iterable[Monitor],
        rebalance_loop: RebalanceLoop,
        notices: NoticePublisher,
        record_writer: RecordWriter,
    ) -> None:
        """Call `refresh` once the parts can call back."""
        self.mode = mode
        self.synchronized = False
        self.on_change: list[Callable[[], None]] = []
        self.on_unpinning: list[Callable[[], None]] = []
        self._engine = engine
        self._inherited: Record | None = inherited
        """The last agent's record, until a Synchronize has used it under a valid configuration."""
        self._adoption = Adoption(engine, registry, faults, clock.now)
        self._node_labels = dict(inherited.node_labels)
        self._now = clock.now
        self._faults = faults
        self._registry = registry
        self._reconcilers = reconcilers
        self._monitors = tuple(monitors)
        self._desired = desired
        self._rebalance_loop = rebalance_loop
        self._notices = notices
        self._record_writer = record_writer
        self._version = engine.version
        self._drift_alarm = Alarm(clock, self._check_drift)

    @property
    def settings(self) -> Settings:
        return self._engine.settings

    @property
    def knows_containers(self) -> bool:
        """False before the first Synchronize, when the node looks empty, and without a configuration."""
        return self._inherited is None

    def was_placed(self, container: TrackedContainer) -> bool:
        """Whether the last agent's record has it."""
        inherited = self._inherited
        return inherited is not None and container.id in inherited.containers

    def stopped_sandboxes(self) -> set[str]:
        """Return the pods in which, by the last agent's record, a stopped container keeps its place."""
        memos = self._inherited.containers.values() if self._inherited else ()
        return {memo.stopped.sandbox for memo in memos if memo.stopped}

    def record(self) -> Record:
        originals = self._reconcilers.save()
        return snapshot(
            self._engine, self.mode, self.description, self._node_labels, originals, self._inherited
        )

    def flush(self) -> None:
        """Act on whatever the engine has decided since the last call."""
        engine = self._engine
        self._desired.take_changes()
        if (notices := engine.take_notices()) and self.mode.stage is Stage.PLACING:
            self._notices.publish(notices, self.mode.places)
        if engine.version != self._version:
            self._version = engine.version
            self._rebalance_loop.state_changed()
            self._changed()

    def refresh(self, *, in_slices: bool = False) -> None:
        """Work everything out again, after a change of machine, settings, mode or containers."""
        self._derive_all(in_slices=in_slices)
        self.flush()

    def _derive_all(self, *, in_slices: bool = False) -> None:
        engine, machine = self._engine, self._engine.machine
        if self.synchronized:
            self.mode = self.mode.with_containers(self._registry.containers)
        self.description = describe(machine)
        self.memory_nodes = nodes_with_memory(machine)
        self._registry.configure(machine, engine.settings)
        config = NodeConfig(machine, engine.settings, self.mode, engine.reserved, self.memory_nodes)
        self._reconcilers.configure(config)
        self._set_timers()
        self._desired.refresh(config, in_slices=in_slices)
        self._changed()

    def decide(self, activity: str, call: Callable[[], object]) -> None:
        """Call the engine outside any reply, and act on the outcome."""
        with self._faults.contained(activity):
            call()
        self.flush()

    def add_listed(self, container: TrackedContainer) -> None:
        """Take a container that Synchronize lists. `adopt` places them all together."""
        container.unpinning |= self.mode.unpins and self.mode.may_have_pinned(container.id)
        self._registry.add(container)

    def adopt(self, created_at: Mapping[str, float]) -> None:
        inherited, types = self._inherited, self._engine.settings.memory.default_types
        self._adoption.adopt(
            inherited.containers if inherited else None,
            created_at,
            keep_mems=not inherited or inherited.memory_types in ((), types),
            afresh=bool(self.mode.kubelet_conflict),
        )

    def adopt_again(self) -> None:
        """Place all containers anew from where they are, because the engine refused one that runs anyway."""
        self._adoption.adopt_again()
        self.refresh()

    def finish_synchronize(self) -> None:
        if not self.mode.config_fault:
            self._inherited = None
        self.set_synchronized(True)
        # The notices, one for each container, wait for the flush after the reply.
        self._derive_all()
        self._reconcilers.synchronized()
        self._drift_alarm.within(0.1)

    def set_synchronized(self, synchronized: bool) -> None:
        self.synchronized = synchronized
        self._set_timers()
        for listener in self.on_change:
            listener()

    def reconfigure(
        self,
        machine: Machine,
        settings: Settings,
        extensions: Extensions | None = None,
        config_fault: str | None = None,
    ) -> None:
        """Take hotplug or a new configuration. If the engine raises, the caller may offer it again."""
        hotplug = machine != self._engine.machine
        fault = self.mode.config_fault
        corrected = bool(fault) and config_fault == ""
        try:
            with self._faults.time_limit(WHOLE_NODE_TIMEOUTS):
                if corrected:
                    # Drop the placements made with default settings, so that no container moves to one.
                    self._engine.synchronize([], self._now())
                self._engine.reconfigure(machine, settings, self._now(), extensions)
                fault = fault if config_fault is None else config_fault
                if corrected and (self.synchronized or self._registry.containers):
                    self.adopt({})
                    self._inherited = None
        finally:
            mode = replace(self.mode, configured=self._engine.settings.apply, config_fault=fault)
            self._set_mode(mode, in_slices=mode == self.mode and not hotplug)
        if hotplug:
            self._drift_alarm.within(0.1)

    def set_stage(self, stage: Stage) -> None:
        self._set_mode(replace(self.mode, stage=stage))

    def finish_unpinning(self) -> None:
        """Nothing of the agent's is left on the node, so whatever is pinned later is somebody else's."""
        stage = Stage.RELEASED if self.mode.stage is Stage.RELEASING else self.mode.stage
        self._set_mode(replace(self.mode, stage=stage, has_pinned=False, pinned=None))

    def leave_alone(self, containers: Iterable[TrackedContainer]) -> None:
        """These started after the end of a release, and are unpinned too."""
        for container in containers:
            container.unpinning = False
        self.refresh()

    def set_kubelet_conflict(self, conflict: str) -> None:
        if conflict != self.mode.kubelet_conflict:
            self._set_mode(replace(self.mode, kubelet_conflict=conflict))

    def set_node_labels(self, labels: Mapping[str, str]) -> None:
        self._node_labels = dict(labels)
        self._record_writer.touch()

    def set_budgets(self, allowed: Mapping[str, int]) -> None:
        self.decide("a disruption budget changed", lambda: self._engine.set_budgets(allowed))

    def close(self) -> None:
        """Leave every container as it is from now on, and write the record a last time."""
        self._record_writer.finish()
        self._reconcilers.close()
        self.synchronized = False
        self.mode = replace(self.mode, configured="observe", stage=Stage.RELEASED)
        self.refresh()
        self._drift_alarm.cancel()

    def _changed(self) -> None:
        self._record_writer.touch()
        for listener in self.on_change:
            listener()

    def _set_mode(self, mode: Mode, *, in_slices: bool = False) -> None:
        before, self.mode = self.mode, mode
        if (before.apply, before.reason, before.stage) != (mode.apply, mode.reason, mode.stage):
            log.info("the mode has changed", apply=mode.apply, stage=mode.stage.value, reason=mode.reason)
        if mode.places and not before.places:
            self._engine.forget_moves()
            for container in self._registry.containers.values():
                container.unpinning = False
            if any(key not in self._engine for key in self._registry.containers):
                self._adoption.adopt_again()
        elif mode.unpins != before.unpins:
            for key, container in self._registry.containers.items():
                if mode.unpins:
                    container.unpinning = mode.may_have_pinned(key)
                elif container.running:
                    # Another plugin may pin it now. One that has not started may still get its old cpuset.
                    container.unpinning = False
        self.refresh(in_slices=in_slices)
        if mode.unpins and not before.unpins:
            for listener in self.on_unpinning:
                listener()

    def _set_timers(self) -> None:
        # While the runtime is disconnected the containers are not known, so no optional move is made.
        settings, active = self._engine.settings, self.synchronized and self.mode.stage is Stage.PLACING
        self._rebalance_loop.configure(settings.rebalancer.interval_seconds if active else None)
        for monitor in self._monitors:
            monitor.configure(self._engine.machine, settings, active)
        self._drift_alarm.within(settings.drift_interval_seconds)

    def _check_drift(self) -> None:
        self._drift_alarm.within(self._engine.settings.drift_interval_seconds)
        self._reconcilers.check_drift()
