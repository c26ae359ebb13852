"""What sysfs says of NUMA nodes: their CPUs, memory, distances and huge pages."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from topology.cpuset import CpuSet, NodeSet, mask_of, members
from topology.files import entries, numbered, read_list, read_number, read_set, read_text
from topology.machine import MemoryNode

NODE_FOLDER = "devices/system/node"

_LOCAL_DISTANCE, _REMOTE_DISTANCE = 10, 20
# Only the lines in use. Matching every line takes six times as long, up to ten times a second.
_MEMINFO_LINE = re.compile(r" (MemTotal|MemFree|(?:Ina|A)ctive\(file\)|[KS]Reclaimable):\s+(\d{1,20}) kB")
_POOL = re.compile(r"hugepages-(\d{1,12})kB")


def read_nodes(root: str, cpus: CpuSet) -> dict[int, MemoryNode]:
    """Return the online nodes. Telling their kinds of memory apart is a later step."""
    folder = f"{root}/{NODE_FOLDER}"
    present = mask_of(numbered(folder, "node"))
    online = list(members(present & (read_list(f"{folder}/online") or present)))
    with_memory = read_list(f"{folder}/has_memory")
    layouts = (online, list(members(present)), list(members(read_list(f"{folder}/possible") or 0)))
    nodes = {}
    unassigned = cpus
    for number in online:
        path = f"{folder}/node{number}"
        # Broken firmware and NUMA emulation list one CPU under several nodes: the first keeps it.
        own = listed_cpus(path) & unassigned
        unassigned &= ~own
        nodes[number] = MemoryNode(
            id=number,
            cpus=own,
            size=_size(path, number, with_memory),
            distances=_distances(path, number, layouts),
            hugepages=_hugepages(path),
        )
    return nodes


def unreadable_nodes(root: str, known: Iterable[int]) -> list[int]:
    """Return those of the nodes that have not gone offline, but whose folders tell nothing now."""
    folder = f"{root}/{NODE_FOLDER}"
    online = read_list(f"{folder}/online")
    if online is None and entries(folder):
        online = mask_of(numbered(folder, "node"))
    return [
        number
        for number in known
        if (online is None or online >> number & 1) and read_text(f"{folder}/node{number}/meminfo") is None
    ]


def available_memory(root: Path, nodes: Iterable[int]) -> dict[int, int]:
    """Return the bytes that each node could hand out now: those free, and those it can reclaim.

    Huge page pools are not counted. A node without memory, or that does not say, is left out.
    """
    available = {}
    for number in nodes:
        info = _meminfo(f"{root}/{NODE_FOLDER}/node{number}")
        if "MemFree" in info and info.get("MemTotal"):
            # Unlike FilePages, the file lists leave out tmpfs and locked pages, which cannot be dropped.
            cache = info.get("Active(file)", 0) + info.get("Inactive(file)", 0)
            kernel = info.get("KReclaimable", info.get("SReclaimable", 0))
            available[number] = info["MemFree"] + cache + kernel
    return available


def _meminfo(path: str) -> dict[str, int]:
    return {key: int(kib) << 10 for key, kib in _MEMINFO_LINE.findall(read_text(f"{path}/meminfo") or "")}


def listed_cpus(path: str) -> CpuSet:
    """Return the CPUs that a node's folder names, even if they are offline or another node has them."""
    listed = read_set(f"{path}/cpulist", f"{path}/cpumap")
    return mask_of(numbered(path, "cpu")) if listed is None else listed


def _size(path: str, number: int, with_memory: NodeSet | None) -> int | None:
    # The kernel refuses a cpuset.mems that names a node outside has_memory, whatever meminfo says.
    if with_memory and not with_memory >> number & 1:
        return 0
    return _meminfo(path).get("MemTotal")


def _distances(path: str, number: int, layouts: Sequence[Sequence[int]]) -> dict[int, int]:
    """The row has no ids. It should have a column for each online node, but may have more."""
    row = [int(word) for word in re.findall(r"\d{1,9}", read_text(f"{path}/distance") or "", re.ASCII)]
    columns = next((layout for layout in layouts if len(layout) == len(row)), range(len(row)))
    told = dict(zip(columns, row, strict=True))
    online = layouts[0]
    if all(other in told for other in online):
        return {other: told[other] for other in online}
    return {other: _LOCAL_DISTANCE if other == number else _REMOTE_DISTANCE for other in online}


def _hugepages(path: str) -> dict[int, int]:
    pools = {}
    for name in entries(f"{path}/hugepages"):
        if match := _POOL.fullmatch(name):
            page = int(match[1]) << 10
            count = read_number(f"{path}/hugepages/{name}/nr_hugepages") or 0
            # Surplus pages come and go with use, and are no change of hardware.
            count -= read_number(f"{path}/hugepages/{name}/surplus_hugepages") or 0
            if count > 0:
                pools[page] = page * count
    return pools
