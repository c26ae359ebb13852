"""Lines of text, and how they reach a terminal or a pipe.

Text is never parsed as markup, and whatever comes from users passes through `line`.
"""

import locale
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import click
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from agent.text import printable

HEADING = "bold"
FAINT = "dim"
GOOD = "green"
WARNING = "yellow"
BAD = "bold red"

_ASCII = str.maketrans("╭╮╰╯├└─│·×░▒▓█", "++++|`-|.x:+*#")  # noqa: RUF001
_NARROWEST, _WIDEST = 40, 160
_PIPE_WIDTH = 80
# A long list of CPUs may break after a comma. A name never breaks, so that grep finds it.
_WORD = re.compile(r" *(?:[\d.-]+,(?=[\d.])|[^ ]+)")

Part = str | tuple[str, str] | Text


def line(*parts: Part) -> Text:
    """Join strings, (string, style) pairs and other lines."""
    text = Text()
    for part in parts:
        if isinstance(part, Text):
            text.append_text(part)
        elif isinstance(part, str):
            text.append(printable(part))
        else:
            text.append(printable(part[0]), part[1])
    return text


@dataclass(frozen=True, slots=True)
class Page:
    width: int = _PIPE_WIDTH
    longest_list: int | None = None
    """Lists are cut short after this many entries."""

    def wrap(self, lead: Part, *parts: Part, hang: Part | None = None) -> list[Text]:
        """Fill lines after `lead`. Later lines start with `hang`, or else with as many blanks."""
        start, body = line(lead), line(*parts)
        indent = line(" " * start.cell_len if hang is None else hang)
        room = self.width - start.cell_len
        if body.cell_len <= room:
            body.rstrip()
            return [start + body]
        breaks, used = [], 0
        for word in _WORD.finditer(body.plain):
            if used and used + cell_len(word[0]) > room:
                breaks.append(word.end() - len(word[0].lstrip()))
                room, used = self.width - indent.cell_len, cell_len(word[0].lstrip())
            else:
                used += cell_len(word[0])
        rows = list(body.divide(breaks))
        for row in rows:
            row.rstrip()
        return [(indent if number else start) + row for number, row in enumerate(rows)]

    def listing(self, entries: Sequence[list[Text]], indent: str = "  ") -> Iterator[Text]:
        shown = entries[: self.longest_list]
        for entry in shown:
            yield from entry
        if len(entries) > len(shown):
            yield line(indent, (f"and {len(entries) - len(shown)} more; --all lists them", FAINT))


def section(title: str, lines: Iterable[Text]) -> list[Text]:
    body = list(lines)
    return [Text(), line((title, HEADING)), *body] if body else []


def ruled(parts: Iterable[Iterable[Text]], page: Page) -> Iterator[Text]:
    """Put a line across the page between one part and the next."""
    for number, part in enumerate(parts):
        if number:
            yield from (Text(), line(("─" * page.width, FAINT)))
        yield from part


def table(heads: Sequence[str], rows: Iterable[Sequence[Part]], numbers: Iterable[int] = ()) -> list[Text]:
    """Align cells in columns; those in `numbers` to the right. No cell is ever cut or broken."""
    cells = [[line(cell) for cell in row] for row in rows]
    if not cells:
        return []
    cells.insert(0, [line((head, FAINT)) for head in heads])
    right = set(numbers)
    for index, column in enumerate(zip(*cells, strict=True)):
        width = max(cell.cell_len for cell in column)
        for cell in column:
            cell.align("right" if index in right else "left", width)
    lines = [Text("  ").join([Text(), *row]) for row in cells]
    for text in lines:
        text.rstrip()
    return lines


class Screen:
    """Standard output: coloured only on a terminal, and plain ASCII where the locale is not UTF-8."""

    def __init__(self) -> None:
        self.console = Console(highlight=False, markup=False, emoji=False)
        # In the C locale Python writes UTF-8 although the terminal may not read it.
        encodings = (locale.getencoding(), sys.stdout.encoding or "")
        self._unicode = all(name.lower().startswith("utf") for name in encodings)

    @property
    def can_redraw(self) -> bool:
        return self.console.is_terminal and not self.console.is_dumb_terminal

    def page(self, everything: bool = True) -> Page:
        """A pipe always gets everything, for grep's sake."""
        if not self.console.is_terminal:
            return Page()
        return Page(min(max(self.console.width, _NARROWEST), _WIDEST), None if everything else 8)

    def joined(self, lines: Iterable[Text]) -> Text:
        return Text("\n").join(lines if self._unicode else map(_in_ascii, lines))

    def show(self, lines: Iterable[Text]) -> None:
        text = self.joined(lines)
        if self.console.color_system is None:
            click.echo(text.plain, color=True)
            return
        # rich would answer a broken pipe with exit status 1, which here means a refusal.
        with self.console.capture() as captured:
            self.console.print(text, soft_wrap=True)
        click.echo(captured.get(), nl=False, color=True)


def _in_ascii(text: Text) -> Text:
    plain = text.plain.translate(_ASCII).encode("ascii", "backslashreplace").decode()
    return Text(plain, text.style, spans=text.spans)
