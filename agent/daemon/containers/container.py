"""What the daemon knows of one container: what its cgroup should hold, and what it does hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from agent.demand.demand import Demand
from agent.devices.query import Hints
from agent.engine.outcomes import Assignment
from agent.workload.model import Container
from cgroups.cgroup import Cgroup, Quota
from cgroups.partitions import Partition
from topology.cpuset import CpuSet, NodeSet

EVERY = -1
"""What an empty cpuset file stands for: all that there is, now or later."""
UNTOUCHED = Assignment(None, None)


@dataclass(slots=True)
class CpusetFileState:
    """What the agent knows of one cpuset file."""

    held: int = EVERY
    """Its value if `sure`; otherwise every member that it may have."""
    sure: bool = True
    epoch: int = 0
    """Rises whenever the file may have changed, so that the result of an earlier read is ignored."""
    writing: bool = False
    written_at: float = 0.0
    """When the first attempt at the latest write began."""
    failures: int = 0
    """Failed attempts since the last success."""
    retry_at: float = 0.0

    def holds(self, wanted: int | None, everything: int) -> bool:
        if self.writing:
            return False
        return wanted is None or (self.sure and wanted == (everything if self.held == EVERY else self.held))

    def may_lie_outside(self, members: int) -> bool:
        """Whether the file may name none of these."""
        if self.sure or self.held == EVERY:
            return not self.held & members
        return bool(self.held & ~members)

    def learn(self, value: int) -> None:
        """The file certainly holds `value`."""
        self.held = value or EVERY
        self.sure = True
        self.epoch += 1

    def doubt(self, value: int) -> None:
        """Somebody may have written `value`, or may be about to."""
        self.held |= value or EVERY
        self.sure = False
        self.epoch += 1


@dataclass(frozen=True, slots=True)
class RuntimeSpec:
    """What the runtime has in its copy of the container's spec, and puts back at any update."""

    cpus: CpuSet = 0
    mems: NodeSet = 0
    quota: Quota | None = None


@dataclass(frozen=True, slots=True)
class RemainingInterrupts:
    """The interrupts that can still reach a quiet container's CPUs, by number and name."""

    movable: tuple[str, ...]
    fixed: tuple[str, ...]
    invited: tuple[str, ...]
    """Those that it has claimed."""


@dataclass(slots=True, eq=False)
class TrackedContainer:
    """`DesiredCpusets` sets `desired`, and the controller sets `unpinning`.

    The cpuset reconciler sets `cpus`, `mems`, `direct`, `awaits_cgroup`, `escapes_cpuset` and
    `unwritable_reason`. Each topic of the warnings has one writer. The registry sets the rest.
    """

    id: str
    spec: Container
    """As the runtime describes it."""
    stored: RuntimeSpec
    cgroup: Cgroup | None
    """None if there is none that the agent could read."""
    unwritable_reason: str = ""
    """Why its own cpuset cannot be written; empty if it can."""
    direct: bool = True
    """Changes are written to its cgroup, rather than sent in replies to the runtime."""
    hints: Hints = field(default_factory=Hints)
    demand: Demand | None = None
    """Ask `ContainerRegistry.demand` for it. It is dropped when the spec, the pod or the settings change."""
    own: bool = False
    """The agent itself runs in it."""
    started: bool = False
    """Its cgroup has been made."""
    running: bool = False
    """The runtime has finished starting it."""
    awaits_cgroup: bool = False
    """It has not started, and had no cgroup when last tried."""
    escapes_cpuset: bool = False
    """A parent cgroup has none of its CPUs, so the kernel runs it on all of the parent's."""
    gone: bool = False
    unpinning: bool = False
    """A release is giving it all CPUs and memory nodes."""
    desired: Assignment = UNTOUCHED
    cpus: CpusetFileState = field(default_factory=CpusetFileState)
    mems: CpusetFileState = field(default_factory=CpusetFileState)
    partition: Partition | None = None
    """As the cpuset reconciler last read it back."""
    interrupts: RemainingInterrupts | None = None
    """As the interrupt reconciler last read them; None if it keeps none away."""
    found_pages: Mapping[int, int] | None = None
    """The bytes that it had on each memory node when Synchronize first listed it."""
    warnings_by_topic: dict[str, str] = field(default_factory=dict)
    """Warnings for the status, by topic."""

    @property
    def writable(self) -> bool:
        return self.direct and not (self.awaits_cgroup or self.gone)

    def pod_cgroup(self) -> Cgroup | None:
        """Return its cgroup's parent, unless that is not one pod's, such as kubepods."""
        if self.cgroup is None or len(self.cgroup.parts) < 2:
            return None
        parent = self.cgroup.parts[-2].replace("_", "-")
        is_pods = self.spec.pod.uid.replace("_", "-") in parent or "pod" in parent.replace("kubepods", "")
        return self.cgroup.parent() if is_pods else None

    @property
    def held_cpus(self) -> CpuSet:
        """The CPUs that nobody else may run on."""
        return self.desired.exclusive | self.desired.parked

    def is_bound(self, dram: NodeSet) -> bool:
        """Whether it is kept from some of these nodes."""
        return bool(not self.gone and self.desired.mems and dram & ~self.desired.mems)
