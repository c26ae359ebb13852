"""Where one container is, and why."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from topology.cpuset import CpuSet, NodeSet

MACHINE = "machine"
RESERVED = "reserved"


class CandidateRow(Struct, frozen=True, gc=False):
    """One candidate zone of a decision: why it was refused, or its points.

    Each container keeps one for each zone. If the garbage collector saw them, they would be most of its work.
    """

    zone: str
    refusal: str | None
    points: tuple[float, ...] = ()
    chosen: bool = False
    lacks: tuple[str, ...] = ()
    """What it has no room for."""
    shared_cores: int | None = None
    """How many of its threads would lie beside another container's exclusive CPU. None if it is shared."""


class Reason(NamedTuple):
    reason: str
    columns: tuple[str, ...] = ()
    rows: tuple[CandidateRow, ...] = ()
    weights: Mapping[str, int] = {}
    """The profile's, as they were at the decision."""


class MemoryCharge(NamedTuple):
    node: int
    page: int
    """The size of a huge page, or 0 for ordinary memory."""
    size: int


@dataclass(slots=True)
class Placement:
    """Never changed once the state holds it; not frozen only because freezing is slow."""

    exclusive: CpuSet = 0
    parked: CpuSet = 0
    span: CpuSet = 0
    """Its shared part runs on whichever of these CPUs nobody holds, so a grant need not touch it."""
    home: str = MACHINE
    charge: int = 0
    """Thousandths of a CPU that its span must keep for it."""
    floats: bool = False
    waiting: bool = False
    """It has fewer exclusive CPUs than it should, and waits for the rest."""
    relaxed: bool = False
    """It was running already and no place met its hard rules."""
    mems: NodeSet = 0
    """What its cpuset allows."""
    chosen: NodeSet = 0
    """The memory nodes that were chosen for it; 0 if they are `mems`."""
    memory: tuple[MemoryCharge, ...] = ()
    why: Reason = field(default=Reason(""), compare=False)

    def with_mems(self, mems: NodeSet, memory: tuple[MemoryCharge, ...], local: NodeSet = 0) -> "Placement":
        """Every placement is finished by this, and dataclasses.replace takes four times as long."""
        twin = Placement(*_values_of(self))
        twin.mems, twin.memory, twin.chosen = mems, memory, 0 if local == mems else local
        return twin

    @property
    def local_mems(self) -> NodeSet:
        return self.chosen or self.mems

    @property
    def footprint(self) -> CpuSet:
        return self.exclusive | self.span

    @property
    def held(self) -> CpuSet:
        return self.exclusive | self.parked

    @property
    def loose(self) -> bool:
        """Only CPUs that the container keeps while the rest of its place is chosen."""
        return not self.mems


_values_of = attrgetter(*(each.name for each in fields(Placement)))
