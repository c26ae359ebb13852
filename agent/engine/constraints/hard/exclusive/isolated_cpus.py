"""`require-isolated-cpus`: every exclusive CPU is one of `isolcpus`. `candidates.finder` looks only there."""

from agent.demand.cpus import Isolation
from agent.engine.constraints.base import Constraint
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from agent.engine.zones.layout import Layout
from topology.cpuset import CpuSet


class IsolatedCpus(Constraint):
    name = source = "require-isolated-cpus"

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        return container.demand.isolation is Isolation.REQUIRE

    def holds(self, state: State, container: ContainerState, cpus: CpuSet) -> bool:
        placement = container.placement
        return bool(
            placement
            and not (placement.waiting and placement.span)
            and not placement.exclusive & ~state.layout.isolated
        )
