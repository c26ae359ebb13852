"""Users' text, made fit for messages."""

from collections.abc import Iterable
from difflib import get_close_matches

_QUOTED_LENGTH = 64
_LONGEST_GUESS = 100


def printable(text: str) -> str:
    """Escape control characters, direction overrides and whatever else a terminal would not just show."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def shortened(text: str, length: int = _QUOTED_LENGTH) -> str:
    """Return printable text, cut off if it is long."""
    shown = printable(text[: length + 1])
    return shown if len(shown) <= length else shown[: length - 3] + "..."


def quoted(text: str, length: int = _QUOTED_LENGTH) -> str:
    return f'"{shortened(text, length)}"'


def listed(words: Iterable[str], last: str = "or") -> str:
    """Join words as in "a, b or c"."""
    *most, final = words
    return f"{', '.join(most)} {last} {final}" if most else final


def closest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    """Return the choice that `word` is probably a slip for."""
    if len(word) > _LONGEST_GUESS:
        return None
    by_folded = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word.lower(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a suggestion to append to a message, or nothing if no choice is close."""
    guess = closest(word, choices)
    return f"; did you mean {quoted(guess)}?" if guess else ""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Like did_you_mean, but list the choices if none is close."""
    known = list(choices)
    return did_you_mean(word, known) or f"; use {listed(known)}"


def describe_error(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or repr(error)
