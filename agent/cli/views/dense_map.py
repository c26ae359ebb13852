"""The map of a large machine: a row of marks for each zone, so that 256 CPUs fit on one screen."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.text import Text

from agent.cli.views import words
from agent.cli.views.layout import FRAME, Box, even_share, framed
from agent.cli.views.nesting import Branch, cores_among
from agent.cli.views.owners import Occupancy
from agent.cli.views.page import FAINT, line
from topology.cpuset import CpuSet, members, union
from topology.machine import Machine

_FEW_BOXES = 4


def dense_lines(machine: Machine, root: Branch, occupancy: Occupancy, width: int) -> Iterator[Text]:
    boxes = [(box.title, list(_rows(box, ()))) for box in _boxes(root)]
    paths = [path for _, rows in boxes for path, _ in rows]
    columns = [max(map(len, titles)) + 2 for titles in zip_longest(*paths, fillvalue="")]
    for title, rows in boxes:
        body: list[Text] = []
        previous: tuple[str, ...] = ()
        for path, cpus in rows:
            fresh = ["" if path[: n + 1] == previous[: n + 1] else name for n, name in enumerate(path)]
            label = "".join(map(str.ljust, fresh, columns)).ljust(sum(columns))
            marks = _marks(cores_among(machine, cpus), occupancy, width - FRAME - len(label))
            body += [line(" " * len(label) if n else label, row) for n, row in enumerate(marks)]
            previous = path
        yield from framed(Box(title, "", body, width))


def _boxes(root: Branch) -> Sequence[Branch]:
    deep = any(child.children for child in root.children)
    if root.loose or not (deep or len(root.children) <= _FEW_BOXES):
        return [root]
    return root.children


def _rows(branch: Branch, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], CpuSet]]:
    for child in branch.children:
        yield from _rows(child, (*path, child.title))
    if branch.loose:
        yield (*path, "other") if branch.children else path, branch.loose


def _marks(cores: Sequence[CpuSet], occupancy: Occupancy, width: int) -> list[Text]:
    """The fewest rows that fit, each ending with the list of its CPUs."""
    drawn = [line(*(occupancy.styled_mark(cpu) for cpu in members(core))) for core in cores]
    across = len(cores)
    while True:
        rows = [
            line(
                Text(" ").join(drawn[start : start + across]),
                ("  " + words.id_list(union(cores[start : start + across])), FAINT),
            )
            for start in range(0, len(cores), across)
        ]
        if across == 1 or all(row.cell_len <= width for row in rows):
            return rows
        across = even_share(len(cores), across - 1)
