"""The engine's report as the body of a NodeResourceTopology object (v1alpha2)."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from agent.engine.report import CapacityReport, ZoneReport
from topology.cpuset import members, parse_list
from topology.machine import Machine, MemoryNode

_SUFFIXES = (("Ti", 1 << 40), ("Gi", 1 << 30), ("Mi", 1 << 20), ("Ki", 1 << 10))


def topology_body(machine: Machine, report: CapacityReport, policy: str) -> dict[str, Any]:
    """The scheduler plugin reads these attributes, and zones of type Node named node-N."""
    reported = {zone.name: zone for zone in report.zones}
    if "machine" not in reported:
        taken = _hugepages_taken(machine, report)
        zones = [
            _zone(node, reported.get(f"numa/{node.id}"), taken)
            for node in sorted(machine.nodes.values(), key=lambda node: node.id)
        ]
    else:
        zones = [_zone(MemoryNode(0, machine.cpus, None, distances={0: 10}), reported["machine"], {})]
    attributes = {
        "topologyManagerPolicy": policy,
        "topologyManagerScope": "container",
        "topologyManagerMaxNUMANodes": str(max(8, max(machine.nodes, default=0) + 1)),
    }
    return {
        "attributes": [{"name": name, "value": value} for name, value in attributes.items()],
        "zones": zones,
    }


def _zone(node: MemoryNode, zone: ZoneReport | None, taken: Mapping[tuple[int, int], int]) -> dict[str, Any]:
    """A node without CPUs is listed too, because the plugin indexes an array by node id."""
    cpu = (zone.cpu.capacity, zone.cpu.allocatable, zone.cpu.available) if zone else (0, 0, 0)
    resources = [_resource("cpu", _cpus, *cpu)]
    if zone and (memory := zone.memory):
        resources.append(_resource("memory", _bytes, memory.capacity, memory.allocatable, memory.available))
    for size, pool in sorted(node.hugepages.items()):
        if pool:
            free = pool - taken.get((node.id, size), 0)
            resources.append(_resource(f"hugepages-{_bytes(size)}", _bytes, pool, pool, free))
    return {
        "name": f"node-{node.id}",
        "type": "Node",
        "costs": [{"name": f"node-{other}", "value": far} for other, far in sorted(node.distances.items())],
        "resources": resources,
    }


def _hugepages_taken(machine: Machine, report: CapacityReport) -> Counter[tuple[int, int]]:
    """By node and page size. A limit is spread evenly over the container's nodes that have such pages."""
    taken: Counter[tuple[int, int]] = Counter()
    for claim in report.hugepages:
        allowed = [machine.nodes[id] for id in members(parse_list(claim.mems)) if id in machine.nodes]
        nodes = [node.id for node in allowed if node.hugepages.get(claim.page_size)]
        for node in nodes:
            taken[node, claim.page_size] += claim.limit // len(nodes)
    return taken


def _resource(
    name: str, spell: Callable[[int], str], capacity: int, allocatable: int, available: int
) -> dict[str, str]:
    return {
        "name": name,
        "capacity": spell(capacity),
        "allocatable": spell(allocatable),
        "available": spell(max(available, 0)),
    }


def _cpus(milli: int) -> str:
    return f"{milli}m" if milli % 1000 else str(milli // 1000)


def _bytes(count: int) -> str:
    for suffix, unit in _SUFFIXES:
        if count and count % unit == 0:
            return f"{count // unit}{suffix}"
    return str(count)
