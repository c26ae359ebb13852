"""What each of the runtime's events does, apart from Synchronize. Nothing here waits."""

from collections.abc import Callable, Sequence
from functools import partial

import structlog

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.containers.registry import ContainerRegistry
from agent.daemon.controller import Controller
from agent.daemon.lifecycle import Lifecycle
from agent.daemon.reconcilers.base import CreationReply
from agent.daemon.reconcilers.cpuset.reconciler import CpusetReconciler
from agent.daemon.reconcilers.group import Reconcilers
from agent.daemon.runtime.resizes import Resizes
from agent.daemon.system.clock import Clock
from agent.daemon.system.workers import WorkQueue
from agent.devices.query import Hints
from agent.engine.outcomes import Refused
from agent.workload.from_nri import uid_of
from nri_proto.generated import nri_pb2 as nri
from nri_proto.plugin import Creation, Pinning, Refusal

ENDED_CHECK_SECONDS = 0.05

log = structlog.get_logger()


class EventHandler:
    def __init__(
        self,
        controller: Controller,
        lifecycle: Lifecycle,
        registry: ContainerRegistry,
        reconcilers: Reconcilers,
        resizes: Resizes,
        clock: Clock,
        queue: WorkQueue,
    ) -> None:
        self._controller = controller
        self._lifecycle = lifecycle
        self._registry = registry
        self._reconcilers = reconcilers
        self._cpusets = reconcilers.get(CpusetReconciler)
        self._clock = clock
        self._queue = queue
        self.resizes = resizes

    def cpu_holders_in_pod(self, newcomer: TrackedContainer) -> list[TrackedContainer]:
        """An init container's Stop may come after the Create of the next container, which needs its CPUs."""
        return [each for each in self._registry.others_in_pod(newcomer) if each.started and each.held_cpus]

    def remove_ended(self, holders: Sequence[TrackedContainer], done: Callable[[], None]) -> None:
        """Remove those whose processes are gone. If the check passes its deadline, `done` is called twice."""
        deadline = self._clock.call_later(ENDED_CHECK_SECONDS, done)

        def checked(ended: list[TrackedContainer] | Exception) -> None:
            deadline.cancel()
            if not isinstance(ended, Exception):
                for each in ended:
                    remove = partial(self._remove_if_known, each.id)
                    self._controller.decide("removing an ended container", remove)
            done()

        self._queue.submit(partial(_ended_among, holders), checked)

    def read_hugepages(self, container: TrackedContainer, done: Callable[[], None]) -> None:
        """Read the huge page limits in its pod's cgroup. They count even if they come after its creation."""
        cgroup = container.pod_cgroup()
        if cgroup is None:
            done()
            return
        entry = self._registry.pod_of(container)

        def was_read(limits: dict[int, int] | Exception | None) -> None:
            if isinstance(limits, dict):
                self._registry.set_hugepages(entry, limits)
                self._lifecycle.update_pod(container.spec.pod.uid)
            done()

        self._queue.submit(partial(cgroup.hugepage_limits, self._registry.page_sizes), was_read)

    def create(self, container: TrackedContainer) -> Creation:
        """Raise Refusal if a hard rule cannot be met."""
        known = self._registry.containers.get(container.id)
        if known is None:
            try:
                self._lifecycle.create(container)
            except Refused as refusal:
                raise Refusal(str(refusal)) from None
        reply = CreationReply(repeated=known is not None)
        self._reconcilers.adjust_creation(known or container, reply)
        return Creation(reply.pinning, {} if known else self.take_updates(), mounts=reply.mounts)

    def create_late(self, container: TrackedContainer) -> None:
        """Take in a container whose Create was missed."""
        log.warning("placing a container whose creation was missed", container=container.spec.path)
        self._lifecycle.create_late(container)
        self._cpusets.creation_missed(container)
        self._lifecycle.place_late(container)

    def post_start(self, container_id: str) -> None:
        if container := self._registry.containers.get(container_id):
            if not container.started:
                self._lifecycle.start(container, lambda: None)
            self._lifecycle.note_running(container)

    def update(self, message: nri.Container, requested: nri.LinuxResources) -> dict[str, Pinning]:
        container = self._registry.containers.get(message.id)
        if container is None:
            return self.take_updates()
        self.resizes.begin(container, message, requested)
        pinning = self._cpusets.answer_update(container)
        updates = self.take_updates()
        return updates | {container.id: pinning} if pinning else updates

    def post_update(self, container_id: str) -> None:
        if container := self._registry.containers.get(container_id):
            self.resizes.confirm(container)

    def hints_changed(self, container_id: str, hints: Hints) -> None:
        if container := self._registry.containers.get(container_id):
            self._registry.set_hints(container, hints)
            self._lifecycle.update(container)

    def stop(self, container_id: str) -> None:
        self._registry.note_ended(container_id)
        self._remove_if_known(container_id)

    def remove(self, container_id: str) -> None:
        self.stop(container_id)
        self._lifecycle.free_place(container_id)

    def end_pod(self, sandbox: nri.PodSandbox) -> None:
        self._lifecycle.remove_pod(sandbox.id, uid_of(sandbox))

    def may_have_updates(self) -> bool:
        return self._cpusets.uses_replies() or self._cpusets.has_updates()

    def take_updates(self) -> dict[str, Pinning]:
        """Before a reply, work out only the changes that it must carry."""
        if self._cpusets.uses_replies():
            self._controller.flush()
        return self._cpusets.take_updates()

    def replied(self) -> None:
        self._cpusets.reply_sent()
        self._controller.flush()

    def reply_lost(self) -> None:
        self._cpusets.reply_lost()

    def _remove_if_known(self, container_id: str) -> None:
        if container := self._registry.containers.get(container_id):
            self._lifecycle.remove(container)


def _ended_among(containers: Sequence[TrackedContainer]) -> list[TrackedContainer]:
    return [container for container in containers if container.cgroup and container.cgroup.has_ended()]
