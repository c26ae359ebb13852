"""`wholeCores`: no other container runs on the container's cores. `candidates.fit` picks such CPUs."""

from agent.engine.constraints.base import Constraint
from agent.engine.state.container import ContainerState
from agent.engine.state.layout import Layout
from agent.engine.state.state import State
from agent.workload.model import Qos
from topology.cpuset import CpuSet


class WholeCores(Constraint):
    name = "wholeCores"

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        return container.rules.whole_cores

    def why_impossible(self, state: State, container: ContainerState) -> str | None:
        if container.demand.exclusive:
            return None
        if container.spec.pod.qos is Qos.GUARANTEED:
            return "wholeCores needs exclusive CPUs: request a whole number of CPUs for this container"
        return "wholeCores needs exclusive CPUs: make the pod Guaranteed and request whole CPUs"

    def holds(self, state: State, container: ContainerState, cpus: CpuSet) -> bool:
        placement = container.placement
        if not placement or not placement.exclusive or (placement.short and placement.span):
            return False
        return not state.layout.with_siblings(placement.exclusive) & ~placement.held
