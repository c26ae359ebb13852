"""Where one container is, and why."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from agent.engine.state.pools import RESERVED, SHARED
from topology.cpuset import CpuSet, NodeSet

MACHINE = "machine"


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


class Kind(StrEnum):
    """The valid kinds of placement. All but the last are a container's `mode` in reports."""

    SHARED = "shared"
    """A span in the shared pool. It has a home, or it floats."""
    RESERVED = "reserved"
    """A span in the reserved pool."""
    EXCLUSIVE = "exclusive"
    """All the exclusive CPUs that it is due, perhaps some parked ones, and no span."""
    MIXED = "mixed"
    """The same, and a span in the shared pool."""
    WAITING = "waiting"
    """Fewer exclusive CPUs than it is due, or none. It has a span, unless that would break a hard rule."""
    LOOSE = "loose"
    """Only CPUs that it keeps while the rest of its place is chosen. This is never in force."""


def pool_and_home(name: str, *, floats: bool) -> tuple[str, str | None]:
    """Read a `home_name` from stored data."""
    if name == RESERVED:
        return RESERVED, MACHINE
    return SHARED, None if floats else name


@dataclass(slots=True)
class Placement:
    """Never changed once the state holds it; not frozen only because freezing is slow."""

    exclusive: CpuSet = 0
    parked: CpuSet = 0
    span: CpuSet = 0
    """Its shared part runs on whichever of these CPUs nobody holds, so a grant need not touch it."""
    home: str | None = MACHINE
    """The zone that it was placed in. None if it floats."""
    charge: int = 0
    """Thousandths of a CPU that its span must keep for it."""
    pool: str = SHARED
    """Whose CPUs it uses in its span."""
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
    def is_floating(self) -> bool:
        return self.home is None

    @property
    def is_reserved(self) -> bool:
        return self.pool == RESERVED

    @property
    def home_name(self) -> str:
        """Return its home as reports and stored data spell it."""
        return RESERVED if self.is_reserved else self.home or MACHINE

    @property
    def kind(self) -> Kind:
        """Raise ValueError if its fields fit no kind."""
        if self.loose:
            return Kind.LOOSE
        if self.is_reserved and (self.exclusive or self.waiting or self.is_floating):
            raise ValueError("the reserved pool has only shared containers with a home")
        if self.is_floating and (self.exclusive or self.charge):
            raise ValueError("a floating container keeps no CPU for itself")
        if not self.footprint or (self.parked and not self.exclusive):
            raise ValueError("it has no CPU to run on, or parks CPUs around none")
        if self.waiting:
            return Kind.WAITING
        if self.exclusive:
            return Kind.MIXED if self.span else Kind.EXCLUSIVE
        return Kind.RESERVED if self.is_reserved else Kind.SHARED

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
        return not self.mems


_values_of = attrgetter(*(each.name for each in fields(Placement)))
