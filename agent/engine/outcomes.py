"""What goes into the engine at Synchronize, and what comes out of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import msgspec

from agent.workload.model import Container
from topology.cpuset import CpuSet, NodeSet


class Refused(Exception):
    """A hard rule cannot be met. The message is one sentence for the pod's owner."""


class Assignment(NamedTuple):
    """What one container's cgroup should hold."""

    cpus: CpuSet | None
    """Never empty. None under cpu.preserve: leave the file alone."""
    mems: NodeSet | None
    """Never empty. None under memory.preserve."""
    exclusive: CpuSet = 0
    parked: CpuSet = 0
    """Sibling threads that it holds idle; like its exclusive CPUs, they are in nobody else's set."""
    unthrottled: bool = False
    """Its CFS quota should be lifted."""
    lent: CpuSet = 0
    """Those of its exclusive CPUs that BestEffort containers may use too."""


class StoppedMemo(msgspec.Struct, frozen=True):
    """The runtime does not list a container that has stopped, so this must describe it."""

    at: float
    sandbox: str
    name: str
    cpu: tuple[int, int]
    """Its request and its limit."""
    memory: tuple[int, int]


class Memo(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a cpuset does not show of one placement, for the advisory record. Sets are in list syntax."""

    exclusive: str = ""
    parked: str = ""
    span: str = ""
    home: str = ""
    waiting: bool = msgspec.field(default=False, name="short")
    relaxed: bool = False
    demoted: bool = False
    arrived_at: float = 0.0
    started_at: float | None = None
    moved_at: float | None = None
    tainted_at: dict[str, float] = {}
    parted_from: tuple[str, ...] = ()
    grown_from: tuple[str, ...] = ()
    stopped: StoppedMemo | None = None


@dataclass(frozen=True, slots=True)
class Found:
    """A container that was there before the agent, with what its cgroup holds; 0 if unset or unknown."""

    container: Container
    cpus: CpuSet = 0
    mems: NodeSet = 0
    memo: Memo | None = None
    created_at: float = 0.0
    running: bool = True
    pages: Mapping[int, int] | None = None
    """The bytes that it has on each memory node, if they were read."""


@dataclass(frozen=True, slots=True)
class Use:
    """Measured use: thousandths of a CPU, and bytes."""

    cpu: int = 0
    memory: int = 0
    wait: float | None = None
    """The share of time in which it was ready but a stranger had the CPU. None if the kernel does not say."""
    pages: Mapping[int, int] | None = None
    """The bytes that it has on each memory node. None if the kernel does not say."""


class NoticeKind(StrEnum):
    PLACED = "placed"
    REFUSED = "refused"
    BAD_ANNOTATION = "bad-annotation"
    UNMET = "unmet"
    MOVED = "moved"
    PREEMPTED = "preempted"
    """Moved for a higher priority, with all that it had."""
    DEMOTED = "demoted"
    PROMOTED = "promoted"
    MEMORY = "memory"
    CRAMPED = "cramped"
    """A shared container has fewer CPUs than its limit, because of what nearfar gave to others."""
    FAULT = "fault"


MOVE_KINDS = frozenset({NoticeKind.MOVED, NoticeKind.PREEMPTED, NoticeKind.DEMOTED, NoticeKind.PROMOTED})


class Notice(msgspec.Struct, frozen=True):
    """Something that happened to a container, for logs, Events, metrics and status."""

    kind: NoticeKind
    at: float
    namespace: str
    pod: str
    pod_uid: str
    name: str
    reason: str
    before: str = ""
    """Its CPUs before and after, where they changed."""
    after: str = ""
    strategy: str = ""
