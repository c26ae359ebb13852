"""Lets equal values be one object, where a cluster's pods would hold a hundred thousand copies."""

from collections.abc import Hashable
from typing import Any, TypeVar

from agent.caches import MEGABYTE, Cache

_Value = TypeVar("_Value", bound=Hashable)
_recent: Cache[Any, Any] = Cache(lambda value: value, 4 * MEGABYTE)


def shared(value: _Value) -> _Value:
    """Unlike sys.intern, it takes any type, and no version of Python keeps the value for ever."""
    found: _Value = _recent[value]
    # Values of two types can be equal, as 1 and True are.
    return found if type(found) is type(value) else value
