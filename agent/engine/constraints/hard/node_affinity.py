"""Required node affinity, nodeSelector and nodeName: only CPUs with certain labels."""

from collections.abc import Iterable

from agent.engine.constraints.base import AllowedCpus, Constraint, Kind, Violation
from agent.engine.report import RuleReport
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from agent.engine.zones.layout import Layout
from agent.rules.contradictions import hard_cpu_rules
from topology.cpuset import CpuSet


class NodeAffinity(Constraint):
    name = "nodeAffinity"

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        # A rule that every CPU meets, such as kubernetes.io/os: linux, is no reason to refuse anybody.
        return bool(container.rules.cpus) and layout.select_required(container.rules) != layout.cpus

    def restrict(self, state: State, container: ContainerState, allowed: AllowedCpus) -> None:
        for rule in hard_cpu_rules(container.rules):
            allowed.exclude(~state.layout.select(rule), f"do not match {rule.target}")

    def violations(self, state: State, container: ContainerState, cpus: CpuSet) -> Iterable[Violation]:
        required = hard_cpu_rules(container.rules)
        return [Violation(container, Kind.CPUS, x) for x in required if cpus & ~state.layout.select(x)]

    def reports(self, state: State, container: ContainerState) -> Iterable[RuleReport]:
        # rule_status.py lists these rules with the preferred ones, in the order of the annotation.
        return ()


def selects_isolated(layout: Layout, container: ContainerState) -> bool:
    """Whether a rule asks for isolated CPUs and no others."""
    return any(not layout.select(rule) & ~layout.isolated for rule in container.rules.cpus)
