"""Kubernetes quantities, such as 500m, 1.5Gi and 12e6."""

import math
import re
from fractions import Fraction

from agent.text import quoted

_LARGEST = 2**63 - 1
_LONGEST = 64
_LARGEST_EXPONENT = 200
_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d+)|(.*))", re.ASCII)
_UNITS = {
    **{unit: Fraction(1000) ** power for power, unit in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}
_BINARY_UNITS = (("Ti", 1 << 40), ("Gi", 1 << 30), ("Mi", 1 << 20), ("Ki", 1 << 10))


class QuantityError(ValueError):
    """Text that is not a usable quantity."""


def parse_cpu(text: str | float) -> int:
    """Return thousandths of a CPU, rounded up as Kubernetes does."""
    return _parse(str(text), 1000)


def parse_bytes(text: str | float) -> int:
    """Return bytes, rounded up as Kubernetes does."""
    return _parse(str(text), 1)


def format_cpu(milli: int) -> str:
    return f"{milli}m" if milli % 1000 else str(milli // 1000)


def format_bytes(count: int) -> str:
    """Use the largest unit in which the amount is a whole number."""
    for suffix, unit in _BINARY_UNITS:
        if count and count % unit == 0:
            return f"{count // unit}{suffix}"
    return str(count)


def _parse(text: str, scale: int) -> int:
    text = text.strip()
    found = _QUANTITY.fullmatch(text) if len(text) <= _LONGEST else None
    if not found:
        raise QuantityError(f"{quoted(text)} is not a quantity like 2, 500m or 1.5Gi")
    number, exponent, unit = found.groups()
    if exponent:
        factor = Fraction(10) ** max(-_LARGEST_EXPONENT, min(int(exponent), _LARGEST_EXPONENT))
    elif unit in _UNITS:
        factor = _UNITS[unit]
    else:
        raise QuantityError(f"{quoted(text)} is not a quantity; {_advice(number, unit)}")
    value = Fraction(number) * factor * scale
    if value < 0:
        raise QuantityError(f"{quoted(text)} is negative")
    if value > _LARGEST:
        raise QuantityError(f"{quoted(text)} is too large")
    return math.ceil(value)


def _advice(number: str, unit: str) -> str:
    if unit.startswith(","):
        return "write decimals with a point, and no thousands separator"
    bare = unit.strip()
    stem = bare.rstrip("Bb")
    for guess in (bare, stem.capitalize(), stem.lower()):
        if guess and guess in _UNITS:
            return f'did you mean "{number}{guess}"?'
    return "the units are m, k, M, G, T, P, E, Ki, Mi, Gi, Ti, Pi and Ei"
