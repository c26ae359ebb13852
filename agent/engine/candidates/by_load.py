"""Measured load, as the last word among the places that a newcomer could have anyway.

Whether it has a place is decided without measurements, because the scheduler must be able to foresee that.
"""

from collections.abc import Mapping

from agent.engine.candidates.fit import ExclusiveFit
from agent.engine.candidates.scoring import Candidate, Scoring
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from agent.engine.state.zone_load import add_measurements
from agent.engine.zones.layout import Layout
from topology.cpuset import CpuSet, members

_LEAST_DIFFERENCE = 0.2


def best_by_load(
    state: State, container: ContainerState, scoring: Scoring, candidates: list[Candidate], most: int
) -> Candidate:
    """Give all the candidates points for their measurements, and return the best of the first `most`."""
    views = [x.view for x in candidates if x.view]
    add_measurements(state, container, views)
    for name, weight, score in container.profile.measuring_scorers:
        if name not in scoring.scorer_names:
            scoring.scorer_names += (name,)
        column = scoring.scorer_names.index(name)
        for candidate, view in zip(candidates, views, strict=True):
            candidate.points[column : column + 1] = (weight * score(container.spec, view),)
    best, leader, winner = candidates[0].rank.before_scorers, views[0], candidates[0]
    top = round(sum(winner.points), 6)
    for candidate, view in zip(candidates[1:most], views[1:], strict=False):
        points = sum(candidate.points)
        if points > top - 1e-6 and view.caches <= leader.caches and view.zone_fill >= leader.zone_fill:
            if candidate.rank.before_scorers != best:
                break
            if (-round(points, 6), candidate.rank.containers) < (-top, winner.rank.containers):
                winner, top = candidate, round(points, 6)
    return winner


def beside_idle_siblings(state: State, fit: ExclusiveFit, area: CpuSet, picked: CpuSet) -> CpuSet:
    """Trade each thread that must share its core for a like one whose sibling is less busy."""
    layout, busy = state.layout, state.lasting.measurements.busy
    broken = fit.free & ~layout.whole_cores(fit.free) & ~layout.beside_reserved
    if not picked & broken:
        return picked
    spare = fit.takeable(area) & broken & ~layout.with_siblings(picked)
    efficient = layout.machine.efficiency
    for cpu in members(picked & broken):
        own = 1 << cpu
        if layout.with_siblings(own) & picked != own:
            continue
        like = spare & layout.cells.cover(own) & (efficient if own & efficient else ~efficient)
        if picked != own:
            for level in layout.above_cores:
                like &= level.cover(own)
        loads = {1 << x: _sibling_load(layout, busy, 1 << x) for x in members(like)}
        best = min(loads, key=loads.__getitem__, default=0)
        if best and loads[best] <= _sibling_load(layout, busy, own) - _LEAST_DIFFERENCE:
            picked, spare = picked & ~own | best, spare & ~layout.with_siblings(best)
    return picked


def _sibling_load(layout: Layout, busy: Mapping[int, float], own: CpuSet) -> float:
    return sum(busy.get(cpu, 0.0) for cpu in members(layout.with_siblings(own) & ~own))
