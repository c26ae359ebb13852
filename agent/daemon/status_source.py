"""Answers the operator: status, explain, rebalance and release."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from itertools import chain

from msgspec.structs import replace

from agent.daemon.containers.leftovers import count_pins, leftover_warning
from agent.daemon.containers.quiet import quiet_report, quiet_warnings
from agent.daemon.containers.registry import ContainerRegistry
from agent.daemon.controller import Controller
from agent.daemon.mode import Stage
from agent.daemon.monitors.usage.monitor import UsageMonitor
from agent.daemon.notices import NoticePublisher
from agent.daemon.rebalance_loop import RebalanceLoop
from agent.daemon.reconcilers.cpu_quota import QuotaReconciler
from agent.daemon.reconcilers.group import Reconcilers
from agent.daemon.reconcilers.pass_reconciler import PassReconciler
from agent.daemon.record import RecordWriter
from agent.daemon.release import Release
from agent.daemon.runtime.connection import RuntimeConnection
from agent.daemon.runtime.plugin import AgentPlugin
from agent.daemon.system.clock import Clock, wait_until
from agent.daemon.system.faults import WHOLE_NODE_TIMEOUTS, FaultGuard
from agent.engine.engine import Engine
from agent.engine.outcomes import MOVE_KINDS, Notice
from agent.engine.report import ContainerReport, Explanation, Report
from agent.status.source import AgentState, Released, Status, Unavailable, status_of
from topology.cpuset import format_list

VERSION = version("nearfar")
COMMAND_SECONDS = 45.0
"""A new connection waits for containers that are stopping, which by default have 30 s."""
SLICE_SECONDS = 0.001
SLICE_GAP_SECONDS = 0.002
SLICED_STATUS_SECONDS = 1.0
"""A status shows one moment, so each change restarts its slices. After this long it is built at once."""


class AgentStatusSource:
    """It only reads the engine, and corrects its reports with what only the daemon knows."""

    def __init__(
        self,
        *,
        engine: Engine,
        controller: Controller,
        registry: ContainerRegistry,
        reconcilers: Reconcilers,
        rebalance_loop: RebalanceLoop,
        usage: UsageMonitor,
        notices: NoticePublisher,
        record_writer: RecordWriter,
        release: Release,
        plugin: AgentPlugin,
        connection: RuntimeConnection,
        clock: Clock,
        faults: FaultGuard,
    ) -> None:
        self.warnings: list[Callable[[], Iterable[str]]] = []
        self.config_is_rejected: Callable[[], bool] = bool
        self.on_release: list[Callable[[], Awaitable[None]]] = []
        self._engine = engine
        self._controller = controller
        self._registry = registry
        self._reconcilers = reconcilers
        self._rebalance_loop = rebalance_loop
        self._usage = usage
        self._notices = notices
        self._record_writer = record_writer
        self._release = release
        self._plugin = plugin
        self._connection = connection
        self._clock = clock
        self._faults = faults
        self._slice_ends = 0.0

    def ready(self) -> bool:
        """An agent that has no configuration is not ready, so that a rollout stops at its node."""
        return self._controller.synchronized and not self._controller.mode.config_fault

    async def prepare_status(self) -> None:
        ends = self._clock.now() + SLICED_STATUS_SECONDS
        for _ in chain(self._usage.prepare_reports(), self._engine.prepare_report()):
            while self._rebalance_loop.would_delay_reply():
                if self._clock.now() >= ends:
                    return
                await asyncio.sleep(SLICE_GAP_SECONDS)

    def status(self) -> Status:
        report = self._engine.report()
        return self._status(report, map(self._corrected, report.containers))

    async def rolling_status(self) -> Status:
        steps = self._engine.rolling_report()
        while (report := next(steps)) is None:
            await self.give_way()
        containers = []
        for container in report.containers:
            await self.give_way()
            containers.append(self._corrected(container))
        return self._status(report, containers)

    async def give_way(self) -> None:
        """One pause after each slice, and no more, so that the work ends however busy the runtime is."""
        if self._clock.now() >= self._slice_ends:
            await asyncio.sleep(SLICE_GAP_SECONDS if self._rebalance_loop.would_delay_reply() else 0)
            self._slice_ends = self._clock.now() + SLICE_SECONDS

    def most_containers_in_metrics(self) -> int:
        settings = self._engine.settings.metrics
        return settings.max_containers if settings.per_container else 0

    def _status(self, report: Report, containers: Iterable[ContainerReport]) -> Status:
        controller, runtime = self._controller, self._plugin.runtime
        agent = AgentState(
            version=VERSION,
            runtime=f"{runtime.name} {runtime.version}".strip() if runtime else "",
            apply=controller.mode.apply,
            apply_reason=controller.mode.reason,
            connected=self._plugin.is_connected,
            ready=controller.synchronized,
            released=controller.mode.stage is not Stage.PLACING,
            config_rejected=self.config_is_rejected(),
            leftover_pins=self._leftover_pins(),
        )
        status = status_of(self._report(report, containers), controller.description, agent)
        left = [each for each in self._leftovers(agent.leftover_pins) if each and each not in status.warnings]
        return replace(status, warnings=(*status.warnings, *left), measured=self._usage.of_node())

    def _leftover_pins(self) -> int:
        mode = self._controller.mode
        if mode.places or not mode.has_pinned:
            return 0
        ours = (each for key, each in self._registry.containers.items() if mode.may_have_pinned(key))
        return count_pins(ours, self._engine, self._reconcilers.get(QuotaReconciler).save())

    def _leftovers(self, pins: int) -> Iterator[str]:
        mode = self._controller.mode
        if mode.unpins:
            yield from self._release.left_undone(can_reconnect=not self._connection.launched)
        elif mode.has_pinned and not mode.places:
            members = self._reconcilers.members
            settings = [each.subject for each in members if isinstance(each, PassReconciler) and each.save()]
            can_release = not mode.kubelet_conflict and mode.stage is Stage.PLACING
            yield leftover_warning(pins, settings, can_release=can_release)

    def explain(self, namespace: str, pod: str, name: str) -> Explanation | None:
        explanation = self._engine.explain(namespace, pod, name)
        if explanation is None:
            return None
        mode, placed = self._controller.mode, explanation.container
        # After a release, the corrected report has the cpuset that the container really has.
        applied = mode.places or (placed is not None and mode.stage is not Stage.PLACING)
        return replace(explanation, container=placed and self._corrected(placed), applied=applied)

    async def rebalance(self, dry_run: bool) -> list[Notice]:
        if self._controller.mode.stage is not Stage.PLACING:
            raise Unavailable("the agent is released; `nearfar release --undo` resumes placing")
        if not self._controller.synchronized:
            raise Unavailable("the agent is not synchronized with the runtime")
        notices: list[Notice] = []
        # On a busy node the rebalancer may never finish. Then these are the moves so far.
        with suppress(TimeoutError):
            async with asyncio.timeout(COMMAND_SECONDS):
                await (self._preview(notices) if dry_run else self._rebalance(notices))
        return [notice for notice in notices if notice.kind in MOVE_KINDS]

    async def release(self) -> Released:
        release, can_reconnect = self._release, not self._connection.launched
        count = release.begin()
        for listener in self.on_release:
            await listener()
        await release.wait(can_reconnect, COMMAND_SECONDS)
        if self._controller.mode.stage is Stage.PLACING:
            raise Unavailable("the release was undone before it had finished")
        return Released(count, tuple(filter(None, (release.warning, *release.left_undone(can_reconnect)))))

    async def resume(self) -> None:
        self._release.undo()
        await wait_until(self._release.is_saved, COMMAND_SECONDS)
        if self._release.warning:
            raise Unavailable(f"{self._release.warning}, so a restart would stop placing again")

    async def _rebalance(self, notices: list[Notice]) -> None:
        def collect(new: Sequence[Notice]) -> None:
            notices.extend(new)

        settled = asyncio.Event()
        self._notices.listeners.append(collect)
        try:
            self._rebalance_loop.wake(settled.set)
            await settled.wait()
        finally:
            self._notices.listeners.remove(collect)

    async def _preview(self, notices: list[Notice]) -> None:
        with self._faults.time_limit(WHOLE_NODE_TIMEOUTS):
            preview = self._rebalance_loop.preview()
            preview.wake()
        more = True
        while more:
            await asyncio.sleep(SLICE_GAP_SECONDS)
            with self._faults.time_limit(0.25):
                more = preview.step(self._clock.now())
            notices += preview.engine.take_notices()

    def _report(self, report: Report, containers: Iterable[ContainerReport]) -> Report:
        if self._controller.mode.stage is not Stage.PLACING:
            # The engine goes on deciding, ready for an undo, but none of its decisions is applied.
            everything = format_list(self._engine.machine.cpus)
            report = replace(report, refused=(), shared=everything, moves=(), weight_met=0, weight_total=0)
        warnings = [warning for source in self.warnings for warning in source()]
        warnings += [self._release.warning, self._record_writer.warning, *self._reconcilers.warnings(None)]
        return replace(
            report,
            containers=tuple(containers),
            warnings=(*report.warnings, *filter(None, warnings)),
        )

    def _corrected(self, report: ContainerReport) -> ContainerReport:
        container = self._registry.containers.get(report.id)
        if container is None:
            return report
        if measured := self._usage.of_container(container):
            report = replace(report, measured=measured)
        if warnings := self._reconcilers.warnings(container):
            report = replace(report, warnings=(*report.warnings, *warnings))
        if self._controller.mode.stage is not Stage.PLACING:
            cpus = format_list(container.cpus.held & self._engine.machine.cpus)
            mems = format_list(container.mems.held & self._controller.memory_nodes)
            report = replace(report, cpus=cpus, mems=mems, local_mems=mems, exclusive="", parked="", rules=())
            return replace(report, mode="shared", home="machine", reason="released", lent="", borrowed="")
        if self._controller.mode.places:
            grant = self._registry.demand(container).quiet
            quiet = quiet_report(container, grant)
            warnings = [each for each in quiet_warnings(container, grant) if each not in report.warnings]
            if quiet or warnings:
                report = replace(report, quiet=quiet, warnings=(*report.warnings, *warnings))
        if container.own:
            reason = "the agent itself, which keeps to the reserved CPUs"
            return replace(report, cpus=format_list(self._engine.reserved), mode="reserved", reason=reason)
        return report


class WaitingStatusSource:
    """For the probes of an agent that waits for another to end."""

    _WAITING = "another agent is running on this node"

    def ready(self) -> bool:
        return False

    async def prepare_status(self) -> None:
        pass

    def status(self) -> Status:
        report = Report((), (), (), "", "", "", 0, 0, (), (self._WAITING,))
        return status_of(report, {}, AgentState(version=VERSION))

    async def rolling_status(self) -> Status:
        return self.status()

    async def give_way(self) -> None:
        pass

    def most_containers_in_metrics(self) -> int:
        return 0

    def explain(self, namespace: str, pod: str, name: str) -> Explanation | None:
        return None

    async def rebalance(self, dry_run: bool) -> list[Notice]:
        raise Unavailable(self._WAITING)

    async def release(self) -> Released:
        raise Unavailable(self._WAITING)

    async def resume(self) -> None:
        raise Unavailable(self._WAITING)
