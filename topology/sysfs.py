"""Read a machine from sysfs, or from a copy of it."""

import os
from dataclasses import replace
from pathlib import Path

from topology.arch import HOST_ARCH
from topology.cpus import CPU_FOLDER, cpu_groups, efficiency_cpus, online_cpus
from topology.cpuset import CpuSet, mask_of
from topology.errors import TopologyError
from topology.files import read_list
from topology.machine import Level, Machine, MemoryNode
from topology.memory import read_nodes, unreadable_nodes
from topology.memory_kinds import with_kinds
from topology.pci import read_devices
from topology.zones import build_zones, known_zones

_ATTEMPTS = 3


def read_machine(root: Path, previous: Machine | None = None) -> Machine:
    """Read the sysfs mounted at `root`, or raise TopologyError. Zones keep their names from `previous`."""
    _check_root(root)
    folder = os.path.realpath(root)
    cpus = online_cpus(folder)
    for _ in range(_ATTEMPTS):
        if not cpus:
            raise TopologyError(f"{root / CPU_FOLDER} shows no online CPU")
        machine = _read(folder, cpus, previous)
        # A CPU that left meanwhile took its files along, and would seem to be a socket of its own.
        cpus = online_cpus(folder)
        if cpus == machine.cpus:
            return machine
    raise TopologyError(f"the CPUs in {root / CPU_FOLDER} kept changing while they were read")


def _check_root(root: Path) -> None:
    try:
        os.listdir(root / CPU_FOLDER)
    except (FileNotFoundError, NotADirectoryError):
        if not os.path.isdir(root):
            cause = "it is not a directory" if os.path.exists(root) else "it does not exist"
        elif os.path.isdir(root / "sys" / CPU_FOLDER):
            cause = f"it has no {CPU_FOLDER}; did you mean {root / 'sys'}?"
        else:
            cause = f"it has no {CPU_FOLDER}"
        raise TopologyError(f"no sysfs at {root}: {cause}") from None
    except OSError as error:
        raise TopologyError(f"cannot read {root / CPU_FOLDER}: {error.strerror}") from None


def _nodes(root: str, cpus: CpuSet, previous: Machine | None) -> dict[int, MemoryNode]:
    """Keep the last reading of an unreadable node: containers' memory nodes, once widened, stay so."""
    # A node whose size was always unknown never had a meminfo, so it is not unreadable.
    known = [node.id for node in previous.nodes.values() if node.size] if previous else []
    unreadable = unreadable_nodes(root, known)
    nodes = with_kinds(root, read_nodes(root, cpus), had_cpus=mask_of(known_zones(previous, Level.NUMA)))
    if previous and (unreadable or unreadable_nodes(root, known)):
        return {key: replace(node, cpus=node.cpus & cpus) for key, node in previous.nodes.items()}
    return nodes


def _read(root: str, cpus: CpuSet, previous: Machine | None) -> Machine:
    nodes = _nodes(root, cpus, previous)
    zones, offline = build_zones(cpus, cpu_groups(root, cpus), nodes, previous)
    return Machine(
        cpus=cpus,
        zones=zones,
        nodes=nodes,
        isolated=(read_list(f"{root}/{CPU_FOLDER}/isolated") or 0) & cpus,
        efficiency=efficiency_cpus(root, cpus),
        devices=read_devices(root, cpus, nodes),
        offline=offline,
        # A mounted sysfs is the running kernel's.
        arch=HOST_ARCH if os.path.ismount(root) else None,
    )
