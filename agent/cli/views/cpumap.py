"""The machine as boxes within boxes, each CPU marked with its owner."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from agent.cli.views import hardware, words
from agent.cli.views.layout import FRAME, abreast, even_share, flowed, framed
from agent.cli.views.nesting import Branch, cores_among, floor_plan
from agent.cli.views.owners import Occupancy, Owner, Use
from agent.cli.views.page import FAINT, Page, line
from topology.cpuset import CpuSet, lowest, members
from topology.machine import Level, Machine

MAP_LEVELS = (Level.SOCKET, Level.NUMA, Level.L3)
_ROOMY_CPUS = 64
"""Up to here every CPU has its id above it, and the boxes name their containers."""
_SHARERS_NAMED = 4
_NARROWEST_BOX = 28
_COLOURS = (75, 114, 215, 176, 80, 222, 210, 147, 150, 218)
"""Pale entries of the 256-colour palette, on which black is legible."""


def owner_style(owner: Owner) -> str:
    return f"color(16) on color({_COLOURS[owner.number % len(_COLOURS)]})"


def map_lines(machine: Machine, occupancy: Occupancy, page: Page) -> list[Text]:
    return _Map(machine, occupancy).lines(page)


class _Map:
    def __init__(self, machine: Machine, occupancy: Occupancy) -> None:
        self._machine = machine
        self._occupancy = occupancy
        self._root = floor_plan(machine, MAP_LEVELS)
        self._sharers = occupancy.sharers_by_branch(self._root)
        self._roomy = machine.cpus.bit_count() <= _ROOMY_CPUS
        self._digits = len(str(machine.cpus.bit_length() - 1))
        self._label_width = max((len(zone.name) for zone in machine.zones[Level.L3]), default=0) + 2

    def lines(self, page: Page) -> list[Text]:
        bare = not self._root.zones and self._boxed(self._root)
        drawing = self._inside(self._root, page.width) if bare else self._box(self._root, page.width)
        for text in drawing:
            text.rstrip()
        key = "   ".join(f"{self._sample(use)} {use.meaning}" for use in self._occupancy.uses())
        if not self._roomy and len(self._machine.zones[Level.CORE]) < self._machine.cpus.bit_count():
            key += "   (each core is under its first CPU's id)"
        return drawing + page.wrap("  ", (key, FAINT))

    def _sample(self, use: Use) -> str:
        return self._occupancy.owners[0].mark if use is Use.EXCLUSIVE else use.mark

    def _boxed(self, branch: Branch) -> list[Branch]:
        return [child for child in branch.children if not _is_row(child)]

    def _box(self, branch: Branch, width: int) -> list[Text]:
        body = self._inside(branch, width - FRAME)
        return framed(branch.title, hardware.memory_of(self._machine, branch), body, width)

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
        if self._roomy:
            cell = max(self._digits, self._occupancy.mark_width)
            ids = "".join(f"{cpu:>{cell}} " for cpu in members(core))
            marks = line(*(self._mark(cpu, cell, " ") for cpu in members(core)))
            return line((ids, FAINT)), marks
        marks = line(*(self._mark(cpu, self._occupancy.mark_width) for cpu in members(core)))
        marks.pad_right(max(self._digits - marks.cell_len, 0))
        return line((str(lowest(core)).ljust(marks.cell_len), FAINT)), marks

    def _mark(self, cpu: int, width: int, after: str = "") -> tuple[str, str]:
        tenancy = self._occupancy.tenancies[cpu]
        mark = tenancy.mark * (self._occupancy.mark_width // len(tenancy.mark))
        return mark.rjust(width) + after, owner_style(tenancy.owner) if tenancy.owner else ""

    def _residents(self, branch: Branch, width: int, indent: str = "") -> list[Text]:
        if not self._roomy:
            return []
        names = [
            line((f" {owner.mark} ", owner_style(owner)), " ", self._occupancy.short_name(owner.container))
            for owner in self._occupancy.owners_on(branch.loose)
        ]
        sharers = self._sharers.get(branch.cpus, []) if branch is not self._root else []
        if len(sharers) > _SHARERS_NAMED:
            names.append(line(f" {Use.SHARED.mark}  {words.count(len(sharers), 'container')}"))
        else:
            names += [line(f" {Use.SHARED.mark}  ", self._occupancy.short_name(each)) for each in sharers]
        return [line(indent, row) for row in flowed(names, width - len(indent))]


def _is_row(branch: Branch) -> bool:
    """A cache inside a NUMA node is a labelled row, since a third frame would crowd the map."""
    return not branch.children and [zone.level for zone in branch.zones] == [Level.L3]
