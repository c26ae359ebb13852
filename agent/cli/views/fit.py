"""Which nodes would take a workload, and why not the others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.text import Text

from agent.cli.views import words
from agent.cli.views.nodes import nodes_with
from agent.cli.views.page import BAD, GOOD, HEADING, WARNING, Page, Part, line, section, table
from agent.dry_run.cluster_plan import PendingPod
from agent.dry_run.fit import NodeFit, WorkloadFit
from agent.dry_run.scheduler import Objection
from agent.text import listed, shortened

_LONGEST_ZONES = 24


def fit_lines(result: WorkloadFit, page: Page) -> Iterator[Text]:
    title = (f"{result.kind} {result.namespace}/{result.name}", HEADING)
    yield from page.wrap("", title, ": ", _verdict(result), hang="    ")
    if result.unchecked:
        yield from page.wrap("  ", (f"Not checked: the pod has {listed(result.unchecked, 'and')}.", WARNING))
    asked = len(result.nodes) + sum(len(x.nodes) for x in result.others)
    yield from section(
        f"{len(result.nodes)} of {words.count(asked, 'node')} would take it, best first",
        _takers(result, page),
    )
    yield from section("Would not take it", objection_lines(result.others, page))
    yield from section("Why no more would fit", objection_lines(result.rest, page))


def pending_lines(pending: Sequence[PendingPod], page: Page) -> list[Text]:
    """Replicas tend to have the same reasons, so say those once."""
    alike: dict[tuple[Objection, ...], list[list[Text]]] = {}
    for x in pending:
        alike.setdefault(x.reasons, []).append([line("  ", (f"{x.namespace}/{x.pod}", BAD))])
    narrow = replace(page, width=page.width - 2)
    entries = [
        [*page.listing(pods), *(line("  ", text) for text in objection_lines(reasons, narrow))]
        for reasons, pods in alike.items()
    ]
    return section("Pending", page.listing(entries))


def objection_lines(objections: Sequence[Objection], page: Page) -> Iterator[Text]:
    return page.listing([list(nodes_with(x.reason, x.nodes, page)) for x in objections])


def _verdict(result: WorkloadFit) -> Part:
    if not result.fitting:
        return "no node would take it", BAD
    if result.replicas == 1:
        return "it would fit", GOOD
    if result.fitting == result.replicas:
        return f"all {result.replicas} replicas would fit", GOOD
    return f"{result.fitting} of {result.replicas} replicas would fit", WARNING


def _takers(result: WorkloadFit, page: Page) -> Iterator[Text]:
    if not result.nodes:
        return
    rows = [[str(x.score), str(x.replicas or "-"), _zones(x), x.node] for x in result.nodes]
    head, *lines = table(["SCORE", "PODS", "WHERE", "NODE"], rows, numbers=(0, 1))
    yield head
    yield from page.listing([[text, *_caveat(x, page)] for text, x in zip(lines, result.nodes, strict=True)])


def _zones(node: NodeFit) -> str:
    """Leave out the containers that may run anywhere, since they do not show where the pod is."""
    zones = [zone for zone in dict.fromkeys(node.zones.values()) if zone != "machine"]
    return shortened(", ".join(zones), _LONGEST_ZONES) or ("anywhere" if node.zones else "not known")


def _caveat(node: NodeFit, page: Page) -> list[Text]:
    caveats = {
        "it would wait on shared CPUs": node.waits,
        f"{words.percent(node.rules_met)} of the rule weight met": node.rules_met < 1,
        f"{words.count(node.moved, 'container')} would move": node.moved,
        f"{words.count(node.demoted, 'container')} would lose exclusive CPUs": node.demoted,
    }
    said = ", ".join(text for text, holds in caveats.items() if holds)
    return page.wrap(" " * 17, (said, WARNING)) if said else []
