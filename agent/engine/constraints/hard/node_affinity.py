"""Required node affinity, nodeSelector and nodeName: only CPUs with certain labels."""

from collections.abc import Iterable

from agent.engine.constraints.base import AllowedCpus, Constraint, Kind, Violation
from agent.engine.report import RuleReport
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from agent.engine.zones.layout import Layout
from agent.rules.model import CpuRule, Strength
from topology.cpuset import CpuSet


class NodeAffinity(Constraint):
    name = "nodeAffinity"

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        # A rule that every CPU meets, such as kubernetes.io/os: linux, is no reason to refuse anybody.
        return bool(container.rules.cpus) and any(
            layout.cpus & ~layout.select(x) for x in _required(container)
        )

    def restrict(self, state: State, container: ContainerState, allowed: AllowedCpus) -> None:
        for rule in _required(container):
            allowed.exclude(~state.layout.select(rule), f"do not match {rule.target}")

    def violations(self, state: State, container: ContainerState, cpus: CpuSet) -> Iterable[Violation]:
        return [
            Violation(container, Kind.CPUS, x) for x in _required(container) if cpus & ~state.layout.select(x)
        ]

    def reports(self, state: State, container: ContainerState) -> Iterable[RuleReport]:
        # rule_status.py lists these rules with the preferred ones, in the order of the annotation.
        return ()


def selects_isolated(layout: Layout, container: ContainerState) -> bool:
    """Whether a rule asks for isolated CPUs and no others."""
    return any(not layout.select(rule) & ~layout.isolated for rule in container.rules.cpus)


def _required(container: ContainerState) -> list[CpuRule]:
    return [rule for rule in container.rules.cpus if rule.strength is not Strength.PREFERRED]
