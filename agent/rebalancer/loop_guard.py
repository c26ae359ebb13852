"""Repairs and moves that were made before, so that changes which undo each other come to an end."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TypeAlias

from agent.engine.constraints.base import Violation
from agent.engine.state.state import State
from agent.rules.model import CpuRule, PeerRule, SpreadRule
from agent.workload.model import Container
from topology.cpuset import CpuSet

_MOST_REPAIRS = 3

_Key: TypeAlias = tuple[str, PeerRule | CpuRule | SpreadRule | str, str | None]


def _key(violation: Violation) -> _Key:
    return (
        violation.owner.spec.id,
        violation.rule,
        violation.other.spec.id if violation.other else None,
    )


@dataclass(slots=True)
class LoopGuard:
    _population: list[Container] = field(default_factory=list)
    _repairs: Counter[_Key] = field(default_factory=Counter)
    """Made since a container last came, went or changed."""
    _moves: set[frozenset[tuple[str, CpuSet, CpuSet]]] = field(default_factory=set)
    """Optional ones, since then too."""
    _tenant_conflicts: set[_Key] = field(default_factory=set)
    """Between tenants. These last as long as both parties, or each event on a busy node would revive them."""

    def catch_up(self, state: State) -> None:
        population = [x.spec for x in state.containers.values()]
        if population != self._population:
            self._population = population
            self._repairs.clear()
            self._moves.clear()
            self._tenant_conflicts = {
                x for x in self._tenant_conflicts if x[0] in state.containers and x[2] in state.containers
            }

    def add(self, state: State, violation: Violation) -> None:
        self.catch_up(state)
        self._repairs[_key(violation)] += 1
        if violation.other and not violation.owner.may_constrain(violation.other):
            self._tenant_conflicts.add(_key(violation))

    def has(self, violation: Violation) -> bool:
        return _key(violation) in self._repairs or _key(violation) in self._tenant_conflicts

    def is_hopeless(self, violation: Violation) -> bool:
        return self._repairs[_key(violation)] >= _MOST_REPAIRS

    def note_move(self, state: State) -> bool:
        """Remember the change on trial. False if it was made already, and so has been undone."""
        self.catch_up(state)
        earlier = state.placed_at(0).items()
        move = frozenset((x.spec.id, old.footprint if old else 0, x.footprint) for x, old in earlier)
        is_new = move not in self._moves
        self._moves.add(move)
        return is_new

    def copy(self) -> "LoopGuard":
        return LoopGuard(
            self._population, self._repairs.copy(), set(self._moves), set(self._tenant_conflicts)
        )
