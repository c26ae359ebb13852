"""A machine as plain JSON values, and back again."""

from collections.abc import Mapping
from typing import Any

from topology.cpuset import MAX_ID, format_list, lowest, parse_list, union
from topology.errors import TopologyError
from topology.machine import Device, Level, Machine, MemoryKind, MemoryNode, Zone


def describe(machine: Machine) -> dict[str, Any]:
    """Return what `nearfar topology --json` prints. Sets are in the kernel's list syntax."""
    return {
        "cpus": format_list(machine.cpus),
        "sockets": _cpu_lists(machine, Level.SOCKET),
        "dies": _cpu_lists(machine, Level.DIE),
        "numa": {str(number): format_list(machine.nodes[number].cpus) for number in sorted(machine.nodes)},
        "l3": _cpu_lists(machine, Level.L3),
        "clusters": _cpu_lists(machine, Level.CLUSTER),
        "cores": _cpu_lists(machine, Level.CORE),
        "isolated": format_list(machine.isolated),
        "efficiency": format_list(machine.efficiency),
        "memory": {str(number): _describe_memory(machine.nodes[number]) for number in sorted(machine.nodes)},
        "devices": [_describe_device(device) for device in machine.devices],
        "zones": {zone.name: format_list(zone.cpus) for level in Level for zone in machine.zones[level]},
        "offline": {zone.name: format_list(zone.cpus) for zone in machine.offline},
        "arch": machine.arch,
    }


def _cpu_lists(machine: Machine, level: Level) -> list[str]:
    return [format_list(cpus) for cpus in sorted((zone.cpus for zone in machine.zones[level]), key=lowest)]


def _describe_memory(node: MemoryNode) -> dict[str, Any]:
    return {
        "kind": node.kind.value,
        "bytes": node.size,
        "distances": {str(other): distance for other, distance in sorted(node.distances.items())},
        "hugepages": {str(page): pool for page, pool in sorted(node.hugepages.items())},
    }


def _describe_device(device: Device) -> dict[str, Any]:
    return {
        "address": device.address,
        "kind": device.kind,
        "node": device.node,
        "cpus": format_list(device.cpus),
        "names": list(device.names),
        "vendor": device.vendor,
    }


def from_description(description: Mapping[str, Any]) -> Machine:
    """Invert `describe`. A damaged description raises TopologyError."""
    try:
        machine = _machine(description)
    except KeyError as error:
        raise TopologyError(f"bad machine description: the field {error} is missing") from None
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise TopologyError(f"bad machine description: {error}") from None
    _check(machine)
    return machine


def _machine(description: Mapping[str, Any]) -> Machine:
    zones = _zones(description["zones"])
    return Machine(
        cpus=parse_list(description["cpus"]),
        zones={level: tuple(zone for zone in zones if zone.level is level) for level in Level},
        nodes={
            _id(number): _node(_id(number), cpus, description["memory"][number])
            for number, cpus in description["numa"].items()
        },
        isolated=parse_list(description["isolated"]),
        efficiency=parse_list(description["efficiency"]),
        devices=tuple(_device(device) for device in description["devices"]),
        offline=tuple(_zones(description["offline"])),
        arch=_optional_text(description.get("arch")),
    )


def _optional_text(value: object) -> str | None:
    return None if value is None else str(value)


def _id(text: str) -> int:
    if not 0 <= int(text) <= MAX_ID:
        raise ValueError(f"the id {text} is out of range")
    return int(text)


def _zones(described: Mapping[str, str]) -> list[Zone]:
    zones = []
    for name, cpus in described.items():
        level, _, index = name.partition("/")
        zones.append(Zone(Level(level), _id(index or "0"), parse_list(cpus)))
    return sorted(zones, key=lambda zone: (list(Level).index(zone.level), zone.index))


def _node(number: int, cpus: str, memory: Mapping[str, Any]) -> MemoryNode:
    return MemoryNode(
        id=number,
        cpus=parse_list(cpus),
        size=None if memory["bytes"] is None else int(memory["bytes"]),
        kind=MemoryKind(memory["kind"]),
        distances={_id(other): int(distance) for other, distance in memory["distances"].items()},
        hugepages={int(page): int(pool) for page, pool in memory["hugepages"].items()},
    )


def _device(described: Mapping[str, Any]) -> Device:
    return Device(
        address=str(described["address"]),
        kind=str(described["kind"]),
        node=None if described["node"] is None else _id(described["node"]),
        cpus=parse_list(described["cpus"]),
        names=tuple(map(str, described["names"])),
        vendor=_optional_text(described.get("vendor")),
    )


def _check(machine: Machine) -> None:
    if not machine.cpus:
        raise TopologyError("bad machine description: it has no CPUs")
    for level, zones in machine.zones.items():
        covered = union(zone.cpus for zone in zones)
        overlap = sum(zone.cpus.bit_count() for zone in zones) != covered.bit_count()
        partial = level in (Level.NUMA, Level.L3, Level.CLUSTER)
        stray = covered & ~machine.cpus if partial else covered ^ machine.cpus
        if overlap or stray or not all(zone.cpus for zone in zones):
            raise TopologyError(f"bad machine description: the {level} zones do not divide its CPUs")
