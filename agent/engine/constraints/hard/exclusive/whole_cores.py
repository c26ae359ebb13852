"""`wholeCores`: no other container runs on the container's cores. `candidates.fit` picks such CPUs."""

from agent.engine.constraints.base import NeedsExclusiveCpus
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.state import State
from agent.engine.zones.layout import Layout


class WholeCores(NeedsExclusiveCpus):
    name = "wholeCores"

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        return container.rules.whole_cores

    def holds_at(self, state: State, container: ContainerState, placement: Placement) -> bool:
        return not state.layout.with_siblings(placement.exclusive) & ~placement.held
