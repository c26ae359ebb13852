"""Tells the engine what the monitors and the reconcilers have seen on the node."""

from collections.abc import Mapping
from dataclasses import replace

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.containers.registry import ContainerRegistry
from agent.daemon.controller import Controller
from agent.daemon.rebalance_loop import RebalanceLoop
from agent.daemon.system.clock import Clock
from agent.engine.engine import Engine
from agent.engine.outcomes import Use
from topology.cpuset import NodeSet


class Observations:
    def __init__(
        self,
        controller: Controller,
        engine: Engine,
        registry: ContainerRegistry,
        rebalance_loop: RebalanceLoop,
        clock: Clock,
    ) -> None:
        self._controller = controller
        self._engine = engine
        self._registry = registry
        self._rebalance_loop = rebalance_loop
        self._now = clock.now

    def vacate(self, container: TrackedContainer) -> None:
        """Open a late container's CPUs, if cgroup writes can take them back. A start's reply cannot."""
        if self._controller.mode.writes_cgroups:
            self._controller.decide("opening a container's CPUs", lambda: self._engine.vacate(container.id))

    def keep_memory(self, container: TrackedContainer, mems: NodeSet) -> None:
        if container.id in self._engine and self._controller.mode.places:
            self._controller.decide(
                "keeping memory in place", lambda: self._engine.keep_memory(container.id, mems)
            )

    def observe_memory(self, available: Mapping[int, int], low: NodeSet) -> None:
        self._controller.decide(
            "noting free memory", lambda: self._engine.observe_memory(available, low, self._now())
        )

    def relieve_thrashing(self, container: TrackedContainer) -> None:
        if container.id in self._engine:
            self._controller.decide(
                "adding a memory node", lambda: self._engine.relieve_thrashing(container.id, self._now())
            )

    def observe_pages(self, container: TrackedContainer, by_node: Mapping[int, int]) -> None:
        self._engine.observe_pages(container.id, by_node)

    def observe(self, use: Mapping[str, Use]) -> None:
        # Ignore the wait of a container that is not on the CPUs that the engine chose.
        use = {key: x if self._runs_as_decided(key) else replace(x, wait=None) for key, x in use.items()}
        self._controller.decide("noting measured use", lambda: self._engine.observe(use))
        self._rebalance_loop.measured()

    def _runs_as_decided(self, key: str) -> bool:
        container = self._registry.containers.get(key)
        if container is None or not self._controller.mode.places:
            return False
        return container.cpus.holds(container.desired.cpus, self._engine.machine.cpus)
