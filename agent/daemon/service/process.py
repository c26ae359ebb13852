"""Connects the core to the real node, runs the agent, and ends it cleanly."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import structlog

from agent.config.model import Settings
from agent.daemon.config_watcher import ConfigWatcher
from agent.daemon.containers.parent_cpuset import ParentCpuset, likely_parents, read_parent_cpuset
from agent.daemon.reconcilers.base import Progress
from agent.daemon.record import Record, load_record
from agent.daemon.runtime.connection import RuntimeConnection
from agent.daemon.runtime.plugin import NoCluster
from agent.daemon.service.core import Core, Dependencies
from agent.daemon.status_source import VERSION, WaitingStatusSource
from agent.daemon.system.clock import LoopClock, wait_until
from agent.daemon.system.faults import bounded
from agent.daemon.system.identity import OwnContainer
from agent.daemon.system.state_directory import StateDirectory
from agent.daemon.system.workers import run_on, thread_queues
from agent.devices.resolver import DeviceResolver
from agent.engine.engine import Engine
from agent.engine.profiles import Extensions
from agent.kube.access import Access
from agent.kube.kubelet_policy import static_managers
from agent.status.metrics import Metrics
from agent.status.server import StatusServer
from cgroups.files import MountedTree, Tree
from nri_proto.plugin import RuntimeInfo
from nri_proto.watchdog import interrupt_after
from topology.machine import Machine
from topology.memory import available_memory
from topology.watch import MachineWatcher

if TYPE_CHECKING:
    from agent.daemon.cluster_sync import ClusterSync

LOCK_POLL_SECONDS = 0.1
KUBELET_POLL_SECONDS = 5.0
WARM_UP_SECONDS = 3.0
DRAIN_SECONDS = 1.0
RESTART_SECONDS = 5.0

log = structlog.get_logger()


class StartError(Exception):
    """The agent cannot start. The message names the place and the cause."""


@dataclass(frozen=True, slots=True)
class Options:
    nri_socket: Path
    sysfs: Path
    cgroup_root: Path
    status_socket: Path
    kubelet_dir: Path
    config: Path | None = None
    metrics_address: tuple[str | None, int] | None = None
    plugin_index: str = "90"
    access: Access | None = None
    identity: OwnContainer = field(default_factory=OwnContainer)
    environ: Mapping[str, str] = field(default_factory=dict)


class Service:
    """The attributes set by `_assemble` exist once `assembled` is set."""

    def __init__(self, options: Options, tree: Tree | None = None) -> None:
        self.assembled = asyncio.Event()
        self._options = options
        self._tree = tree or MountedTree(options.cgroup_root)
        self._metrics = Metrics()
        self._queues = thread_queues(asyncio.get_running_loop())
        self._store = StateDirectory(options.status_socket.absolute().parent)
        self._config_watcher = ConfigWatcher(options.config, self._metrics)
        self._watcher = MachineWatcher(options.sysfs, self._machine_changed)
        self._cluster_sync: ClusterSync | None = None
        self._parent = ParentCpuset()

    async def run(self) -> None:
        """Run until cancelled, or until a runtime that launched the agent lets it go."""
        async with AsyncExitStack() as stack:
            await self._take_lock()
            stack.callback(self._store.unlock)
            # The wait for the lock may have been long.
            await self._config_watcher.catch_up(self._queues.files)
            record = load_record(self._store)
            self._config_watcher.set_labels(record.node_labels)
            machine = await self._watcher.start(record.previous_machine())
            self._parent = read_parent_cpuset(self._tree, likely_parents(()), machine)
            self._assemble(self._parent.usable_part(machine), record)
            stack.callback(self._devices.close)
            if self._cluster_sync:
                stack.push_async_callback(self._cluster_sync.announce_stop)
            stack.push_async_callback(self._drain)
            self._start_background(stack)
            server = StatusServer(self.status_source, self._metrics)
            stack.push_async_callback(server.close)
            await self._listen(server)
            if self._cluster_sync:
                await self._cluster_sync.cluster.warm_up(WARM_UP_SECONDS)
            await self._connection.run()

    def loop_faulted(self, _: asyncio.AbstractEventLoop, details: dict[str, Any]) -> None:
        self._metrics.count_fault()
        log.error("a fault was caught", during=details["message"], exc_info=details.get("exception"))

    async def _take_lock(self) -> None:
        if self._try_lock():
            return
        log.warning("another agent is running; waiting for it to end", folder=str(self._store.path))
        server = StatusServer(WaitingStatusSource(), self._metrics)
        try:
            if self._options.metrics_address:
                try:
                    await server.listen_tcp(*self._options.metrics_address)
                except OSError as error:
                    log.info("probes are not served while waiting", cause=error.strerror)
            while not self._try_lock():  # noqa: ASYNC110 (a blocked flock could not be cancelled)
                await asyncio.sleep(LOCK_POLL_SECONDS)
        finally:
            await server.close()

    def _try_lock(self) -> bool:
        try:
            return self._store.try_lock()
        except OSError as error:
            advice = "run as root, or give --status-socket a path in a folder that can be written"
            raise StartError(f"{self._store.path}: {error.strerror}; {advice}") from None

    async def _listen(self, server: StatusServer) -> None:
        place = str(self._options.status_socket)
        try:
            await server.listen_unix(self._options.status_socket)
            if self._options.metrics_address:
                place = "--metrics-address"
                port = await server.listen_tcp(*self._options.metrics_address)
                log.info("serving metrics and probes", port=port)
        except OSError as error:
            raise StartError(f"{place}: {error.strerror or error}") from None

    def _assemble(self, machine: Machine, record: Record) -> None:
        options, config_watcher = self._options, self._config_watcher
        settings = config_watcher.settings
        engine = Engine(machine, settings, bounded(config_watcher.extensions, interrupt_after))
        kubelet_conflict = static_managers(options.kubelet_dir) or ""
        owner = options.environ.get("POD_UID", "")
        outside = self._dependencies()
        self.core = Core(outside, engine, record, kubelet_conflict, owner, config_watcher.fault)
        self._controller = self.core.controller
        self._devices = DeviceResolver(
            options.sysfs, machine, settings.devices, self.core.events.hints_changed
        )
        self._watcher.interval = settings.rescan_interval_seconds
        config_watcher.on_change = self._settings_changed
        registry = self.core.registry
        config_watcher.machine = lambda: engine.machine
        config_watcher.containers = lambda: map(registry.describe, registry.containers.values())
        if options.access:
            from agent.daemon.bound_pods import BoundPods
            from agent.daemon.cluster_sync import ClusterSync

            self._cluster_sync = ClusterSync(
                options.access,
                engine,
                self._controller,
                self.core.lifecycle,
                self.core.registry,
                config_watcher,
                BoundPods(engine, self._controller, outside.clock, record.containers),
                owner,
            )
        self._connect_runtime_and_status()
        mode = self._controller.mode
        facts = {"cpus": machine.cpus.bit_count(), "apply": mode.apply, "stage": mode.stage.value}
        log.info("nearfar has started", version=VERSION, **facts)
        if mode.apply != mode.configured:
            log.warning(f"applying by {mode.apply}, not by {mode.configured}", reason=mode.reason)
        self.assembled.set()

    def _connect_runtime_and_status(self) -> None:
        options, core, sync = self._options, self.core, self._cluster_sync
        plugin = core.build_plugin(options.identity, self._devices, sync.cluster if sync else NoCluster())
        self._connection = RuntimeConnection(
            plugin, options.plugin_index, options.nri_socket, options.environ
        )
        plugin.on_connected.append(self._connected)
        plugin.on_failed_synchronize.append(self._connection.redial_later)
        core.release.reconnect = self._connection.redial
        self.status_source = core.build_status_source(plugin, self._connection)
        self.status_source.warnings += [self._config_watcher.warnings, lambda: self._parent.warnings()]
        self.status_source.config_is_rejected = self._config_watcher.is_rejected
        if sync:
            sync.status_source = self.status_source
            self._controller.on_change.append(sync.placement_changed)
            # A refusal, and the end of a refused pod, change no placement.
            core.lifecycle.on_pod_removal.append(lambda _: sync.placement_changed())
            core.notices.listeners += [sync.record_events, lambda _: sync.placement_changed()]
            self.status_source.warnings.append(sync.cluster.warnings)
            self.status_source.on_release.append(sync.cluster.withdraw)

    def _dependencies(self) -> Dependencies:
        return Dependencies(
            clock=LoopClock(asyncio.get_running_loop()),
            queues=self._queues,
            tree=self._tree,
            store=self._store,
            read_available=partial(available_memory, self._options.sysfs),
            watchdog=interrupt_after,
            metrics=self._metrics,
            sysfs=self._options.sysfs,
            state_folder=self._store.path,
        )

    def _start_background(self, stack: AsyncExitStack) -> None:
        parts: dict[str, Callable[[], Awaitable[None]]] = {
            "watching the hardware": self._watcher.run,
            "watching the configuration": partial(self._config_watcher.follow, self._queues.files),
            "watching the kubelet": self._follow_kubelet,
        }
        if self._cluster_sync:
            parts["watching the cluster"] = self._cluster_sync.cluster.run
        for activity, part in parts.items():
            stack.push_async_callback(_cancel, asyncio.create_task(self._keep_running(activity, part)))

    async def _keep_running(self, activity: str, part: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                return await part()
            except Exception as error:
                self.core.faults.report(activity, error)
            await asyncio.sleep(RESTART_SECONDS)

    async def _follow_kubelet(self) -> None:
        """The kubelet may start, or change its policy or its cgroups, after the agent has."""
        read = partial(static_managers, self._options.kubelet_dir)
        while True:
            await asyncio.sleep(KUBELET_POLL_SECONDS)
            conflict = await run_on(self._queues.files, read)
            self._controller.set_kubelet_conflict(conflict or "")
            await self._follow_parent_cpuset()

    async def _follow_parent_cpuset(self) -> None:
        parents = likely_parents(self.core.registry.containers.values())
        read = partial(read_parent_cpuset, self._tree, parents, self._watcher.machine)
        parent = await run_on(self._queues.files, read)
        if parent != self._parent:
            self._set_machine(parent.usable_part(self._watcher.machine))
            self._parent = parent
            log.info(
                "the cpuset of the pods' parent cgroup has changed", cpus=self._controller.description["cpus"]
            )

    async def _drain(self) -> None:
        """Finish the moves under way, so that no other container is left on an exclusive CPU."""
        await wait_until(lambda: self.core.reconcilers.progress() < Progress.WRITING, DRAIN_SECONDS)
        self._controller.close()
        self.core.lifecycle.close()
        await wait_until(self.core.record_writer.is_idle, DRAIN_SECONDS)

    def _connected(self, runtime: RuntimeInfo) -> None:
        if runtime.config.strip() and self._options.config is None:
            self._config_watcher.use_text(runtime.config)

    def _machine_changed(self, machine: Machine) -> None:
        self._set_machine(self._parent.usable_part(machine))
        log.info("the hardware has changed", cpus=self._controller.description["cpus"])

    def _set_machine(self, machine: Machine) -> None:
        settings = self.core.engine.settings
        self._controller.reconfigure(machine, settings)
        self._devices.reconfigure(machine, settings.devices)

    def _settings_changed(self, settings: Settings, extensions: Extensions, fault: str) -> None:
        machine = self.core.engine.machine
        self._controller.reconfigure(machine, settings, bounded(extensions, interrupt_after), fault)
        self._devices.reconfigure(machine, settings.devices)
        self._watcher.interval = settings.rescan_interval_seconds
        if self._cluster_sync:
            self._cluster_sync.cluster.configure(settings.kubernetes)


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task], timeout=DRAIN_SECONDS)
