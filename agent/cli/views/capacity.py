"""What each zone has left, and what of that is stranded."""

from collections.abc import Iterator

from rich.text import Text

from agent.cli.views import words
from agent.cli.views.page import WARNING, Page, Part, table
from agent.engine.report import Report, ZoneReport
from topology.cpuset import format_list, parse_list
from topology.machine import Level, Machine


def capacity_lines(report: Report, machine: Machine, page: Page) -> Iterator[Text]:
    heads = ["ZONE", "CPUS", "MEMORY", "CONTAINERS", "STRANDED"]
    yield from table(heads, map(_row, _telling(report, machine)), numbers=(1, 2, 3))
    yield from _labels(report, page)


def _telling(report: Report, machine: Machine) -> Iterator[ZoneReport]:
    """Leave out the sockets and caches that are single cores, or the same CPUs as another row."""
    always = [zone for zone in report.zones if zone.name.startswith((Level.MACHINE, Level.NUMA))]
    seen = {zone.cpus for zone in always} | {format_list(core.cpus) for core in machine.zones[Level.CORE]}
    for zone in report.zones:
        if zone in always or zone.cpus not in seen:
            seen.add(zone.cpus)
            yield zone


def _row(zone: ZoneReport) -> list[Part]:
    stranded = [f"{words.format_cpu(zone.cpu.stranded)} CPU"] if zone.cpu.stranded else []
    if zone.memory and zone.memory.stranded:
        stranded.append(words.size(zone.memory.stranded))
    return [
        zone.name,
        f"{words.format_cpu(zone.cpu.available)} of {words.format_cpu(zone.cpu.allocatable)}",
        words.size_of(zone.memory.available, zone.memory.allocatable) if zone.memory else "",
        str(zone.containers),
        (", ".join(stranded), WARNING) if stranded else "-",
    ]


def _labels(report: Report, page: Page) -> Iterator[Text]:
    """Name each label and taint once, with the widest zones that carry it."""
    carriers: dict[str, list[str]] = {}
    covered: dict[str, int] = {}
    for zone in sorted(report.zones, key=lambda zone: -parse_list(zone.cpus).bit_count()):
        labels = [f"label {key}={value}" for key, value in zone.labels.items()]
        for mark in labels + [f"taint {taint}" for taint in zone.taints]:
            if parse_list(zone.cpus) & ~covered.get(mark, 0):
                covered[mark] = covered.get(mark, 0) | parse_list(zone.cpus)
                carriers.setdefault(mark, []).append(zone.name)
    for mark, zones in carriers.items():
        yield from page.wrap("  ", f"{mark} on {', '.join(zones)}", hang="    ")
