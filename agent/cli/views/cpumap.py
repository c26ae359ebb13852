"""The machine as boxes within boxes, each CPU marked with its owner."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from agent.cli.views import hardware, words
from agent.cli.views.dense_map import dense_lines
from agent.cli.views.layout import FRAME, Box, abreast, even_share, flowed, framed
from agent.cli.views.nesting import Branch, cores_among, floor_plan
from agent.cli.views.owners import Occupancy, Use
from agent.cli.views.page import FAINT, Page, line
from topology.cpuset import CpuSet, members
from topology.machine import Level, Machine

MAP_LEVELS = (Level.SOCKET, Level.NUMA, Level.L3)
ROOMY_CPUS = 64
_ROOMY_ZONES = 8
"""Up to here every CPU has its id above it, and the boxes name their containers."""
_SHARERS_NAMED = 4
_NARROWEST_BOX = 28


def map_lines(machine: Machine, occupancy: Occupancy, page: Page) -> list[Text]:
    root = floor_plan(machine, MAP_LEVELS)
    innermost = sum(not branch.children for branch in root.walk())
    if machine.cpus.bit_count() <= ROOMY_CPUS and innermost <= _ROOMY_ZONES:
        drawing = _Map(machine, root, occupancy).lines(page.width)
    else:
        drawing = list(dense_lines(machine, root, occupancy, page.width))
    key = (
        f"{occupancy.owners[0].mark if use is Use.EXCLUSIVE else use.mark} {use.meaning}"
        for use in occupancy.uses()
    )
    return drawing + [
        line("  ", row) for row in flowed((line((each, FAINT)) for each in key), page.width - 2, 3)
    ]


class _Map:
    def __init__(self, machine: Machine, root: Branch, occupancy: Occupancy) -> None:
        self._machine = machine
        self._root = root
        self._occupancy = occupancy
        self._sharers = occupancy.sharers_by_branch(root)
        self._cell = max(len(str(machine.cpus.bit_length() - 1)), occupancy.mark_width)
        self._label_width = max((len(row.title) for row in root.walk() if _is_row(row)), default=0) + 2

    def lines(self, width: int) -> list[Text]:
        root = self._root
        if root.zones or self._boxed(root) != list(root.children) or root.loose:
            return framed(self._box(root, width))
        return self._inside(root, width)

    def _boxed(self, branch: Branch) -> list[Branch]:
        return [child for child in branch.children if not _is_row(child)]

    def _box(self, branch: Branch, width: int) -> Box:
        body = self._inside(branch, width - FRAME)
        return Box(branch.title, hardware.memory_of(self._machine, branch), body, width)

    def _inside(self, branch: Branch, width: int) -> list[Text]:
        lines = list(self._side_by_side(self._boxed(branch), width))
        for row in filter(_is_row, branch.children):
            lines += self._cores(row.cpus, width, row.title.ljust(self._label_width))
            lines += self._residents(row, width, " " * self._label_width)
        lines += self._cores(branch.loose, width)
        return lines + self._residents(branch, width)

    def _side_by_side(self, branches: Sequence[Branch], width: int) -> Iterator[Text]:
        if not branches:
            return
        fitting = max((width + 1) // (max(map(self._natural_width, branches)) + 1), 1)
        across = even_share(len(branches), fitting)
        each, spare = divmod(width + 1, across)
        widths = [each - 1 + (column < spare) for column in range(across)]
        for start in range(0, len(branches), across):
            yield from abreast(list(map(self._box, branches[start : start + across], widths)))

    def _natural_width(self, branch: Branch) -> int:
        """The width at which none of its rows of cores wraps, and its boxes stand in one row."""
        rows = [self._label_width + self._row_width(row.cpus) for row in filter(_is_row, branch.children)]
        boxes = sum(self._natural_width(child) + 1 for child in self._boxed(branch)) - 1
        heading = len(branch.title) + len(hardware.memory_of(self._machine, branch)) + 6
        return max(_NARROWEST_BOX, FRAME + max(*rows, boxes, heading, self._row_width(branch.loose)))

    def _row_width(self, cpus: CpuSet) -> int:
        cores = cores_among(self._machine, cpus)
        return sum(self._core(core)[0].cell_len + 1 for core in cores) - 1

    def _cores(self, cpus: CpuSet, width: int, label: str = "") -> list[Text]:
        """Rows of cores, each of two lines: CPU ids, and the marks below them."""
        cores = [self._core(core) for core in cores_among(self._machine, cpus)]
        if not cores:
            return []
        step = max(ids.cell_len for ids, _ in cores) + 1
        fitting = max((width - len(label) + 1) // step, 1)
        across = (
            len(cores) if self._row_width(cpus) <= width - len(label) else even_share(len(cores), fitting)
        )
        lines = []
        for start in range(0, len(cores), across):
            ids, marks = zip(*cores[start : start + across], strict=True)
            lines.append(line(" " * len(label), Text(" ").join(ids)))
            lines.append(line(" " * len(label) if start else label, Text(" ").join(marks)))
        return lines

    def _core(self, core: CpuSet) -> tuple[Text, Text]:
        ids = "".join(f"{cpu:>{self._cell}} " for cpu in members(core))
        marks = map(self._occupancy.styled_mark, members(core))
        return line((ids, FAINT)), line(*((f"{mark:>{self._cell}} ", style) for mark, style in marks))

    def _residents(self, branch: Branch, width: int, indent: str = "") -> list[Text]:
        names = [
            line((f" {owner.mark} ", owner.style), " ", self._occupancy.short_name(owner.container))
            for owner in self._occupancy.owners_on(branch.loose)
        ]
        sharers = self._sharers.get(branch.cpus, []) if branch is not self._root else []
        shared = [line(f" {Use.SHARED.mark}  ", self._occupancy.short_name(each)) for each in sharers]
        if len(shared) > _SHARERS_NAMED or any(name.cell_len > width - len(indent) for name in shared):
            shared = [line(f" {Use.SHARED.mark}  {words.count(len(shared), 'container')}")]
        return [line(indent, row) for row in flowed(names + shared, width - len(indent))]


def _is_row(branch: Branch) -> bool:
    """A cache inside a NUMA node is a labelled row, since a third frame would crowd the map."""
    return not branch.children and [zone.level for zone in branch.zones] == [Level.L3]
