"""Builds trees from libyaml's events, stopping as soon as a limit is passed.

PyYAML's own composer recurses without bound, forgets lines and lets a repeated key win in silence.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import yaml

from agent.documents.node import DocumentError, Node
from agent.text import printable, quoted

_STANDARD_TAG = "tag:yaml.org,2002:"
_TEMPLATE_ADVICE = "this looks like a template; render it first"
_ADVICE = {
    "{{": _TEMPLATE_ADVICE,
    "\t": "indent with spaces, not tabs",
    "\u00a0": "the line holds a no-break space; use a plain one",
    "```": "remove the Markdown fence",
}


class Limits(NamedTuple):
    depth: int
    aliases: int
    values: int
    """Keys, scalars, lists and mappings, counting those behind an alias each time."""


class _Anchored(NamedTuple):
    node: Node
    values: int
    height: int


class Parser:
    """Reads texts under one set of limits; aliases and values add up over all of them."""

    def __init__(self, limits: Limits, on_repeat: Callable[[DocumentError], None] | None = None) -> None:
        """With `on_repeat`, a repeated key is reported to it and the last one wins."""
        self._limits = limits
        self._on_repeat = on_repeat
        self._values = 0
        self._aliases = 0
        self._deepest = 0
        self._anchors: dict[str, _Anchored] = {}
        self._first_line = 1

    def parse(self, text: str, first_line: int = 1, *, first_only: bool = False) -> list[Node]:
        """Return the documents that are not empty.

        With `first_only`, a second one is not read, and an empty node marks its line.
        """
        self._first_line = first_line
        values_before = self._values
        try:
            return self._documents(text, first_only)
        except DocumentError:
            # The aliases of a rejected text were never expanded, so they do not count against later texts.
            self._values = min(self._values, values_before + len(text))
            raise
        finally:
            self._anchors.clear()

    def _documents(self, text: str, first_only: bool) -> list[Node]:
        documents: list[Node] = []
        try:
            next_event: Callable[[], Any] = yaml.CBaseLoader(text).get_event
            while event := next_event():
                if type(event) is not yaml.DocumentStartEvent:
                    continue
                if first_only and documents:
                    if (line := _content_line(event, next_event)) is not None:
                        return [*documents, Node("", line + self._first_line)]
                elif not (document := self._node(next_event(), next_event, 1)).is_null:
                    documents.append(document)
        except yaml.MarkedYAMLError as error:
            # libyaml reads brackets ahead of its events, and may reach its own limit before we reach ours.
            if "nesting depth" in (error.problem or "") and error.problem_mark:
                raise self._too_deep(error.problem_mark.line + self._first_line) from None
            raise _syntax_error(error, text, self._first_line) from None
        except (yaml.YAMLError, UnicodeError):
            raise _character_error(text, self._first_line) from None
        return documents

    def _node(self, event: Any, next_event: Callable[[], Any], depth: int) -> Node:
        line = event.start_mark.line + self._first_line
        kind = type(event)
        # Most values are scalars with no tag and no anchor, so those take a short path.
        if kind is yaml.ScalarEvent and not (event.tag or event.anchor):
            self._grow(1, depth, line)
            if depth > self._deepest:
                self._deepest = depth
            return Node(event.value, line, event.style or "")
        if kind is yaml.AliasEvent:
            return self._alias(event.anchor, line, depth)
        if event.tag and not event.tag.startswith(_STANDARD_TAG):
            raise DocumentError(line, f"text that begins with ! needs quotes: {quoted(event.tag)}")
        values_before, deepest_before = self._values, self._deepest
        self._grow(1, depth, line)
        self._deepest = depth
        if kind is yaml.ScalarEvent:
            node = Node(event.value, line, event.style or ('"' if event.tag == f"{_STANDARD_TAG}str" else ""))
        elif kind is yaml.SequenceStartEvent:
            node = Node(self._items(next_event, depth + 1), line)
        else:
            node = Node(self._entries(next_event, depth + 1, in_braces=event.flow_style), line)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(node, self._values - values_before, self._deepest - depth)
        if deepest_before > self._deepest:
            self._deepest = deepest_before
        return node

    def _grow(self, values: int, depth: int, line: int) -> None:
        self._values += values
        if self._values > self._limits.values:
            raise DocumentError(line, f"too many YAML values; the limit is {self._limits.values}")
        if depth > self._limits.depth:
            raise self._too_deep(line)

    def _too_deep(self, line: int) -> DocumentError:
        return DocumentError(line, f"nested too deeply; the limit is {self._limits.depth} levels")

    def _alias(self, name: str, line: int, depth: int) -> Node:
        anchored = self._anchors.get(name)
        if anchored is None:
            raise DocumentError(
                line, f"{quoted('*' + name)} is an alias without an anchor; a glob needs quotes"
            )
        self._aliases += 1
        if self._aliases > self._limits.aliases:
            raise DocumentError(line, f"too many aliases; the limit is {self._limits.aliases}")
        self._grow(anchored.values, depth + anchored.height, line)
        self._deepest = max(self._deepest, depth + anchored.height)
        return copy.copy(anchored.node)

    def _items(self, next_event: Callable[[], Any], depth: int) -> list[Node]:
        items = []
        while type(event := next_event()) is not yaml.SequenceEndEvent:
            item = self._node(event, next_event, depth)
            item.listed = True
            items.append(item)
        return items

    def _entries(self, next_event: Callable[[], Any], depth: int, *, in_braces: bool) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        while type(event := next_event()) is not yaml.MappingEndEvent:
            key = self._node(event, next_event, depth)
            node = _filed_under(key, self._node(next_event(), next_event, depth))
            if in_braces and node.value == "" and not node.style and node.key[:1].isdigit():
                raise key.error(f"{quoted(node.key)} stands alone: a comma between braces needs quotes")
            if node.key == "<<" and not key.style:
                sources = node.value if isinstance(node.value, list) else [node]
                for source in sources:
                    merged = source.entries() | merged
                continue
            if node.key in entries:
                self._repeated(node, entries[node.key])
            entries[node.key] = node
        return merged | entries if merged else entries

    def _repeated(self, node: Node, earlier: Node) -> None:
        error = node.key_error(f"{quoted(node.key)} is given twice, first on line {earlier.key_line}")
        if self._on_repeat is None:
            raise error
        self._on_repeat(error)


def verbatim_spans(text: str) -> Iterator[range]:
    """Yield where the quoted and block scalars are, as far as the text is YAML."""
    with suppress(yaml.YAMLError, UnicodeError):
        for event in iter(yaml.CBaseLoader(text).get_event, None):
            if type(event) is yaml.ScalarEvent and event.style and event.start_mark and event.end_mark:
                yield range(event.start_mark.index, event.end_mark.index)


def _content_line(start: Any, next_event: Callable[[], Any]) -> int | None:
    """Return the line, from 0, where a document's content begins, be it valid or not; None if it is empty."""
    try:
        event = next_event()
    except yaml.MarkedYAMLError as error:
        return int((error.context_mark or start.start_mark).line)
    if type(event) is yaml.ScalarEvent and Node(event.value, 0, event.style or "").is_null:
        return None
    return int(event.start_mark.line)


def _filed_under(key: Node, node: Node) -> Node:
    if not isinstance(key.value, str):
        advice = f"; {_TEMPLATE_ADVICE}" if isinstance(key.value, dict) else ""
        raise key.error(f"a key must be text{advice}")
    node.key, node.key_line, node.listed = key.value, key.line, False
    if isinstance(node.value, list):
        for item in node.value:
            item.key = key.value
    return node


def _syntax_error(error: yaml.MarkedYAMLError, text: str, first_line: int) -> DocumentError:
    lines = text.rstrip().splitlines() or [""]
    index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    start = min(error.context_mark.line, index) if error.context_mark else index
    problem, context = printable(error.problem or ""), error.context or ""
    if "simple key" in context:
        index = start
    # A key that has lost its colon is noticed only on the line after.
    if index and ":\u00a0" in lines[index - 1]:
        index -= 1
    advice = next((advice for sign, advice in _ADVICE.items() if sign in lines[index]), None)
    if advice:
        problem += f"; {advice}"
    elif "alias" in context:
        problem = 'text that begins with * needs quotes, as in "*"'
    elif start < index:
        problem += f" {context} that begins on line {start + first_line}"
    else:
        problem += f", in {quoted(lines[index].strip())}"
    return DocumentError(index + first_line, f"invalid YAML: {problem}")


def _character_error(text: str, first_line: int) -> DocumentError:
    found = yaml.reader.Reader.NON_PRINTABLE.search(text)
    if not found:
        return DocumentError(first_line, "invalid YAML: an escape does not stand for any character")
    line = text.count("\n", 0, found.start()) + first_line
    return DocumentError(line, f"invalid YAML: the character {printable(found[0])} is not allowed")
