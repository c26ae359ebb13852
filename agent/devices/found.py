"""Devices seen in a container, and the hints that they give on the machine as it is now."""

from collections.abc import Iterable
from dataclasses import dataclass

from agent.devices.named import cpus_of, devices_named, named_hints
from agent.devices.query import Hints
from agent.rules.glob import glob_matches
from agent.rules.model import HintPolicy, HintSource, PathFilter
from agent.workload.model import DeviceHint
from topology.cpuset import CpuSet, union
from topology.machine import Machine
from topology.pci import cpus_near


@dataclass(frozen=True, slots=True)
class Sighting:
    """One device of a container. It holds no CPUs, so that it outlives hotplug."""

    name: str
    source: HintSource
    hardware: frozenset[str] = frozenset()
    """PCI addresses, or other names that the machine knows its devices by."""
    nodes: frozenset[int] = frozenset()
    paths: tuple[str, ...] = ()
    """What the allow and deny lists are tried on, besides the name."""


def hints_from(
    machine: Machine, sightings: Iterable[Sighting], policy: HintPolicy, near: tuple[str, ...]
) -> Hints:
    """Return the named devices' hints and then the others', each piece of hardware counting once."""
    located = [
        (sighting, DeviceHint(sighting.name, _cpus(machine, sighting), sighting.source))
        for sighting in sightings
        if sighting.source in policy.sources
    ]
    named, warnings = named_hints(machine, near, [hint for _, hint in located])
    hints = list(named)
    counted = {device.address for name in near for device in devices_named(machine, name)}
    for sighting, hint in located:
        addresses = {device.address for name in sighting.hardware for device in devices_named(machine, name)}
        # A device plugin's ids are mostly opaque, so its device is known again only by where it is.
        repeats = (
            addresses <= counted
            if addresses
            else any(hint.cpus == x.cpus and hint.source is not x.source for x in hints)
        )
        if hint.name in near:
            counted |= addresses
        elif hint.cpus not in (0, machine.cpus) and not repeats and _allowed(sighting, policy):
            hints.append(hint)
            counted |= addresses
    known = {hint.name for _, hint in located}
    missing = tuple(name for name in near if name not in known and not devices_named(machine, name))
    return Hints(tuple(hints), warnings, missing)


def _cpus(machine: Machine, sighting: Sighting) -> CpuSet:
    by_name = union(cpus_of(devices_named(machine, name)) for name in sighting.hardware)
    return by_name or union(cpus_near(machine.nodes, node) for node in sighting.nodes)


def _allowed(sighting: Sighting, policy: HintPolicy) -> bool:
    """The allow list only makes exceptions to the deny list."""
    paths = (sighting.name, *sighting.paths)
    return not _lists(policy.deny, paths) or _lists(policy.allow, paths)


def _lists(listed: PathFilter | None, paths: tuple[str, ...]) -> bool:
    if listed is None:
        return False
    if listed.globs:
        return any(glob_matches(pattern, path) for pattern in listed.paths for path in paths)
    return any(path.startswith(listed.paths) for path in paths)
