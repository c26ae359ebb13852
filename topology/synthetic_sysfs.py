"""Write a machine out as a sysfs tree, so that the agent can run on hardware that is not there."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from topology.cpus import CPU_FOLDER
from topology.cpuset import format_list, mask_of, members, union
from topology.errors import TopologyError
from topology.machine import Device, Level, Machine, MemoryKind, MemoryNode, Zone
from topology.memory import NODE_FOLDER

_MANIFEST = ".synthetic"
_TIERS = {MemoryKind.HBM: 1, MemoryKind.DRAM: 4, MemoryKind.PMEM: 22}
_CLASS_CODES = {"network": 0x020000, "gpu": 0x030200, "storage": 0x010802, "accelerator": 0x120000}
_TOPOLOGY_FILES = {
    Level.SOCKET: ("physical_package_id", "package_cpus_list", "core_siblings_list"),
    Level.DIE: ("die_id", "die_cpus_list"),
    Level.CLUSTER: ("cluster_id", "cluster_cpus_list"),
    Level.CORE: ("core_id", "core_cpus_list", "thread_siblings_list"),
}


@dataclass(frozen=True, slots=True)
class _Link:
    target: str
    """From the root of the tree."""


_Entries = Iterator[tuple[str, object]]


def write_sysfs(machine: Machine, root: Path) -> None:
    """Write the tree that `read_machine` reads back as `machine`.

    Writing again replaces what the last call wrote and leaves other files alone. A reader at that
    moment sees whole files, and never an online CPU without its files.
    """
    manifest = root / _MANIFEST
    if not manifest.exists() and (root / CPU_FOLDER / "online").exists():
        raise TopologyError(f"{root} already holds a sysfs tree that is not synthetic")
    old = manifest.read_text().splitlines() if manifest.exists() else []
    tree = dict(_entries(machine))
    root.mkdir(parents=True, exist_ok=True)
    for name, value in tree.items():
        _write(root, name, value)
    for name in set(old) - set(tree):
        _remove(root / name)
    manifest.write_text("\n".join(tree))


def _write(root: Path, name: str, value: object) -> None:
    path = f"{root}/{name}"
    folder = os.path.dirname(path)
    if not os.path.isdir(folder):
        os.makedirs(folder)
    draft = f"{root}/.draft" if os.path.lexists(path) else path
    if isinstance(value, _Link):
        os.symlink(os.path.relpath(root / value.target, folder), draft)
    else:
        with open(draft, "w") as file:
            file.write(f"{value}\n")
    if draft != path:
        os.replace(draft, path)


def _remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    if path.parent.is_dir() and not any(path.parent.iterdir()):
        os.removedirs(path.parent)


def _entries(machine: Machine) -> _Entries:
    for zones in machine.zones.values():
        for zone in zones:
            yield from _zone_entries(zone)
    for node in machine.nodes.values():
        yield from _node_entries(node)
    for device in machine.devices:
        yield from _device_entries(machine, device)
    if machine.nodes:
        yield from _node_lists(machine)
    if machine.efficiency:
        yield "devices/cpu_atom/cpus", format_list(machine.efficiency)
        yield "devices/cpu_core/cpus", format_list(machine.cpus & ~machine.efficiency)
    present = format_list(machine.cpus | union(zone.cpus for zone in machine.offline))
    yield f"{CPU_FOLDER}/possible", present
    yield f"{CPU_FOLDER}/present", present
    yield f"{CPU_FOLDER}/isolated", format_list(machine.isolated)
    yield f"{CPU_FOLDER}/online", format_list(machine.cpus)
    # As in the kernel, an offline CPU keeps its directory and its place in a node.
    for zone in machine.offline:
        if zone.level is Level.NUMA:
            yield from _zone_entries(zone)


def _zone_entries(zone: Zone) -> _Entries:
    cpus = format_list(zone.cpus)
    for cpu in members(zone.cpus):
        folder = f"{CPU_FOLDER}/cpu{cpu}"
        if zone.level is Level.NUMA:
            node = f"{NODE_FOLDER}/node{zone.index}"
            yield f"{folder}/node{zone.index}", _Link(node)
            yield f"{node}/cpu{cpu}", _Link(folder)
        elif zone.level is Level.L3:
            cache = {
                "id": zone.index,
                "level": 3,
                "type": "Unified",
                "size": "32768K",
                "shared_cpu_list": cpus,
            }
            yield from ((f"{folder}/cache/index3/{name}", value) for name, value in cache.items())
        elif zone.level in _TOPOLOGY_FILES:
            id_file, *list_files = _TOPOLOGY_FILES[zone.level]
            yield f"{folder}/topology/{id_file}", zone.index
            yield from ((f"{folder}/topology/{name}", cpus) for name in list_files)


def _node_entries(node: MemoryNode) -> _Entries:
    folder = f"{NODE_FOLDER}/node{node.id}"
    yield f"{folder}/cpulist", format_list(node.cpus)
    yield f"{folder}/distance", " ".join(str(far) for _, far in sorted(node.distances.items()))
    if node.size is not None:
        pooled = sum(node.hugepages.values())
        sizes = {"MemTotal": node.size, "MemFree": node.size - pooled, "MemUsed": pooled}
        yield f"{folder}/meminfo", "\n".join(f"Node {node.id} {k}: {v >> 10} kB" for k, v in sizes.items())
    for page, pool in node.hugepages.items():
        yield f"{folder}/hugepages/hugepages-{page >> 10}kB/nr_hugepages", pool // page


def _node_lists(machine: Machine) -> _Entries:
    nodes = machine.nodes.values()
    by_kind = {kind: mask_of(n.id for n in nodes if n.size != 0 and n.kind is kind) for kind in MemoryKind}
    for kind, tier in _TIERS.items():
        if by_kind[kind]:
            yield f"devices/virtual/memory_tiering/memory_tier{tier}/nodelist", format_list(by_kind[kind])
    yield f"{NODE_FOLDER}/has_cpu", format_list(mask_of(node.id for node in nodes if node.cpus))
    yield f"{NODE_FOLDER}/has_memory", format_list(union(by_kind.values()))
    yield f"{NODE_FOLDER}/has_normal_memory", format_list(by_kind[MemoryKind.DRAM])
    yield f"{NODE_FOLDER}/possible", format_list(mask_of(machine.nodes))
    yield f"{NODE_FOLDER}/online", format_list(mask_of(machine.nodes))


def _device_entries(machine: Machine, device: Device) -> _Entries:
    folder = f"devices/pci0000:00/{device.address}"
    yield f"{folder}/class", f"{_CLASS_CODES.get(device.kind, 0x088000):#08x}"
    if device.vendor:
        yield f"{folder}/vendor", f"0x{device.vendor}"
    yield f"{folder}/numa_node", -1 if device.node is None else device.node
    yield f"{folder}/local_cpulist", format_list(device.cpus or machine.cpus)
    yield f"bus/pci/devices/{device.address}", _Link(folder)
    for name in device.names:
        family, short = _class_of(device, name), os.path.basename(name)
        yield f"{folder}/{family}/{short}/uevent", ""
        yield f"class/{family}/{short}", _Link(f"{folder}/{family}/{short}")


def _class_of(device: Device, name: str) -> str:
    if not name.startswith("/dev/"):
        return "net"
    if name.startswith("/dev/dri/"):
        return "drm"
    return "block" if device.kind == "storage" else "misc"
