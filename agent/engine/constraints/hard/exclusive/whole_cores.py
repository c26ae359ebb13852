"""`wholeCores`: no other container runs on the container's cores. `candidates.fit` picks such CPUs."""

from agent.engine.constraints.base import NeedsExclusiveCpus
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from agent.engine.zones.layout import Layout
from topology.cpuset import CpuSet


class WholeCores(NeedsExclusiveCpus):
    name = "wholeCores"

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        return container.rules.whole_cores

    def holds(self, state: State, container: ContainerState, cpus: CpuSet) -> bool:
        placement = container.placement
        if not placement or not placement.exclusive or (placement.short and placement.span):
            return False
        return not state.layout.with_siblings(placement.exclusive) & ~placement.held
