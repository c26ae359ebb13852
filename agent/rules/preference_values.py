"""The values of the single-valued annotations."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from agent.documents.node import Node
from agent.rules import size_limits
from agent.rules.affinity import INT32
from agent.rules.model import HintSource, PathFilter, QuietLevel
from agent.rules.quiet_values import read_irq_affinity
from agent.rules.reading import Reading, short_list
from agent.rules.selectors import read_label_map
from agent.text import quoted, suggestion
from topology.machine import Level, MemoryKind

_Meaning = TypeVar("_Meaning")

BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}
CPU_PRIORITIES = {"high": "high", "normal": "normal", "low": "low", "none": None, "default": None}
BURST_LEVELS = {
    "system": Level.MACHINE,
    "package": Level.SOCKET,
    "l3cache": Level.L3,
    **{level.value: level for level in (Level.MACHINE, Level.SOCKET, Level.DIE, Level.NUMA, Level.L3)},
}
QUIET_LEVELS = {level.value: level for level in QuietLevel}
MEMORY_KINDS = {**{kind.value: frozenset({kind}) for kind in MemoryKind}, "mixed": frozenset(MemoryKind)}
HINT_SOURCES = {
    **{source.value: frozenset({source}) for source in HintSource if source is not HintSource.NAMED},
    "all": frozenset(HintSource),
    "none": frozenset[HintSource](),
}

_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(rf"([0-9]++\.?[0-9]*+|\.[0-9]++)({'|'.join(_SECONDS)})")
_DURATION = re.compile(rf"\+?(?:0|(?:{_DURATION_PART.pattern})+)")
_LONGEST_COLD_START = 3600


def _word(node: Node) -> str:
    return node.text(size_limits.TEXT_LENGTH).strip()


def _meaning(word: str, node: Node, meanings: Mapping[str, _Meaning]) -> _Meaning:
    if word not in meanings:
        raise node.error(f"unknown value {quoted(word)}{suggestion(word, meanings)}")
    return meanings[word]


def _comma_list(node: Node, meanings: Mapping[str, frozenset[_Meaning]]) -> frozenset[_Meaning]:
    words = _word(node).lower().split(",")
    return frozenset(item for word in words for item in _meaning(word.strip(), node, meanings))


def _boolean(node: Node, _: Reading) -> bool:
    word = _word(node)
    if word in BOOLEANS:
        return BOOLEANS[word]
    if node.style:
        raise node.must_be("true or false")
    return node.boolean()


def _preserve(node: Node, _: Reading) -> bool:
    return _meaning(_word(node), node, {"true": True, "false": False})


def _priority(node: Node, _: Reading) -> int:
    word = _word(node)
    if not re.fullmatch(r"[-+]?[0-9]+", word) or not INT32[0] <= int(word) <= INT32[1]:
        raise node.must_be(f"a whole number from {INT32[0]} to {INT32[1]}")
    return int(word)


def _hint_sources(node: Node, _: Reading) -> frozenset[HintSource]:
    word = _word(node)
    if word in BOOLEANS:
        return HINT_SOURCES["all" if BOOLEANS[word] else "none"]
    return _comma_list(node, HINT_SOURCES)


def parse_duration(text: str) -> float | None:
    """Return the seconds of one of Go's durations, such as 1m30s; None if it is negative or invalid."""
    if len(text) > size_limits.TEXT_LENGTH or not _DURATION.fullmatch(text):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(text))


def _cold_start(node: Node, _: Reading) -> float:
    if isinstance(node.value, str) and not node.is_null:
        raise node.must_be('a mapping such as "duration: 60s"')
    duration = node.fields(("duration",), any_case=True).get("duration")
    if duration is None:
        return 0.0
    seconds = parse_duration(_word(duration))
    if seconds is None:
        raise duration.must_be("a time such as 60s or 1m30s")
    if seconds > _LONGEST_COLD_START:
        raise duration.must_be("at most 1h")
    return seconds


def _path_filter(node: Node, reading: Reading) -> PathFilter:
    fields = node.fields(("type", "paths"), ("paths",), any_case=True)
    globs = "type" in fields and fields["type"].choice(("prefix", "glob")) == "glob"
    paths = tuple(item.text(size_limits.TEXT_LENGTH) for item in short_list(fields["paths"]))
    for path in paths:
        if globs and reading.admit_pattern(path, fields["paths"].line).malformed:
            raise fields["paths"].error(f"the pattern {quoted(path)} is malformed")
    return PathFilter(paths, globs)


def _tags(node: Node, _: Reading) -> dict[str, str]:
    if isinstance(node.value, str) and not node.is_null:
        raise node.must_be('a mapping such as "tier: db"')
    if len(node.entries()) > size_limits.LIST_LENGTH:
        raise node.error(f"there are {len(node.entries())} tags; the limit is {size_limits.LIST_LENGTH}")
    return read_label_map(node)


class Syntax(NamedTuple):
    read: Callable[[Node, Reading], object]
    is_mapping: bool = False
    """Its value is a YAML mapping rather than a word."""


SYNTAXES = {
    "prefer-shared-cpus": Syntax(_boolean),
    "prefer-isolated-cpus": Syntax(_boolean),
    "require-isolated-cpus": Syntax(_boolean),
    "prefer-reserved-cpus": Syntax(_boolean),
    "hide-hyperthreads": Syntax(_boolean),
    "cpu.preserve": Syntax(_preserve),
    "memory.preserve": Syntax(_preserve),
    "memory-type": Syntax(lambda node, _: _comma_list(node, MEMORY_KINDS)),
    "cold-start": Syntax(_cold_start, is_mapping=True),
    "prefer-cpu-priority": Syntax(lambda node, _: _meaning(_word(node), node, CPU_PRIORITIES)),
    "unlimited-burstable": Syntax(lambda node, _: _meaning(_word(node), node, BURST_LEVELS)),
    "topologyhints": Syntax(_hint_sources),
    "allow.topologyhints": Syntax(_path_filter, is_mapping=True),
    "deny.topologyhints": Syntax(_path_filter, is_mapping=True),
    "strict.topologyhints": Syntax(_boolean),
    "pick-resources-by-hints": Syntax(_boolean),
    "exclusive": Syntax(_boolean),
    "lend": Syntax(_boolean),
    "movable": Syntax(_boolean),
    "priority": Syntax(_priority),
    "pin-memory": Syntax(_boolean),
    "tags": Syntax(_tags, is_mapping=True),
    "quiet": Syntax(lambda node, _: _meaning(_word(node), node, QUIET_LEVELS)),
    "cpu-class": Syntax(lambda node, _: _word(node)),
    "irq-affinity": Syntax(read_irq_affinity, is_mapping=True),
}
