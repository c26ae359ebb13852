"""The base of the reconcilers that tune the node for some containers' exclusive CPUs."""

from collections.abc import Mapping
from typing import Any, ClassVar

import structlog

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.reconcilers.base import Change, NodeConfig, Progress, Reconciler, Services
from agent.daemon.reconcilers.passes import Pass, Passes
from agent.demand.demand import Demand
from topology.cpuset import CpuSet

MOST_FAULTS = 5

log = structlog.get_logger()


class PassReconciler(Reconciler):
    """A setting of the node that follows from the exclusive CPUs of some containers, and their demands."""

    awaited: ClassVar[str]
    """What such a container's start waits for."""
    config: NodeConfig

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self.demands: dict[TrackedContainer, Demand] = {}
        """Those of the containers that it concerns."""
        self.faults: list[str] = []
        """What the last pass could not do. The next drift check tries again."""
        self._passes = Passes(self.subject, services, services.queues.files, self._plan)
        self._held: dict[TrackedContainer, CpuSet] = {}
        self._synchronized = False

    def concerns(self, demand: Demand) -> bool:
        raise NotImplementedError

    def plan(self, demands: Mapping[TrackedContainer, Demand]) -> Pass[Any]:
        """With no demands, the pass must put everything back."""
        raise NotImplementedError

    def left(self, container: TrackedContainer) -> None:
        """What the last pass found no longer holds for this container."""

    def set_warnings(self, container: TrackedContainer, warnings: list[str]) -> None:
        known = container.warnings_by_topic.pop(self.name, "")
        if text := "; ".join(warnings):
            container.warnings_by_topic[self.name] = text
            if text != known:
                log.warning(text, container=container.spec.path)

    def restore(self, saved: Mapping[str, object]) -> None:
        self._passes.restore(saved)

    def save(self) -> Mapping[str, object]:
        return self._passes.save()

    def configure(self, config: NodeConfig) -> None:
        self.config = config
        if self._is_in_use():
            self._passes.changed()

    def synchronized(self) -> None:
        self._synchronized = True
        self.configure(self.config)

    def container_changed(self, container: TrackedContainer, change: Change) -> None:
        demand = None
        if container.desired.exclusive and not container.gone:
            demand = self._services.registry.demand(container)
        if demand and self.concerns(demand):
            if (demand, container.held_cpus) == (self.demands.get(container), self._held.get(container)):
                return
            self.demands[container], self._held[container] = demand, container.held_cpus
        elif container in self.demands:
            del self.demands[container], self._held[container]
            self.set_warnings(container, [])
        else:
            return
        self.left(container)
        self._passes.changed()

    def check_drift(self) -> None:
        if self._is_in_use():
            self._passes.check()

    def blocks_start(self, container: TrackedContainer) -> str:
        return self.awaited if container in self.demands and self._passes.is_working() else ""

    def warnings(self, container: TrackedContainer | None) -> list[str]:
        if container:
            return []
        more = [f"and {len(self.faults) - MOST_FAULTS} more like it"] if self.faults[MOST_FAULTS:] else []
        return [*filter(None, [self._passes.warning]), *self.faults[:MOST_FAULTS], *more]

    def progress(self) -> Progress:
        if self._passes.is_working():
            return Progress.WRITING
        return Progress.DONE if self._passes.is_idle() and not self.faults else Progress.WAITING

    def close(self) -> None:
        self._passes.close()

    def _is_in_use(self) -> bool:
        return bool(self.demands or self._passes.originals or self.faults)

    def _plan(self) -> Pass[Any] | None:
        """Before the first Synchronize the node looks empty, and everything would be put back."""
        if self._synchronized and self.config.mode.changes_containers and self._is_in_use():
            return self.plan(self.demands)
        return None
