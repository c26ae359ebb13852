"""The one form that every operator and selector reduces to."""

from collections.abc import Iterable
from typing import NamedTuple

from agent.rules.glob import compile_glob
from agent.rules.model import Subject

MISSING = ""
"""The part of a key that no container has."""


class Key(NamedTuple):
    """One of a container's values, or several joined by a separator."""

    parts: tuple[str, ...]
    separator: str = ""

    def read(self, subject: Subject) -> str | None:
        values = [subject.lookup(part) if part else None for part in self.parts]
        if values.count(None) == len(values):
            return None
        return self.separator.join([value or "" for value in values])


class KeyTest:
    """Whether a key has one of some values or matches one of some globs; or the opposite."""

    __slots__ = (
        "_globs",
        "_hash",
        "_meaning",
        "_negated",
        "_simple",
        "_values",
        "about_pod",
        "anchor",
        "key",
    )

    def __init__(
        self, key: Key, values: Iterable[str] | None, patterns: Iterable[str] = (), *, negated: bool = False
    ) -> None:
        """None for `values` stands for any value: the key need only exist."""
        distinct_patterns = tuple(sorted(set(patterns)))
        self.key = key
        self._simple = key.parts[0] if len(key.parts) == 1 else None
        self._values = None if values is None else frozenset(values)
        self._globs = tuple(map(compile_glob, distinct_patterns))
        self._negated = negated
        self._meaning = (key, self._values, distinct_patterns, negated)
        self._hash = hash(self._meaning)
        self.about_pod = all(part in ("namespace", MISSING) or part.startswith("pod/") for part in key.parts)
        self.anchor: tuple[str, frozenset[str]] | None = None
        if self._simple and self._values is not None and not (negated or distinct_patterns):
            self.anchor = (self._simple, self._values)

    def matches(self, subject: Subject) -> bool:
        value = subject.lookup(self._simple) if self._simple else self.key.read(subject)
        if value is None:
            return self._negated
        if self._values is None or value in self._values:
            return not self._negated
        for glob in self._globs:
            if glob.matches(value):
                return not self._negated
        return self._negated

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, KeyTest) and self._meaning == other._meaning)

    def __repr__(self) -> str:
        return f"KeyTest{self._meaning}"


def key_in(key: str, values: Iterable[str] | None, *, negated: bool = False) -> KeyTest:
    return KeyTest(Key((key,)), values, negated=negated)


NOBODY = key_in("namespace", ())
