"""Boxes and rows of text."""

from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from typing import NamedTuple

from rich.console import Console, Group
from rich.panel import Panel
from rich.text import Text

from agent.cli.views.page import FAINT, HEADING, line

FRAME = 4
"""The columns that a box takes from its contents."""
_TITLE_FRAME = 6


def even_share(items: int, most: int) -> int:
    """How many to put in a row, so that the fewest rows are about equally full."""
    rows = -(-items // most)
    return -(-items // rows)


def flowed(items: Iterable[Text], width: int, gap: int = 2) -> list[Text]:
    rows: list[Text] = []
    for item in items:
        if rows and rows[-1].cell_len + gap + item.cell_len <= width:
            rows[-1] = line(rows[-1], " " * gap, item)
        else:
            rows.append(_shortened(item, width))
    return rows


def _shortened(text: Text, width: int) -> Text:
    if text.cell_len > width:
        text.truncate(max(width - 3, 0))
        text.append("...")
    return text


class Box(NamedTuple):
    title: str
    remark: str
    """Shown at the right end of the top edge, if there is room."""
    body: Sequence[Text]
    width: int


def abreast(boxes: Sequence[Box]) -> Iterator[Text]:
    """Draw boxes side by side, all as high as the highest."""
    drawn = [framed(box) for box in boxes]
    height = max(map(len, drawn))
    drawn = [
        rows if len(rows) == height else framed(box, height) for box, rows in zip(boxes, drawn, strict=True)
    ]
    for parts in zip(*drawn, strict=True):
        yield Text(" ").join(parts)


def framed(box: Box, height: int | None = None) -> list[Text]:
    room = box.width - _TITLE_FRAME
    title = _shortened(line((box.title, f"{HEADING} not {FAINT}")), room)
    if box.remark and (rule := room - title.cell_len - len(box.remark) - 2) > 0:
        title = line(title, f" {'─' * rule} {box.remark}")
    panel = Panel(Group(*box.body), title=title, title_align="left", border_style=FAINT, height=height)
    # Screen turns the frame into ASCII where that is needed, so this console must not look at the real one.
    console = Console(file=StringIO(), width=box.width, force_terminal=False)
    return [
        Text.assemble(*((segment.text, segment.style or "") for segment in row))
        for row in console.render_lines(panel)
    ]
