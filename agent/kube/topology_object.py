"""The engine's report as the body of a NodeResourceTopology object (v1alpha2)."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from agent.engine.report import Amounts, CapacityReport
from agent.kube.publisher import Kind
from agent.workload.quantity import format_bytes, format_cpu
from topology.cpuset import members, parse_list
from topology.machine import Machine, MemoryNode

KIND = Kind(
    "topology.node.k8s.io/v1alpha2", "NodeResourceTopology", "noderesourcetopologies", "nodeResourceTopology"
)
MOST_ZONES = 16
"""The plugin's LeastNUMANodes strategy may try every combination of zones, for each pod."""
_NOTHING = Amounts(0, 0, 0)


def why_unpublishable(machine: Machine) -> str | None:
    count = len(_nodes_with_cpus(machine))
    if count <= MOST_ZONES:
        return None
    return (
        f"no NodeResourceTopology object is published: {count} NUMA nodes have CPUs, and more than "
        f"{MOST_ZONES} can stall the scheduler; set kubernetes.nodeResourceTopology to false for this node"
    )


def topology_body(
    machine: Machine, report: CapacityReport, policy: str, fingerprint: str = ""
) -> dict[str, Any]:
    """The scheduler plugin reads these attributes, and zones of type Node named node-N."""
    reported = {zone.name: zone for zone in report.zones}
    if "machine" in reported:
        nodes = [MemoryNode(0, machine.cpus, None, distances={0: 10})]
        reported["numa/0"] = reported["machine"]
    else:
        nodes = _nodes_with_cpus(machine)
    # The plugin takes N for an index into the list of zones, and the kernel's ids can have gaps.
    names = {node.id: f"node-{index}" for index, node in enumerate(nodes)}
    zones = [_zone(node, names) for node in nodes]
    taken = _hugepages_taken(machine, report)
    # The plugin skips a zone that does not list a resource, even where others would make up for it.
    sizes = sorted({size for node in nodes for size, pool in node.hugepages.items() if pool})
    reports = [reported.get(f"numa/{node.id}") for node in nodes]
    with_memory = any(each and each.memory for each in reports)
    for node, zone, each in zip(nodes, zones, reports, strict=True):
        zone["resources"] = [_resource("cpu", format_cpu, each.cpu if each else _NOTHING)]
        if with_memory:
            zone["resources"].append(_resource("memory", format_bytes, (each and each.memory) or _NOTHING))
        zone["resources"] += [_hugepages(node, size, taken[node.id, size]) for size in sizes]
    attributes = {
        "topologyManagerPolicy": policy,
        "topologyManagerScope": "container",
        "topologyManagerMaxNUMANodes": str(max(8, len(zones))),
    }
    if fingerprint:
        attributes |= {"nodeTopologyPodsFingerprint": fingerprint, "nodeTopologyPodsFingerprintMethod": "all"}
    return {
        "attributes": [{"name": name, "value": value} for name, value in attributes.items()],
        "zones": zones,
    }


def _nodes_with_cpus(machine: Machine) -> list[MemoryNode]:
    return [node for _, node in sorted(machine.nodes.items()) if node.cpus]


def _zone(node: MemoryNode, names: Mapping[int, str]) -> dict[str, Any]:
    distances = sorted(node.distances.items())
    zone: dict[str, Any] = {
        "name": names[node.id],
        "type": "Node",
        "costs": [{"name": names[other], "value": far} for other, far in distances if other in names],
    }
    if zone["name"] != f"node-{node.id}":
        zone["attributes"] = [{"name": "kernelNode", "value": str(node.id)}]
    return zone


def _hugepages(node: MemoryNode, size: int, taken: int) -> dict[str, str]:
    pool = node.hugepages.get(size, 0)
    return _resource(f"hugepages-{format_bytes(size)}", format_bytes, Amounts(pool, pool, pool - taken))


def _hugepages_taken(machine: Machine, report: CapacityReport) -> Counter[tuple[int, int]]:
    """By node and page size. A limit is spread evenly over the container's nodes that have such pages."""
    taken: Counter[tuple[int, int]] = Counter()
    for pages in report.hugepages:
        allowed = [machine.nodes[id] for id in members(parse_list(pages.mems)) if id in machine.nodes]
        nodes = [node.id for node in allowed if node.hugepages.get(pages.page_size)]
        for node in nodes:
            taken[node, pages.page_size] += pages.limit // len(nodes)
    return taken


def _resource(name: str, spell: Callable[[int], str], amounts: Amounts) -> dict[str, str]:
    return {
        "name": name,
        "capacity": spell(amounts.capacity),
        "allocatable": spell(amounts.allocatable),
        "available": spell(max(amounts.available, 0)),
    }
