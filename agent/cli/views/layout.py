"""Boxes and rows of text."""

from collections.abc import Iterable, Iterator, Sequence

from rich.text import Text

from agent.cli.views.page import FAINT, HEADING, line

FRAME = 4
"""The columns that a box takes from its contents."""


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


def framed(title: str, remark: str, body: Iterable[Text], width: int) -> list[Text]:
    heading = _shortened(line((title, HEADING)), width - 6)
    tail = f" {remark} " if remark and heading.cell_len + len(remark) + 9 <= width else ""
    rule = "─" * (width - heading.cell_len - len(tail) - 6)
    lines = [line(("╭─ ", FAINT), heading, (f" {rule}{tail}─╮", FAINT))]
    for text in body:
        lines.append(line(("│ ", FAINT), text, " " * (width - FRAME - text.cell_len), (" │", FAINT)))
    return [*lines, line((f"╰{'─' * (width - 2)}╯", FAINT))]


def abreast(boxes: Sequence[list[Text]]) -> Iterator[Text]:
    """Put boxes side by side, all as high as the highest."""
    height = max(map(len, boxes))
    for parts in zip(*(_stretched(box, height) for box in boxes), strict=True):
        yield Text(" ").join(parts)


def _stretched(box: list[Text], height: int) -> list[Text]:
    blank = line((f"│{' ' * (box[0].cell_len - 2)}│", FAINT))
    return [*box[:-1], *[blank] * (height - len(box)), box[-1]]
