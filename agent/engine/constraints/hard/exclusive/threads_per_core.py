"""`threadsPerCore`: each exclusive CPU is on a core of its own. `candidates.shapes` picks such CPUs."""

from agent.engine.constraints.base import NeedsExclusiveCpus
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.state import State
from agent.engine.zones.layout import Layout


class ThreadsPerCore(NeedsExclusiveCpus):
    name = "threadsPerCore"

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        return bool(container.rules.threads_per_core)

    def describe(self, container: ContainerState) -> str:
        return "one thread of each core"

    def holds_at(self, state: State, container: ContainerState, placement: Placement) -> bool:
        return state.layout.one_thread_per_core(placement.exclusive) == placement.exclusive
