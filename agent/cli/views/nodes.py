"""Many nodes on one page: their room, and what is amiss."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from rich.text import Text

from agent.cli.views import words
from agent.cli.views.page import BAD, FAINT, HEADING, WARNING, Page, Part, line, section, table
from agent.engine.forecast.snapshot import Problem
from agent.kube.node_placement import Summary
from agent.text import shortened

_LEGEND = (
    "CPUS: not requested. LARGEST: the most of those in one NUMA node.",
    "CORES, L3, NUMA: those with no exclusive or reserved CPU.",
)


class NodeRow(Struct, frozen=True):
    node: str
    summary: Summary | None
    """None without a readable object."""
    away: str = ""
    """Why the summary cannot be believed; empty if it can."""
    version: str = ""
    cordoned: bool = False
    problems: tuple[Problem, ...] = ()


def nodes_lines(rows: Sequence[NodeRow], page: Page) -> Iterator[Text]:
    known = [(row, row.summary) for row in rows if row.summary and not row.away]
    yield from headline(rows, page)
    yield from room_lines([row for row, _ in known], page)
    troubled = sorted(
        (pair for pair in known if pair[1].refusals or pair[1].unmet_rules or pair[0].problems),
        key=lambda pair: (-len(pair[0].problems), -pair[1].unmet_rules),
    )
    yield from section("Refusals and unmet rules", page.listing([_trouble(*pair, page) for pair in troubled]))
    away: dict[str, list[str]] = {}
    for row in rows:
        if row.away:
            away.setdefault(row.away, []).append(row.node)
    yield from section("Not known", (x for why, names in away.items() for x in nodes_with(why, names, page)))


def headline(rows: Sequence[NodeRow], page: Page, pending: int = 0) -> list[Text]:
    known = [row.summary for row in rows if row.summary and not row.away]
    unknown = f" ({len(rows) - len(known)} not known)" if len(known) < len(rows) else ""
    totals = [
        words.count(len(rows), "node") + unknown,
        f"{words.count(sum(x.containers for x in known), 'container')} placed",
        *_troubles(sum(x.refusals for x in known), sum(x.unmet_rules for x in known)),
        *([f"{words.count(pending, 'pod')} Pending"] if pending else []),
    ]
    return page.wrap("", (", ".join(totals), HEADING))


def room_lines(rows: Sequence[NodeRow], page: Page) -> list[Text]:
    """The name comes last, so that one long name does not break every row."""
    cells: list[list[Part]] = [
        [
            *map(str, (x.free_cpus, x.most_in_one_node, x.free_cores, x.free_caches, x.free_nodes)),
            line(row.node, (" (cordoned)", WARNING) if row.cordoned else ""),
        ]
        for row in rows
        if (x := row.summary)
    ]
    lines = table(["CPUS", "LARGEST", "CORES", "L3", "NUMA", "NODE"], cells, numbers=range(5))
    legend = (text for each in _LEGEND for text in page.wrap("  ", (each, FAINT)))
    return section("Free", [*lines, *legend] if lines else [])


def nodes_with(reason: str, names: Sequence[str], page: Page) -> Iterator[Text]:
    """Say a reason once, and then whose it is."""
    yield from page.wrap("  ", (words.count(len(names), "node"), WARNING), f": {reason}", hang="      ")
    shown = names[: page.longest_list]
    more = f"and {len(names) - len(shown)} more; --all lists them" if len(names) > len(shown) else ""
    yield from page.wrap("    ", (" ".join([*shown, more]).rstrip(), FAINT))


def away_lines(away: str, page: Page) -> list[Text]:
    return page.wrap("", (f"This may be out of date: {away}.", WARNING)) if away else []


def _troubles(refusals: int, unmet: int) -> list[str]:
    return [words.count(n, noun) for n, noun in ((refusals, "refusal"), (unmet, "unmet rule")) if n]


def _trouble(row: NodeRow, summary: Summary, page: Page) -> list[Text]:
    counts = ", ".join(_troubles(summary.refusals, summary.unmet_rules))
    counts = counts or words.count(len(row.problems), "problem")
    about: dict[str, list[Problem]] = {}
    for problem in row.problems:
        about.setdefault(problem.reason, []).append(problem)
    entries = [
        [
            *page.listing(
                [[_problem_line(x)] for x in alike],
                "    ",
            ),
            *page.wrap("      ", reason),
        ]
        for reason, alike in about.items()
    ]
    return [*page.wrap("  ", f"{row.node}: {counts}", hang="      "), *page.listing(entries, "    ")]


def _problem_line(problem: Problem) -> Text:
    """A newer agent may report a kind that this version does not know."""
    style = BAD if problem.kind in ("refused", "violated") else WARNING
    path = f"{problem.namespace}/{problem.pod}/{problem.container}"
    return line("    ", (f"{shortened(problem.kind)}  ", style), path)
