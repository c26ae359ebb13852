"""Machines made from a short string, for planning without the hardware and for tests."""

from collections import Counter
from collections.abc import Mapping

from topology.cpuset import CpuSet
from topology.errors import TopologyError
from topology.machine import Device, Level, Machine, MemoryKind, MemoryNode
from topology.spec import Spec, parse_spec
from topology.zones import build_zones

_LEVELS = {
    Level.SOCKET: "sockets",
    Level.DIE: "dies",
    Level.L3: "l3",
    Level.CLUSTER: "clusters",
    Level.CORE: "cores",
}
_DEVICES = {
    "nic": ("network", "", "eth{}"),
    "gpu": ("gpu", "/dev/", "nvidia{}"),
    "disk": ("storage", "/dev/", "nvme{}n1"),
}
# Distances in the range that firmware reports for two-socket servers.
_SAME_NODE, _SAME_DIE, _SAME_SOCKET, _OTHER_SOCKET = 10, 11, 12, 21
_EXTRA_DISTANCE = {MemoryKind.DRAM: 0, MemoryKind.HBM: 3, MemoryKind.PMEM: 7}


def synthetic_machine(spec: str) -> Machine:
    """Build a machine such as sockets=2,nodes=2,cores=4,threads=2, or raise TopologyError.

    Each count is per parent. CPU ids run socket by socket, and sibling threads are adjacent.
    """
    parsed = parse_spec(spec)
    cpus = (1 << parsed.total("threads")) - 1
    online = cpus & ~parsed.cpu_lists["offline"]
    groups = {level: _groups(parsed, key) for level, key in _LEVELS.items()}
    nodes = _nodes(parsed, online)
    whole = Machine(cpus, build_zones(cpus, groups, _nodes(parsed, cpus))[0], {}) if online != cpus else None
    zones, offline = build_zones(online, groups, nodes, whole)
    return Machine(
        cpus=online,
        zones=zones,
        nodes=nodes,
        isolated=parsed.cpu_lists["isolated"] & online,
        efficiency=parsed.cpu_lists["efficiency"] & online,
        devices=_devices(parsed, nodes),
        offline=offline,
        arch=parsed.arch,
    )


def _groups(spec: Spec, key: str) -> list[CpuSet]:
    count = spec.total(key)
    width = spec.total("threads") // count
    return [((1 << width) - 1) << index * width for index in range(count)]


def _nodes(spec: Spec, online: CpuSet) -> dict[int, MemoryNode]:
    """Number the nodes with CPUs first, then one PMEM and one HBM node beside each."""
    groups = _groups(spec, "nodes")
    sizes = {
        MemoryKind.DRAM: spec.sizes["memory"],
        MemoryKind.PMEM: spec.sizes["pmem"],
        MemoryKind.HBM: spec.sizes["hbm"],
    }
    places = [(home, kind) for kind, size in sizes.items() if size for home in range(len(groups))]
    return {
        number: MemoryNode(
            id=number,
            cpus=groups[home] & online if kind is MemoryKind.DRAM else 0,
            size=sizes[kind],
            kind=kind,
            distances={other: _distance(spec, (home, kind), place) for other, place in enumerate(places)},
            hugepages={page: pool for page, pool in spec.hugepages.items() if pool}
            if kind is MemoryKind.DRAM
            else {},
        )
        for number, (home, kind) in enumerate(places)
    }


def _distance(spec: Spec, one: tuple[int, MemoryKind], other: tuple[int, MemoryKind]) -> int:
    if one == other:
        return _SAME_NODE
    per_die = spec.counts["nodes"]
    per_socket = per_die * spec.counts["dies"]
    scopes = ((1, _SAME_NODE), (per_die, _SAME_DIE), (per_socket, _SAME_SOCKET))
    base = next((distance for size, distance in scopes if one[0] // size == other[0] // size), _OTHER_SOCKET)
    return base + _EXTRA_DISTANCE[one[1]] + _EXTRA_DISTANCE[other[1]]


def _devices(spec: Spec, nodes: Mapping[int, MemoryNode]) -> tuple[Device, ...]:
    counts: Counter[str] = Counter()
    devices: dict[str, Device] = {}
    for number, wanted in enumerate(spec.devices, start=1):
        kind, folder, pattern = _DEVICES[wanted.key]
        name = folder + (wanted.name or pattern.format(counts[kind]))
        counts[kind] += 1
        if name in devices:
            raise TopologyError(f"bad machine spec: two devices are named {name}")
        address = f"{number >> 8:04x}:{number & 255:02x}:00.0"
        devices[name] = Device(address, kind, wanted.node, nodes[wanted.node].cpus, (name,))
    return tuple(devices.values())
