"""Every change to the state since the last commit, so that any trial can be undone."""

from collections.abc import Callable
from typing import NamedTuple, Self, TypeAlias

from agent.engine.state.container import ContainerState, SelectorGroup
from agent.engine.state.placement import Placement


class Placed(NamedTuple):
    container: ContainerState
    before: Placement | None


class Added(NamedTuple):
    container: ContainerState


class Removed(NamedTuple):
    container: ContainerState
    groups: tuple[SelectorGroup, ...]
    """Those that matched it, or that its rules used."""


class Noted(NamedTuple):
    """A change that no account or index sees, such as to what is remembered of a pod."""

    undo: Callable[[], object]


Entry: TypeAlias = Placed | Added | Removed | Noted


class Attempt:
    """Rolls back what its block has done, unless the block calls `succeed`."""

    __slots__ = ("_rollback", "_succeeded", "mark")

    def __init__(self, mark: int, rollback: Callable[[int], None]) -> None:
        self.mark, self._rollback, self._succeeded = mark, rollback, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._succeeded:
            self._rollback(self.mark)

    def succeed(self, condition: object = True) -> bool:
        """Keep the changes if the condition holds, and return whether it does."""
        self._succeeded = bool(condition)
        return self._succeeded
