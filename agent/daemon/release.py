"""Sees a release to its end, whether `nearfar release` or `apply: release` began it.

The command also stops placement, and a marker keeps it stopped after a restart of the agent.
"""

from collections.abc import Callable, Iterator
from functools import partial

import msgspec
import structlog

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.containers.registry import ContainerRegistry
from agent.daemon.controller import Controller
from agent.daemon.mode import Stage
from agent.daemon.reconcilers.base import Progress
from agent.daemon.reconcilers.group import Reconcilers
from agent.daemon.system.clock import Alarm, Clock, wait_until
from agent.daemon.system.jobs import Job, Jobs
from agent.daemon.system.state_directory import Store
from agent.daemon.system.workers import WorkQueue
from agent.text import describe_error

MARKER = "released.json"
CHECK_SECONDS = 0.05
LONGEST_CHECK_SECONDS = 2.0
MOST_LISTED = 10

log = structlog.get_logger()


class _Marker(msgspec.Struct, frozen=True):
    stage: Stage
    owner: str = ""


def load_stage(store: Store, owner: str) -> Stage:
    """`owner` is the agent's pod, if it has one. A marker left by an earlier installation does not count."""
    try:
        data = store.read(MARKER)
        marker = _Marker(Stage.PLACING, owner) if data is None else msgspec.json.decode(data, type=_Marker)
    except (OSError, ValueError, RecursionError) as error:
        # Only a release makes this file, and unexpected pinning is the worse mistake.
        log.warning("the release marker is damaged, so the agent stays released", cause=str(error))
        return Stage.RELEASED
    return marker.stage if marker.owner == owner else Stage.PLACING


class Release:
    def __init__(
        self,
        controller: Controller,
        registry: ContainerRegistry,
        reconcilers: Reconcilers,
        store: Store,
        queue: WorkQueue,
        clock: Clock,
        owner: str,
    ) -> None:
        self.warning = ""
        self.reconnect: Callable[[], None] = lambda: None
        """Asks the runtime for a new Synchronize."""
        self._controller = controller
        self._registry = registry
        self._reconcilers = reconcilers
        self._store = store
        self._jobs: Jobs[str] = Jobs(queue, clock, self._plan_marker)
        self._owner = owner
        self._alarm = Alarm(clock, self._check)
        self._wait = CHECK_SECONDS
        self._stored_reset = False
        """A Synchronize reply has reset the cpusets that the runtime had stored."""
        self._started_late: set[TrackedContainer] = set()
        controller.on_unpinning.append(self._began_unpinning)

    def begin(self) -> int:
        """Return how many containers it unpins."""
        if self._controller.mode.stage is Stage.PLACING:
            self._controller.set_stage(Stage.RELEASING)
            self._jobs.request(MARKER)
            self._check_soon()
        return sum(container.unpinning for container in self._registry.containers.values())

    def undo(self) -> None:
        if self._controller.mode.stage is not Stage.PLACING:
            self._controller.set_stage(Stage.PLACING)
        self._jobs.request(MARKER)

    def needs_synchronize(self) -> bool:
        return self._controller.mode.unpins and not self._stored_reset

    def synchronized(self) -> None:
        """Call once a Synchronize reply that was made during a release has gone."""
        self._stored_reset = True
        self._check_soon()

    def is_saved(self) -> bool:
        return self._jobs.is_idle()

    async def wait(self, can_reconnect: bool, seconds: float) -> None:
        """Return once the release has ended, or can get no further."""

        def has_ended() -> bool:
            stuck = not can_reconnect and self._reconcilers.progress() is Progress.DONE
            return (stuck or self._controller.mode.stage is not Stage.RELEASING) and self.is_saved()

        await wait_until(has_ended, seconds)

    def left_undone(self, can_reconnect: bool) -> Iterator[str]:
        if not self._controller.mode.unpins:
            return
        if self.needs_synchronize():
            yield (
                "the runtime's stored cpusets are not reset yet, so a resize would pin a container again; "
                + (
                    "the agent does that once the runtime answers"
                    if can_reconnect
                    else "restart the runtime before removing the plugin"
                )
            )
        reconcilers = self._reconcilers
        stuck = [each for each in self._registry.containers.values() if reconcilers.is_pending(each)]
        for container in stuck[:MOST_LISTED]:
            why = "; ".join(reconcilers.warnings(container)) or "a write has not finished"
            yield f"{container.spec.path} is not unpinned yet: {why}"
        if len(stuck) > MOST_LISTED:
            yield f"nor are {len(stuck) - MOST_LISTED} more"
        if not stuck:
            yield from (f"{subject} is not back yet" for subject in reconcilers.unfinished())
        yield from reconcilers.warnings(None)

    def _began_unpinning(self) -> None:
        self._stored_reset = False
        self._check_soon()
        if self._controller.synchronized:
            self.reconnect()

    def _check_soon(self) -> None:
        self._wait = CHECK_SECONDS
        self._alarm.soon()

    def _check(self) -> None:
        controller, mode = self._controller, self._controller.mode
        if mode.unpins and (self.needs_synchronize() or self._reconcilers.progress() is not Progress.DONE):
            self._alarm.within(self._wait)
            self._wait = min(self._wait * 1.5, LONGEST_CHECK_SECONDS)
            return
        if mode.unpins:
            controller.finish_unpinning()
            log.info("everything is unpinned")
        elif mode.stage is Stage.RELEASING:
            controller.set_stage(Stage.RELEASED)
        if controller.mode.stage is not mode.stage:
            self._jobs.request(MARKER)
        self._follow_late_starts()

    def _follow_late_starts(self) -> None:
        """A created container may still start on its old cpuset. Unpin it until one check after its start."""
        late = [each for each in self._registry.containers.values() if each.unpinning]
        if done := [x for x in late if x in self._started_late and not self._reconcilers.is_pending(x)]:
            self._controller.leave_alone(done)
        self._started_late = {each for each in late if each.running and each.unpinning}
        if len(late) > len(done):
            self._alarm.within(LONGEST_CHECK_SECONDS)

    def _plan_marker(self, name: str) -> Job[None]:
        stage = self._controller.mode.stage
        if stage is Stage.PLACING:
            return Job(partial(self._store.remove, name), self._marker_saved)
        data = msgspec.json.encode(_Marker(stage, self._owner))
        return Job(partial(self._store.write, name, data), self._marker_saved)

    def _marker_saved(self, error: Exception | None) -> None:
        self.warning = f"{MARKER} could not be changed ({describe_error(error)})" if error else ""
