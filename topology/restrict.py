"""A machine as it is seen from a cgroup that may use only a part of it."""

from dataclasses import replace

from topology.cpuset import CpuSet, NodeSet
from topology.machine import Machine
from topology.zones import build_zones


def restricted(machine: Machine, cpus: CpuSet, memory_nodes: NodeSet) -> Machine:
    """Treat the other CPUs as offline, and the other nodes as having no memory. Zones keep their names.

    A set that would leave nothing is ignored.
    """
    cpus = machine.cpus & cpus or machine.cpus
    if not any(node.size != 0 and memory_nodes >> node.id & 1 for node in machine.nodes.values()):
        memory_nodes = -1
    nodes = {
        number: replace(node, cpus=node.cpus & cpus)
        if memory_nodes >> number & 1 or node.size == 0
        else replace(node, cpus=node.cpus & cpus, size=0, hugepages={})
        for number, node in machine.nodes.items()
    }
    if cpus == machine.cpus and nodes == machine.nodes:
        return machine
    groups = {level: [zone.cpus for zone in zones] for level, zones in machine.zones.items()}
    zones, offline = build_zones(cpus, groups, nodes, machine)
    return replace(
        machine,
        cpus=cpus,
        zones=zones,
        nodes=nodes,
        isolated=machine.isolated & cpus,
        efficiency=machine.efficiency & cpus,
        devices=tuple(replace(device, cpus=device.cpus & cpus) for device in machine.devices),
        offline=offline,
    )
