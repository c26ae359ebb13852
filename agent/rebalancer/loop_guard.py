"""Repairs and moves that were made before, so that changes which undo each other come to an end."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TypeAlias

from agent.engine.constraints.violations import Breach
from agent.engine.state.state import State
from agent.rules.model import CpuRule, PeerRule
from agent.workload.model import Container
from topology.cpuset import CpuSet

_MOST_REPAIRS = 3

_Key: TypeAlias = tuple[str, PeerRule | CpuRule | str, str | None]


def _key(breach: Breach) -> _Key:
    return breach.owner.container.id, breach.rule, breach.other.container.id if breach.other else None


@dataclass(slots=True)
class Relapses:
    _population: list[Container] = field(default_factory=list)
    _repairs: Counter[_Key] = field(default_factory=Counter)
    """Made since a container last came, went or changed."""
    _moves: set[frozenset[tuple[str, CpuSet, CpuSet]]] = field(default_factory=set)
    """Optional ones, since then too."""
    _feuds: set[_Key] = field(default_factory=set)
    """Between tenants. These last as long as both parties, or each event on a busy node would revive them."""

    def catch_up(self, state: State) -> None:
        population = [x.container for x in state.residents.values()]
        if population != self._population:
            self._population = population
            self._repairs.clear()
            self._moves.clear()
            self._feuds = {x for x in self._feuds if x[0] in state.residents and x[2] in state.residents}

    def add(self, state: State, breach: Breach) -> None:
        self.catch_up(state)
        self._repairs[_key(breach)] += 1
        if breach.other and not breach.owner.commands(breach.other):
            self._feuds.add(_key(breach))

    def has(self, breach: Breach) -> bool:
        return _key(breach) in self._repairs or _key(breach) in self._feuds

    def is_hopeless(self, breach: Breach) -> bool:
        return self._repairs[_key(breach)] >= _MOST_REPAIRS

    def note_move(self, state: State) -> bool:
        """Remember the change on trial. False if it was made already, and so has been undone."""
        self.catch_up(state)
        earlier = state.placed_at(0).items()
        move = frozenset((x.container.id, old.footprint if old else 0, x.footprint) for x, old in earlier)
        is_new = move not in self._moves
        self._moves.add(move)
        return is_new

    def copy(self) -> "Relapses":
        return Relapses(self._population, self._repairs.copy(), set(self._moves), set(self._feuds))
