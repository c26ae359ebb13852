"""Whose each CPU is, and the mark that stands for that on a map."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import product
from string import ascii_letters, ascii_uppercase
from typing import NamedTuple

from agent.cli.views.nesting import Branch
from agent.engine.outcomes import Notice
from agent.engine.report import ContainerReport, Explanation, HeldReport, Neighbour, RefusalReport, Report
from topology.cpuset import CpuSet, lowest, members, parse_list
from topology.machine import Machine

_COLOURS = (75, 114, 215, 176, 80, 222, 210, 147, 150, 218)
"""Pale entries of the 256-colour palette, on which black is legible."""


class Use(Enum):
    """What a CPU is used for: its mark, and its meaning."""

    EXCLUSIVE = "A", "exclusive"
    PARKED = "-", "held idle"
    RESERVED = "#", "reserved"
    ISOLATED = "_", "isolated"
    SHARED = "·", "shared"

    def __init__(self, mark: str, meaning: str) -> None:
        self.mark = mark
        self.meaning = meaning


class Owner(NamedTuple):
    number: int
    mark: str
    cpus: CpuSet
    container: ContainerReport

    @property
    def style(self) -> str:
        return f"color(16) on color({_COLOURS[self.number % len(_COLOURS)]})"


class Tenancy(NamedTuple):
    use: Use
    owner: Owner | None = None

    @property
    def mark(self) -> str:
        return self.owner.mark if self.owner and self.use is Use.EXCLUSIVE else self.use.mark


def path_of(named: ContainerReport | RefusalReport | HeldReport | Explanation | Notice | Neighbour) -> str:
    return f"{named.namespace}/{named.pod}/{named.name}"


def _marks(needed: int) -> Iterator[str]:
    """Single letters while they last; beyond that every mark is longer, so that none is part of another."""
    if needed <= len(ascii_letters):
        return iter(ascii_uppercase + ascii_letters[:26])
    length = 2
    while 26**length < needed:
        length += 1
    return ("".join(letters).capitalize() for letters in product(ascii_uppercase, repeat=length))


class Occupancy:
    """A report, arranged for drawing on a machine."""

    def __init__(self, report: Report, machine: Machine) -> None:
        holders = [(parse_list(each.exclusive), each) for each in report.containers if each.exclusive]
        holders.sort(key=lambda holder: lowest(holder[0]))
        marks = _marks(len(holders))
        self.owners = [Owner(number, next(marks), *holder) for number, holder in enumerate(holders)]
        self.sharers = [
            each for each in report.containers if not each.exclusive or each.cpus != each.exclusive
        ]
        self._shared = report.shared
        self.tenancies = _tenancies(report, machine, self.owners)
        self.mark_width = len(self.owners[0].mark) if self.owners else 1
        self._zones = {zone.name: zone.cpus for zones in machine.zones.values() for zone in zones}
        self._names = Counter(each.name for each in report.containers)
        self._pods = Counter((each.pod, each.name) for each in report.containers)

    def styled_mark(self, cpu: int) -> tuple[str, str]:
        """A CPU's mark, as wide as any other, and its style."""
        tenancy = self.tenancies[cpu]
        return tenancy.mark * (
            self.mark_width // len(tenancy.mark)
        ), tenancy.owner.style if tenancy.owner else ""

    def uses(self) -> list[Use]:
        present = {tenancy.use for tenancy in self.tenancies.values()}
        return [use for use in Use if use in present]

    def short_name(self, container: ContainerReport) -> str:
        """As little of its path as tells it from the others."""
        if self._names[container.name] == 1:
            return container.name
        if self._pods[container.pod, container.name] == 1:
            return f"{container.pod}/{container.name}"
        return path_of(container)

    def roams(self, sharer: ContainerReport) -> bool:
        """Having no home zone is not enough: a taint or a rule may keep it off some shared CPUs."""
        return not parse_list(self._shared) & ~parse_list(sharer.cpus)

    def owners_on(self, cpus: CpuSet) -> Sequence[Owner]:
        return [owner for owner in self.owners if owner.cpus & cpus]

    def sharers_by_cpus(self) -> dict[CpuSet, list[ContainerReport]]:
        """Return the containers by the CPUs that they share. A mixed one is among them."""
        found: dict[CpuSet, list[ContainerReport]] = {}
        for sharer in self.sharers:
            found.setdefault(parse_list(sharer.cpus) & ~parse_list(sharer.exclusive), []).append(sharer)
        return found

    def sharers_by_branch(self, root: Branch) -> dict[CpuSet, list[ContainerReport]]:
        """Return those with no exclusive CPU, by the CPUs of the smallest branch around their home."""
        found: dict[CpuSet, list[ContainerReport]] = {}
        for sharer in self.sharers:
            if not sharer.exclusive:
                found.setdefault(root.around(self._zones.get(sharer.home, 0)).cpus, []).append(sharer)
        return found


def _tenancies(report: Report, machine: Machine, owners: list[Owner]) -> dict[int, Tenancy]:
    layers = [
        (machine.cpus, Tenancy(Use.SHARED)),
        (parse_list(report.isolated), Tenancy(Use.ISOLATED)),
        (parse_list(report.reserved), Tenancy(Use.RESERVED)),
        *((parse_list(owner.container.parked), Tenancy(Use.PARKED, owner)) for owner in owners),
        *((owner.cpus, Tenancy(Use.EXCLUSIVE, owner)) for owner in owners),
    ]
    return {cpu: tenancy for cpus, tenancy in layers for cpu in members(cpus & machine.cpus)}
