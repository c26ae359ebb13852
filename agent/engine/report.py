"""The JSON shapes of status, plan and explain. Sets are in the kernel's list syntax."""

from typing import Literal

from msgspec import Struct

from agent.engine.outcomes import Notice


class RuleReport(Struct, frozen=True):
    rule: str
    """In words, such as "near app=db (numa), weight 5"."""
    source: str
    hard: bool
    weight: int
    met: bool
    matched: tuple[str, ...] = ()
    """As namespace/pod/container. Only explain fills this and `unmet_with`."""
    unmet_with: tuple[str, ...] = ()
    distance: str = ""
    """To the device or the farthest partner; for an anti-affinity, the nearest. Empty for other rules."""


class QuietReport(Struct, frozen=True):
    asked: str
    level: str
    """What the kernel was last seen to enforce."""
    remaining: tuple[str, ...]
    """In words: what can still run on its exclusive CPUs."""


class Neighbour(Struct, frozen=True):
    namespace: str
    pod: str
    name: str
    shares: str
    """The closest thing that the two have in common: cpus, cores or l3."""
    cpu_use: int


class Measured(Struct, frozen=True):
    """What a container experienced in the last interval. None stands for what the kernel does not offer."""

    cpu_use: int | None = None
    """In thousandths of a CPU."""
    cpu_wait: float | None = None
    """The share of time in which it was ready but a stranger had the CPU."""
    throttled: float | None = None
    """The share of time in which its own quota stopped it."""
    remote_memory: float | None = None
    """The share of its pages that are not on its CPUs' nodes."""
    foreign_cpu: int | None = None
    """Others' time on its exclusive CPUs, in thousandths of a CPU. Borrowers do not count."""
    interrupts: float | None = None
    """Device interrupts a second on its exclusive CPUs."""
    neighbours: tuple[Neighbour, ...] = ()
    """The busiest containers on its CPUs, cores or L3s."""
    cpus: str = ""
    """The CPUs that the kernel lets it use."""
    memory_use: int | None = None
    """In bytes."""
    cause: str = ""
    """What most likely holds it back: quota, cpus, neighbours, host, threads or memory. Else empty."""
    cpu_queued: float | None = None
    """The share of time in which a thread of it waited for a CPU that another of its threads had."""

    @property
    def cpu_lost(self) -> float:
        """The share of time in which it had work that did not run. Pinning can turn one part into another."""
        return round((self.cpu_wait or 0) + (self.throttled or 0) + (self.cpu_queued or 0), 4)


class NodeMeasured(Struct, frozen=True):
    interval_seconds: float
    """0 if measuring is off."""
    at: float | None = None
    """When the last interval ended, in seconds since the epoch."""
    busy: dict[int, float] = {}
    """The share of that interval in which each CPU was busy. Empty if the kernel does not say."""


class ContainerReport(Struct, frozen=True):
    namespace: str
    pod: str
    name: str
    id: str
    cpus: str
    mems: str
    exclusive: str
    warnings: tuple[str, ...]
    parked: str
    mode: str
    """exclusive, mixed, shared, reserved, preserved, or waiting (for exclusive CPUs)."""
    home: str
    """A zone's name; "machine" for a container that floats."""
    qos: str
    priority: int | None
    cpu_request: int
    reason: str
    rules: tuple[RuleReport, ...]
    policies: dict[str, str] = {}
    """The name of the policy behind each field or preference that has one."""
    quiet: QuietReport | None = None
    """Only an agent fills this, for a container that has exclusive CPUs or asks for a level."""
    measured: Measured | None = None
    """Only an agent fills this, once it has two readings of the container."""
    local_mems: str = ""
    """The memory nodes chosen for it and charged. `mems` is what its cpuset allows."""
    lent: str = ""
    """Those of its exclusive CPUs that BestEffort containers may use too."""
    borrowed: str = ""
    """Those of its CPUs that their owners lend."""


class RefusalReport(Struct, frozen=True):
    namespace: str
    pod: str
    name: str
    reason: str


class Amounts(Struct, frozen=True):
    capacity: int
    allocatable: int
    """Capacity less what is reserved."""
    available: int
    """Allocatable less what is granted or homed here. For memory, at most what the kernel has."""
    stranded: int = 0
    """Available, but of no use while the zone's other resource is used up."""


class ZoneReport(Struct, frozen=True):
    name: str
    cpus: str
    free: str
    """CPUs that are neither exclusive, parked nor reserved."""
    cpu: Amounts
    """In thousandths."""
    memory: Amounts | None
    """In bytes, for the machine, sockets and NUMA nodes whose size is known."""
    containers: int
    labels: dict[str, str]
    """The operator's labels and taints that cover the whole zone."""
    taints: tuple[str, ...]


class HeldReport(Struct, frozen=True):
    """A container that keeps its place for a restart, or has had one since its pod was bound."""

    namespace: str
    pod: str
    name: str
    cpus: str
    """Closed to other grants, and open to shared containers."""
    until: Literal["restart", "start"] = "restart"


class Report(Struct, frozen=True):
    containers: tuple[ContainerReport, ...]
    refused: tuple[RefusalReport, ...]
    zones: tuple[ZoneReport, ...]
    """The machine, and each socket, NUMA node and L3."""
    reserved: str
    isolated: str
    shared: str
    weight_met: int
    weight_total: int
    moves: tuple[Notice, ...]
    """Recent moves, preemptions, demotions and promotions, oldest first."""
    warnings: tuple[str, ...]
    """About the node, such as a configured zone that does not exist."""
    held: tuple[HeldReport, ...] = ()


class HugePageUse(Struct, frozen=True):
    mems: str
    page_size: int
    limit: int


class CapacityReport(Struct, frozen=True):
    """What a cluster's scheduler is told. It costs a small part of a whole Report."""

    zones: tuple[ZoneReport, ...]
    """Each NUMA node, or the machine if it has none."""
    hugepages: tuple[HugePageUse, ...]


class CandidateReport(Struct, frozen=True):
    zone: str
    chosen: bool
    refusal: str | None
    scores: dict[str, float]
    """Each scorer's weighted points, in the order in which they are compared."""
    meanings: dict[str, str] = {}
    """The same in words, such as "fits in 1 L3 cache"."""


class Explanation(Struct, frozen=True):
    namespace: str
    pod: str
    name: str
    container: ContainerReport | None
    """None if it was refused."""
    reason: str
    profile: str
    candidates: tuple[CandidateReport, ...]
    """As they stood when the decision was made."""
    rules: tuple[RuleReport, ...]
    applied: bool = True
    """False if the agent only observes: then this is what it would do."""
