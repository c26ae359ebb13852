"""What the daemon needs to know of the machine's memory nodes."""

from agent.config.model import Settings
from topology.cpuset import CpuSet, NodeSet, mask_of, members
from topology.machine import Machine, MemoryKind


def dram_nodes(machine: Machine) -> NodeSet:
    return mask_of(x.id for x in machine.nodes.values() if x.size != 0 and x.kind is MemoryKind.DRAM)


def memory_floors(machine: Machine, settings: Settings) -> dict[int, int]:
    """Return, for each node of a known size, the available bytes below which it is running out."""
    return {
        node.id: (node.size - sum(node.hugepages.values())) * settings.memory.pressure_percent // 100
        for node in machine.nodes.values()
        if node.size
    }


def nearest_nodes(machine: Machine, cpus: CpuSet, among: NodeSet) -> NodeSet:
    """Return, for each node of these CPUs, the closest of `among`, ties included."""
    nearest = 0
    for origin in machine.nodes.values():
        if origin.cpus & cpus:
            distances = {node: origin.distances.get(node, node != origin.id) for node in members(among)}
            nearest |= mask_of(node for node, x in distances.items() if x == min(distances.values()))
    return nearest or among
