"""Breaches that were mended before, so that repairs which undo each other come to an end."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TypeAlias

from agent.engine.breaches import Breach
from agent.engine.state import State
from agent.rules.model import CpuRule, PeerRule
from agent.workload.model import Container

_MOST_REPAIRS = 3

_Key: TypeAlias = tuple[str, PeerRule | CpuRule | str, str | None]


def _key(breach: Breach) -> _Key:
    return breach.owner.container.id, breach.rule, breach.other.container.id if breach.other else None


@dataclass(slots=True)
class Relapses:
    _population: list[Container] = field(default_factory=list)
    _repairs: Counter[_Key] = field(default_factory=Counter)
    """Made since a container last came, went or changed."""
    _feuds: set[_Key] = field(default_factory=set)
    """Between tenants. These last as long as both parties, or each event on a busy node would revive them."""

    def catch_up(self, state: State) -> None:
        population = [x.container for x in state.residents.values()] if self._repairs or self._feuds else []
        if population != self._population:
            self._population = population
            self._repairs.clear()
            self._feuds = {x for x in self._feuds if x[0] in state.residents and x[2] in state.residents}

    def add(self, state: State, breach: Breach) -> None:
        self._population = [x.container for x in state.residents.values()]
        self._repairs[_key(breach)] += 1
        if breach.other and not breach.owner.commands(breach.other):
            self._feuds.add(_key(breach))

    def has(self, breach: Breach) -> bool:
        return _key(breach) in self._repairs or _key(breach) in self._feuds

    def is_hopeless(self, breach: Breach) -> bool:
        return self._repairs[_key(breach)] >= _MOST_REPAIRS

    def copy(self) -> "Relapses":
        return Relapses(self._population, self._repairs.copy(), set(self._feuds))
