"""`within`: all of a container's CPUs lie in one zone of a level."""

from agent.engine.constraints.base import AllowedCpus, Constraint
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from agent.engine.state.wording import zone_noun
from agent.engine.zones.layout import Layout
from topology.cpuset import CpuSet


class Within(Constraint):
    name = "within"

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        return bool(container.rules.within)

    def describe(self, container: ContainerState) -> str:
        return f"within one {zone_noun(container.rules.within or '')}"

    def restrict(self, state: State, container: ContainerState, allowed: AllowedCpus) -> None:
        allowed.within = state.layout.domains_for(container.rules.within or "")
        allowed.exclude(~allowed.within.cpus, f"have no label {container.rules.within}")

    def holds(self, state: State, container: ContainerState, cpus: CpuSet) -> bool:
        return bool(state.layout.domains_for(container.rules.within or "").holder(cpus))
