"""The interface of a reconciler, which keeps one kind of kernel setting or file as it should be."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from pathlib import Path
from typing import ClassVar

from agent.config.model import Settings
from agent.daemon.containers.container import TrackedContainer
from agent.daemon.containers.registry import ContainerRegistry
from agent.daemon.mode import Mode
from agent.daemon.system.cgroup_watches import CgroupWatches
from agent.daemon.system.clock import Clock
from agent.daemon.system.host_files import HostFiles
from agent.daemon.system.workers import WorkQueues
from agent.status.metrics import Metrics
from cgroups.files import Tree
from nri_proto.plugin import Pinning
from topology.cpuset import CpuSet, NodeSet
from topology.machine import Machine

UNREAD = object()
"""Stands for the result of `Reconciler.read_existing` if the cgroup did not answer in time."""


class Change(Enum):
    """What has happened to a container."""

    CREATED = auto()
    DESIRED = auto()
    """Its `desired` assignment has changed, in more than its shared CPUs."""
    REFRESHED = auto()
    """Anything may have changed: the machine, the settings, the mode, or whether its cpuset can be set."""
    STARTED = auto()
    """Its cgroup exists, and its program has not run yet."""
    RUNNING = auto()
    RESIZED = auto()
    """The runtime has written new values to its cgroup."""
    ENDED = auto()
    MISSING = auto()
    """The runtime no longer lists it, but it may still start. It is `gone`, like one that has ended."""


class Progress(IntEnum):
    """How much a reconciler has left to do. The agent goes by the highest value of any reconciler."""

    DONE = auto()
    """Everything is as it should be. A release waits for this."""
    WAITING = auto()
    """What is left waits for the runtime, or has failed. A shutdown does not wait for that."""
    WRITING = auto()
    URGENT = auto()
    """A start waits for the writes under way, or soon will. The rebalancer and the record pause for them."""


@dataclass(slots=True)
class CreationReply:
    """What the reconcilers add to the reply to CreateContainer."""

    repeated: bool
    """The runtime has asked about this container before."""
    pinning: Pinning | None = None
    mounts: dict[str, str] = field(default_factory=dict)
    """The folders of the host to mount, by their paths in the container."""


@dataclass(frozen=True, slots=True)
class NodeConfig:
    machine: Machine
    settings: Settings
    mode: Mode
    reserved_cpus: CpuSet
    memory_nodes: NodeSet
    """The NUMA nodes that have memory."""


@dataclass(frozen=True, slots=True)
class Services:
    """What every reconciler is given."""

    clock: Clock
    queues: WorkQueues
    metrics: Metrics
    registry: ContainerRegistry
    tree: Tree
    watches: CgroupWatches
    host: HostFiles
    state_folder: Path | None
    read_memory: Callable[[Iterable[int]], Mapping[int, int]]
    """Return the bytes available on these memory nodes. It may block."""
    progressed: Callable[[], None]
    """Call when `blocks_start` may have a new answer."""
    save_soon: Callable[[], None]
    """Call when `save` may have a new answer."""
    save_then: Callable[[Callable[[], None]], None]
    """Write the record now, and call back once it is on disk. Overwrite a node's setting only after that."""
    writable_changed: Callable[[TrackedContainer], None]
    """Call when `writable` or `escapes_cpuset` of a container has changed."""
    cgroup_vanished: Callable[[TrackedContainer], None]
    """Call when a started container's cgroup has been removed."""
    keep_memory: Callable[[TrackedContainer, NodeSet], None]
    """Call when a container has too much memory to migrate, with the nodes that it keeps."""


class Reconciler:
    """Every method does nothing by default. All but `read_existing` run on the loop, and must not block.

    Write while `mode.places`. Put the originals back while `mode.unpins`. In any other mode, change nothing.
    """

    name: ClassVar[str]
    """The key of its originals in the record. It must not change after a release."""
    subject: ClassVar[str]
    """What it writes, for messages such as "a pod's quota is not back yet"."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def restore(self, saved: Mapping[str, object]) -> None:
        """Take what `save` returned in an earlier agent, before any other call. May raise ValueError."""

    def save(self) -> Mapping[str, object]:
        """Return the original values that a release must put back, as plain JSON values."""
        return {}

    def configure(self, config: NodeConfig) -> None:
        """`Change.REFRESHED` follows for every container."""

    def container_changed(self, container: TrackedContainer, change: Change) -> None: ...

    def shared_cpus_changed(self, containers: Sequence[TrackedContainer]) -> None:
        """Only the shared CPUs in their `desired` have changed. This happens to hundreds at a time."""

    def adjust_creation(self, container: TrackedContainer, reply: CreationReply) -> None:
        """Add to the reply for a container that is being created. This follows `Change.CREATED`."""

    def read_existing(self, container: TrackedContainer) -> object:
        """Read the cgroup of a container that Synchronize lists for the first time, on a worker thread."""
        return None

    def adopt(self, found: Mapping[TrackedContainer, object]) -> None:
        """Take the results of `read_existing`: None after an OSError, or UNREAD. `configure` follows."""

    def synchronized(self) -> None:
        """Every container that Synchronize listed now has its desired assignment."""

    def check_drift(self) -> None:
        """Read everything back, and repair what differs. Called on a timer."""

    def blocks_start(self, container: TrackedContainer) -> str:
        """Return what its start must wait for, such as "its cpuset to be written". Every start asks this."""
        return ""

    def warnings(self, container: TrackedContainer | None) -> list[str]:
        """None asks about the node."""
        return []

    def is_pending(self, container: TrackedContainer) -> bool:
        """Whether this container has yet to get what it should. A release lists those."""
        return False

    def progress(self) -> Progress:
        return Progress.DONE

    def close(self) -> None:
        """The agent is ending. Leave everything as it is."""
