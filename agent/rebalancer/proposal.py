"""What a strategy hands to the executor, and what it may look at."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from agent.engine.state.container import ContainerState
from agent.engine.state.move_policy import budget_allows_at, left_out, rested_at
from agent.engine.state.state import State
from agent.rebalancer.failed_searches import FailedSearches
from agent.rebalancer.loop_guard import LoopGuard


@dataclass(frozen=True, slots=True)
class Proposal:
    subject: ContainerState
    cause: str
    act: Callable[[State, ContainerState], bool]
    """Makes the change on trial, or returns False if there is none to make."""
    optional: bool = True
    """An improvement, which the move budget and the cool-down limit; otherwise a repair."""
    repeatable: bool = False
    """Its cause changes with no event, so the same move can be right a second time."""


@dataclass(slots=True)
class Context:
    """The state, and the earliest time at which something that is held back could go ahead."""

    state: State
    due: float | None = None
    failed_searches: FailedSearches = field(default_factory=FailedSearches)
    loop_guard: LoopGuard = field(default_factory=LoopGuard)

    def has_come(self, time: float | None) -> bool:
        """Whether this time is here. If it lies ahead, the rebalancer will run again then."""
        if time is None or time == float("inf"):
            return False
        if time > self.state.now:
            self.due = min(self.due or time, time)
        return time <= self.state.now

    def may_move(self, container: ContainerState) -> bool:
        state, placement = self.state, container.placement
        if not placement or placement.short or left_out(state, container):
            return False
        return self.has_come(rested_at(state, container))

    def has_budget(self, moves: int = 1) -> bool:
        return self.has_come(budget_allows_at(self.state, moves))


Nominations: TypeAlias = Iterator[Proposal | None]
"""None marks a little work done with no result. Events arrive between items, so a strategy rechecks."""


def each(state: State, containers: list[ContainerState]) -> Iterator[ContainerState]:
    """Go through containers listed earlier, skipping those that have left since."""
    return (container for container in containers if state.holds(container))
