"""The machine's CPUs shaded by load, a row for each NUMA node, small enough to leave room for a table."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from statistics import fmean

from rich.text import Text

from agent.cli.views import words
from agent.cli.views.layout import even_share, flowed
from agent.cli.views.nesting import cores_among
from agent.cli.views.page import FAINT, line
from topology.cpuset import CpuSet, lowest, members, union
from topology.machine import Level, Machine

_BOUNDS = (0.1, 0.35, 0.65, 0.9)
_SHADES = (("·", FAINT), ("░", "green"), ("▒", "green"), ("▓", "yellow"), ("█", "red"))
_CPUS_IN_A_MARK = (1, 2, 4, 8)
_SMALLEST_GROUP = 4


def load_map(machine: Machine, busy: Mapping[int, float], width: int, height: int | None) -> list[Text]:
    """Where a mark for each CPU would take over `height` lines, each stands for several."""
    for scale in _CPUS_IN_A_MARK:
        lines = [*_rows(machine, busy, width, scale), *_key(scale, width)]
        if height is None or len(lines) <= height:
            return lines
    return []


def _key(scale: int, width: int) -> list[Text]:
    floors = (
        line(shade, (f" {words.percent(least)}", FAINT))
        for shade, least in zip(_SHADES[1:], _BOUNDS, strict=True)
    )
    title = "A CPU is busy at least" if scale == 1 else f"{scale} CPUs are busy at least"
    return flowed([line((title, FAINT)), Text("  ").join(floors)], width)


def _rows(machine: Machine, busy: Mapping[int, float], width: int, scale: int) -> Iterator[Text]:
    zones = machine.zones[Level.NUMA]
    if len(zones) < len(machine.zones[Level.SOCKET]) or union(zone.cpus for zone in zones) != machine.cpus:
        zones = machine.zones[Level.SOCKET]
    name_width = max(len(zone.name) for zone in zones)
    blocks = []
    for zone in zones:
        load = words.percent(fmean(busy.get(cpu, 0.0) for cpu in members(zone.cpus)))
        label = f"{zone.name:<{name_width}} {load:>4} "
        room = width - len(label)
        pieces = [
            piece
            for cpus in _caches(machine, zone.cpus)
            for piece in _marks(machine, cpus, busy, scale, room)
        ]
        rows = flowed(pieces, room, gap=1)
        blocks.append([line(" " * len(label) if n else label, row) for n, row in enumerate(rows)])
    if any(len(block) > 1 for block in blocks):
        yield from (row for block in blocks for row in block)
        return
    cells = [block[0] for block in blocks]
    widest = max(cell.cell_len for cell in cells)
    across = even_share(len(cells), max((width + 3) // (widest + 3), 1))
    for cell in cells:
        cell.align("left", widest)
    for start in range(0, len(cells), across):
        row = Text("   ").join(cells[start : start + across])
        row.rstrip()
        yield row


def _caches(machine: Machine, cpus: CpuSet) -> list[CpuSet]:
    caches = sorted(filter(None, (zone.cpus & cpus for zone in machine.zones[Level.L3])), key=lowest)
    telling = union(caches) == cpus and all(cache.bit_count() >= _SMALLEST_GROUP for cache in caches)
    return caches if telling else [cpus]


def _marks(
    machine: Machine, cpus: CpuSet, busy: Mapping[int, float], scale: int, room: int
) -> Iterator[Text]:
    """The threads of a core are next to each other."""
    loads = [busy.get(cpu, 0.0) for core in cores_among(machine, cpus) for cpu in members(core)]
    shades = [
        _SHADES[bisect_right(_BOUNDS, fmean(loads[n : n + scale]))] for n in range(0, len(loads), scale)
    ]
    across = even_share(len(shades), room)
    return (line(*shades[start : start + across]) for start in range(0, len(shades), across))
