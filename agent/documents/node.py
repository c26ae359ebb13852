"""One value of a document, and the ways to read it as a type.

Scalars stay the text that was typed until a reader asks for a type, so `no` and `1.10` survive as names.
"""

import re
from collections.abc import Collection
from typing import TypeVar

from agent.text import quoted, shortened, suggestion

_Word = TypeVar("_Word", bound=str)

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_BOOLEANS = {
    spelling: meaning
    for words, meaning in (("true yes on y", True), ("false no off n", False))
    for word in words.split()
    for spelling in (word, word.capitalize(), word.upper())
}
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_PREFIXED = re.compile(r"[-+]?0(x[0-9a-fA-F]+|o[0-7]+|b[01]+)")
_LONGEST_NUMBER = 64


class DocumentError(Exception):
    """Something wrong at one line of a document."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line = line
        self.cause = cause


class Node:
    __slots__ = ("key", "key_line", "line", "listed", "style", "value")

    def __init__(self, value: "str | list[Node] | dict[str, Node]", line: int, style: str = "") -> None:
        self.value = value
        self.line = line
        self.style = style
        """A scalar's quote or block indicator; empty if it is unquoted."""
        self.key = ""
        """The key that it stands under, or that its list does."""
        self.key_line = line
        self.listed = False

    @property
    def is_null(self) -> bool:
        return not self.style and isinstance(self.value, str) and self.value in _NULLS

    @property
    def is_boolean(self) -> bool:
        return not self.style and isinstance(self.value, str) and self.value in _BOOLEANS

    @property
    def is_number(self) -> bool:
        return not self.style and isinstance(self.value, str) and _number(self.value) is not None

    @property
    def label(self) -> str:
        """What to call it in a message."""
        if self.listed:
            return f"an item of {shortened(self.key)}" if self.key else "an item"
        return shortened(self.key) or "the value"

    def error(self, cause: str) -> DocumentError:
        return DocumentError(self.line, cause)

    def key_error(self, cause: str) -> DocumentError:
        return DocumentError(self.key_line, cause)

    def must_be(self, wanted: str) -> DocumentError:
        if isinstance(self.value, str):
            found = quoted(self.value) if self.value else "empty"
        else:
            found = "a list" if isinstance(self.value, list) else "a mapping"
        return self.error(f"{self.label} must be {wanted}, not {found}")

    def text(self, longest: int | None = None) -> str:
        if not isinstance(self.value, str):
            raise self.must_be("text")
        if longest is not None and len(self.value) > longest:
            raise self.error(f"{self.label} has {len(self.value)} characters; the limit is {longest}")
        return self.value

    def items(self) -> "list[Node]":
        """Return a list's items; null is an empty list."""
        if isinstance(self.value, list):
            return self.value
        if self.is_null:
            return []
        raise self.must_be("a list")

    def entries(self) -> "dict[str, Node]":
        """Return a mapping's entries; null is an empty mapping."""
        if isinstance(self.value, dict):
            return self.value
        if self.is_null:
            return {}
        raise self.must_be("a mapping")

    def at(self, *path: str) -> "Node":
        """Return what stands under these keys, or null."""
        node = self
        for key in path:
            child = node.entries().get(key)
            if child is None:
                child = Node("", node.key_line)
                child.key = key
            node = child
        return node

    def text_or(self, default: str) -> str:
        return default if self.is_null else self.text() or default

    def fields(
        self, known: Collection[str], required: Collection[str] = (), *, any_case: bool = False
    ) -> "dict[str, Node]":
        """Return the entries that are not null, having checked their keys."""
        found: dict[str, Node] = {}
        for key, node in self.entries().items():
            name = key.lower() if any_case else key
            if name not in known:
                raise node.key_error(f"unknown field {quoted(key)}{suggestion(key, known)}")
            if name in found:
                raise node.key_error(f"{quoted(name)} is given twice")
            if not node.is_null:
                found[name] = node
        for name in required:
            if name not in found:
                raise self.key_error(f"{self.label} lacks the field {quoted(name)}")
        return found

    def choice(self, words: Collection[_Word]) -> _Word:
        text = self.text()
        for word in words:
            if word == text:
                return word
        raise self.error(f"unknown {shortened(self.key) or 'value'} {quoted(text)}{suggestion(text, words)}")

    def boolean(self) -> bool:
        if not isinstance(self.value, str) or self.value not in _BOOLEANS:
            raise self.must_be("true or false")
        if self.style:
            raise self.must_be("true or false without quotes")
        return _BOOLEANS[self.value]

    def number(self) -> float:
        number = _number(self.value) if isinstance(self.value, str) else None
        if number is None:
            raise self.must_be("a number")
        if self.style:
            raise self.must_be("a number without quotes")
        return number

    def integer(self, low: int = -(2**63), high: int = 2**63 - 1) -> int:
        number = self.number()
        if not low <= number <= high:
            raise self.must_be(f"from {low} to {high}")
        if number != int(number):
            raise self.must_be("a whole number")
        return int(number)


def from_plain(value: object, key: str = "") -> Node:
    """Wrap decoded JSON, so that the readers of documents can read it too."""
    if isinstance(value, dict):
        node = Node({name: from_plain(child, name) for name, child in value.items()}, 0)
    elif isinstance(value, list):
        node = Node([from_plain(child, key) for child in value], 0)
    elif isinstance(value, str):
        node = Node(value, 0, '"')
    else:
        node = Node("" if value is None else str(value), 0)
    node.key = key
    return node


def _number(text: str) -> float | None:
    """Read a number as the YAML 1.1 parser of Kubernetes does."""
    if len(text) > _LONGEST_NUMBER or text.startswith("_"):
        return None
    digits = text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _PREFIXED.fullmatch(digits):
        return int(digits, 0)
    if not _DECIMAL.fullmatch(digits):
        return None
    return int(digits) if digits.lstrip("+-").isdigit() else float(digits)


def to_texts(node: Node) -> object:
    """Return lists, maps and texts, which compare equal whichever lines they stood on."""
    if isinstance(node.value, dict):
        return {key: to_texts(child) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [to_texts(child) for child in node.value]
    return None if node.is_null else node.value


def from_texts(value: object, key: str = "") -> Node:
    """Undo `to_texts`. Unlike `from_plain`, it lets a text be read as a number or a boolean too."""
    if isinstance(value, dict):
        node = Node({name: from_texts(child, name) for name, child in value.items()}, 0)
    elif isinstance(value, list | tuple):
        node = Node([from_texts(child, key) for child in value], 0)
    elif isinstance(value, str):
        node = Node(value, 0, '"' * (value in _NULLS))
    else:
        node = Node("" if value is None else str(value).lower(), 0)
    node.key = key
    return node
