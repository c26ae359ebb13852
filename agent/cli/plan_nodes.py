"""`nearfar plan --nodes`."""

import atexit
import gc
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import click
from msgspec import structs
from rich.text import Text

from agent.cli.configs import chosen_configuration
from agent.cli.errors import unusable_on, warn
from agent.cli.machines import chosen_machine
from agent.cli.names import Name, names_in, resolve
from agent.cli.output import print_json
from agent.cli.views.explanation import explanation_lines
from agent.cli.views.fit import pending_lines
from agent.cli.views.nodes import NodeRow, headline, room_lines
from agent.cli.views.page import HEADING, Page, Screen, line, ruled
from agent.cli.views.placement import placement_lines
from agent.config.load import ConfigError
from agent.config.model import Settings
from agent.dry_run.cluster_plan import ClusterPlan, NodeSpec, plan_cluster
from agent.engine.report import Explanation
from agent.kube.node_placement import summary_of
from agent.manifests.objects import ManifestError
from agent.manifests.templates import survey_manifests
from agent.manifests.to_run import workloads_to_run
from agent.status.source import Status, status_of
from agent.text import quoted, suggestion
from topology.describe import describe
from topology.machine import Machine

MOST_NODES = 1000
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
"""Nearly all that a plan makes lives until its end, so frequent collections would find little."""
_POOL = re.compile(r"(?:(?P<name>[a-z0-9][a-z0-9.-]{0,56})=)?(?P<count>[0-9]{1,9})(?::(?P<machine>.+))?")


class Pool(NamedTuple):
    name: str
    size: int
    machine: str | None


class _Shown(NamedTuple):
    row: NodeRow
    machine: Machine
    status: Status
    explanations: list[Explanation]


def read_pools(given: Sequence[str]) -> list[Pool]:
    pools = []
    for text in given:
        if not (found := _POOL.fullmatch(text)) or not int(found["count"]):
            cause = f"{text!r} is not [POOL=]COUNT[:MACHINE], such as 3 or large=2:2x2x16x2"
            raise click.BadParameter(cause, param_hint="--nodes")
        pools.append(Pool(found["name"] or "node", int(found["count"]), found["machine"]))
    if (total := sum(pool.size for pool in pools)) > MOST_NODES:
        raise click.BadParameter(f"that is {total} nodes; the limit is {MOST_NODES}", param_hint="--nodes")
    return pools


def planned(
    files: Sequence[str],
    pools: Sequence[Pool],
    sysfs: Path | None,
    spec: str | None,
    config: Path | None,
    labels: Mapping[str, str],
) -> ClusterPlan:
    known = dict.fromkeys(pool.name for pool in pools)
    for key in labels:
        if (name := key.rpartition(":")[0]) and name not in known:
            raise click.BadParameter(
                f"no pool {quoted(name)}{suggestion(name, known)}", param_hint="--node-label"
            )
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Python would otherwise free every node's engine, object by object, just before the process ends.
    atexit.register(gc.freeze)
    nodes: list[NodeSpec] = []
    counts = dict.fromkeys(known, 0)
    with unusable_on(ConfigError, ManifestError):
        configuration = chosen_configuration(config, files) if config else None
        for pool in pools:
            machine = chosen_machine(None, pool.machine) if pool.machine else chosen_machine(sysfs, spec)
            for _ in range(pool.size):
                counts[pool.name] += 1
                name = f"{pool.name}-{counts[pool.name]}"
                own = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"} | _labels_of(pool, labels)
                nodes.append(
                    NodeSpec(name, machine, own, configuration.for_node(own) if configuration else Settings())
                )
        result = plan_cluster(workloads_to_run(survey_manifests(files)), nodes)
    for warning in result.warnings:
        warn(warning)
    return result


def _labels_of(pool: Pool, labels: Mapping[str, str]) -> dict[str, str]:
    """A pool's own label wins. No label's key has a colon."""
    parts = [(*key.rpartition(":")[::2], value) for key, value in labels.items()]
    return {key: value for whose in ("", pool.name) for name, key, value in parts if name == whose}


def show(result: ClusterPlan, explain: bool, only: Sequence[str], as_json: bool, everything: bool) -> None:
    everyone = [name for engine in result.engines.values() for name in names_in(engine.report())]
    wanted: list[Name] = [resolve(name, everyone) for name in only]
    nodes = []
    for name, engine in result.engines.items():
        report = engine.report()
        names = wanted or (names_in(report) if explain else [])
        nodes.append(
            _Shown(
                NodeRow(name, summary_of(engine.machine, report)),
                engine.machine,
                status_of(report, describe(engine.machine)),
                [found for each in names if (found := engine.explain(*each))],
            )
        )
    if as_json:
        print_json({"nodes": [_as_json(x, explain or bool(only)) for x in nodes], "pending": result.pending})
        return
    screen = Screen()
    page = screen.page(everything)
    parts = [
        _node_lines(x, page, not only) for x in nodes if (x.explanations if only else names_in(x.status))
    ]
    rows = [x.row for x in nodes]
    ending = [
        *headline(rows, page, len(result.pending)),
        *room_lines(rows, page),
        *pending_lines(result.pending, page),
    ]
    screen.show(ruled(parts if only else [*parts, ending], page))


def _as_json(node: _Shown, explained: bool) -> dict[str, object]:
    explanations = {"explanations": node.explanations} if explained else {}
    return {"node": node.row.node, "summary": node.row.summary, **structs.asdict(node.status), **explanations}


def _node_lines(node: _Shown, page: Page, with_map: bool) -> Iterator[Text]:
    yield line((node.row.node, HEADING))
    parts = [explanation_lines(x, page, node.machine) for x in node.explanations]
    yield from ruled([placement_lines(node.status, page), *parts] if with_map else parts, page)
