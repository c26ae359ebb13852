"""The configuration's keys, types and defaults."""

from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from agent.documents.node import from_texts
from agent.rules.model import QuietLevel, TaintEffect
from agent.rules.policy_set import PolicySet
from topology.machine import MemoryKind

Count = Annotated[int, Meta(ge=0)]
Seconds = Annotated[float, Meta(ge=0, le=86400)]
Interval = Annotated[float, Meta(ge=0.01, le=86400)]
Percent = Annotated[int, Meta(ge=0, le=100)]
Megahertz = Annotated[int, Meta(ge=1, le=100_000)]
Weight = Annotated[int, Meta(ge=0, le=1000)]
SHARE_PATTERN = "^(100|[1-9]?[0-9])%$"
Share = Annotated[str, Meta(pattern=SHARE_PATTERN)]


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="camel", kw_only=True):
    """A part of the file: camelCase keys, none unknown."""


class Reserved(Section, frozen=True):
    """CPUs that are never exclusive: a list, a count, or else the lowest online one."""

    cpus: str | None = None
    count: Annotated[int, Meta(ge=1)] | None = None
    strict: bool = False
    memory_mib: Count = field(default=0, name="memoryMiB")
    """Of each NUMA node, for the system."""


class Taint(Section, frozen=True):
    key: Annotated[str, Meta(min_length=1)]
    effect: TaintEffect
    value: str = ""


class ZoneSettings(Section, frozen=True):
    """Labels and taints for the CPUs of one list or one zone."""

    cpus: str | None = None
    zone: str | None = None
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()


class Tagging(Section, frozen=True):
    """Tags for the containers whose namespace, pod and name match these globs."""

    tags: dict[str, str]
    namespace: str = "*"
    pod: str = "*"
    container: str = "*"


class Selection(Section, frozen=True):
    """The containers that meet all of these. The three names are globs."""

    namespace: str = "*"
    pod: str = "*"
    container: str = "*"
    labels: dict[str, str] = {}
    qos: Literal["Guaranteed", "Burstable", "BestEffort"] | None = None
    whole_cpus: bool | None = field(default=None, name="wholeCPUs")
    """Whether its CPU request is a whole number above 0."""


class Policy(Section, frozen=True):
    """Rules for containers, as if their pods had the annotations. `agent.rules.policy` reads them."""

    name: Annotated[str, Meta(min_length=1)]
    select: Selection
    placement: dict[str, Any] = {}
    preferences: dict[str, Any] = {}
    affinity: tuple[Any, ...] | None = None
    anti_affinity: tuple[Any, ...] | None = field(default=None, name="anti-affinity")
    enforce: bool = False


class Profile(Section, frozen=True):
    """Filters and weighted scorers. Safety filters run whether they are listed or not."""

    filters: tuple[str, ...] = ()
    scorers: dict[str, Weight] | None = None
    """None for those of the shipped profile of this name, or else of spread."""


class Memory(Section, frozen=True):
    migrate_limit_mib: Count = field(default=256, name="migrateLimitMiB")
    default_types: Annotated[tuple[MemoryKind, ...], Meta(min_length=1)] = (MemoryKind.DRAM,)
    """For containers without a memory-type annotation."""
    pin: bool = False
    """The default of pin-memory for a container with a memory limit."""
    pin_unlimited: bool = False
    pressure_percent: Percent = 10
    """A node with less than this share of its memory available is running out."""


class Devices(Section, frozen=True):
    weight: Weight = 10
    pod_resources_socket: str = "/var/lib/kubelet/pod-resources/kubelet.sock"
    mount_table: str = "/proc/1/mountinfo"
    """The host's mountinfo, which tells the disk behind a mount."""
    wait_seconds: Seconds = 0.1


class Measure(Section, frozen=True):
    interval_seconds: Seconds = 10
    """0 switches measuring off."""


class Strategy(Section, frozen=True):
    enabled: bool = True


class Repair(Strategy, frozen=True):
    include_ignored: bool = False
    """Also repair rules that are IgnoredDuringExecution."""


class RuleWeight(Strategy, frozen=True):
    least_gain: Annotated[int, Meta(ge=1)] = 1
    largest_group: Annotated[int, Meta(ge=1, le=16)] = 6
    swaps: Annotated[int, Meta(ge=0, le=256)] = 24


class Duplicates(Strategy, frozen=True):
    tolerated: Annotated[int, Meta(ge=1)] = 1
    """How many more replicas one zone may hold than another."""


class Thresholds(Section, frozen=True):
    cpu: Percent | None = None
    memory: Percent | None = None
    containers: Count | None = None


class Utilization(Strategy, frozen=True):
    by: Literal["requests", "use"] = "requests"
    low: Thresholds = Thresholds(cpu=30, memory=30)
    high: Thresholds = Thresholds(cpu=80, memory=80)


class Defragment(Strategy, frozen=True):
    """Acts on a NUMA node that has fewer whole cores or caches free than this."""

    free_cores: Count = 1
    free_caches: Count = 1


class Contention(Strategy, frozen=True):
    """Separates shared containers that keep each other waiting for a CPU."""

    enabled: bool = False
    wait_percent: Annotated[int, Meta(ge=1, le=90)] = 10
    """A container that waits for this share of the time, or more, needs help."""
    samples: Annotated[int, Meta(ge=1, le=100)] = 3
    """How many measuring intervals in a row call for a move, and how many judge it."""
    relief_percent: Annotated[int, Meta(ge=1, le=90)] = 30
    """How much lower the new home's load must be, and afterwards the wait."""
    retry_seconds: Seconds = 600
    """The first pause after a move that did not help, and the least time before a return."""


class Strategies(Section, frozen=True):
    anti_affinity: Repair = Repair()
    node_affinity: Repair = Repair()
    promote: Strategy = Strategy()
    rule_weight: RuleWeight = RuleWeight()
    duplicates: Duplicates = Duplicates()
    utilization: Utilization = Utilization()
    defragment: Defragment = Defragment()
    contention: Contention = Contention()


class LeaveOut(Section, frozen=True):
    """The pods that optional moves leave where they are."""

    critical: bool = True
    daemon_sets: bool = True
    ownerless: bool = False
    local_storage: bool = False
    spent_budget: bool = False


class Rebalancer(Section, frozen=True):
    interval_seconds: Interval = 30
    cool_down_seconds: Seconds = 30
    moves_per_minute: Count = 60
    leave_out: LeaveOut = LeaveOut()
    strategies: Strategies = Strategies()


class Kubernetes(Section, frozen=True):
    """Each part is used only where there is an API server."""

    priorities: bool = True
    events: bool = True
    node_resource_topology: bool = True
    topology_policy: Literal["best-effort", "single-numa-node"] = "best-effort"
    """What the scheduler plugin is told. It filters nodes only for single-numa-node."""
    wait_seconds: Seconds = 0.1
    node_placement: bool = False
    """Publish this node's state for `nearfar scheduler` and `kubectl nearfar`."""
    placed_events: bool = False
    """Also an Event for each container that is placed, which says where it runs."""


class Quiet(Section, frozen=True):
    default: QuietLevel = QuietLevel.NONE
    """The level of an exclusive container that asks for none."""
    allowed: QuietLevel = QuietLevel.NONE
    """The highest that a pod may ask for, if that is above the default."""
    claimable_interrupts: tuple[str, ...] = ()
    """Globs for the interrupts that irq-affinity may bring to a container's CPUs."""


class CpuClass(Section, frozen=True):
    """Settings for exclusive CPUs. What is left out stays as it is."""

    namespaces: tuple[str, ...] = ()
    """Globs for the namespaces that may ask for it."""
    resume_latency_microseconds: Annotated[int, Meta(ge=0, le=1_000_000)] | None = None
    governor: Annotated[str, Meta(min_length=1)] | None = None
    min_frequency_mhz: Megahertz | None = field(default=None, name="minFrequencyMHz")
    max_frequency_mhz: Megahertz | None = field(default=None, name="maxFrequencyMHz")


class MetricsSettings(Section, frozen=True):
    per_container: bool = False
    """Off by default, since these name pods and the TCP port has no authentication."""
    max_containers: Annotated[int, Meta(ge=1, le=10_000)] = 250


class Settings(Section, frozen=True, dict=True):
    """One node's configuration."""

    reserved: Reserved = Reserved()
    min_shared_cpus: Count | Share = field(default=0, name="minSharedCPUs")
    """What no exclusive grant takes: a count, or a share of the online CPUs."""
    shared_level: Literal["machine", "socket", "numa", "l3"] = "machine"
    trusted_namespaces: tuple[str, ...] = ("kube-system",)
    apply: Literal["cgroup", "runtime", "observe", "release"] = "cgroup"
    zones: tuple[ZoneSettings, ...] = ()
    tags: tuple[Tagging, ...] = ()
    prefer_shared_cpus: bool = field(default=False, name="preferSharedCPUs")
    prefer_isolated_cpus: bool = field(default=True, name="preferIsolatedCPUs")
    unlimited_burstable: Literal["machine", "socket", "die", "numa", "l3"] | None = None
    colocate_pods: bool = False
    colocate_namespaces: bool = False
    reserved_pool_namespaces: tuple[str, ...] = ()
    default_profile: str = "spread"
    profiles: dict[str, Profile] = {}
    preemption: bool = True
    lift_quota: bool = True
    placement_file: Literal["guaranteed", "all", "none"] = "guaranteed"
    """Which containers get /.nearfar/placement. "guaranteed" includes any that is due exclusive CPUs."""
    start_wait_seconds: Annotated[float, Meta(ge=0, le=1.5)] = 0.25
    drift_interval_seconds: Interval = 5
    rescan_interval_seconds: Interval = 60
    memory: Memory = Memory()
    devices: Devices = Devices()
    rebalancer: Rebalancer = Rebalancer()
    kubernetes: Kubernetes = Kubernetes()
    metrics: MetricsSettings = MetricsSettings()
    policies: tuple[Policy, ...] = ()
    quiet: Quiet = Quiet()
    cpu_classes: dict[str, CpuClass] = {}
    measure: Measure = Measure()

    @cached_property
    def policy_set(self) -> PolicySet:
        return PolicySet([from_texts(msgspec.to_builtins(policy)) for policy in self.policies])
