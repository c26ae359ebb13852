"""`localMemory`: the container's memory and huge pages are on its CPUs' own nodes, and it has no others."""

from functools import partial

from agent.engine.constraints.base import AllowedCpus, Constraint, Requirement
from agent.engine.nearness.memory import wanted_nodes
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from agent.engine.state.wording import byte_amount
from agent.engine.zones.layout import Layout
from topology.cpuset import CpuSet, NodeSet, members, union
from topology.machine import MemoryKind


class LocalMemory(Constraint):
    name = "localMemory"

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        return container.rules.local_memory

    def describe(self, container: ContainerState) -> str:
        return "memory on its CPUs' own nodes"

    def restrict(self, state: State, container: ContainerState, allowed: AllowedCpus) -> None:
        resources = container.spec.resources
        needs = [
            f"{byte_amount(x)} of {byte_amount(page)} huge pages" for page, x in resources.hugepages if x
        ]
        if size := resources.memory_limit or resources.memory_request:
            needs.append(f"{byte_amount(size)} of memory")
        reason = f"have no local room for {' and '.join(needs)}"
        allowed.requirements.append(Requirement(partial(has_local_room, state, container), reason))

    def holds(self, state: State, container: ContainerState, cpus: CpuSet) -> bool:
        placement, memory, resources = container.placement, state.memory, container.spec.resources
        assert placement
        nodes = own_nodes(state, container, placement.footprint)
        of_gpus = memory.of_kind(MemoryKind.HBM) if container.spec.holds_gpu else 0
        return not (
            placement.mems & ~(nodes | of_gpus)
            or sum(map(memory.size, members(nodes))) < resources.memory_limit
            or any(
                memory.lacking(nodes, page) for page in (0, *(x for x, size in resources.hugepages if size))
            )
        )


def own_nodes(state: State, container: ContainerState, cpus: CpuSet) -> NodeSet:
    """CPUs on a node without memory, or without the kind that it asks for, count the nearest as their own."""
    return union(state.memory.nearest(cpus, kind) for kind in wanted_nodes(state, container))


def has_local_room(state: State, container: ContainerState, cpus: CpuSet) -> bool:
    """The container's own memory must not be charged at the time."""
    return state.memory.holds(own_nodes(state, container, cpus), container.spec.resources, by_charges=True)
