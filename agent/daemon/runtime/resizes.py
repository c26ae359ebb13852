"""A resize counts once the runtime confirms it. The runtime says nothing of one that fails."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import structlog

from agent.daemon.containers.container import RuntimeSpec, TrackedContainer
from agent.daemon.containers.registry import ContainerRegistry
from agent.daemon.controller import Controller
from agent.daemon.lifecycle import Lifecycle
from agent.daemon.observations import Observations
from agent.daemon.system.clock import Clock, Timer
from agent.daemon.system.workers import WorkQueue
from agent.workload.from_nri import resized
from nri_proto.generated import nri_pb2 as nri

CONFIRM_SECONDS = 3.0

log = structlog.get_logger()


@dataclass(slots=True)
class _Resize:
    before: nri.Container
    after: nri.Container
    deadline: Timer
    given_up: RuntimeSpec | None = None
    """What the runtime has stored if it confirms after all."""


class Resizes:
    def __init__(
        self,
        controller: Controller,
        lifecycle: Lifecycle,
        observations: Observations,
        registry: ContainerRegistry,
        clock: Clock,
        queue: WorkQueue,
    ) -> None:
        self._controller = controller
        self._lifecycle = lifecycle
        self._observations = observations
        self._registry = registry
        self._clock = clock
        self._queue = queue
        self._open: dict[str, _Resize] = {}
        lifecycle.on_removal.append(self._forget)

    def read_pages(self, container_id: str, done: Callable[[], None]) -> None:
        """A container that is about to get its first exclusive CPUs should get them beside its pages."""
        container, controller = self._registry.containers.get(container_id), self._controller
        if not (
            container
            and container.cgroup
            and container.started
            and not container.held_cpus
            and controller.memory_nodes.bit_count() > 1
        ):
            done()
            return

        def was_read(pages: dict[int, int] | Exception | None) -> None:
            if isinstance(pages, dict):
                self._observations.observe_pages(container, pages)
            done()

        self._queue.submit(partial(container.cgroup.memory_by_node, self._registry.page_sizes), was_read)

    def begin(
        self, container: TrackedContainer, before: nri.Container, requested: nri.LinuxResources
    ) -> None:
        """Growth is made at once, so that the CPUs are there with the new quota. It can be taken back.

        So is any change for a container that only a reply can reach.
        """
        self._forget(container.id)
        after = resized(before, requested)
        self._registry.reread(container, before)
        self._registry.expect(container, after)
        demand = self._registry.demand(container)
        if container.direct and demand.exclusive <= container.desired.exclusive.bit_count():
            self._registry.expect(container, before)
        deadline = self._clock.call_later(CONFIRM_SECONDS, partial(self._give_up, container))
        self._open[container.id] = _Resize(before, after, deadline)
        self._lifecycle.update(container)

    def confirm(self, container: TrackedContainer) -> None:
        if resize := self._open.get(container.id):
            self._forget(container.id)
            stored = resize.given_up or container.stored
            self._registry.reread(container, resize.after)
            self._registry.note_stored(container, stored.cpus, stored.mems)
            self._lifecycle.update(container)
        self._lifecycle.note_resized(container)

    def forget_all(self) -> None:
        """The next Synchronize tells how they ended."""
        for container_id in list(self._open):
            self._forget(container_id)

    def _give_up(self, container: TrackedContainer) -> None:
        log.warning("the runtime has not confirmed a resize", container=container.spec.path)
        resize = self._open[container.id]
        resize.given_up = container.stored
        # The runtime may have written a part of either size before it failed.
        self._lifecycle.note_resized(container)
        self._registry.reread(container, resize.before)
        self._lifecycle.update(container)
        self._lifecycle.note_resized(container)

    def _forget(self, container_id: str) -> None:
        if resize := self._open.pop(container_id, None):
            resize.deadline.cancel()
