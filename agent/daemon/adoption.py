"""Hands the engine a whole population, each container with the place that it already has."""

from collections.abc import Mapping

from agent.daemon.containers.container import EVERY, CpusetFileState, TrackedContainer
from agent.daemon.containers.registry import ContainerRegistry
from agent.engine.engine import Engine
from agent.engine.outcomes import Found, Memo
from topology.cpuset import NodeSet, mask_of
from topology.machine import Machine


def adopt_all(
    engine: Engine,
    registry: ContainerRegistry,
    memos: Mapping[str, Memo],
    created_at: Mapping[str, float],
    now: float,
    *,
    keep_mems: bool = True,
) -> None:
    all_nodes = nodes_with_memory(engine.machine)
    found = [
        Found(
            registry.describe(container),
            *_place(engine, container, all_nodes if key in memos else 0),
            memo=memos.get(key),
            created_at=created_at.get(key, 0.0),
            running=container.started,
        )
        for key, container in registry.containers.items()
    ]
    engine.synchronize(found, now, keep_mems=keep_mems)


def _place(engine: Engine, container: TrackedContainer, unwritten_mems: NodeSet) -> tuple[int, int]:
    """A decision outranks the cgroup, which may not have caught up with it yet."""
    if container.id in engine:
        assignment = engine.assignment(container.id)
        return assignment.cpus or 0, assignment.mems or 0
    # One that was placed on every node had no need of a write, so its file may still be empty.
    return _held(container.cpus), _held(container.mems) or unwritten_mems


def _held(file_state: CpusetFileState) -> int:
    return 0 if file_state.held == EVERY else file_state.held


def nodes_with_memory(machine: Machine) -> NodeSet:
    return mask_of(node.id for node in machine.nodes.values() if node.size != 0) or 1
