"""The immutable description of one machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from topology.cpuset import CpuSet


class Level(StrEnum):
    """Kinds of zone, widest first on most machines. Real machines do not always nest them."""

    MACHINE = "machine"
    SOCKET = "socket"
    DIE = "die"
    NUMA = "numa"
    L3 = "l3"
    CLUSTER = "cluster"
    CORE = "core"


@dataclass(frozen=True, slots=True)
class Zone:
    level: Level
    index: int
    """The kernel's id for a NUMA node; otherwise counted from 0 by first CPU, and stable over hotplug."""
    cpus: CpuSet
    """Online CPUs; never empty."""

    @property
    def name(self) -> str:
        return "machine" if self.level is Level.MACHINE else f"{self.level}/{self.index}"


class MemoryKind(StrEnum):
    DRAM = "dram"
    PMEM = "pmem"
    """Persistent or CXL memory: a tier slower than DRAM."""
    HBM = "hbm"


@dataclass(frozen=True, slots=True)
class MemoryNode:
    """An online NUMA node. It may lack CPUs, memory or both."""

    id: int
    cpus: CpuSet
    size: int | None
    """Bytes, huge pages included: 0 without memory, None if it has memory of unknown size."""
    kind: MemoryKind = MemoryKind.DRAM
    distances: Mapping[int, int] = field(default_factory=dict)
    """To every online node, itself included."""
    hugepages: Mapping[int, int] = field(default_factory=dict)
    """Bytes in the pool, by page size in bytes."""


@dataclass(frozen=True, slots=True)
class Device:
    """A PCI device."""

    address: str
    kind: str
    """network, gpu, storage, accelerator or other."""
    node: int | None
    cpus: CpuSet
    """The online CPUs local to it; empty if the kernel does not say."""
    names: tuple[str, ...] = ()
    """Interfaces and /dev paths, such as eth1 or /dev/nvme0n1."""
    vendor: str | None = field(default=None, compare=False)
    """Its PCI vendor id, such as 10de, if that is known."""


@dataclass(frozen=True, slots=True)
class Machine:
    cpus: CpuSet
    """Online CPUs; never empty."""
    zones: Mapping[Level, tuple[Zone, ...]]
    """Every level has an entry, sorted by index, and its zones are disjoint.

    Machine, socket, die and core cover every CPU. The others may cover only some, or be empty.
    """
    nodes: Mapping[int, MemoryNode]
    """By id. Empty on a kernel without NUMA, where all memory is node 0."""
    isolated: CpuSet = 0
    efficiency: CpuSet = 0
    """The efficiency cores of a hybrid chip."""
    devices: tuple[Device, ...] = ()
    offline: tuple[Zone, ...] = field(default=(), compare=False)
    """The zones that CPUs were in before they went offline, so that they return to the same names."""
    arch: str | None = field(default=None, compare=False)
    """Such as amd64. A copy of sysfs does not say."""

    def zone(self, name: str) -> Zone | None:
        return next((zone for zones in self.zones.values() for zone in zones if zone.name == name), None)
