"""Passes each event on to every reconciler, in the order of their list."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import structlog

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.reconcilers.base import UNREAD, Change, CreationReply, NodeConfig, Progress, Reconciler
from agent.daemon.reconcilers.start_gate import StartGate
from agent.daemon.system.clock import Clock
from agent.status.metrics import Metrics

R = TypeVar("R", bound=Reconciler)

log = structlog.get_logger()


class Reconcilers:
    def __init__(self, members: Iterable[Reconciler], clock: Clock, metrics: Metrics) -> None:
        self.members = tuple(members)
        if len({each.name for each in self.members}) < len(self.members):
            raise ValueError("two reconcilers have the same name")
        self._gate = StartGate(clock, metrics, self._blocks_start)
        self._start_wait = 0.0
        self._unknown_originals: dict[str, Mapping[str, object]] = {}

    def get(self, kind: type[R]) -> R:
        return next(each for each in self.members if isinstance(each, kind))

    def restore(self, originals: Mapping[str, Mapping[str, object]]) -> None:
        # A newer version may have saved values that this one does not know. It needs them after an upgrade.
        self._unknown_originals = dict(originals)
        for each in self.members:
            try:
                each.restore(self._unknown_originals.pop(each.name, {}))
            except ValueError as error:
                log.warning("ignoring a damaged part of the record", part=each.name, cause=str(error))

    def save(self) -> dict[str, Mapping[str, object]]:
        return self._unknown_originals | {each.name: saved for each in self.members if (saved := each.save())}

    def configure(self, config: NodeConfig) -> None:
        self._start_wait = config.settings.start_wait_seconds
        for each in self.members:
            each.configure(config)

    def container_changed(self, container: TrackedContainer, change: Change) -> None:
        for each in self.members:
            each.container_changed(container, change)

    def shared_cpus_changed(self, containers: Sequence[TrackedContainer]) -> None:
        for each in self.members:
            each.shared_cpus_changed(containers)

    def adjust_creation(self, container: TrackedContainer, reply: CreationReply) -> None:
        for each in self.members:
            each.adjust_creation(container, reply)

    def read_existing(self, container: TrackedContainer) -> dict[str, object]:
        """Return each reconciler's reading, by its name. This blocks."""
        readings = {}
        for each in self.members:
            try:
                readings[each.name] = each.read_existing(container)
            except OSError:
                continue
        return readings

    def adopt(self, found: Mapping[TrackedContainer, Mapping[str, object] | None]) -> None:
        """`found` has the results of `read_existing`, or None for a cgroup that did not answer."""
        for each in self.members:
            each.adopt({key: UNREAD if read is None else read.get(each.name) for key, read in found.items()})

    def synchronized(self) -> None:
        for each in self.members:
            each.synchronized()

    def check_drift(self) -> None:
        for each in self.members:
            each.check_drift()

    def close(self) -> None:
        for each in self.members:
            each.close()

    def admit(self, container: TrackedContainer, proceed: Callable[[], None]) -> None:
        """Call `proceed` once the container may start."""
        self._gate.admit(container, self._start_wait, proceed)

    def progressed(self) -> None:
        self._gate.check()

    def progress(self) -> Progress:
        if self._gate.is_holding():
            return Progress.URGENT
        return max(each.progress() for each in self.members)

    def is_pending(self, container: TrackedContainer) -> bool:
        return any(each.is_pending(container) for each in self.members)

    def unfinished(self) -> list[str]:
        """Return the subject of each reconciler that is not done."""
        return [each.subject for each in self.members if each.progress() is not Progress.DONE]

    def warnings(self, container: TrackedContainer | None) -> list[str]:
        """None asks about the node."""
        warnings = list(container.warnings_by_topic.values()) if container else []
        for each in self.members:
            warnings += each.warnings(container)
        return warnings

    def _blocks_start(self, container: TrackedContainer) -> str:
        if container.gone:
            return ""
        for each in self.members:
            if cause := each.blocks_start(container):
                return cause
        return ""
