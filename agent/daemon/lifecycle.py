"""Takes a container through its life: tells the registry, the engine and the reconcilers of each step."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import structlog

from agent.daemon.containers.container import UNTOUCHED, TrackedContainer
from agent.daemon.containers.registry import ContainerRegistry, PodEntry
from agent.daemon.controller import Controller
from agent.daemon.desired import DesiredCpusets
from agent.daemon.reconcilers.base import Change
from agent.daemon.reconcilers.group import Reconcilers
from agent.daemon.record import RecordWriter
from agent.daemon.system.clock import Alarm, Clock
from agent.engine.engine import Engine
from agent.engine.outcomes import Assignment, Refused
from agent.workload.model import PodInfo

TIDY_SECONDS = 60.0

log = structlog.get_logger()


class Lifecycle:
    def __init__(
        self,
        *,
        controller: Controller,
        engine: Engine,
        registry: ContainerRegistry,
        desired: DesiredCpusets,
        reconcilers: Reconcilers,
        record_writer: RecordWriter,
        clock: Clock,
    ) -> None:
        self.on_removal: list[Callable[[str], None]] = []
        self.on_pod_removal: list[Callable[[str], None]] = []
        self._controller = controller
        self._engine = engine
        self._registry = registry
        self._desired = desired
        self._reconcilers = reconcilers
        self._record_writer = record_writer
        self._now = clock.now
        self._tidy_alarm = Alarm(clock, self._tidy)
        self._tidy_alarm.within(TIDY_SECONDS)

    def create(self, container: TrackedContainer) -> None:
        """Raise Refused if a hard rule cannot be met. The other containers change at the next `flush`."""
        try:
            assignment = self._engine.create(self._registry.describe(container), self._now())
        except Refused:
            if self._controller.mode.places:
                raise
            assignment = UNTOUCHED
        self._add(container, assignment)

    def create_late(self, container: TrackedContainer) -> None:
        """It is too late to refuse this container. Call `place_late` next."""
        with suppress(Refused):
            self._engine.create(self._registry.describe(container), self._now())
        self._add(container, UNTOUCHED)

    def place_late(self, container: TrackedContainer) -> None:
        if container.id not in self._engine and self._controller.mode.places:
            self._controller.adopt_again()
        self._controller.flush()

    def start(self, container: TrackedContainer, proceed: Callable[[], None]) -> None:
        if container.id in self._engine and not container.started:
            self._engine.start(container.id, self._now())
            self._record_writer.touch()
            # Shared containers may have to leave its CPUs again.
            self._controller.flush()
        self._registry.note_started(container)
        self._reconcilers.container_changed(container, Change.STARTED)
        self._reconcilers.admit(container, proceed)

    def note_running(self, container: TrackedContainer) -> None:
        self._registry.note_running(container)
        self._reconcilers.container_changed(container, Change.RUNNING)

    def update(self, container: TrackedContainer) -> None:
        """A fault here must not cost the reply, or the runtime would put back a stale cpuset."""
        if container.id in self._engine:
            update = partial(self._engine.update, self._registry.describe(container), self._now())
            self._controller.decide("updating a container", update)

    def update_pod(self, uid: str) -> None:
        for entry in self._registry.entries_of(uid):
            for container in entry.members.values():
                self.update(container)

    def note_resized(self, container: TrackedContainer) -> None:
        self._reconcilers.container_changed(container, Change.RESIZED)

    def remove(self, container: TrackedContainer, ended: bool = True) -> None:
        """`ended` is false if it has only gone missing, and may still start."""
        self._registry.remove(container, self._now(), ended)
        self._desired.announce(container, Change.ENDED if ended else Change.MISSING)
        if ended:
            self._engine.stop(container.id, self._now())
        else:
            self._engine.remove(container.id)
        for listener in self.on_removal:
            listener(container.id)

    def free_place(self, container_id: str) -> None:
        """A container that has ended will not be restarted."""
        self._engine.remove(container_id)

    def remove_pod(self, pod_id: str, uid: str) -> None:
        if entry := self._registry.pods.get(pod_id):
            self._remove_pod(entry)
        else:
            self._engine.remove_pod(pod_id, uid)

    def cgroup_vanished(self, container: TrackedContainer) -> None:
        log.debug("its cgroup has gone, so it has ended", container=container.spec.path)
        self._controller.decide("removing an ended container", lambda: self.remove(container))

    def set_pod_info(self, uid: str, info: PodInfo) -> None:
        self._registry.set_pod_info(uid, info)
        self._controller.decide("a pod's priority changed", lambda: self._engine.set_pod_info(uid, info))
        self.update_pod(uid)

    def close(self) -> None:
        self._tidy_alarm.cancel()

    def _add(self, container: TrackedContainer, assignment: Assignment) -> None:
        """The newest container of a name replaces the older, whose Stop may come late or never."""
        for other in list(self._registry.others_in_pod(container)):
            if other.spec.name == container.spec.name:
                self.remove(other)
        self._registry.add(container)
        self._desired.set_first(container, assignment)

    def _remove_pod(self, entry: PodEntry) -> None:
        for container in list(entry.members.values()):
            self.remove(container)
        self._registry.drop_pod(entry)
        pod = entry.reading.pod
        self._engine.remove_pod(pod.id, pod.uid)
        for listener in self.on_pod_removal:
            listener(pod.id)

    def _tidy(self) -> None:
        self._tidy_alarm.within(TIDY_SECONDS)
        if self._controller.synchronized:
            self._controller.decide("tidying up", self._forget_leftovers)

    def _forget_leftovers(self) -> None:
        for entry in self._registry.abandoned_pods(self._now()):
            self._remove_pod(entry)
        self._engine.forget_stopped(self._now())
        # A handler that was interrupted may have left a container in the engine.
        for key in self._engine.ids():
            if key not in self._registry.containers:
                self._engine.remove(key)
