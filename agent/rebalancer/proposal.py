"""What a strategy hands to the executor, and what it may look at."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from agent.engine.state.commit import Committer
from agent.engine.state.container import ContainerState
from agent.engine.state.move_policy import budget_allows_at, left_out, rested_at
from agent.engine.state.state import State
from agent.rebalancer.contention.reviews import Reviews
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
    measured: bool = False
    """Its gain is in measured waits, so it need only cost no rule anything."""
    done: Callable[[State, ContainerState], None] | None = None
    """Called once the change is in force."""


@dataclass(slots=True)
class Round:
    """The state, and the earliest time at which something that is held back could go ahead."""

    state: State
    committer: Committer
    due: float | None = None
    failed_searches: FailedSearches = field(default_factory=FailedSearches)
    loop_guard: LoopGuard = field(default_factory=LoopGuard)
    reviews: Reviews = field(default_factory=Reviews)
    epoch: object = field(default_factory=object)
    """Replaced when time alone may have changed what a check finds."""

    def has_come(self, time: float | None) -> bool:
        """Whether this time is here. If it lies ahead, the rebalancer will run again then."""
        if time is None or time == float("inf"):
            return False
        if time > self.state.now:
            self.due = min(self.due or time, time)
        return time <= self.state.now

    def is_unchanged(self, container: ContainerState, check: str, facts: Hashable) -> bool:
        """Whether this check found nothing to do the last time, on the same facts."""
        return container.looked_at is not None and container.looked_at.get(check) == (self.epoch, facts)

    def note_no_result(self, container: ContainerState, check: str, facts: Hashable) -> None:
        container.looked_at = container.looked_at or {}
        container.looked_at[check] = self.epoch, facts

    def once(
        self, container: ContainerState, check: str, facts: Hashable, proposals: Iterable["Proposal | None"]
    ) -> "Nominations":
        """Pass proposals on, unless all of them have failed on the same facts before."""
        if not self.is_unchanged(container, check, facts):
            commits = self.state.commits
            yield from proposals
            if self.state.commits == commits:
                self.note_no_result(container, check, facts)

    def repair_facts(self, container: ContainerState) -> Hashable:
        """What a repair of this container depends on."""
        return container.ties_changed_at, self.committer.opened_at, self.state.pools.cpus_in()

    def may_move(self, container: ContainerState) -> bool:
        state, placement = self.state, container.placement
        if not placement or placement.waiting or left_out(state, container):
            return False
        return self.has_come(rested_at(state, container))

    def has_budget(self, moves: int = 1) -> bool:
        return self.has_come(budget_allows_at(self.state, moves))


Nominations: TypeAlias = Iterator[Proposal | None]
"""None marks a little work done with no result. Events arrive between items, so a strategy rechecks."""


def each(state: State, containers: list[ContainerState]) -> Iterator[ContainerState]:
    """Go through containers listed earlier, skipping those that have left since."""
    return (container for container in containers if state.holds(container))
