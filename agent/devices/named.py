"""The devices that a container names in nearDevices."""

import difflib
import re
from collections.abc import Iterable, Sequence

from agent.rules.model import HintSource
from agent.workload.model import DeviceHint
from topology.cpuset import CpuSet, union
from topology.machine import Device, Level, Machine

_ADDRESS = re.compile(r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", re.IGNORECASE)
_PARTITION = re.compile(r"(/dev/.*\d)p\d+|(/dev/(?:[shv]|xv)d[a-z]+)\d+")


def named_hints(
    machine: Machine, names: Iterable[str], own: Sequence[DeviceHint] = ()
) -> tuple[tuple[DeviceHint, ...], tuple[str, ...]]:
    """Return a hint for each name that leads to some CPUs, and a warning for each that does not.

    A name that the machine lacks may be that of one of the container's `own` devices.
    """
    hints, warnings = [], []
    for name in dict.fromkeys(names):
        devices = devices_named(machine, name)
        cpus = cpus_of(devices) if devices else union(hint.cpus for hint in own if hint.name == name)
        if cpus:
            hints.append(DeviceHint(name, cpus, HintSource.NAMED))
        elif not devices:
            warnings.append(f"nearDevices: this machine has no device {name!r}{_advice(machine, name, own)}")
        elif len(machine.zones[Level.NUMA]) > 1:
            warnings.append(f"nearDevices: the kernel does not say which CPUs are near {name!r}")
    return tuple(hints), tuple(warnings)


def devices_named(machine: Machine, name: str) -> list[Device]:
    """Find the PCI devices behind an interface, address or /dev path: several for a bond or a RAID."""
    if address := _ADDRESS.fullmatch(name):
        # lspci leaves the domain out, and nvidia-smi pads it to eight digits.
        wanted = f"{int(address[1] or '0', 16):04x}:{address[2].lower()}"
        return [device for device in machine.devices if device.address == wanted]
    path = name if name.startswith("/") else f"/dev/{name}"
    partition = _PARTITION.fullmatch(path)
    for spelling in (name, path, partition and (partition[1] or partition[2])):
        if found := [device for device in machine.devices if spelling in device.names]:
            return found
    return []


def cpus_of(devices: Iterable[Device]) -> CpuSet:
    return union(device.cpus for device in devices)


def _advice(machine: Machine, name: str, own: Sequence[DeviceHint]) -> str:
    known = {hint.name for hint in own} | {each for device in machine.devices for each in device.names}
    close = difflib.get_close_matches(name[:64], sorted(known), n=1, cutoff=0.7)
    return f"; did you mean {close[0]!r}?" if close else ""
