"""Builds and connects the parts that the real agent and the simulation share."""

from dataclasses import dataclass
from pathlib import Path

from agent.daemon.containers.registry import ContainerRegistry
from agent.daemon.controller import Controller
from agent.daemon.desired import DesiredCpusets
from agent.daemon.lifecycle import Lifecycle
from agent.daemon.mode import Mode
from agent.daemon.monitors.base import Monitor
from agent.daemon.monitors.late_starts import LateStartMonitor
from agent.daemon.monitors.node_memory import NodeMemoryMonitor, ReadAvailable
from agent.daemon.monitors.thrashing import ThrashingMonitor
from agent.daemon.monitors.usage.monitor import UsageMonitor
from agent.daemon.notices import NoticePublisher
from agent.daemon.observations import Observations
from agent.daemon.rebalance_loop import RebalanceLoop
from agent.daemon.reconcilers.base import Change, Progress, Reconciler, Services
from agent.daemon.reconcilers.cpu_quota import QuotaReconciler
from agent.daemon.reconcilers.cpuset.reconciler import CpusetReconciler
from agent.daemon.reconcilers.group import Reconcilers
from agent.daemon.reconcilers.interrupts.reconciler import InterruptReconciler
from agent.daemon.reconcilers.placement_file import PlacementFileReconciler
from agent.daemon.reconcilers.power.reconciler import PowerReconciler
from agent.daemon.record import Record, RecordWriter
from agent.daemon.release import Release, load_stage
from agent.daemon.runtime.connection import RuntimeConnection
from agent.daemon.runtime.events import EventHandler
from agent.daemon.runtime.plugin import AgentPlugin, PodInfoSource
from agent.daemon.runtime.resizes import Resizes
from agent.daemon.runtime.synchronize import Synchronizer
from agent.daemon.status_source import AgentStatusSource
from agent.daemon.system.cgroup_watches import CgroupWatches
from agent.daemon.system.clock import Clock
from agent.daemon.system.faults import FaultGuard, Watchdog
from agent.daemon.system.host_files import HostFiles, MountedHost
from agent.daemon.system.identity import OwnContainer
from agent.daemon.system.state_directory import Store
from agent.daemon.system.workers import WorkQueues
from agent.devices.resolver import DeviceResolver
from agent.engine.engine import Engine
from agent.rebalancer.rebalancer import Rebalancer
from agent.status.metrics import Metrics
from cgroups.files import Tree

RECONCILERS: tuple[type[Reconciler], ...] = (
    CpusetReconciler,
    QuotaReconciler,
    InterruptReconciler,
    PowerReconciler,
    PlacementFileReconciler,
)
"""Every event reaches them in this order."""


@dataclass(frozen=True, slots=True)
class Dependencies:
    """All that the agent's core touches outside itself. The simulation replaces each."""

    clock: Clock
    queues: WorkQueues
    tree: Tree
    store: Store
    read_available: ReadAvailable
    watchdog: Watchdog
    metrics: Metrics
    sysfs: Path
    state_folder: Path | None = None
    host: HostFiles | None = None
    """None for the files beside `sysfs`."""


class Core:
    """The controller and most of its parts need each other, so their callbacks look it up when called."""

    def __init__(
        self,
        outside: Dependencies,
        engine: Engine,
        record: Record,
        kubelet_conflict: str = "",
        owner: str = "",
        config_fault: str = "",
    ) -> None:
        """`owner` is the agent's pod, if it has one."""
        clock, queues, store = outside.clock, outside.queues, outside.store
        self._outside = outside
        self._host = outside.host or MountedHost(outside.sysfs)
        self.engine = engine
        self.faults = FaultGuard(outside.metrics, outside.watchdog)
        self.notices = NoticePublisher(outside.metrics)
        self.registry = ContainerRegistry(outside.tree, self.faults.report)
        self.record_writer = RecordWriter(store, queues.files, clock, lambda: self.controller.record())
        self.reconcilers: Reconcilers = self._build_reconcilers()
        self.record_writer.must_yield = self._writes_are_urgent
        self.reconcilers.restore(record.all_originals())
        self.rebalance_loop = RebalanceLoop(
            Rebalancer(engine),
            clock,
            self.faults,
            self._writes_are_urgent,
            lambda: self.controller.flush(),
        )
        self.monitors = self._build_monitors()
        desired = DesiredCpusets(engine, self.registry, self.reconcilers, self.monitors, clock)
        stage = load_stage(store, owner)
        self.controller: Controller = Controller(
            engine=engine,
            mode=Mode(
                engine.settings.apply,
                outside.tree.lack,
                kubelet_conflict,
                stage,
                record.has_pinned,
                config_fault,
                record.pinned,
            ),
            inherited=record,
            clock=clock,
            faults=self.faults,
            registry=self.registry,
            reconcilers=self.reconcilers,
            desired=desired,
            monitors=self.monitors,
            rebalance_loop=self.rebalance_loop,
            notices=self.notices,
            record_writer=self.record_writer,
        )
        self.controller.refresh()
        self.lifecycle: Lifecycle = Lifecycle(
            controller=self.controller,
            engine=engine,
            registry=self.registry,
            desired=desired,
            reconcilers=self.reconcilers,
            record_writer=self.record_writer,
            clock=clock,
        )
        self.observations: Observations = Observations(
            self.controller, engine, self.registry, self.rebalance_loop, clock
        )
        self.release = Release(
            self.controller, self.registry, self.reconcilers, store, queues.files, clock, owner
        )
        resizes = Resizes(
            self.controller, self.lifecycle, self.observations, self.registry, clock, queues.readings
        )
        self.events = EventHandler(
            self.controller, self.lifecycle, self.registry, self.reconcilers, resizes, clock, queues.readings
        )

    def build_plugin(
        self, identity: OwnContainer, devices: DeviceResolver, pod_info: PodInfoSource
    ) -> AgentPlugin:
        outside, controller, lifecycle = self._outside, self.controller, self.lifecycle
        lifecycle.on_removal.append(devices.forget)
        lifecycle.on_pod_removal.append(devices.forget_pod)
        plugin = AgentPlugin(
            controller=controller,
            lifecycle=lifecycle,
            registry=self.registry,
            events=self.events,
            synchronizer=Synchronizer(
                controller, lifecycle, self.registry, self.reconcilers, identity, outside.queues.readings
            ),
            release=self.release,
            rebalance_loop=self.rebalance_loop,
            devices=devices,
            pod_info=pod_info,
            clock=outside.clock,
            faults=self.faults,
            metrics=outside.metrics,
        )
        plugin.on_connected.append(lambda runtime: self.registry.note_runtime(runtime.name))
        plugin.on_connected.append(lambda _: self.engine.set_under_crio(self.registry.under_crio))
        return plugin

    def build_status_source(self, plugin: AgentPlugin, connection: RuntimeConnection) -> AgentStatusSource:
        return AgentStatusSource(
            engine=self.engine,
            controller=self.controller,
            registry=self.registry,
            reconcilers=self.reconcilers,
            rebalance_loop=self.rebalance_loop,
            usage=self.usage,
            notices=self.notices,
            record_writer=self.record_writer,
            release=self.release,
            plugin=plugin,
            connection=connection,
            clock=self._outside.clock,
            faults=self.faults,
        )

    def _writes_are_urgent(self) -> bool:
        """Computing on the loop would now delay a start, since the writing thread needs the interpreter."""
        return self.reconcilers.progress() is Progress.URGENT

    def _build_reconcilers(self) -> Reconcilers:
        outside = self._outside
        services = Services(
            clock=outside.clock,
            queues=outside.queues,
            metrics=outside.metrics,
            registry=self.registry,
            tree=outside.tree,
            watches=CgroupWatches(outside.tree, outside.queues.readings, outside.clock),
            host=self._host,
            state_folder=outside.state_folder,
            read_memory=outside.read_available,
            progressed=lambda: self.reconcilers.progressed(),
            save_soon=self.record_writer.touch,
            save_then=self.record_writer.write_then,
            writable_changed=lambda container: self.reconcilers.container_changed(
                container, Change.REFRESHED
            ),
            cgroup_vanished=lambda container: self.lifecycle.cgroup_vanished(container),
            keep_memory=lambda container, mems: self.observations.keep_memory(container, mems),
        )
        return Reconcilers((kind(services) for kind in RECONCILERS), outside.clock, outside.metrics)

    def _build_monitors(self) -> tuple[Monitor, ...]:
        outside, containers = self._outside, self.registry.containers
        queue, clock = outside.queues.readings, outside.clock
        self.usage = UsageMonitor(
            containers,
            self._host,
            queue,
            clock,
            self.rebalance_loop,
            lambda use: self.observations.observe(use),
        )
        return (
            NodeMemoryMonitor(
                outside.read_available,
                queue,
                clock,
                lambda available, low: self.observations.observe_memory(available, low),
            ),
            ThrashingMonitor(queue, clock, lambda container: self.observations.relieve_thrashing(container)),
            LateStartMonitor(clock, lambda container: self.observations.vacate(container)),
            self.usage,
        )
