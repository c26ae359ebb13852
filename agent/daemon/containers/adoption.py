"""Gives the engine all the containers at once, each with the cpuset that it already has."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from agent.daemon.containers.found import found_containers, nodes_with_memory
from agent.daemon.containers.registry import ContainerRegistry
from agent.daemon.system.faults import WHOLE_NODE_TIMEOUTS, FaultGuard
from agent.engine.engine import Engine
from agent.engine.outcomes import Found, Memo, Refused


class Adoption:
    def __init__(
        self, engine: Engine, registry: ContainerRegistry, faults: FaultGuard, now: Callable[[], float]
    ) -> None:
        self._engine = engine
        self._registry = registry
        self._faults = faults
        self._now = now

    def adopt(
        self,
        inherited: Mapping[str, Memo] | None,
        created_at: Mapping[str, float],
        *,
        keep_mems: bool,
        afresh: bool,
    ) -> None:
        """With `afresh`, the cpusets are the kubelet's. They go at a migration, so they are not adopted."""
        engine = self._engine
        try:
            if not inherited and self._registry.containers.keys() == set(engine.ids()):
                # If the runtime dropped the agent for a slow Synchronize, the next one must be faster.
                self._update_all()
                return
            found = self._found(engine.memos() if inherited is None else inherited, created_at)
            if afresh:
                found = [
                    x if x.container.id in engine else replace(x, cpus=0, mems=0, memo=None) for x in found
                ]
            engine.synchronize(found, self._now(), keep_mems=keep_mems)
        except Exception as error:
            self._faults.report("adopting containers", error)
            self._place_one_by_one()

    def adopt_again(self) -> None:
        """Give the engine all containers again, including those that it refused but that run anyway."""
        with self._faults.contained("adopting containers", WHOLE_NODE_TIMEOUTS):
            self._engine.synchronize(self._found(self._engine.memos(), {}), self._now())

    def _found(self, memos: Mapping[str, Memo], created_at: Mapping[str, float]) -> list[Found]:
        memory_nodes = nodes_with_memory(self._engine.machine)
        return found_containers(self._engine, self._registry, memos, created_at, memory_nodes)

    def _update_all(self) -> None:
        now = self._now()
        for key, container in self._registry.containers.items():
            if container.started:
                self._engine.start(key, now)
            self._engine.update(self._registry.describe(container), now)

    def _place_one_by_one(self) -> None:
        """Each creation has its own fallback, so one bad container cannot leave the others unplaced."""
        now = self._now()
        self._engine.synchronize([], now)
        for container in self._registry.containers.values():
            with self._faults.contained("placing a container"), suppress(Refused):
                self._engine.create(self._registry.describe(container), now)
