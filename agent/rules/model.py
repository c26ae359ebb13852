"""The one rule model that every annotation syntax compiles to."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from typing import NamedTuple, Protocol

from topology.machine import Level, MemoryKind

NEAR_LEVEL = "<near>"
"""The topology key of a rule that names none: a NUMA node, or an L3 on a one-node machine."""
EVERY_LEVEL = "<every>"
"""The empty topology key of a preferred anti-affinity: apart at every level."""
ZONE_NAME = "<name>"
"""The key of a CPU requirement on zone names, such as numa/1: a CPU has one for each level."""
PLAIN_INTEGER = "0|-?[1-9][0-9]{0,18}"


class Subject(Protocol):
    """A container, as rules see it."""

    def lookup(self, key: str) -> str | None:
        """Return the value of a clean, simple key, such as name or pod/labels/app."""


class Condition(Protocol):
    """One test of another container. Hashable, and equal to any other with the same meaning."""

    def matches(self, subject: Subject) -> bool: ...

    @property
    def anchor(self) -> tuple[str, frozenset[str]] | None:
        """A simple key and literal values, if only subjects with one of those values can match."""

    @property
    def about_pod(self) -> bool:
        """Whether it reads only pod/... keys and namespace, and so holds for all of a pod or none of it."""


class Reach(Enum):
    """Which containers a rule looks at, seen from its owner."""

    POD = "pod"
    NAMESPACE = "namespace"
    NODE = "node"


class Strength(Enum):
    PREFERRED = "preferred"
    REQUIRED = "required"
    """Required when the container is placed, and ignored while it runs."""
    ENFORCED = "enforced"
    """Required while it runs, too."""


class Mention(NamedTuple):
    """Where a rule is written, or where a container, a CPU label or a profile is named."""

    annotation: str
    """Or the policy, or the setting."""
    line: int
    """0 if there is none."""


class _Written:
    """A rule that knows where it was written."""

    __slots__ = ()
    annotation: str
    line: int

    @property
    def place(self) -> Mention:
        return Mention(self.annotation, self.line)

    @property
    def source(self) -> str:
        """Its place in words, such as "nearfar/affinity, line 3"."""
        return f"{self.annotation}, line {self.line}" if self.line else self.annotation


@dataclass(frozen=True, slots=True)
class PeerRule(_Written):
    """Be near to, or far from, the other containers that meet every condition."""

    reach: Reach
    conditions: tuple[Condition, ...]
    attracts: bool
    weight: int
    """1 to 1000 if preferred, else 0."""
    annotation: str
    target: str
    """Whom it looks for, in a few words, such as "app=batch"."""
    strength: Strength = Strength.PREFERRED
    topology_key: str = NEAR_LEVEL
    """A CPU label, "machine", NEAR_LEVEL or EVERY_LEVEL."""
    skips_own_pod: bool = False
    """As in Kubernetes, a pod's anti-affinity spares the pod itself, unless it names containers."""
    line: int = 0


@dataclass(frozen=True, slots=True)
class SpreadRule(_Written):
    """Keep the matching pods of the owner's namespace evenly spread over the zones of a level."""

    topology_key: str
    conditions: tuple[Condition, ...]
    max_skew: int
    min_domains: int
    strength: Strength
    honours_affinity: bool
    """Only the zones that the owner's required rules on CPUs allow are counted."""
    honours_taints: bool
    annotation: str
    target: str
    line: int = 0


class CpuOperator(StrEnum):
    IN = "In"
    NOT_IN = "NotIn"
    EXISTS = "Exists"
    DOES_NOT_EXIST = "DoesNotExist"
    GT = "Gt"
    LT = "Lt"


@dataclass(frozen=True, slots=True)
class CpuRequirement:
    key: str
    """A CPU label, "machine" or ZONE_NAME."""
    operator: CpuOperator
    values: tuple[str, ...] = ()
    """For Gt and Lt, exactly one integer."""


@dataclass(frozen=True, slots=True)
class CpuRule(_Written):
    """Run on CPUs that meet all the requirements of any one term. An empty term matches no CPU."""

    terms: tuple[tuple[CpuRequirement, ...], ...]
    strength: Strength
    weight: int
    annotation: str
    target: str
    """What it asks for, in a few words, such as "disktype=ssd"."""
    line: int = 0


class TaintEffect(StrEnum):
    NO_SCHEDULE = "NoSchedule"
    PREFER_NO_SCHEDULE = "PreferNoSchedule"
    NO_EXECUTE = "NoExecute"


@dataclass(frozen=True, slots=True)
class Toleration:
    key: str = ""
    """Empty for every key."""
    value: str | None = None
    """None for every value: the Exists operator."""
    effect: TaintEffect | None = None
    """None for every effect."""
    seconds: int | None = None
    comparison: CpuOperator | None = None
    """Gt or Lt, if the taint's value must be above or below `value` rather than equal to it."""

    def tolerates(self, key: str, value: str, effect: TaintEffect) -> bool:
        if self.key not in ("", key) or self.effect not in (None, effect):
            return False
        if self.comparison is None or self.value is None:
            return self.value in (None, value)
        if not is_plain_integer(value):
            return False
        return (
            int(value) > int(self.value)
            if self.comparison is CpuOperator.GT
            else int(value) < int(self.value)
        )


def is_plain_integer(text: str) -> bool:
    """Kubernetes compares only integers of 64 bits, without a plus sign or a leading zero."""
    return re.fullmatch(PLAIN_INTEGER, text) is not None and -(2**63) <= int(text) < 2**63


class HintSource(StrEnum):
    MOUNTS = "mounts"
    DEVICES = "devices"
    POD_RESOURCES = "pod-resources"
    INTERFACES = "interfaces"
    NAMED = "nearDevices"


@dataclass(frozen=True, slots=True)
class PathFilter:
    paths: tuple[str, ...]
    globs: bool = False
    """Whether the paths are globs rather than prefixes."""


@dataclass(frozen=True, slots=True)
class HintPolicy:
    """The topology-hint family of annotations."""

    sources: frozenset[HintSource] = frozenset(HintSource)
    requested: bool = False
    """An annotation asks for hints, so they count as a rule and give a shared container a home."""
    allow: PathFilter | None = None
    deny: PathFilter | None = None
    strict: bool = False


class QuietLevel(StrEnum):
    """What is kept off a container's exclusive CPUs. Each level includes the earlier ones."""

    NONE = "none"
    PROCESSES = "processes"
    INTERRUPTS = "interrupts"
    FULL = "full"

    def rank(self) -> int:
        return tuple(QuietLevel).index(self)

    def includes(self, other: "QuietLevel") -> bool:
        return self.rank() >= other.rank()


@dataclass(frozen=True, slots=True)
class IrqAffinity:
    """Interrupts to bring to its CPUs, and to keep away: numbers, or globs for their descriptions."""

    claim: tuple[str, ...] = ()
    mask: tuple[str, ...] = ()
    mask_wins: bool = False


@dataclass(frozen=True, slots=True)
class CrioRequest:
    """What CRI-O's annotations ask for."""

    no_load_balancing: bool = False
    no_interrupts: bool = False
    housekeeping: bool = False
    no_quota: bool = False
    resume_latency: int | None = None
    """Microseconds."""
    governor: str | None = None
    shared_cpus: bool = False


@dataclass(frozen=True, slots=True)
class Preferences:
    """The single-valued annotations. None means that the annotation is absent."""

    shared: bool | None = None
    isolated: bool | None = None
    require_isolated: bool = False
    reserved: bool | None = None
    hide_hyperthreads: bool = False
    preserve_cpus: bool = False
    preserve_memory: bool = False
    pin_memory: bool | None = None
    """nearfar/pin-memory: keep to the nearest nodes even without a memory limit."""
    memory_kinds: frozenset[MemoryKind] | None = None
    cold_start: float = 0.0
    """Seconds."""
    cpu_priority: str | None = None
    """high, normal or low."""
    unlimited_burstable: Level | None = None
    movable: bool | None = None
    priority: int | None = None
    hints: HintPolicy = HintPolicy()
    exclusive: bool | None = None
    lend: bool = False
    quiet: QuietLevel | None = None
    cpu_class: str | None = None
    irq_affinity: IrqAffinity | None = None
    crio: CrioRequest = CrioRequest()


@dataclass(frozen=True, slots=True)
class ContainerRules:
    """All that a pod's annotations say about one of its containers, before trust is considered."""

    peers: tuple[PeerRule, ...] = ()
    cpus: tuple[CpuRule, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    within: str | None = None
    """A CPU label, or "machine"."""
    whole_cores: bool = False
    near_devices: tuple[str, ...] = ()
    profile: str | None = None
    preferences: Preferences = Preferences()
    tags: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    """Each names the annotation, the line and the cause."""
    refusal: str | None = None
    """Why no machine admits it: for one, a malformed nearfar/placement, which may hide a hard rule."""
    needs_trust: str | None = None
    """The cause of `refusal`, if that is a field which only a trusted namespace may use."""
    own: str | None = None
    distribute: str | None = None
    over_fewest: bool = False
    """`distribute` uses only as many zones as the request needs."""
    threads_per_core: int | None = None
    local_memory: bool = False
    spread: tuple[SpreadRule, ...] = ()
    policy_of: Mapping[str, str] = field(default_factory=dict)
    """The name of the policy behind each field or preference that has one. Those are trusted."""
    only_policies: bool = False
    """It has rules from policies and none from its pod, so they bind other namespaces too."""
    without_opt_outs: "ContainerRules | None" = None
    """If its pod declines the exclusive CPUs that an enforced policy needs: its rules as if it had not."""

    @property
    def exclusive_only(self) -> str | None:
        """The name of one of these rules that only exclusive CPUs can meet, if there is one."""
        if self.whole_cores or self.threads_per_core:
            return "wholeCores" if self.whole_cores else "threadsPerCore"
        return "own" if self.own else "distribute" if self.distribute else None

    @property
    def levels(self) -> dict[str, str]:
        """The CPU label that each of these fields names."""
        named = {"within": self.within, "own": self.own, "distribute": self.distribute}
        return {name: label for name, label in named.items() if label}


class Exemption(Enum):
    """Why a container is spared some of the hard rules that its pod states for all containers."""

    EPHEMERAL = "ephemeral"
    """It was added later and can request nothing, so none of them may refuse it."""
    SHARED_INIT = "shared init"
    """It is due no exclusive CPUs, and ends before the containers that `wholeCores` was meant for."""
    SHARED = "shared"
    """It is due no exclusive CPUs. It is spared only the policies' rules that need exclusive CPUs."""


class PodRules(Protocol):
    """A pod's annotations, compiled once."""

    @property
    def names(self) -> tuple[str, ...]:
        """The containers of this pod that its rules name, as owners or as targets."""

    def for_container(self, name: str, exemption: Exemption | None = None) -> ContainerRules:
        """Return the rules of one container, named in the annotations or not."""
