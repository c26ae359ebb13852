"""Sets of CPUs or memory nodes as integer bitmasks, and the kernel's list syntax for them."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias

CpuSet: TypeAlias = int
NodeSet: TypeAlias = int

# Far above the kernel's largest NR_CPUS; it keeps "0-99999999999" from eating memory.
MAX_ID = 65535


class ListSyntaxError(ValueError):
    """Text that is not a list like 0-3,8."""


def mask_of(ids: Iterable[int]) -> int:
    mask = 0
    for number in ids:
        mask |= 1 << number
    return mask


def union(masks: Iterable[int]) -> int:
    combined = 0
    for mask in masks:
        combined |= mask
    return combined


def members(mask: int) -> Iterator[int]:
    """Yield the ids in a set, lowest first."""
    while mask:
        bit = mask & -mask
        yield bit.bit_length() - 1
        mask ^= bit


def lowest(mask: int) -> int:
    """Return the lowest id, or -1 for the empty set."""
    return (mask & -mask).bit_length() - 1


def first(mask: int, count: int) -> int:
    """Return the `count` lowest members, or all of them if there are fewer."""
    rest = mask
    for _ in range(min(count, mask.bit_count())):
        rest &= rest - 1
    return mask ^ rest


@lru_cache(maxsize=128)
def parse_list(text: str) -> int:
    """Read the kernel's list syntax, such as 0-3,8. Blank text is the empty set."""
    mask = 0
    text = text.strip(" \t\r\n\0")
    if not text:
        return 0
    for item in text.split(","):
        start, dash, end = item.partition("-")
        low = _parse_id(start, item)
        high = _parse_id(end, item) if dash else low
        if high < low:
            raise ListSyntaxError(f"the range {item.strip()!r} runs backwards")
        mask |= (1 << high + 1) - (1 << low)
    return mask


def _parse_id(text: str, item: str) -> int:
    digits = text.strip()
    if not (digits.isascii() and digits.isdigit()):
        raise ListSyntaxError(f"{item.strip()[:40]!r} is neither a number nor a range like 0-3")
    if len(digits) > 10 or int(digits) > MAX_ID:
        raise ListSyntaxError(f"{digits[:40]} is above the largest id, {MAX_ID}")
    return int(digits)


@lru_cache(maxsize=512)
def format_list(mask: int) -> str:
    """Write a set in the kernel's list syntax."""
    starts = members(mask & ~(mask << 1))
    ends = members(mask & ~(mask >> 1))
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(starts, ends, strict=True))
