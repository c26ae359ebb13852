"""Whole pictures: a heading, the machine, and what there is to say about it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from agent.cli.pictures.canvas import GREY, Canvas, Paint
from agent.cli.pictures.machine import Cell, Floor, Note, draw_notes
from agent.cli.views import hardware, words
from agent.cli.views.cpumap import MAP_LEVELS
from agent.cli.views.memory import is_bound, memory_words
from agent.cli.views.nesting import Branch, floor_plan, telling_levels
from agent.cli.views.owners import Occupancy, Tenancy, Use, path_of
from agent.cli.views.placement import agent_caveat, headline, listed_rules, verdict
from agent.engine.report import ContainerReport
from agent.status.source import Status
from topology.describe import from_description
from topology.machine import Device, Machine
from topology.pci import is_screen

_WIDTH, _MARGIN = 920, 24
_INNER = _WIDTH - 2 * _MARGIN
_LONGEST_LIST = 20
_SHARERS_NAMED = 6
_DEVICES_NAMED = 8
_DEVICE_MARKS = {"gpu": "GPU", "accelerator": "accel", "network": "NIC", "storage": "disk"}
_DEVICE = Paint("#ffffff", "#3e4c59")
_OWNER_PAINTS = (
    Paint("#8ec5ff", "#3b82d6"),
    Paint("#9be3a8", "#3a9d55"),
    Paint("#ffc285", "#d9822b"),
    Paint("#dcb3f5", "#9a56c7"),
    Paint("#8fe3df", "#2a9d98"),
    Paint("#fbe58a", "#bf9f1f"),
    Paint("#ffaaa5", "#d1544d"),
    Paint("#b9bdfb", "#6a70d6"),
    Paint("#cfe69a", "#829f35"),
    Paint("#fbbbdc", "#c95c94"),
)
_FREE = Paint("#f5f7fa", "#c5ced8")
_PAINTS = {
    Use.SHARED: _FREE,
    Use.RESERVED: Paint("#cbd2d9", "#8793a0"),
    Use.ISOLATED: Paint("#fdf3dc", "#c9b178"),
}
_GOOD, _DOUBTFUL, _BAD = Paint("#d5f2dc", "#3a9d55"), Paint("#fdf0c4", "#bf9f1f"), Paint("#ffd6d3", "#d1544d")


class _Poster:
    def __init__(self, title: str, *subtitles: str) -> None:
        self.canvas = Canvas()
        self._title = title
        # Its own background keeps it legible on a dark page.
        self._sheet = self.canvas.rect(0.5, 0.5, _WIDTH - 1, 0, Paint("#ffffff", "#dde3ea"), radius=10)
        self.canvas.text(_MARGIN, _MARGIN + 14, title, 18, bold=True)
        self._y = _MARGIN + 24.0
        self.add_notes([Note(subtitle, colour=GREY) for subtitle in subtitles if subtitle])
        self._y += 8

    def add_floor(self, floor: Floor, root: Branch) -> None:
        self._y += floor.draw(root, _MARGIN, self._y, _INNER) + 2

    def add_notes(self, notes: Sequence[Note]) -> None:
        self._y += draw_notes(self.canvas, notes, _MARGIN, self._y, _INNER)

    def add_list(self, title: str, notes: Sequence[Note]) -> None:
        if not notes:
            return
        self.canvas.text(_MARGIN, self._y + 24, title, 14, bold=True)
        self._y += 34
        for note in notes[:_LONGEST_LIST]:
            self.add_notes([note])
        if len(notes) > _LONGEST_LIST:
            self.add_notes([Note(f"and {len(notes) - _LONGEST_LIST} more", colour=GREY)])

    def finish(self) -> str:
        height = self._y + _MARGIN - 6
        self.canvas.set_height(self._sheet, height - 1)
        return self.canvas.finish(_WIDTH, height, self._title)


def topology_picture(machine: Machine) -> str:
    root = floor_plan(machine, telling_levels(machine))
    attached = hardware.attachments(machine, root)
    kinds = [
        (machine.isolated, Note("isolated", Cell(_PAINTS[Use.ISOLATED], Use.ISOLATED.mark, ": isolated"))),
        (machine.efficiency, Note("efficiency core", Cell(_GOOD, "E", ": efficiency core"))),
    ]

    def cell_of(cpu: int) -> Cell:
        return next((note.cell for cpus, note in kinds if cpus >> cpu & 1 and note.cell), Cell(_FREE))

    def notes_of(branch: Branch) -> list[Note]:
        return [
            Note(text.replace("  ", ": ", 1).replace("  ", " at ")) for text in attached.get(branch.cpus, [])
        ]

    poster = _Poster(hardware.summary(machine), *hardware.special_cpus(machine))
    poster.add_floor(Floor(poster.canvas, machine, cell_of, notes_of), root)
    poster.add_notes([note for cpus, note in kinds if cpus])
    return poster.finish()


def placement_picture(status: Status) -> str:
    machine = from_description(status.machine)
    occupancy = Occupancy(status, machine)
    root = floor_plan(machine, MAP_LEVELS)
    sharers = occupancy.sharers_by_cpus()
    devices = hardware.devices_by_branch(machine, root)
    shared_notes: dict[int, list[Note]] = defaultdict(list)
    for cpus in sorted(sharers, key=lambda cpus: (cpus.bit_count(), cpus)):
        anywhere = all(map(occupancy.roams, sharers[cpus]))
        where = f"anywhere, {words.cpus(cpus)}" if anywhere else words.cpus(cpus) if cpus else "its own CPUs"
        notes = _sharer_notes(occupancy, sharers[cpus], where)
        shared_notes[(root if anywhere else root.around(cpus)).cpus].extend(notes)

    def notes_of(branch: Branch) -> Iterator[Note]:
        for owner in occupancy.owners_on(branch.loose):
            name, binding = occupancy.short_name(owner.container), _binding(owner.container, machine)
            yield Note(f"{name} ({binding})" if binding else name, _cell(Tenancy(Use.EXCLUSIVE, owner)))
        yield from shared_notes[branch.cpus]
        yield from _device_notes(devices.get(branch.cpus, []))

    def cell_of(cpu: int) -> Cell:
        cell = _cell(occupancy.tenancies[cpu])
        here = [each for cpus, group in sharers.items() if cpus >> cpu & 1 for each in group]
        return cell._replace(tip=f"{cell.tip}, {_names(occupancy, here)}") if here else cell

    poster = _Poster(
        headline(status), hardware.summary(machine), agent_caveat(status.agent) if status.agent else ""
    )
    poster.add_floor(Floor(poster.canvas, machine, cell_of, lambda at: [*notes_of(at)]), root)
    poster.add_notes(
        [Note(use.meaning, _cell(Tenancy(use)), GREY) for use in occupancy.uses() if use is not Use.EXCLUSIVE]
    )
    _add_findings(poster, status)
    return poster.finish()


def _binding(container: ContainerReport, machine: Machine) -> str:
    return memory_words(container, bound=True) if is_bound(container, machine) else ""


def _sharer_notes(occupancy: Occupancy, sharers: Sequence[ContainerReport], where: str) -> Iterator[Note]:
    groups = defaultdict(list)
    for sharer in sharers:
        groups[_binding(sharer, occupancy.machine)].append(sharer)
    for binding, group in groups.items():
        facts = f"{where}; {binding}" if binding else where
        yield Note(f"{_names(occupancy, group)} (shared, {facts})", Cell(_FREE))


def _names(occupancy: Occupancy, containers: Sequence[ContainerReport]) -> str:
    if len(containers) > _SHARERS_NAMED:
        return words.count(len(containers), "container")
    return ", ".join(map(occupancy.short_name, containers))


def _device_notes(devices: Sequence[Device]) -> Iterator[Note]:
    """Yield a note for each kind of device that a container may want to be near."""
    for kind, mark in _DEVICE_MARKS.items():
        of_kind = (device for device in devices if device.kind == kind and not is_screen(device))
        names = [
            device.names[0].removeprefix("/dev/") if device.names else device.address for device in of_kind
        ]
        if len(names) > _DEVICES_NAMED:
            names[_DEVICES_NAMED - 1 :] = [f"and {len(names) - _DEVICES_NAMED + 1} more"]
        if names:
            yield Note(", ".join(names), Cell(_DEVICE, mark))


def _cell(tenancy: Tenancy) -> Cell:
    mark = "" if tenancy.use is Use.SHARED else tenancy.mark
    if not tenancy.owner:
        return Cell(_PAINTS.get(tenancy.use, _FREE), mark, f": {tenancy.use.meaning}")
    paint = _OWNER_PAINTS[tenancy.owner.number % len(_OWNER_PAINTS)]
    return Cell(paint, mark, f": {tenancy.use.meaning}, {path_of(tenancy.owner.container)}")


def _add_findings(poster: _Poster, status: Status) -> None:
    title, rules = listed_rules(status)
    poster.add_list(
        title,
        [
            Note(
                f"{path_of(owner)}: {rule.rule}",
                Cell(_GOOD if rule.met else _BAD if rule.hard else _DOUBTFUL, verdict(rule)[0].strip()),
            )
            for owner, rule in rules
        ],
    )
    warnings = [f"{path_of(each)}: {warning}" for each in status.containers for warning in each.warnings]
    poster.add_list("Warnings", [Note(text, Cell(_DOUBTFUL, "!")) for text in (*status.warnings, *warnings)])
    poster.add_list(
        "Refused", [Note(f"{path_of(each)}: {each.reason}", Cell(_BAD, "!")) for each in status.refused]
    )
