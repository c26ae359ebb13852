"""What a hard rule must tell the engine."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import ClassVar, NamedTuple, cast

from agent.engine.report import RuleReport
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.state import State
from agent.engine.zones.domains import Domains
from agent.engine.zones.layout import Layout
from agent.rules.model import CpuRule, PeerRule, SpreadRule, Strength
from agent.rules.policy import policy_source
from agent.workload.model import Qos
from topology.cpuset import CpuSet, union

PLACEMENT = "nearfar/placement"


class Exclusion(NamedTuple):
    cpus: CpuSet
    reason: str
    """Completes "these zones ...", as in "hold a container matching app=batch"."""
    occupied: bool = False
    """It would be lifted if the containers there left."""


class Requirement(NamedTuple):
    """A test of a whole place, for a rule that single CPUs neither meet nor break."""

    is_met: Callable[[CpuSet], bool]
    reason: str
    """Completes "these zones ...", for those with no place that passes."""


@dataclass(slots=True)
class AllowedCpus:
    """What the hard rules leave open to one container."""

    narrowing: bool = True
    """Whether shared containers may be narrowed to make way for it."""
    exclusions: list[Exclusion] = field(default_factory=list)
    requirements: list[Requirement] = field(default_factory=list)
    beside_peers: CpuSet = -1
    """What the rules between containers alone allow."""
    within: Domains | None = None
    """It must lie in one of these."""
    yielding: list[tuple[Domains, ContainerState]] = field(default_factory=list)
    """Shared containers that must be narrowed out of the domains that this one takes."""

    @property
    def cpus(self) -> CpuSet:
        return ~union(exclusion.cpus for exclusion in self.exclusions)

    def exclude(self, cpus: CpuSet, reason: str) -> None:
        self.exclusions.append(Exclusion(cpus, reason))


class Kind(Enum):
    CPUS = "cpus"
    AFFINITY = "affinity"
    ANTI_AFFINITY = "anti-affinity"


class Violation(NamedTuple):
    owner: ContainerState
    kind: Kind
    rule: PeerRule | CpuRule | SpreadRule | str
    other: ContainerState | None = None

    @property
    def enforced(self) -> bool:
        """Whether the rule asks to hold while the container runs."""
        return isinstance(self.rule, str) or self.rule.strength is Strength.ENFORCED


class Constraint:
    """A hard rule. A simple one defines `name`, `applies`, `restrict` and `holds`."""

    name: ClassVar[str]
    source: ClassVar[str] = PLACEMENT
    """The annotation that asks for it."""
    own: ClassVar[bool] = True
    """The container asks for it. If False, the node or a neighbour imposes it."""

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        """Asked once for each container, so that a rule costs nothing to those that it does not concern."""
        raise NotImplementedError

    def describe(self, container: ContainerState) -> str:
        return self.name

    def why_impossible(self, state: State, container: ContainerState) -> str | None:
        """Return the refusal, if no CPUs at all could meet the rule."""
        return None

    def restrict(self, state: State, container: ContainerState, allowed: AllowedCpus) -> None:
        """Exclude the CPUs that the container may not use, each with the reason."""

    def holds(self, state: State, container: ContainerState, cpus: CpuSet) -> bool:
        """Judge a placed container that runs on `cpus`. A place that fails this is never taken."""
        return True

    def violations(self, state: State, container: ContainerState, cpus: CpuSet) -> Iterable[Violation]:
        if self.holds(state, container, cpus):
            return ()
        return (Violation(container, Kind.CPUS, self.describe(container)),)

    def reports(self, state: State, container: ContainerState) -> Iterable[RuleReport]:
        placement = container.placement
        met = placement is not None and self.holds(state, container, state.running_on(placement))
        source = source_of(container, self.name, self.source)
        return (RuleReport(f"{self.describe(container)}, required", source, True, 0, met),)


class NeedsExclusiveCpus(Constraint):
    def why_impossible(self, state: State, container: ContainerState) -> str | None:
        if container.demand.exclusive:
            return None
        if container.spec.pod.qos is Qos.GUARANTEED:
            return f"{self.name} needs exclusive CPUs: request a whole number of CPUs for this container"
        return f"{self.name} needs exclusive CPUs: make the pod Guaranteed and request whole CPUs"

    def holds(self, state: State, container: ContainerState, cpus: CpuSet) -> bool:
        placement = container.placement
        if not placement or not placement.exclusive or (placement.waiting and placement.span):
            return False
        return self.holds_at(state, container, placement)

    def holds_at(self, state: State, container: ContainerState, placement: Placement) -> bool:
        """Judge a container that has exclusive CPUs, and does not wait for more on shared ones."""
        raise NotImplementedError


def source_of(container: ContainerState, field: str, annotation: str = PLACEMENT) -> str:
    policy = container.rules.policy_of.get(field)
    return policy_source(policy) if policy else annotation


def constraints_of(container: ContainerState) -> tuple[Constraint, ...]:
    # The state lies below this package, so it knows them by a narrower type.
    return cast("tuple[Constraint, ...]", container.constraints)
