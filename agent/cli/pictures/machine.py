"""A machine as boxes within boxes, down to a cell for each CPU."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from agent.cli.pictures.canvas import GREY, INK, Canvas, Paint, fitted, text_width
from agent.cli.views import hardware
from agent.cli.views.cpumap import ROOMY_CPUS
from agent.cli.views.layout import even_share
from agent.cli.views.nesting import Branch, cores_among
from topology.cpuset import CpuSet, members
from topology.machine import Level, Machine

_PAD, _GAP, _CORE_GAP, _HEADING = 12, 10, 6, 32
_NARROWEST_BOX = 150
_NOTE_SIZE, _NOTE_HEIGHT, _CHIP = 13, 23, 18
_PAINTS = {
    Level.NUMA: Paint("#ffffff", "#b8c4d0"),
    Level.SOCKET: Paint("#eef2f6", "#cbd4de"),
    Level.DIE: Paint("#e4eaf1", "#cbd4de"),
}
_PLAIN = Paint("#f8fafc", "#dde3ea")


class Cell(NamedTuple):
    paint: Paint
    mark: str = ""
    tip: str = ""


class Note(NamedTuple):
    """Some words, after a small copy of the cell that they are about."""

    text: str
    cell: Cell | None = None
    colour: str = INK


def _chip_width(mark: str) -> float:
    """Words share one width, so that a list of them lines up."""
    return max(_CHIP if len(mark) < 3 else 56, text_width(mark, 12) + 6)


def draw_notes(canvas: Canvas, notes: Iterable[Note], x: float, y: float, width: float) -> float:
    """Notes with a cell flow along a row, and the others have rows of their own. Return the height."""
    top, used = y, 0.0
    for note in notes:
        chip = _chip_width(note.cell.mark) + 6 if note.cell else 0
        needed = chip + text_width(note.text, _NOTE_SIZE) if note.cell else width
        if used and used + needed > width:
            y, used = y + _NOTE_HEIGHT, 0
        if note.cell:
            canvas.rect(x + used, y, chip - 6, _CHIP, note.cell.paint)
            if note.cell.mark:
                canvas.text(x + used + chip / 2 - 3, y + 13, note.cell.mark, 11, anchor="middle", bold=True)
        for number, row in enumerate(fitted(note.text, _NOTE_SIZE, width - chip)):
            y += _CHIP if number else 0
            canvas.text(x + used + chip, y + 13.5, row, _NOTE_SIZE, note.colour)
        used += needed + 16
    return y - top + (_NOTE_HEIGHT if used else 0)


class Floor:
    def __init__(
        self,
        canvas: Canvas,
        machine: Machine,
        cell_of: Callable[[int], Cell],
        notes_of: Callable[[Branch], Sequence[Note]],
    ) -> None:
        self._canvas = canvas
        self._machine = machine
        self._cell_of = cell_of
        self._notes_of = notes_of
        self._roomy = machine.cpus.bit_count() <= ROOMY_CPUS
        self._cell_width = 42.0 if self._roomy else 20.5
        self._cell_height = 44 if self._roomy else 31

    def draw(self, root: Branch, x: float, y: float, width: float) -> float:
        """Return the height used."""
        if root.zones or not root.children:
            return self._row([root], x, y, width)
        return self._inside(root, x, y, width)

    def _inside(self, branch: Branch, x: float, y: float, width: float) -> float:
        top = y
        if children := branch.children:
            fitting = int((width + _GAP) // (max(map(self._natural_width, children)) + _GAP))
            across = even_share(len(children), max(fitting, 1))
            each = (width + _GAP) / across - _GAP
            for start in range(0, len(children), across):
                y += self._row(children[start : start + across], x, y, each)
        y += self._cores(branch.loose, x, y, width)
        return y - top + draw_notes(self._canvas, self._notes_of(branch), x, y, width)

    def _row(self, branches: Sequence[Branch], x: float, y: float, width: float) -> float:
        """Draw boxes of one width side by side, all as high as the highest."""
        frames, height = [], 0.0
        for column, branch in enumerate(branches):
            left = x + column * (width + _GAP)
            paint = next((paint for level, paint in _PAINTS.items() if branch.zone(level)), _PLAIN)
            frames.append(self._canvas.rect(left, y, width, 0, paint, radius=8))
            self._canvas.text(left + _PAD, y + 21, branch.title, 13, bold=True)
            if memory := hardware.memory_of(self._machine, branch):
                self._canvas.text(left + width - _PAD, y + 21, memory, 12, GREY, anchor="end")
            height = max(
                height, _HEADING + self._inside(branch, left + _PAD, y + _HEADING, width - 2 * _PAD) + 3
            )
        for frame in frames:
            self._canvas.set_height(frame, height)
        return height + _GAP

    def _natural_width(self, branch: Branch) -> float:
        boxes = sum(self._natural_width(child) + _GAP for child in branch.children) - _GAP
        heading = text_width(f"{branch.title}  {hardware.memory_of(self._machine, branch)}", 14)
        cores = self._row_width(cores_among(self._machine, branch.loose))
        return max(_NARROWEST_BOX, 2 * _PAD + max(boxes, heading, cores))

    def _row_width(self, cores: Sequence[CpuSet]) -> float:
        return sum(core.bit_count() * self._cell_width + _CORE_GAP for core in cores) - _CORE_GAP

    def _cores(self, cpus: CpuSet, x: float, y: float, width: float) -> float:
        cores = cores_among(self._machine, cpus)
        if not cores:
            return 0
        step = max(core.bit_count() for core in cores) * self._cell_width + _CORE_GAP
        fitting = len(cores) if self._row_width(cores) <= width else int((width + _CORE_GAP) // step)
        across = even_share(len(cores), max(fitting, 1))
        rows = [cores[start : start + across] for start in range(0, len(cores), across)]
        # Cells stretch a little to fill their box, and shrink if one core alone would overflow it.
        room = min((width - (len(row) - 1) * _CORE_GAP) / sum(map(int.bit_count, row)) for row in rows)
        cell_width = min(room, self._cell_width * 1.3)
        for number, row in enumerate(rows):
            left = x
            for core in row:
                for cpu in members(core):
                    self._cell(cpu, left, y + number * (self._cell_height + _CORE_GAP), cell_width)
                    left += cell_width
                left += _CORE_GAP
        return len(rows) * (self._cell_height + _CORE_GAP) + 4

    def _cell(self, cpu: int, x: float, y: float, width: float) -> None:
        cell, height, middle = self._cell_of(cpu), self._cell_height, x + width / 2
        self._canvas.rect(x, y, width, height, cell.paint, radius=3, tip=f"CPU {cpu}{cell.tip}")
        small, large = (11, 17) if self._roomy else (9, 12)
        self._canvas.text(middle, y + small + 3, str(cpu), small, "#3e4c59", anchor="middle")
        if cell.mark:
            self._canvas.text(middle, y + height * 0.82, cell.mark, large, anchor="middle", bold=True)
