"""Lets equal values be one object, where a cluster's pods would hold a hundred thousand copies."""

from collections.abc import Hashable
from functools import lru_cache
from typing import TypeVar, cast

_Value = TypeVar("_Value", bound=Hashable)


def shared(value: _Value) -> _Value:
    """Unlike sys.intern, it takes any type, and no version of Python keeps the value for ever."""
    return cast(_Value, _recent(value))


@lru_cache(maxsize=1 << 14, typed=True)
def _recent(value: Hashable) -> Hashable:
    return value
