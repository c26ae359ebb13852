"""Answers the operator: status, explain, rebalance and release."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from importlib.metadata import version

from msgspec.structs import replace

from agent.daemon.controller import WHOLE_NODE_TIMEOUTS, Controller
from agent.daemon.mode import Stage
from agent.daemon.overview import corrected, node_report
from agent.daemon.release import Release
from agent.daemon.runtime.connection import RuntimeConnection
from agent.daemon.runtime.plugin import AgentPlugin
from agent.daemon.system.clock import wait_until
from agent.engine.outcomes import Notice, NoticeKind
from agent.engine.report import Explanation, Report
from agent.status.source import AgentState, Released, Status, Unavailable, status_of

VERSION = version("nearfar")
PATIENCE_SECONDS = 45.0
"""A new connection waits for containers that are stopping, which by default have 30 s."""
SLICE_GAP_SECONDS = 0.002
STATUS_PATIENCE_SECONDS = 1.0
"""A status is of one moment, so each change restarts it. After this long it is built in one go."""
_MOVES = {NoticeKind.MOVED, NoticeKind.PREEMPTED, NoticeKind.DEMOTED, NoticeKind.PROMOTED}
_LISTED = 10


class AgentStatusSource:
    def __init__(
        self, controller: Controller, plugin: AgentPlugin, release: Release, connection: RuntimeConnection
    ) -> None:
        self.warnings: list[Callable[[], Iterable[str]]] = []
        self.on_release: list[Callable[[], Awaitable[None]]] = []
        self._controller = controller
        self._plugin = plugin
        self._release = release
        self._connection = connection

    def ready(self) -> bool:
        return self._controller.synchronized

    async def prepare_status(self) -> None:
        controller = self._controller
        ends = controller.now() + STATUS_PATIENCE_SECONDS
        for _ in controller.engine.prepare_report():
            while controller.rebalance_loop.is_in_the_way():
                if controller.now() >= ends:
                    return
                await asyncio.sleep(SLICE_GAP_SECONDS)

    def status(self) -> Status:
        controller, runtime = self._controller, self._plugin.runtime
        agent = AgentState(
            version=VERSION,
            runtime=f"{runtime.name} {runtime.version}".strip() if runtime else "",
            apply=controller.mode.apply,
            apply_reason=controller.mode.reason,
            connected=self._plugin.is_connected,
            ready=self.ready(),
            released=controller.mode.stage is not Stage.PLACING,
        )
        warnings = [warning for source in self.warnings for warning in source()]
        return status_of(
            node_report(controller, [*warnings, self._release.trouble]), controller.description, agent
        )

    def explain(self, namespace: str, pod: str, name: str) -> Explanation | None:
        explanation = self._controller.engine.explain(namespace, pod, name)
        if explanation and explanation.container:
            return replace(explanation, container=corrected(self._controller, explanation.container))
        return explanation

    async def rebalance(self, dry_run: bool) -> list[Notice]:
        if self._controller.mode.stage is not Stage.PLACING:
            raise Unavailable("the agent is released; `nearfar release --undo` resumes placing")
        if not self.ready():
            raise Unavailable("the agent is not synchronized with the runtime")
        notices: list[Notice] = []
        # Under churn the rebalancer may never rest; then these are the moves so far.
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await (self._preview(notices) if dry_run else self._rebalance(notices))
        return [notice for notice in notices if notice.kind in _MOVES]

    async def release(self) -> Released:
        controller, release = self._controller, self._release
        release.begin()
        count = sum(container.unpinning for container in controller.registry.containers.values())
        if release.needs_synchronize() and controller.synchronized:
            self._connection.redial()
        for listener in self.on_release:
            await listener()
        await wait_until(self._release_has_ended, PATIENCE_SECONDS)
        if controller.mode.stage is Stage.PLACING:
            raise Unavailable("the release was undone before it had finished")
        return Released(count, tuple(filter(None, self._left_undone())))

    async def resume(self) -> None:
        self._release.undo()
        await wait_until(self._release.is_saved, PATIENCE_SECONDS)
        if self._release.trouble:
            raise Unavailable(f"{self._release.trouble}, so a restart would stop placing again")

    async def _rebalance(self, notices: list[Notice]) -> None:
        def collect(new: Sequence[Notice]) -> None:
            notices.extend(new)

        controller, settled = self._controller, asyncio.Event()
        controller.notices_out.listeners.append(collect)
        try:
            controller.rebalance_loop.wake(settled.set)
            await settled.wait()
        finally:
            controller.notices_out.listeners.remove(collect)

    async def _preview(self, notices: list[Notice]) -> None:
        controller = self._controller
        watchdog, timeout = controller.dependencies.watchdog, controller.faults.request_timeout
        with watchdog(WHOLE_NODE_TIMEOUTS * timeout):
            preview = controller.rebalance_loop.rebalancer.preview()
            preview.wake()
        more = True
        while more:
            await asyncio.sleep(SLICE_GAP_SECONDS)
            with watchdog(timeout / 4):
                more = preview.step(controller.now())
            notices += preview.engine.take_notices()

    def _release_has_ended(self) -> bool:
        stuck = self._connection.launched and self._controller.reconcilers.is_idle()
        return (stuck or self._controller.mode.stage is not Stage.RELEASING) and self._release.is_saved()

    def _left_undone(self) -> Iterable[str]:
        controller = self._controller
        yield self._release.trouble
        if controller.mode.stage is Stage.RELEASED:
            return
        if self._release.needs_synchronize():
            yield (
                "the runtime's stored cpusets are not reset yet, so a resize would pin a container again; "
                + (
                    "restart the runtime before removing the plugin"
                    if self._connection.launched
                    else "the agent does that once the runtime answers"
                )
            )
        reconcilers = controller.reconcilers
        stuck = [
            each for each in controller.registry.containers.values() if not reconcilers.has_finished(each)
        ]
        for container in stuck[:_LISTED]:
            why = "; ".join(reconcilers.warnings(container)) or "a write has not finished"
            yield f"{container.spec.path} is not unpinned yet: {why}"
        if len(stuck) > _LISTED:
            yield f"nor are {len(stuck) - _LISTED} more"
        if not (stuck or reconcilers.is_idle()):
            yield "a pod's quota is not back yet"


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

    def explain(self, namespace: str, pod: str, name: str) -> Explanation | None:
        return None

    async def rebalance(self, dry_run: bool) -> list[Notice]:
        raise Unavailable(self._WAITING)

    async def release(self) -> Released:
        raise Unavailable(self._WAITING)

    async def resume(self) -> None:
        raise Unavailable(self._WAITING)
