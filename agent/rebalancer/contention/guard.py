"""Keeps the strategies that go by requests and counts from undoing what measurements called for."""

from collections.abc import Mapping

from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.state import State
from agent.rebalancer.contention.forecast import Forecast, bearable_load
from topology.cpuset import CpuSet


def brings_contention(
    state: State, earlier: Mapping[ContainerState, Placement | None], region: CpuSet
) -> bool:
    """Whether the change on trial joins containers that were parted, or overloads a home in `region`."""
    settings = state.settings.rebalancer.strategies.contention
    if not settings.enabled:
        return False
    if any(_rejoins(state, container, earlier) for container in earlier):
        return True
    if not state.lasting.measurements.wants:
        return False
    after = Forecast(state).confined.peak(region)
    with state.trial():
        state.apply(earlier)
        before = Forecast(state).confined.peak(region)
    return after > max(before, bearable_load(settings))


def _rejoins(state: State, mover: ContainerState, earlier: Mapping[ContainerState, Placement | None]) -> bool:
    def former(container: ContainerState) -> CpuSet:
        placement = earlier.get(container, container.placement)
        return placement.footprint if placement else 0

    return any(
        (other.spec.id in mover.history.parted_from or mover.spec.id in other.history.parted_from)
        and not former(mover) & former(other)
        for other in state.placed_in(mover.footprint)
    )
