"""Amounts and sets, in few words."""

from itertools import groupby, pairwise

from topology.cpuset import format_list, members
from topology.machine import MemoryKind, MemoryNode

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
_SHORTEST_STRIDE = 6


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def decimal(number: float, places: int = 2) -> str:
    return f"{round(number, places) + 0.0:.{places}f}".rstrip("0").rstrip(".")


def percent(share: float | None) -> str:
    return f"{share or 0:.0%}"


def format_cpu(milli: int) -> str:
    return decimal(milli / 1000, 3)


def _unit(amount: int) -> int:
    return min(max(amount.bit_length() - 1, 0) // 10, len(_UNITS) - 1)


def size(amount: int) -> str:
    unit = _unit(amount)
    return f"{decimal(amount / 1024**unit, 1)} {_UNITS[unit]}"


def size_of(part: int, whole: int) -> str:
    """Write both in one unit, as in "14 of 16 GiB"."""
    return f"{decimal(part / 1024 ** _unit(whole), 1)} of {size(whole)}"


def id_list(mask: int) -> str:
    """Like the kernel's list syntax, but interleaved ids read 0,4,...,108."""
    items = format_list(mask).split(",")
    alone = list(members(mask & ~(mask << 1) & ~(mask >> 1)))
    if len(alone) < max(len(items), _SHORTEST_STRIDE):
        return ",".join(items)
    words = [str(alone[0])]
    for _, pairs in groupby(pairwise(alone), key=lambda pair: pair[1] - pair[0]):
        run = [str(after) for _, after in pairs]
        words += [*run[:2], "...", run[-1]] if len(run) + 1 >= _SHORTEST_STRIDE else run
    return ",".join(words)


def cpus(mask: int) -> str:
    return f"{'CPU' if mask.bit_count() == 1 else 'CPUs'} {id_list(mask)}"


def memory_nodes(mask: int) -> str:
    return f"memory {'node' if mask.bit_count() == 1 else 'nodes'} {format_list(mask)}"


def memory(node: MemoryNode) -> str:
    """Say how much memory a node has; nothing if the kernel does not say."""
    if node.size == 0:
        return "no memory"
    kind = "" if node.kind is MemoryKind.DRAM else node.kind.upper()
    return f"{'' if node.size is None else size(node.size)} {kind}".strip()
