"""Answers the operator: status, explain, rebalance and release."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from importlib.metadata import version

from msgspec.structs import replace

from agent.daemon.controller import WHOLE_NODE_TIMEOUTS, Steward
from agent.daemon.mode import Stage
from agent.daemon.overview import corrected, node_report
from agent.daemon.release import Release
from agent.daemon.runtime.connection import Link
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


class Desk:
    def __init__(self, steward: Steward, plugin: AgentPlugin, release: Release, link: Link) -> None:
        self.warnings: list[Callable[[], Iterable[str]]] = []
        self.on_release: list[Callable[[], Awaitable[None]]] = []
        self._steward = steward
        self._plugin = plugin
        self._release = release
        self._link = link

    def ready(self) -> bool:
        return self._steward.synchronized

    async def prepare_status(self) -> None:
        steward = self._steward
        ends = steward.now() + STATUS_PATIENCE_SECONDS
        for _ in steward.engine.prepare_report():
            while steward.pacer.is_in_the_way():
                if steward.now() >= ends:
                    return
                await asyncio.sleep(SLICE_GAP_SECONDS)

    def status(self) -> Status:
        steward, runtime = self._steward, self._plugin.runtime
        agent = AgentState(
            version=VERSION,
            runtime=f"{runtime.name} {runtime.version}".strip() if runtime else "",
            apply=steward.mode.apply,
            apply_reason=steward.mode.reason,
            connected=self._plugin.is_connected,
            ready=self.ready(),
            released=steward.mode.stage is not Stage.PLACING,
        )
        warnings = [warning for source in self.warnings for warning in source()]
        return status_of(node_report(steward, [*warnings, self._release.trouble]), steward.description, agent)

    def explain(self, namespace: str, pod: str, name: str) -> Explanation | None:
        explanation = self._steward.engine.explain(namespace, pod, name)
        if explanation and explanation.container:
            return replace(explanation, container=corrected(self._steward, explanation.container))
        return explanation

    async def rebalance(self, dry_run: bool) -> list[Notice]:
        if self._steward.mode.stage is not Stage.PLACING:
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
        steward, release = self._steward, self._release
        release.begin()
        count = sum(resident.unpinning for resident in steward.population.residents.values())
        if release.needs_synchronize() and steward.synchronized:
            self._link.redial()
        for listener in self.on_release:
            await listener()
        await wait_until(self._release_has_ended, PATIENCE_SECONDS)
        if steward.mode.stage is Stage.PLACING:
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

        steward, settled = self._steward, asyncio.Event()
        steward.announcer.listeners.append(collect)
        try:
            steward.pacer.wake(settled.set)
            await settled.wait()
        finally:
            steward.announcer.listeners.remove(collect)

    async def _preview(self, notices: list[Notice]) -> None:
        steward = self._steward
        watchdog, timeout = steward.outside.watchdog, steward.faults.request_timeout
        with watchdog(WHOLE_NODE_TIMEOUTS * timeout):
            preview = steward.pacer.rebalancer.preview()
            preview.wake()
        more = True
        while more:
            await asyncio.sleep(SLICE_GAP_SECONDS)
            with watchdog(timeout / 4):
                more = preview.step(steward.now())
            notices += preview.engine.take_notices()

    def _release_has_ended(self) -> bool:
        stuck = self._link.launched and self._steward.applier.is_idle()
        return (stuck or self._steward.mode.stage is not Stage.RELEASING) and self._release.is_saved()

    def _left_undone(self) -> Iterable[str]:
        steward = self._steward
        yield self._release.trouble
        if steward.mode.stage is Stage.RELEASED:
            return
        if self._release.needs_synchronize():
            yield (
                "the runtime's stored cpusets are not reset yet, so a resize would pin a container again; "
                + (
                    "restart the runtime before removing the plugin"
                    if self._link.launched
                    else "the agent does that once the runtime answers"
                )
            )
        applier = steward.applier
        stuck = [each for each in steward.population.residents.values() if not applier.has_finished(each)]
        for resident in stuck[:_LISTED]:
            why = "; ".join(applier.warnings(resident)) or "a write has not finished"
            yield f"{resident.container.path} is not unpinned yet: {why}"
        if len(stuck) > _LISTED:
            yield f"nor are {len(stuck) - _LISTED} more"
        if not (stuck or applier.is_idle()):
            yield "a pod's quota is not back yet"


class EmptyDesk:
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
