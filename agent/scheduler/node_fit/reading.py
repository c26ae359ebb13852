"""What the readers share. They take objects as JSON, and raise DocumentError."""

from typing import TypeVar

import msgspec

from agent.caches import MEGABYTE, cached
from agent.documents.node import DocumentError
from agent.kube.objects import Quantities
from agent.text import shortened
from agent.workload.quantity import QuantityError, parse_bytes, parse_cpu

Json = bytes | msgspec.Raw
_Read = TypeVar("_Read")


def read_amounts(given: Quantities | None) -> dict[str, int]:
    return {name: _amount(name, text or 0) for name, text in (given or {}).items()}


@cached(MEGABYTE)
def _amount(name: str, text: str | float) -> int:
    try:
        return parse_cpu(text) if name == "cpu" else parse_bytes(text)
    except QuantityError as error:
        raise DocumentError(0, f"{shortened(name)}: {error}") from None


def read_as(given: Json, kind: type[_Read]) -> _Read:
    try:
        return msgspec.json.decode(given, type=kind)
    except msgspec.DecodeError as error:
        raise DocumentError(0, str(error)) from None
