"""Caches that are bounded in bytes. A bound on entries is not enough where tenants write the keys."""

import gc
from collections.abc import Callable, Hashable
from enum import Enum
from functools import wraps
from sys import getsizeof
from typing import TypeVar, TypeVarTuple

MEGABYTE = 1 << 20
_BYTES_FOR_A_SLOT = 64

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")
_Arguments = TypeVarTuple("_Arguments")


class Cache(dict[_Key, _Value]):
    """Indexing computes a missing value. When full it starts afresh, so a hit needs no bookkeeping."""

    __slots__ = ("_compute", "_most_bytes", "_used")

    def __init__(self, compute: Callable[[_Key], _Value], most_bytes: int) -> None:
        self._compute = compute
        self._most_bytes = most_bytes
        self._used = 0

    def __missing__(self, key: _Key) -> _Value:
        value = self._compute(key)
        size = _BYTES_FOR_A_SLOT + size_of(key) + (0 if value is key else size_of(value))
        # One huge entry must not push out all the others.
        if size <= self._most_bytes // 4:
            if self._used + size > self._most_bytes:
                self.clear()
                self._used = 0
            self[key] = value
            self._used += size
        return value


def cached(most_bytes: int) -> Callable[[Callable[[*_Arguments], _Value]], Callable[[*_Arguments], _Value]]:
    """Like functools.lru_cache, for positional arguments."""

    def decorate(function: Callable[[*_Arguments], _Value]) -> Callable[[*_Arguments], _Value]:
        cache: Cache[tuple[*_Arguments], _Value] = Cache(lambda key: function(*key), most_bytes)

        @wraps(function)
        def lookup(*arguments: *_Arguments) -> _Value:
            return cache[arguments]

        return lookup

    return decorate


def size_of(value: object) -> int:
    """Return the bytes of plain data, with all that it refers to."""
    if isinstance(value, (str, bytes)):
        return getsizeof(value)
    total, seen, pending = 0, set(), [value]
    while pending:
        item = pending.pop()
        # Classes, functions and enums are there anyway, and lead to the whole program.
        if id(item) in seen or callable(item) or isinstance(item, Enum):
            continue
        seen.add(id(item))
        total += getsizeof(item)
        parts = (*item, *item.values()) if isinstance(item, dict) else gc.get_referents(item)
        total += sum([x.__sizeof__() for x in parts if type(x) is str])
        pending += [x for x in parts if type(x) is not str]
    return total
