"""Tell DRAM, slower memory (persistent or CXL) and high-bandwidth memory apart."""

import os
from collections.abc import Mapping
from dataclasses import replace

from topology.cpuset import NodeSet, mask_of, members
from topology.files import entries, link_target, numbered, read_list, read_number
from topology.machine import MemoryKind, MemoryNode
from topology.memory import NODE_FOLDER, listed_cpus

# What the firmware of POWER9 and Grace machines reports from a CPU to the memory of its GPU.
_GPU_DISTANCE = 80
# Figures within this factor of DRAM's are DRAM's.
_NOTABLY = 1.25
_SLOW_BUSES = ("/ndbus", "/ACPI0017", "/decoder", "/cxl")


def with_kinds(root: str, nodes: Mapping[int, MemoryNode], had_cpus: NodeSet) -> dict[int, MemoryNode]:
    """Return the nodes with their kinds. `had_cpus` names nodes whose CPUs are known to be offline."""
    folder = f"{root}/{NODE_FOLDER}"
    homes = [
        node
        for node in nodes.values()
        if node.cpus or had_cpus >> node.id & 1 or _names_cpus(f"{folder}/node{node.id}")
    ]
    unsure = [node for node in nodes.values() if node.size != 0 and node not in homes]
    if not homes or not unsure:
        return dict(nodes)
    evidence = _Evidence(root)
    dram = {memory.id: memory for home in homes for memory in _ordinary_memory(home, nodes, evidence)}
    kinds = {}
    for node in unsure:
        if node.id not in dram:
            distance = min(home.distances[node.id] for home in homes)
            beside = min(dram.values(), key=lambda other: other.distances[node.id])
            kinds[node.id] = evidence.kind(node, beside, distance)
    return {number: replace(node, kind=kinds.get(number, node.kind)) for number, node in nodes.items()}


def _names_cpus(path: str) -> bool:
    """An offline CPU keeps its link. An emulated node has no links, and lists the CPUs of the real one."""
    return bool(numbered(path, "cpu") or listed_cpus(path))


class _Evidence:
    """All that the kernel says about nodes without CPUs."""

    def __init__(self, root: str) -> None:
        self._nodes = f"{root}/{NODE_FOLDER}"
        self._tiers = _tiers(root)
        self._dax = _dax_devices(root)
        normal = read_list(f"{self._nodes}/has_normal_memory")
        self._normal = normal or mask_of(numbered(self._nodes, "node"))

    def added_late(self, node: MemoryNode) -> bool:
        """Whether a driver brought the memory up: the kernel keeps none of its own data there."""
        return node.id in self._dax or not self._normal >> node.id & 1

    def kind(self, node: MemoryNode, dram: MemoryNode, distance: int) -> MemoryKind:
        """Judge a node against the nearest DRAM, by the surest evidence that there is."""
        if any(bus in self._dax.get(node.id, "") for bus in _SLOW_BUSES):
            return MemoryKind.PMEM
        if distance == _GPU_DISTANCE and node.id not in self._dax:
            return MemoryKind.HBM
        # Figures outrank tiers, because some kernels file every dax device as slow, HBM included.
        figures, tier = self._by_figures(node, dram), self._by_tier(node, dram)
        if figures is MemoryKind.DRAM:
            return tier or figures
        return figures or tier or self._by_size(node, dram)

    def _by_figures(self, node: MemoryNode, dram: MemoryNode) -> MemoryKind | None:
        bandwidth, latency = (self._ratio(node, dram, name) for name in ("read_bandwidth", "read_latency"))
        if bandwidth and bandwidth > _NOTABLY:
            return MemoryKind.HBM
        if (bandwidth and bandwidth < 1 / _NOTABLY) or (latency and latency > _NOTABLY):
            return MemoryKind.PMEM
        return MemoryKind.DRAM if bandwidth and latency else None

    def _ratio(self, node: MemoryNode, dram: MemoryNode, name: str) -> float | None:
        # Access class 1 is as seen from CPUs. Class 0, the only one on older kernels, may be from a GPU.
        for access in ("access1", "access0"):
            own, base = (
                read_number(f"{self._nodes}/node{each.id}/{access}/initiators/{name}")
                for each in (node, dram)
            )
            if own and base:
                return own / base
        return None

    def _by_tier(self, node: MemoryNode, dram: MemoryNode) -> MemoryKind | None:
        # DRAM's tier is also where the kernel puts whatever it knows nothing about.
        own, base = self._tiers.get(node.id), self._tiers.get(dram.id)
        if own is None or base is None or own == base:
            return None
        return MemoryKind.HBM if own < base else MemoryKind.PMEM

    def _by_size(self, node: MemoryNode, dram: MemoryNode) -> MemoryKind:
        small = node.size and dram.size and node.size * _NOTABLY < dram.size
        return MemoryKind.HBM if small and not self.added_late(node) else MemoryKind.PMEM


def _ordinary_memory(
    home: MemoryNode, nodes: Mapping[int, MemoryNode], evidence: _Evidence
) -> list[MemoryNode]:
    """Return where a node's CPUs get their memory: the node itself, or else the nearest that have any."""
    if home.size != 0:
        return [home]
    stocked = [node for node in nodes.values() if node.size != 0]
    candidates = [node for node in stocked if not evidence.added_late(node)] or stocked
    least = min(home.distances[node.id] for node in candidates)
    return [node for node in candidates if home.distances[node.id] == least]


def _tiers(root: str) -> dict[int, int]:
    """Return each node's memory tier. A lower one is faster."""
    folder = f"{root}/devices/virtual/memory_tiering"
    return {
        node: tier
        for tier in numbered(folder, "memory_tier")
        for node in members(read_list(f"{folder}/memory_tier{tier}/nodelist") or 0)
    }


def _dax_devices(root: str) -> dict[int, str]:
    """Return, by node, the place in the device tree of a dax device that serves as its memory."""
    folder = f"{root}/bus/dax/devices"
    found = {}
    for name in entries(folder):
        path = link_target(f"{folder}/{name}")
        node = read_number(f"{path}/target_node")
        if node is not None and os.path.basename(link_target(f"{path}/driver")) != "device_dax":
            found[node] = path.removeprefix(root)
    return found
