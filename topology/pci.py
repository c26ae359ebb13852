"""What sysfs says of PCI devices: their kind, their names, and the CPUs near them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from topology.backing import PCI_ADDRESS, pci_behind
from topology.cpuset import CpuSet, union
from topology.files import entries, link_target, read_number, read_set, read_text
from topology.machine import Device, Machine, MemoryNode

_PCI_FOLDER = "bus/pci/devices"
_BRIDGE_CLASS = 0x06
_KINDS_BY_CLASS = {0x01: "storage", 0x02: "network", 0x03: "gpu", 0x10: "accelerator", 0x12: "accelerator"}
_KINDS_BY_SUBCLASS = {0x0B40: "accelerator", 0x0C04: "storage", 0x0C06: "network"}
# Matrox, ASPEED and Huawei make servers' console chips; the others are hypervisors' screens.
_SCREEN_VENDORS = frozenset({"102b", "1a03", "19e5", "1013", "1234", "1414", "15ad", "1af4", "1b36", "1d0f"})

# The classes whose members users know by name, and what comes before that name.
_NAME_PREFIXES = {
    "net": "",
    "infiniband": "",
    "block": "/dev/",
    "nvme": "/dev/",
    "drm": "/dev/dri/",
    "accel": "/dev/accel/",
    "infiniband_verbs": "/dev/infiniband/",
    "vfio": "/dev/vfio/",
    "vfio-dev": "/dev/vfio/devices/",
    "misc": "/dev/",
}
# Members that have no file in /dev: a GPU's connectors, and single paths to an NVMe namespace.
_HIDDEN = re.compile(r"card\d+-.*|controlD\d+|nvme\d+c\d+n\d+")
_NVIDIA_MINOR = re.compile(r"Device Minor:\s+(\d{1,3})")


def read_devices(root: str, cpus: CpuSet, nodes: Mapping[int, MemoryNode]) -> tuple[Device, ...]:
    """Return every PCI function but the bridges, by address."""
    folder = f"{root}/{_PCI_FOLDER}"
    addresses = [name for name in entries(folder) if PCI_ADDRESS.fullmatch(name)]
    kinds = {address: _kind(f"{folder}/{address}") for address in addresses}
    names = _names(root, [address for address in addresses if kinds[address] == "gpu"])
    return tuple(
        Device(
            address,
            kind,
            *_locality(f"{folder}/{address}", cpus, nodes),
            names=tuple(names[address]),
            vendor=_vendor(f"{folder}/{address}"),
        )
        for address, kind in kinds.items()
        if kind
    )


def cpus_near(nodes: Mapping[int, MemoryNode], number: int) -> CpuSet:
    """Return a node's CPUs or, if it has none, those of the nearest nodes that have some."""
    if number not in nodes:
        return 0
    away = {other: far for other, far in nodes[number].distances.items() if nodes[other].cpus}
    least = min(away.values(), default=0)
    return nodes[number].cpus or union(nodes[other].cpus for other, far in away.items() if far == least)


def local_devices(machine: Machine) -> list[Device]:
    """Return the devices that are nearer to some CPUs than to others."""
    return [device for device in machine.devices if device.cpus not in (0, machine.cpus)]


def is_screen(device: Device) -> bool:
    """Whether it has a GPU's PCI class, but only drives a console."""
    return device.kind == "gpu" and device.vendor in _SCREEN_VENDORS


def has_local_nic(machine: Machine) -> bool:
    return any(device.kind == "network" for device in local_devices(machine))


def _kind(path: str) -> str | None:
    code = read_number(f"{path}/class", 16) or 0
    if code >> 16 == _BRIDGE_CLASS:
        return None
    return _KINDS_BY_SUBCLASS.get(code >> 8) or _KINDS_BY_CLASS.get(code >> 16, "other")


def _vendor(path: str) -> str | None:
    code = read_number(f"{path}/vendor", 16)
    return None if code is None else f"{code:04x}"


def _locality(path: str, cpus: CpuSet, nodes: Mapping[int, MemoryNode]) -> tuple[int | None, CpuSet]:
    node = read_number(f"{path}/numa_node")
    local = (read_set(f"{path}/local_cpulist", f"{path}/local_cpus") or 0) & cpus
    if node is not None and node in nodes:
        return node, local if local not in (0, cpus) else cpus_near(nodes, node)
    if local in (0, cpus):  # the kernel lists every CPU when it does not know
        return None, 0
    return next((each.id for each in nodes.values() if not local & ~each.cpus), None), local


def _names(root: str, gpus: Sequence[str]) -> defaultdict[str, list[str]]:
    """Return each address's names. A bond or a RAID counts as a name of every device under it."""
    names = defaultdict(list)
    for address, name in _nvidia_names(root, gpus):
        names[address].append(name)
    for family, prefix in _NAME_PREFIXES.items():
        folder = f"{root}/class/{family}"
        for name in entries(folder):
            path = f"{folder}/{name}"
            if _HIDDEN.fullmatch(name) or (family == "block" and os.path.exists(f"{path}/partition")):
                continue
            alias = read_text(f"{path}/dm/name") if name.startswith("dm-") else None
            for address in pci_behind(root, path):
                names[address] += [prefix + name, f"/dev/mapper/{alias}"] if alias else [prefix + name]
    return names


def _nvidia_names(root: str, gpus: Sequence[str]) -> Iterator[tuple[str, str]]:
    """NVIDIA's driver puts its minor numbers in /proc only. Without that, they mostly follow the bus."""
    drivers = {gpu: link_target(f"{root}/{_PCI_FOLDER}/{gpu}/driver") for gpu in gpus}
    procs = (f"{os.path.dirname(root)}/proc", "/proc")
    for position, gpu in enumerate(gpu for gpu in gpus if drivers[gpu].endswith("/nvidia")):
        texts = (read_text(f"{proc}/driver/nvidia/gpus/{gpu}/information") for proc in procs)
        told = _NVIDIA_MINOR.search(next(filter(None, texts), ""))
        yield gpu, f"/dev/nvidia{told[1] if told else position}"
