"""`nearfar plan`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click
from msgspec import structs
from rich.text import Text

from agent.cli import options
from agent.cli.configs import chosen_configuration, node_label_option
from agent.cli.errors import FOUND, unusable_on, warn
from agent.cli.machines import chosen_machine, machine_option, sysfs_option
from agent.cli.names import names_in, resolve
from agent.cli.output import STDOUT, check_outputs, print_json, save_picture
from agent.cli.pictures.pages import placement_picture
from agent.cli.views.explanation import explanation_lines
from agent.cli.views.page import Page, Screen, ruled
from agent.cli.views.placement import placement_lines
from agent.config.load import ConfigError
from agent.config.model import Settings
from agent.dry_run.planning import plan
from agent.dry_run.policies import misfits
from agent.engine.engine import Engine
from agent.engine.report import Explanation
from agent.extensions import load_extensions
from agent.manifests.objects import ManifestError
from agent.manifests.read import read_manifests
from agent.status.source import Status, status_of
from topology.describe import describe
from topology.machine import Machine


@click.command("plan")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@sysfs_option
@machine_option
@click.option(
    "--nodes",
    "pools",
    multiple=True,
    metavar="[POOL=]COUNT[:MACHINE]",
    help="Schedule the pods over this many nodes. Repeat it for other machines.",
)
@click.option("--config", type=click.Path(path_type=Path, readable=False), help="The agent's configuration.")
@node_label_option("With --nodes, POOL:KEY=VALUE labels one pool.")
@click.option("--explain", is_flag=True, help="Also say why each container runs where it does.")
@click.option(
    "--explain-only",
    multiple=True,
    metavar="NS/POD/CONTAINER",
    help="Explain just this one. May be repeated.",
)
@options.as_json
@options.svg
@options.everything
@click.pass_context
def command(
    ctx: click.Context,
    files: tuple[str, ...],
    sysfs: Path | None,
    spec: str | None,
    pools: tuple[str, ...],
    config: Path | None,
    node_labels: dict[str, str],
    explain: bool,
    explain_only: tuple[str, ...],
    as_json: bool,
    svg: Path | None,
    everything: bool,
) -> None:
    """Show where the pods of these manifests would run. No cluster is needed, and nothing is changed.

    The pods arrive in order, and then the rebalancer settles. FILE may be a folder, or - for standard input.
    The machine is this one unless an option says otherwise. Exit status 1 means that something was refused.
    """
    check_outputs(as_json, svg)
    if pools:
        # The scheduler's code takes a while to load, and a plan for one node needs none of it.
        from agent.cli import plan_nodes

        if svg:
            raise click.UsageError("Give --nodes or --svg, not both.")
        result = plan_nodes.planned(files, plan_nodes.read_pools(pools), sysfs, spec, config, node_labels)
        plan_nodes.show(result, explain, explain_only, as_json, everything)
        ctx.exit(FOUND if result.pending or any(x.report().refused for x in result.engines.values()) else 0)
    machine = chosen_machine(sysfs, spec)
    engine = _planned(files, machine, config, node_labels)
    status = status_of(engine.report(), describe(machine))
    explanations = _explanations(engine, status, explain_only) if explain or explain_only else None
    if svg:
        save_picture(placement_picture(status), svg)
    if as_json:
        print_json(
            status if explanations is None else structs.asdict(status) | {"explanations": explanations}
        )
    elif svg != STDOUT:
        screen = Screen()
        page = screen.page(everything)
        screen.show(_lines(None if explain_only else status, explanations or [], page, machine))
    if status.refused:
        ctx.exit(FOUND)


def _planned(files: Sequence[str], machine: Machine, config: Path | None, labels: dict[str, str]) -> Engine:
    with unusable_on(ConfigError, ManifestError):
        settings = chosen_configuration(config, files).for_node(labels) if config else Settings()
        extensions = load_extensions(settings)
        manifests = read_manifests(files, machine, settings)
    for warning in (*(misfit.message for misfit in misfits(settings, machine)), *manifests.warnings):
        warn(warning)
    return plan(manifests, machine, settings, extensions)


def _explanations(engine: Engine, status: Status, only: Sequence[str]) -> list[Explanation]:
    known = names_in(status)
    names = [resolve(wanted, known) for wanted in only] or known
    return [explanation for name in names if (explanation := engine.explain(*name))]


def _lines(
    status: Status | None, explanations: Sequence[Explanation], page: Page, machine: Machine
) -> Iterator[Text]:
    parts = [explanation_lines(explanation, page, machine) for explanation in explanations]
    return ruled([placement_lines(status, page), *parts] if status else parts, page)
