"""Why one container runs where it does."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from agent.cli.views import words
from agent.cli.views.experience import experience
from agent.cli.views.memory import is_bound, local_mems
from agent.cli.views.owners import path_of
from agent.cli.views.page import BAD, FAINT, GOOD, HEADING, WARNING, Page, Part, line, section
from agent.cli.views.placement import verdict, where
from agent.engine.report import CandidateReport, ContainerReport, Explanation, QuietReport, RuleReport
from topology.cpuset import parse_list
from topology.machine import Machine


def explanation_lines(explanation: Explanation, page: Page, machine: Machine | None = None) -> Iterator[Text]:
    """Only the machine tells whether the container's memory is bound."""
    placed = explanation.container
    name = (path_of(explanation), HEADING)
    runs, refused = ("runs", "was refused") if explanation.applied else ("would run", "would be refused")
    if placed:
        bound = machine is not None and is_bound(placed, machine)
        yield from page.wrap("", name, f" {runs} on {where(placed, bound)}", hang="    ")
    else:
        yield line(name, " ", (refused, BAD))
    if not explanation.applied:
        yield from page.wrap("  ", ("The agent is not placing containers, so this is not applied.", WARNING))
    yield from page.wrap("  ", explanation.reason)
    yield from page.wrap("  ", (", ".join(_facts(placed, explanation.profile)), FAINT))
    yield from section("Candidates, as they stood at the decision", _candidates(explanation.candidates, page))
    yield from section(
        "Rules", (text for rule in explanation.rules for text in _rule(rule, bool(placed), page))
    )
    yield from section("Quiet CPUs", _quiet(placed.quiet if placed else None, page))
    warnings = placed.warnings if placed else ()
    yield from section(
        "Warnings", (text for each in warnings for text in page.wrap("  ", (each, WARNING), hang="    "))
    )
    if placed and (measured := placed.measured):
        yield from section(
            "Measured", page.wrap("  ", (experience(measured), WARNING if measured.cause else ""))
        )


def _facts(placed: ContainerReport | None, profile: str) -> Iterator[str]:
    if placed:
        yield f"mode {placed.mode}"
        if placed.exclusive and placed.exclusive != placed.cpus:
            yield f"exclusive CPUs {placed.exclusive}"
        if placed.parked:
            yield f"holds {placed.parked} idle"
        if placed.lent:
            yield f"lends {placed.lent} to BestEffort containers"
        if placed.borrowed:
            yield f"borrows {placed.borrowed}"
        if placed.home:
            yield f"home {placed.home}"
        if (allowed := parse_list(placed.mems)) != local_mems(placed):
            yield f"may use {words.memory_nodes(allowed)}"
        yield placed.qos
        yield f"CPU request {words.format_cpu(placed.cpu_request)}"
        if placed.priority is not None:
            yield f"priority {placed.priority}"
        for name in dict.fromkeys(placed.policies.values()):
            fields = (field for field, policy in placed.policies.items() if policy == name)
            yield f"policy {name} ({', '.join(fields)})"
    yield f"profile {profile}"


def _quiet(quiet: QuietReport | None, page: Page) -> Iterator[Text]:
    if quiet:
        yield from page.wrap(
            "  ", f"level {quiet.level}, asked for {quiet.asked}. These can still run there:"
        )
        for each in quiet.remaining:
            yield from page.wrap("    ", each, hang="      ")


def _candidates(candidates: Sequence[CandidateReport], page: Page) -> Iterator[Text]:
    scored = [candidate for candidate in candidates if candidate.refusal is None]
    yield from _scores(scored, page)
    refused: dict[str, list[str]] = {}
    for candidate in candidates:
        if candidate.refusal is not None:
            refused.setdefault(candidate.refusal, []).append(candidate.zone)
    for refusal, zones in refused.items():
        yield from page.wrap("  ", ", ".join(zones), " ", ("refused", BAD), f": {refusal}", hang="    ")


def _scores(scored: Sequence[CandidateReport], page: Page) -> Iterator[Text]:
    """A line for each group of equal zones, with what sets it apart, in the order of comparison."""
    names = list(dict.fromkeys(name for candidate in scored for name in candidate.scores))
    telling = [name for name in names if len({_meaning(each, name) for each in scored}) > 1]
    groups: dict[tuple[bool, str], list[str]] = {}
    for each in scored:
        groups.setdefault((each.chosen, ", ".join(_meaning(each, name) for name in telling)), []).append(
            each.zone
        )
    for (chosen, listed), zones in groups.items():
        lead: Part = (f"{zones[0]} (chosen)", GOOD) if chosen else ", ".join(zones)
        yield from page.wrap("  ", lead, f": {listed}" if listed else "", hang="    ")
    # A score of 0 for every zone is one that the container has no use for.
    if alike := [name for name in names if name not in telling and scored[0].scores.get(name)]:
        listed = ", ".join(_meaning(scored[0], name) for name in alike)
        yield from page.wrap("  ", (f"{'Each' if len(scored) > 1 else 'It'}: {listed}", FAINT), hang="    ")


def _meaning(candidate: CandidateReport, name: str) -> str:
    """An older agent sends only the number."""
    return candidate.meanings.get(name) or f"{name}={words.decimal(candidate.scores.get(name, 0))}"


def _rule(rule: RuleReport, placed: bool, page: Page) -> Iterator[Text]:
    # A refused container runs nowhere, so it violates nothing.
    lead = line("  ", verdict(rule) if placed else "")
    yield from page.wrap(lead, rule.rule)
    indent = " " * max(lead.cell_len, 4)
    yield from page.wrap(indent, (f"from {rule.source}", FAINT))
    if rule.distance:
        yield from page.wrap(indent, f"distance: {rule.distance}")
    for label, paths in (("matches", rule.matched), ("not met with", rule.unmet_with)):
        if paths:
            yield from page.wrap(indent, f"{label} {', '.join(paths)}")
