"""The page of `top`: the load of the CPUs, and the containers that are held back most."""

import time
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.text import Text

from agent.cli.views import words
from agent.cli.views.experience import culprits, whole_wait
from agent.cli.views.load_map import load_map
from agent.cli.views.owners import path_of
from agent.cli.views.page import BAD, FAINT, GOOD, HEADING, WARNING, Page, Part, line, table
from agent.cli.views.placement import agent_caveat
from agent.engine.report import ContainerReport, Measured, Neighbour
from agent.status.source import Status
from agent.text import listed, printable
from topology.cpuset import parse_list
from topology.describe import from_description


class _Wording(NamedTuple):
    in_summary: str
    in_row: str
    style: str


_CAUSES = {
    "cpus": _Wording("too few CPUs", "too few CPUs", BAD),
    "neighbours": _Wording("neighbours", "neighbours", BAD),
    "quota": _Wording("quota", "its quota", WARNING),
    "host": _Wording("host processes", "host processes", BAD),
    "memory": _Wording("far memory", "far memory", WARNING),
    "threads": _Wording("own threads", "its own threads", WARNING),
}
_MAP_WIDTH = 46
_BESIDE_FROM = _MAP_WIDTH + 80
_DETAILS_FROM = 110
"""Columns. A narrower table has no room for FOREIGN, IRQ/S and CPUS."""
_LONGEST_CPU_LIST = 11
_SHORTEST_NAME = 12


def worst_first(containers: Sequence[ContainerReport]) -> list[ContainerReport]:
    """Those that are held back, by the time that they lose; then the others, by their use."""

    def badness(container: ContainerReport) -> tuple[float, ...]:
        if (measured := container.measured) is None:
            return (0,)
        if not measured.cause:
            return 1, measured.cpu_use or 0
        return 2, measured.cpu_lost, measured.remote_memory or 0

    return sorted(sorted(containers, key=path_of), key=badness, reverse=True)


def top_lines(status: Status, page: Page, height: int | None = None) -> list[Text]:
    """With a `height`, the page is for a terminal: it fits, and long names are shortened."""
    if reason := _why_no_figures(status):
        return page.wrap("", (reason, WARNING))
    assert status.measured
    head = [*_summary(status, page), Text()]
    room = None if height is None else max(height - len(head), 3)
    beside = page.width >= _BESIDE_FROM
    drawing: list[Text] = []
    if busy := status.measured.busy:
        size = (_MAP_WIDTH, room) if beside else (page.width, room and (room - 2) // 2)
        drawing = load_map(from_description(status.machine), busy, *size)
    containers = worst_first(status.containers)
    if not drawing:
        return head + _table(containers, page.width, room)
    if not beside:
        return [*head, *drawing, Text(), *_table(containers, page.width, room and room - len(drawing) - 1)]
    left = max(row.cell_len for row in drawing)
    pairs = zip_longest(drawing, _table(containers, page.width - left, room), fillvalue=Text())
    return head + [line(marks, " " * (left - marks.cell_len), row) for marks, row in pairs]


def why_not_measuring(status: Status) -> str:
    if status.measured is None:
        return "this agent is too old to measure containers"
    return "" if status.measured.interval_seconds else "measuring is off: measure.intervalSeconds is 0"


def _why_no_figures(status: Status) -> str:
    if reason := why_not_measuring(status):
        return f"No figures: {reason}."
    assert status.measured
    if (agent := status.agent) and (agent.released or not agent.ready):
        return f"No figures. {agent_caveat(agent)}"
    if status.measured.busy or any(each.measured for each in status.containers):
        return ""
    seconds = words.decimal(status.measured.interval_seconds)
    return f"No figures yet: they take two readings, {seconds} s apart, and cgroup v2."


def _summary(status: Status, page: Page) -> list[Text]:
    assert status.measured
    found = [each.measured for each in status.containers if each.measured]
    use = words.decimal(sum(each.cpu_use or 0 for each in found) / 1000, 1)
    cpus = words.count(parse_list(status.machine["cpus"]).bit_count(), "CPU")
    title = f"{words.count(len(status.containers), 'container')}, using {use} of {cpus}"
    at = time.strftime("%H:%M:%S", time.localtime(status.measured.at))
    when = f"the {words.decimal(status.measured.interval_seconds)} s up to {at}"
    observing = ", only observing" if status.agent and status.agent.observes else ""
    lines = page.wrap("", (title, HEADING), (f"  {when}{observing}", FAINT))
    counts = Counter(each.cause for each in found)
    if held := [f"{counts[key]} by {each.in_summary}" for key, each in _CAUSES.items() if counts[key]]:
        lines += page.wrap("", (f"Held back: {listed(held, 'and')}", WARNING))
    if found and all(each.cpu_wait is None for each in found):
        lines += page.wrap("", ("This kernel does not report waiting; `nearfar doctor` says why.", WARNING))
    elif found and not held:
        lines += page.wrap("", ("No container is held back", GOOD))
    return lines


def _table(containers: Sequence[ContainerReport], width: int, height: int | None) -> list[Text]:
    shown = containers if height is None or len(containers) < height else containers[: max(height - 2, 1)]
    heads = ["USE", "WAIT", "QUOTA", "REMOTE"]
    if height is None or width >= _DETAILS_FROM:
        heads += ["FOREIGN", "IRQ/S", "CPUS"]
    rows = [_figures(each.measured or Measured())[: len(heads)] for each in shown]
    name_room = cause_room = None
    if height is not None and rows:
        room = width - max(row.cell_len for row in table(heads, rows, range(len(heads)))) - 4
        longest = max(len(printable(path_of(each))) for each in shown)
        causes = max(len("HELD BACK BY"), *(len(_cause(each.measured, None)[0]) for each in shown))
        name_room = max(min(longest, max(room - causes, room * 4 // 7)), _SHORTEST_NAME)
        cause_room = max(room - name_room, _SHORTEST_NAME)
    for row, each in zip(rows, shown, strict=True):
        row += [_name(each, name_room), _cause(each.measured, cause_room)]
    lines = table([*heads, "CONTAINER", "HELD BACK BY"], rows, range(len(heads)))
    if hidden := len(containers) - len(shown):
        lines.append(line("  ", (f"and {hidden} more; `nearfar top | less` lists them", FAINT)))
    return lines


def _figures(measured: Measured) -> list[Part]:
    def share(value: float | None, *causes: str) -> Part:
        text = "-" if value is None else words.percent(value)
        return text, _CAUSES[measured.cause].style if measured.cause in causes else FAINT * (
            text in ("-", "0%")
        )

    def amount(milli: int | None) -> Part:
        return ("-", FAINT) if milli is None else f"{milli / 1000:.2f}"

    cpus = measured.cpus
    return [
        amount(measured.cpu_use),
        share(whole_wait(measured), "cpus", "threads", "neighbours", "host"),
        share(measured.throttled, "quota"),
        share(measured.remote_memory, "memory"),
        amount(measured.foreign_cpu),
        ("-", FAINT) if measured.interrupts is None else f"{measured.interrupts:.0f}",
        cpus if len(cpus) <= _LONGEST_CPU_LIST else f"{parse_list(cpus).bit_count()} CPUs",
    ]


def _cause(measured: Measured | None, room: int | None) -> tuple[str, str]:
    if measured is None or (wording := _CAUSES.get(measured.cause)) is None:
        return "", ""
    if measured.cause != "neighbours":
        return wording.in_row, wording.style
    first, *others = culprits(measured)
    more = f" +{len(others)}" if others else ""
    return _name(first, room and room - len(more)) + more, wording.style


def _name(named: ContainerReport | Neighbour, room: int | None) -> str:
    """Leave out the namespace, and then the middle of the pod's name, whose end tells replicas apart."""
    path, short = printable(path_of(named)), printable(f"{named.pod}/{named.name}")
    if room is None or len(path) <= room:
        return path
    if len(short) <= room:
        return short
    end = min(len(named.name) + 6, (room - 2) * 2 // 3)
    return f"{short[: room - 2 - end]}..{short[-end:]}"
