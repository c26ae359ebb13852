"""What the readers share. They take objects as JSON or as plain values, and raise DocumentError."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from agent.documents.node import DocumentError
from agent.text import shortened
from agent.workload.quantity import QuantityError, parse_bytes, parse_cpu

Given = Mapping[str, Any] | bytes | msgspec.Raw
Amounts = dict[str, str | int | float | None]
_Read = TypeVar("_Read")


class Metadata(Struct):
    name: str = ""
    namespace: str = "default"
    labels: dict[str, str] | None = None


def read_amounts(given: Amounts | None) -> dict[str, int]:
    return {name: _amount(name, text or 0) for name, text in (given or {}).items()}


@lru_cache(maxsize=4096)
def _amount(name: str, text: str | float) -> int:
    try:
        return parse_cpu(text) if name == "cpu" else parse_bytes(text)
    except QuantityError as error:
        raise DocumentError(0, f"{shortened(name)}: {error}") from None


def read_as(given: Given, kind: type[_Read]) -> _Read:
    try:
        if isinstance(given, bytes | msgspec.Raw):
            return msgspec.json.decode(given, type=kind)
        return msgspec.convert(given, kind)
    except msgspec.DecodeError as error:
        raise DocumentError(0, str(error)) from None
