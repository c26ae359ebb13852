"""Hands the engine a whole population, each container with the place that it already has."""

from collections.abc import Mapping

from agent.daemon.population import Population
from agent.daemon.resident import EVERY, Holding, Resident
from agent.engine.engine import Engine
from agent.engine.outcomes import Found, Memo


def adopt_all(
    engine: Engine,
    population: Population,
    memos: Mapping[str, Memo],
    created_at: Mapping[str, float],
    now: float,
) -> None:
    found = [
        Found(
            population.describe(resident),
            *_place(engine, resident),
            memo=memos.get(key),
            created_at=created_at.get(key, 0.0),
            running=resident.started,
        )
        for key, resident in population.residents.items()
    ]
    engine.synchronize(found, now)


def _place(engine: Engine, resident: Resident) -> tuple[int, int]:
    """A decision outranks the cgroup, which may not have caught up with it yet."""
    if resident.id in engine:
        assignment = engine.assignment(resident.id)
        return assignment.cpus or 0, assignment.mems or 0
    return _held(resident.cpus), _held(resident.mems)


def _held(holding: Holding) -> int:
    return 0 if holding.held == EVERY else holding.held
