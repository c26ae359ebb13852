"""Counts the engine's work, so that a search ends at the same point on a slow host as on a quick one."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

_FEW_RULES = 8


class Steps:
    """A step is about as much work as looking at one zone, or a few microseconds."""

    def __init__(self) -> None:
        self.taken = 0
        self._end = inf

    @property
    def spent(self) -> bool:
        """A search asks this between its tries, and makes do with what it has found."""
        return self.taken >= self._end

    def count_rules(self, count: int) -> None:
        """A few rules are a part of any step. A container can have hundreds."""
        self.taken += count // _FEW_RULES * _FEW_RULES

    @contextmanager
    def at_most(self, steps: int) -> Iterator[None]:
        """Limit the searches in the block. An enclosing limit still holds."""
        outer, self._end = self._end, min(self._end, self.taken + steps)
        try:
            yield
        finally:
            self._end = outer
