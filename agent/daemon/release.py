"""Stops placement and unpins everything, in a way that outlasts a restart of the agent."""

from dataclasses import replace
from functools import partial

import msgspec
import structlog

from agent.daemon.controller import Controller
from agent.daemon.mode import Stage
from agent.daemon.reconcilers.retry import describe_error
from agent.daemon.system.clock import Alarm
from agent.daemon.system.state_directory import Store

MARKER = "released.json"
CHECK_SECONDS = 0.05
LONGEST_CHECK_SECONDS = 2.0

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
        # Only a release makes this file, and pinning by surprise is the worse mistake.
        log.warning("the release marker is damaged, so the agent stays released", cause=str(error))
        return Stage.RELEASED
    return marker.stage if marker.owner == owner else Stage.PLACING


class Release:
    def __init__(self, controller: Controller, owner: str) -> None:
        self.stored_reset = False
        """A Synchronize reply has reset the cpusets that the runtime had stored."""
        self.trouble = ""
        self._controller = controller
        self._owner = owner
        self._alarm = Alarm(controller.dependencies.clock, self._check)
        self._wait = CHECK_SECONDS
        self._saving = False

    def begin(self) -> None:
        """The caller must then bring about a Synchronize, if `needs_synchronize`."""
        controller = self._controller
        if controller.mode.stage is not Stage.PLACING:
            return
        mode = replace(controller.mode, stage=Stage.RELEASING)
        for container in controller.registry.containers.values():
            container.unpinning = mode.unpins
        self.stored_reset = False
        controller.set_mode(mode)
        self._save()
        self._check_soon()

    def undo(self) -> None:
        if self._controller.mode.stage is not Stage.PLACING:
            self._controller.set_mode(replace(self._controller.mode, stage=Stage.PLACING))
        self._save()

    def needs_synchronize(self) -> bool:
        return self._controller.mode.unpins and not self.stored_reset

    def synchronized(self) -> None:
        """Call once a Synchronize reply has gone."""
        if self._controller.mode.stage is Stage.RELEASING:
            self.stored_reset = True
            self._check_soon()

    def is_saved(self) -> bool:
        return not self._saving

    def _check_soon(self) -> None:
        self._wait = CHECK_SECONDS
        self._alarm.soon()

    def _check(self) -> None:
        controller = self._controller
        if controller.mode.stage is not Stage.RELEASING:
            return
        if controller.mode.unpins and (self.needs_synchronize() or not controller.reconcilers.is_idle()):
            self._alarm.within(self._wait)
            self._wait = min(self._wait * 1.5, LONGEST_CHECK_SECONDS)
            return
        # From now on another plugin may pin them. One yet to start may still come up with its old set.
        for container in controller.registry.containers.values():
            container.unpinning &= not container.running
        controller.set_mode(replace(controller.mode, stage=Stage.RELEASED))
        self._save()

    def _save(self) -> None:
        stage, dependencies = self._controller.mode.stage, self._controller.dependencies
        if self._saving:
            return
        self._saving = True
        if stage is Stage.PLACING:
            work = partial(dependencies.store.remove, MARKER)
        else:
            work = partial(dependencies.store.write, MARKER, msgspec.json.encode(_Marker(stage, self._owner)))
        dependencies.queues.files.submit(work, partial(self._stored, stage))

    def _stored(self, stage: Stage, error: Exception | None) -> None:
        self._saving = False
        self.trouble = f"{MARKER} could not be changed ({describe_error(error)})" if error else ""
        if stage is not self._controller.mode.stage:
            self._save()
