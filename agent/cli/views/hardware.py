"""What to say about a machine's memory and devices, and beside which zone."""

from collections import defaultdict
from collections.abc import Iterator

from agent.cli.views import words
from agent.cli.views.nesting import Branch, nearest_cpus
from topology.cpuset import CpuSet, union
from topology.machine import Device, Level, Machine, MemoryNode

_ADDRESSES_SHOWN = 3


def summary(machine: Machine) -> str:
    counts = [
        (machine.cpus.bit_count(), "CPU"),
        (len(machine.zones[Level.CORE]), "core"),
        (len(machine.zones[Level.SOCKET]), "socket"),
        (len(machine.nodes), "NUMA node"),
        (len(machine.zones[Level.L3]), "L3 cache"),
    ]
    parts = [words.count(number, noun) for number, noun in counts if number]
    sizes = [node.size for node in machine.nodes.values()]
    if any(sizes) and None not in sizes:
        parts.append(words.size(sum(size or 0 for size in sizes)))
    return ", ".join(parts)


def special_cpus(machine: Machine) -> Iterator[str]:
    in_nodes = union(node.cpus for node in machine.nodes.values())
    for label, cpus in (
        ("Efficiency cores", machine.efficiency),
        ("Isolated", machine.isolated),
        ("Offline", union(zone.cpus for zone in machine.offline) & ~machine.cpus),
        ("In no online NUMA node", machine.cpus & ~in_nodes if machine.nodes else 0),
    ):
        if cpus:
            yield f"{label}: {words.cpus(cpus)}"
    if not machine.nodes:
        yield "The kernel shows no NUMA nodes."


def memory_of(machine: Machine, branch: Branch) -> str:
    zone = branch.zone(Level.NUMA)
    return words.memory(machine.nodes[zone.index]) if zone and zone.index in machine.nodes else ""


def attachments(machine: Machine, root: Branch) -> dict[CpuSet, list[str]]:
    """Describe huge pages, nodes without CPUs and devices, by the CPUs of the branch that each is near."""
    lines: dict[CpuSet, list[str]] = defaultdict(list)
    for node in machine.nodes.values():
        lines[root.around(nearest_cpus(machine, node)).cpus] += _node_lines(node)
    for cpus, near in devices_by_branch(machine, root).items():
        lines[cpus] += _device_lines(near)
    return {cpus: found for cpus, found in lines.items() if found}


def devices_by_branch(machine: Machine, root: Branch) -> dict[CpuSet, list[Device]]:
    devices: dict[CpuSet, list[Device]] = defaultdict(list)
    for device in machine.devices:
        home = machine.nodes.get(device.node) if device.node is not None else None
        devices[root.around(device.cpus or (nearest_cpus(machine, home) if home else 0)).cpus].append(device)
    return devices


def _node_lines(node: MemoryNode) -> Iterator[str]:
    if not node.cpus:
        yield f"numa/{node.id}  " + ", ".join(filter(None, ("no CPUs", words.memory(node))))
    for page, pool in sorted(node.hugepages.items()):
        if pool:
            yield f"huge pages  {words.size(pool)} in pages of {words.size(page)}, on numa/{node.id}"


def _device_lines(devices: list[Device]) -> Iterator[str]:
    nameless: dict[str, list[str]] = defaultdict(list)
    for device in sorted(devices, key=lambda device: (device.kind == "other", device.kind, device.address)):
        if device.names:
            yield f"{device.kind}  {', '.join(device.names)}  {device.address}"
        else:
            nameless[device.kind].append(device.address)
    for kind, addresses in nameless.items():
        if kind == "other":
            yield words.count(len(addresses), "other PCI device")
        elif len(addresses) <= _ADDRESSES_SHOWN:
            yield f"{kind}  {', '.join(addresses)}"
        else:
            yield f"{kind}  {len(addresses)} devices, {addresses[0]} to {addresses[-1]}"
