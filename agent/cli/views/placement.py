"""The page of `status` and `plan`: the map, who runs where, and what is amiss."""

import time
from collections.abc import Iterator, Sequence

from rich.text import Text

from agent.cli.views import hardware, words
from agent.cli.views.capacity import capacity_lines
from agent.cli.views.cpumap import map_lines
from agent.cli.views.memory import is_bound, local_mems, memory_words
from agent.cli.views.owners import Occupancy, path_of
from agent.cli.views.page import BAD, FAINT, GOOD, HEADING, WARNING, Page, Part, line, section, table
from agent.engine.outcomes import Notice
from agent.engine.report import ContainerReport, Report, RuleReport
from agent.status.source import AgentState, Status
from topology.cpuset import parse_list
from topology.describe import from_description
from topology.machine import Machine

_FEW_RULES = 12
"""Up to here the rules that are met are listed too."""
_LONGEST_CELL = 24
_APPLYING = {
    "cgroup": "writing cgroups",
    "runtime": "applying through the runtime",
    "observe": "only observing",
    "release": "undoing its pins, and then only observing",
}


def placement_lines(status: Status, page: Page) -> Iterator[Text]:
    machine = from_description(status.machine)
    occupancy = Occupancy(status, machine)
    if status.agent:
        yield from _agent(status.agent, page)
    yield from page.wrap("", (hardware.summary(machine), HEADING))
    yield from page.wrap("", (headline(status), BAD if status.refused else ""))
    yield Text()
    yield from map_lines(machine, occupancy, page)
    yield from section("Exclusive CPUs", _owners(occupancy))
    yield from section("Shared CPUs", _sharers(occupancy, page))
    for title, until in (("Held for a restart", "restart"), ("Held for pods that are starting", "start")):
        held = [[line("  ", f"{path_of(x)}  {x.cpus}".rstrip())] for x in status.held if x.until == until]
        yield from section(title, page.listing(held))
    yield from _rules(status, page)
    yield from section("Warnings", _warnings(status, page))
    yield from section("Refused", _refusals(status, page))
    yield from section("Capacity (available of allocatable)", capacity_lines(status, machine, page))
    recent = status.moves[-page.longest_list :] if page.longest_list else status.moves
    yield from section(
        "Recent moves" if status.agent else "Moves", move_lines(recent, page, bool(status.agent))
    )


def headline(report: Report) -> str:
    parts = [f"{words.count(len(report.containers), 'container')} placed"]
    if report.refused:
        parts.append(f"{len(report.refused)} refused")
    if report.weight_total:
        parts.append(f"rule weight met: {report.weight_met} of {report.weight_total}")
    return ", ".join(parts)


def agent_caveat(agent: AgentState) -> str:
    """Say why the containers may not be where the map shows them."""
    if agent.released:
        return "Released: the agent places nothing until `nearfar release --undo`."
    if not agent.connected:
        return "Not connected to the runtime: new containers are not placed. `nearfar doctor` may say why."
    if not agent.ready:
        return "Not yet synchronized with the runtime."
    if agent.observes:
        return "Only observing: this is what the agent would do."
    return ""


def _agent(agent: AgentState, page: Page) -> Iterator[Text]:
    runtime = f" on {agent.runtime}" if agent.runtime else ""
    reason = f": {agent.apply_reason}" if agent.apply_reason else ""
    yield from page.wrap(
        "", f"nearfar {agent.version}{runtime}, {_APPLYING.get(agent.apply, agent.apply)}{reason}"
    )
    if caveat := agent_caveat(agent):
        yield from page.wrap("", (caveat, WARNING))


def _owners(occupancy: Occupancy) -> list[Text]:
    rows: list[list[Part]] = [
        [
            (f" {owner.mark} ", owner.style),
            _cell(owner.cpus),
            _memory_cell(owner.container, occupancy.machine),
            path_of(owner.container) + _extras(owner.container),
        ]
        for owner in occupancy.owners
    ]
    return table(["", "CPUS", "MEMORY NODES", "CONTAINER"], rows)


def _memory_cell(container: ContainerReport, machine: Machine) -> str:
    nodes = _cell(local_mems(container)) or "preserved"
    if not is_bound(container, machine):
        return nodes
    allowed = _cell(parse_list(container.mems))
    return f"{nodes} (bound)" if allowed == nodes else f"{nodes} (bound to {allowed})"


def _cell(ids: int) -> str:
    """One scattered set must not push every name off the screen. The map and `explain` show it whole."""
    listed = words.id_list(ids)
    if len(listed) <= _LONGEST_CELL:
        return listed
    return f"{listed[: listed.rindex(',', 0, _LONGEST_CELL - 8)]},... ({ids.bit_count()})"


def _extras(container: ContainerReport) -> str:
    extras = [f"holds {container.parked} idle"] if container.parked else []
    if container.cpus != container.exclusive:
        extras.append("shares too")
    if container.lent:
        extras.append("lends")
    if (quiet := container.quiet) and (quiet.asked, quiet.level) != ("none", "none"):
        extras.append(
            f"quiet: {quiet.level}" + (f", not {quiet.asked}" if quiet.asked != quiet.level else "")
        )
    return f" ({', '.join(extras)})" if extras else ""


def where(container: ContainerReport, bound: bool) -> str:
    cpus = words.cpus(parse_list(container.cpus)) if container.cpus else "CPUs left alone"
    return f"{cpus}; {memory_words(container, bound)}"


def _group(container: ContainerReport, roams: bool) -> str:
    homeless = "Anywhere" if roams else "Wherever allowed"
    home = homeless if container.home in ("machine", "") else f"In {container.home}"
    if container.borrowed:
        return f"{home}, also on lent CPUs"
    return {
        "reserved": "On the reserved CPUs",
        "preserved": "Not placed (cpu.preserve)",
        "waiting": f"{home}, waiting for exclusive CPUs",
        "mixed": f"{home}, beside its exclusive CPUs",
    }.get(container.mode, home)


def _sharers(occupancy: Occupancy, page: Page) -> Iterator[Text]:
    groups: dict[tuple[str, str], list[str]] = {}
    for sharer in sorted(
        occupancy.sharers, key=lambda each: (each.home == "machine", len(each.home), each.home)
    ):
        title = _group(sharer, occupancy.roams(sharer))
        place = where(sharer, is_bound(sharer, occupancy.machine))
        groups.setdefault((title, place), []).append(path_of(sharer))
    for (title, place), paths in groups.items():
        yield from page.wrap("  ", f"{title}: ", (place, FAINT), hang="      ")
        yield from page.listing([[line("    ", path)] for path in sorted(paths)], "    ")


def verdict(rule: RuleReport) -> tuple[str, str]:
    if rule.met:
        return "met       ", GOOD
    return ("VIOLATED  ", BAD) if rule.hard else ("unmet     ", WARNING)


def listed_rules(report: Report) -> tuple[str, list[tuple[ContainerReport, RuleReport]]]:
    """Return a title and the rules worth listing, the gravest first."""
    rules = [(container, rule) for container in report.containers for rule in container.rules]
    rules.sort(key=lambda pair: (pair[1].met, not pair[1].hard, -pair[1].weight))
    if len(rules) <= _FEW_RULES:
        return "Rules", rules
    unmet = [pair for pair in rules if not pair[1].met]
    return f"Unmet rules ({len(unmet)} of {len(rules)})", unmet


def _rules(report: Report, page: Page) -> list[Text]:
    title, rules = listed_rules(report)
    entries = [
        page.wrap(line("  ", verdict(rule)), f"{path_of(owner)}: {rule.rule}") for owner, rule in rules
    ]
    return section(title, page.listing(entries))


def _warnings(report: Report, page: Page) -> Iterator[Text]:
    about: dict[str, list[str]] = {}
    for container in report.containers:
        for warning in container.warnings:
            about.setdefault(warning, []).append(path_of(container))
    entries = [page.wrap("  ", (warning, WARNING), hang="    ") for warning in report.warnings]
    return page.listing(entries + _by_message(about, WARNING, page))


def _refusals(report: Report, page: Page) -> Iterator[Text]:
    about: dict[str, list[str]] = {}
    for refusal in report.refused:
        about.setdefault(refusal.reason, []).append(path_of(refusal))
    return page.listing(_by_message(about, BAD, page))


def _by_message(about: dict[str, list[str]], style: str, page: Page) -> list[list[Text]]:
    """Replicas tend to have the same trouble, so say it once."""
    return [
        [*page.listing([[line("  ", (path, style))] for path in paths]), *page.wrap("    ", message)]
        for message, paths in about.items()
    ]


def move_lines(moves: Sequence[Notice], page: Page, timed: bool) -> Iterator[Text]:
    for move in moves:
        clock = time.strftime("%b %d %H:%M:%S  ", time.localtime(move.at)) if timed else ""
        change = (
            f", CPUs {move.before or 'none'} -> {move.after or 'none'}" if move.before != move.after else ""
        )
        yield from page.wrap("  ", (clock, FAINT), f"{path_of(move)} {move.kind}{change}", hang="      ")
        yield from page.wrap("    ", (move.reason + (f" [{move.strategy}]" if move.strategy else ""), FAINT))
