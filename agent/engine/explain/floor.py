"""What is said about minSharedCPUs."""

from collections.abc import Iterator

from agent.engine.candidates.finder import CandidateFinder
from agent.engine.candidates.fit import SearchOptions, Yielding
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from agent.engine.state.wording import count_of


def floor_in_the_way(state: State, container: ContainerState) -> str | None:
    """Return the cause, if the container would get its exclusive CPUs but for minSharedCPUs."""
    if not (state.layout.min_shared and container.demand.exclusive):
        return None
    if CandidateFinder(state, container, SearchOptions()).fits():
        return None
    if not CandidateFinder(state, container, SearchOptions(yielding=Yielding.FLOOR)).fits():
        return None
    spare = max(state.capacity.above_floor, 0)
    kept = count_of(state.layout.min_shared, "CPU")
    return f"minSharedCPUs keeps {kept} shared, so {f'only {spare}' if spare else 'no'} more can be taken"


def floor_warnings(state: State) -> Iterator[str]:
    """Yield the node's warning, if fewer CPUs are shared than the floor asks for."""
    layout, above = state.layout, state.capacity.above_floor
    if above >= 0:
        return
    most = (layout.untainted or state.pools.shared.span_in()).bit_count()
    cause = (
        f"this machine can share only {most}, so it grants none of them"
        if most < layout.min_shared
        else "running containers keep their exclusive CPUs, and no more are granted"
    )
    has = count_of(layout.min_shared + above, "shared CPU")
    yield f"minSharedCPUs asks for {layout.min_shared}, but the node has {has}: {cause}"
