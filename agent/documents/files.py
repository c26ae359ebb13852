"""Turns files into documents, however an editor, a shell or a tool saved them."""

import gc
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from agent.documents.node import DocumentError, Node
from agent.documents.parser import Limits, Parser, verbatim_spans

LARGEST_FILE = 64 * 2**20
_DEPTH = 100
_VALUES_FROM_ALIASES = 200_000

_FALSE_INDENT = re.compile("^ *[\u00a0\u2000-\u200b\u202f\u3000]", re.MULTILINE)
_JSON_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|.)", re.IGNORECASE)
_RAW_ONLY_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_SPACE = re.compile(r"\s*")


@contextmanager
def collector_paused() -> Iterator[None]:
    """A large file makes millions of nodes and no cycles, and the garbage collector would walk them often."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def read_text(stream: BinaryIO) -> str:
    data = stream.read(LARGEST_FILE + 1)
    if len(data) > LARGEST_FILE:
        raise DocumentError(1, f"the file is larger than {LARGEST_FILE >> 20} MiB")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        # The error's own bytes may lack the byte-order mark, and its offset counts in those.
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        byte, encoding = error.object[error.start], error.encoding.upper()
        cause = f"the byte 0x{byte:02x} is not {encoding}; save the file as UTF-8 text"
        raise DocumentError(line, cause) from None


def parse_file(text: str, on_repeat: Callable[[DocumentError], None] | None = None) -> list[Node]:
    """Return the documents of a YAML or JSON file."""
    # Files that were joined with cat keep a byte-order mark each.
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "").rstrip("\x1a")
    parser = Parser(Limits(_DEPTH, _VALUES_FROM_ALIASES, len(text) + _VALUES_FROM_ALIASES), on_repeat)
    if pieces := _json_values(text):
        return [document for piece, line in pieces for document in parser.parse(piece, line)]
    _check_indents(text)
    return parser.parse(text)


def _check_indents(text: str) -> None:
    """Text copied from a web page may be indented with spaces that YAML takes for part of a key."""
    spans, span = verbatim_spans(text), range(0)
    for found in _FALSE_INDENT.finditer(text):
        place = found.end() - 1
        while span.stop <= place:
            span = next(spans, range(len(text), len(text) + 1))
        # In a ConfigMap's text, say, such a space is only text.
        if place not in span:
            cause = f"the line is indented with U+{ord(text[place]):04X}; use plain spaces"
            raise DocumentError(text.count("\n", 0, place) + 1, cause)


def _json_values(text: str) -> list[tuple[str, int]]:
    """If the text is one or more JSON values, as jq prints them, return each as YAML with its first line."""
    try:
        return list(_split_json(text)) if text.lstrip().startswith(("{", "[")) else []
    except (ValueError, RecursionError):
        return []


def _split_json(text: str) -> Iterator[tuple[str, int]]:
    decoder = json.JSONDecoder()
    line, counted, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        end = decoder.raw_decode(text, start)[1]
        line, counted = line + text.count("\n", counted, start), start
        piece = _JSON_ESCAPE.sub(_join_surrogates, text[start:end])
        yield _RAW_ONLY_IN_JSON.sub(lambda raw: f"\\u{ord(raw[0]):04x}", piece), line


def _join_surrogates(escape: re.Match[str]) -> str:
    """YAML lacks the pairs of escapes with which JSON writes an emoji."""
    return str(json.loads(f'"{escape[0]}"')) if len(escape[0]) > len(r"\u") else escape[0]
