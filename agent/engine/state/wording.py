"""Phrases shared by the engine's reasons."""

from collections.abc import Sequence

from agent.rules.model import EVERY_LEVEL, NEAR_LEVEL

_SINGULAR_VERBS = {"are": "is", "do": "does", "fail": "fails", "have": "has", "hold": "holds"}
_ZONE_NOUNS = {
    "numa": "NUMA node",
    "l3": "L3 cache",
    **{x: x for x in ("machine", "socket", "die", "cluster", "core")},
}


def count_of(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def byte_amount(size: int) -> str:
    """In Kubernetes' units, to a tenth."""
    for unit, shift in (("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)):
        if size >> shift:
            return f"{round(size / (1 << shift), 1):g}{unit}"
    return count_of(size, "byte")


def singular(phrase: str) -> str:
    """Turn "have no free CPU" into "has no free CPU"."""
    verb, _, rest = phrase.partition(" ")
    return f"{_SINGULAR_VERBS.get(verb, verb)} {rest}"


def zone_noun(key: str) -> str:
    return _ZONE_NOUNS.get(key, f"{key} zone")


def key_name(key: str, near_level: str) -> str:
    return {NEAR_LEVEL: near_level, EVERY_LEVEL: "every level"}.get(key, key)


def some(names: Sequence[str], most: int = 3) -> str:
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
