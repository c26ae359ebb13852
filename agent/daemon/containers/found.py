"""Lists the containers for `Engine.synchronize`, each with the cpuset that it already has."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from agent.daemon.containers.container import EVERY, CpusetFileState
from agent.daemon.containers.registry import ContainerRegistry
from agent.engine.engine import Engine
from agent.engine.outcomes import Found, Memo
from agent.workload.model import Container, Resources
from topology.cpuset import NodeSet, mask_of, union
from topology.machine import Machine


def found_containers(
    engine: Engine,
    registry: ContainerRegistry,
    memos: Mapping[str, Memo],
    created_at: Mapping[str, float],
    memory_nodes: NodeSet,
) -> list[Found]:
    found = []
    partitioned = union(each.partition.cpus for each in registry.containers.values() if each.partition)
    for key, container in registry.containers.items():
        if key in engine:
            # A decision counts for more than the cgroup, which may not have been written yet.
            assignment = engine.assignment(key)
            cpus, mems = assignment.cpus or 0, assignment.mems or 0
        else:
            # A container that was placed on all memory nodes needed no write, so its file may be empty.
            unwritten = memory_nodes if key in memos else 0
            cpus, mems = _held(container.cpus), _held(container.mems) or unwritten
            # A shared container's file may name CPUs that the kernel keeps it off.
            cpus = container.partition.cpus if container.partition else cpus & ~partitioned
        spec = registry.describe(container)
        memo, created = memos.get(key), created_at.get(key, 0.0)
        found.append(Found(spec, cpus, mems, memo, created, container.started, container.found_pages))
    return found + list(_stopped(engine, registry, memos))


def _stopped(engine: Engine, registry: ContainerRegistry, memos: Mapping[str, Memo]) -> Iterator[Found]:
    """Yield those that keep their place for a restart, unless the restart has come."""
    for key, memo in memos.items():
        if not (memo.stopped and (entry := registry.pods.get(memo.stopped.sandbox))):
            continue
        pod, name = entry.reading.pod, memo.stopped.name
        if all(x.spec.name != name for each in registry.entries_of(pod.uid) for x in each.members.values()):
            if key in engine and (spec := entry.ended.get(name)) and spec.id == key:
                spec = replace(spec, pod=replace(spec.pod, info=pod.info))
            else:
                spec = Container(key, name, pod, Resources(*memo.stopped.cpu, *memo.stopped.memory))
            yield Found(spec, memo=memo)


def nodes_with_memory(machine: Machine) -> NodeSet:
    return mask_of(node.id for node in machine.nodes.values() if node.size != 0) or 1


def _held(file_state: CpusetFileState) -> int:
    return 0 if file_state.held == EVERY else file_state.held
