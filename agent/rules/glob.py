"""Globs as Go's filepath.Match reads them, in time linear in pattern times text.

The stars cut a pattern into chunks of fixed length. Each chunk takes the first place where it fits
and keeps it, so nothing is ever tried twice.
"""

import re
import sys
from typing import NamedTuple, TypeAlias

from agent.caches import MEGABYTE, cached

_LAST_ASCII = 127
_CLASS_MEMBER = r"(?:\\.|[^\\\]-])"
_RANGE = re.compile(rf"({_CLASS_MEMBER})(?:-({_CLASS_MEMBER}))?", re.DOTALL)
_TOKEN = re.compile(
    rf"\*+|\?|\\.|[^*?\\\[]+|\[\^?+(?:{_CLASS_MEMBER}(?:-{_CLASS_MEMBER})?)++\]",
    re.DOTALL,
)


class _Class(NamedTuple):
    negated: bool
    ranges: tuple[tuple[int, int], ...]

    def regex(self, last_code: int) -> str:
        spans = "".join(
            f"{re.escape(chr(low))}-{re.escape(chr(min(high, last_code)))}"
            for low, high in self.ranges
            if low <= min(high, last_code)
        )
        if not spans:
            return "." if self.negated else "(?!)"
        return f"[^{spans}]" if self.negated else f"[{spans}]"


_ANY_BUT_SLASH = _Class(negated=True, ranges=((ord("/"), ord("/")),))
_Element: TypeAlias = str | _Class


class _Chunk:
    """What stands between two stars."""

    __slots__ = ("_ascii", "_elements", "_unicode", "length", "literal")

    def __init__(self, elements: list[_Element]) -> None:
        literals = [element for element in elements if isinstance(element, str)]
        self.length = sum(map(len, literals)) + len(elements) - len(literals)
        self.literal = "".join(literals) if len(literals) == len(elements) else None
        self._elements = elements
        # A wide range takes milliseconds to compile, and Kubernetes' names never need one.
        self._ascii = self._compile(_LAST_ASCII) if self.literal is None else None
        self._unicode: re.Pattern[str] | None = None

    def _compile(self, last_code: int) -> re.Pattern[str]:
        pieces = (
            re.escape(item) if isinstance(item, str) else item.regex(last_code) for item in self._elements
        )
        return re.compile("".join(pieces), re.DOTALL)

    def _regex_for(self, text: str) -> re.Pattern[str]:
        if self._ascii and text.isascii():
            return self._ascii
        self._unicode = self._unicode or self._compile(sys.maxunicode)
        return self._unicode

    def fits(self, text: str, at: int) -> bool:
        if self.literal is not None:
            return text.startswith(self.literal, at)
        return self._regex_for(text).match(text, at) is not None

    def find(self, text: str, start: int) -> int:
        if self.literal is not None:
            return text.find(self.literal, start)
        found = self._regex_for(text).search(text, start)
        return found.start() if found else -1


class Glob:
    """A compiled pattern. A malformed one matches nothing."""

    __slots__ = ("_chunks", "_middle", "malformed")

    def __init__(self, pattern: str) -> None:
        self._chunks = [_Chunk(elements) for elements in _split(pattern)]
        self._middle = self._chunks[1:-1]
        self.malformed = not self._chunks

    @property
    def scans(self) -> bool:
        """Whether it has a ? or a class between two stars, which makes it slow on long text."""
        return any(chunk.literal is None for chunk in self._middle)

    def matches(self, text: str) -> bool:
        if self.malformed:
            return False
        head, tail = self._chunks[0], self._chunks[-1]
        if not head.fits(text, 0):
            return False
        at = head.length
        if head is tail:
            return at == len(text)
        end = len(text) - tail.length
        if end < at or not tail.fits(text, end):
            return False
        for chunk in self._middle:
            found = chunk.find(text, at)
            if found < 0 or "/" in text[at:found]:
                return False
            at = found + chunk.length
        return at <= end and "/" not in text[at:end]


def _split(pattern: str) -> list[list[_Element]]:
    """Return the elements between the stars, or nothing at all if the pattern is malformed."""
    chunks: list[list[_Element]] = [[]]
    at = 0
    while at < len(pattern):
        found = _TOKEN.match(pattern, at)
        if not found:
            return []
        at = found.end()
        if found[0][0] == "*":
            chunks.append([])
        else:
            chunks[-1].append(_element(found[0]))
    return chunks


def _element(token: str) -> _Element:
    if token == "?":
        return _ANY_BUT_SLASH
    if token[0] != "[":
        return token.removeprefix("\\")
    negated = token[1] == "^"
    pairs = _RANGE.findall(token[1 + negated : -1])
    return _Class(negated, tuple((ord(low[-1]), ord((high or low)[-1])) for low, high in pairs))


def has_wildcard(pattern: str) -> bool:
    """Whether a pattern may match anything other than its own text."""
    return any(char in pattern for char in "*?[\\")


@cached(2 * MEGABYTE)
def compile_glob(pattern: str) -> Glob:
    return Glob(pattern)


def glob_matches(pattern: str, text: str) -> bool:
    return compile_glob(pattern).matches(text)
