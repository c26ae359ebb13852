"""The hardware tree, with repetition folded away."""

from collections.abc import Hashable, Iterator, Sequence

from rich.text import Text

from agent.cli.views import hardware, words
from agent.cli.views.nesting import Branch, nest, telling_levels
from agent.cli.views.page import FAINT, HEADING, Page, Part, line, section, table
from topology.cpuset import CpuSet, mask_of, union
from topology.machine import Level, Machine

TIMES = "×"  # noqa: RUF001


def topology_lines(machine: Machine, page: Page) -> Iterator[Text]:
    yield from page.wrap("", (hardware.summary(machine), HEADING))
    for remark in hardware.special_cpus(machine):
        yield from page.wrap("", remark, hang="  ")
    yield Text()
    yield from _Tree(machine, page).lines()
    yield from section("Distances between NUMA nodes", _distances(machine, page))


class _Tree:
    def __init__(self, machine: Machine, page: Page) -> None:
        self._machine = machine
        self._page = page
        self._root = nest(machine, [Level.MACHINE, *telling_levels(machine)])
        self._attached = hardware.attachments(machine, self._root)

    def lines(self) -> Iterator[Text]:
        return self._draw([self._root], 0, "", "")

    def _draw(self, alike: Sequence[Branch], outer: CpuSet, lead: str, indent: str) -> Iterator[Text]:
        """Draw branches of one shape as one, and all their children beneath it."""
        groups = self._fold([child for branch in alike for child in branch.children])
        extras = self._attached.get(alike[0].cpus, [])
        cpus = union(branch.cpus for branch in alike)
        label = self._label(alike, "" if cpus == outer else words.cpus(cpus))
        yield from self._entry(lead, indent + ("│ " if groups or extras else "  "), *label)
        entries: list[list[Branch] | str] = [*groups, *extras]
        for number, entry in enumerate(entries, start=1):
            fork, stem = ("└─ ", "   ") if number == len(entries) else ("├─ ", "│  ")
            if isinstance(entry, str):
                yield from self._entry(indent + fork, indent + stem + "  ", (entry, "cyan"))
            else:
                yield from self._draw(entry, cpus, indent + fork, indent + stem)

    def _entry(self, lead: str, hang: str, *parts: Part) -> list[Text]:
        return self._page.wrap((lead, FAINT), *parts, hang=(hang, FAINT))

    def _fold(self, branches: list[Branch]) -> list[list[Branch]]:
        groups: dict[Hashable, list[Branch]] = {}
        for branch in branches:
            groups.setdefault(self._shape(branch), []).append(branch)
        return list(groups.values())

    def _shape(self, branch: Branch) -> Hashable:
        """NUMA nodes and whatever has a device are what people look for, so each has a shape of its own."""
        if branch.zone(Level.NUMA) or branch.cpus in self._attached:
            return branch.cpus
        return (
            tuple((zone.level, zone.cpus == branch.cpus) for zone in branch.zones),
            branch.cpus.bit_count(),
            self._core_type(branch),
            tuple(map(self._shape, branch.children)),
        )

    def _core_type(self, branch: Branch) -> str:
        if branch.children or not self._machine.efficiency:
            return ""
        return "efficiency" if branch.cpus & self._machine.efficiency else "performance"

    def _label(self, alike: Sequence[Branch], cpus: str) -> list[Part]:
        first = alike[0]
        facts = [cpus, hardware.memory_of(self._machine, first), self._core_type(first)]
        if len(alike) > 1:
            unit = "thread" if first.zone(Level.CORE) else "CPU"
            facts.insert(0, f"{len(alike)} {TIMES} {words.count(first.cpus.bit_count(), unit)}")
        style = HEADING if first.children else ""
        return [(_names(alike), style), "  ", "  ".join(filter(None, facts))]


def _names(alike: Sequence[Branch]) -> str:
    if len(alike) == 1:
        return alike[0].title
    names = []
    for zones in zip(*(branch.zones for branch in alike), strict=True):
        part = "" if zones[0].cpus == alike[0].cpus else "part of "
        names.append(f"{part}{zones[0].level}/{words.id_list(mask_of(zone.index for zone in zones))}")
    return " = ".join(names)


def _distances(machine: Machine, page: Page) -> list[Text]:
    nodes = machine.nodes
    if len(nodes) < 2 or not all(node.distances for node in nodes.values()):
        return []
    far = {distance for id in nodes for to, distance in nodes[id].distances.items() if to != id}
    if len(far) == 1:
        return [line(f"  {min(far)} between any two, where 10 is local")]
    rows = [[f"numa/{id}", *(str(nodes[id].distances.get(to, "?")) for to in nodes)] for id in nodes]
    lines = table(["", *map(str, nodes)], rows, numbers=range(1, len(nodes) + 1))
    if lines[0].cell_len > page.width:
        return [line(f"  A table of {len(nodes)} nodes is too wide to draw; --json has it.")]
    return lines
