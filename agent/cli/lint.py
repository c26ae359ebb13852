"""nearfar lint"""

from functools import partial
from pathlib import Path

import click

from agent.cli import options
from agent.cli.configs import chosen_configuration, node_label_option
from agent.cli.errors import FOUND, UnusableInput, unusable_on, warn
from agent.cli.machines import chosen_machine, machine_option
from agent.cli.output import print_json
from agent.config.load import ConfigError, Configuration
from agent.documents.files import collector_paused
from agent.dry_run.policies import misfits
from agent.extensions import load_extensions
from agent.manifests.lint import Problem, lint
from agent.manifests.templates import Survey, survey_manifests
from agent.text import printable
from topology.machine import Machine


@click.command("lint")
@click.argument("files", nargs=-1, metavar="FILE...")
@click.option(
    "--config",
    type=click.Path(path_type=Path, readable=False),
    help="Check this configuration too, and the rules' CPU labels and profiles against it.",
)
@machine_option
@node_label_option("It needs --machine.")
@options.as_json
@click.pass_context
@collector_paused()
def command(
    ctx: click.Context,
    files: tuple[str, ...],
    config: Path | None,
    spec: str | None,
    node_labels: dict[str, str],
    as_json: bool,
) -> None:
    """Check the annotations in manifests, and nearfar's own ConfigMap.

    FILE is a YAML or JSON file, a folder of them, or - for standard input. The exit status is 1 if
    anything is found. An error refuses a container on every machine. A file that cannot be read makes
    the status 2, and the others are still checked. With --machine, a policy that this machine cannot
    serve is an error too.
    """
    if not files and config is None:
        raise click.UsageError("Name a manifest, a folder, - for standard input, or --config.")
    if node_labels and spec is None:
        raise click.UsageError("--node-label needs --machine.")
    on_machine = partial(_misfits, None if spec is None else chosen_machine(None, spec), node_labels)
    with unusable_on(ConfigError):
        configuration = _checked(chosen_configuration(config, files)) if config else None
        problems = _problems_of(configuration, on_machine(configuration)) if configuration else []
    survey = survey_manifests(files) if files else Survey()
    problems += lint(survey, configuration.variants if configuration else None, on_machine)
    for remark in survey.skipped:
        warn(str(remark))
    checked = sum(bool(each.container_names or each.annotations) for each in survey.templates)
    errors = list(map(str, survey.errors))
    if checked or problems or not errors:
        _report(problems, checked if files else None, len(survey.config_maps), errors, as_json)
    if errors:
        raise UnusableInput("\n".join(errors))
    ctx.exit(FOUND if problems else 0)


def _problems_of(configuration: Configuration, errors: list[tuple[int, str]]) -> list[Problem]:
    return [
        *(Problem(configuration.name, line, "error", x) for line, x in errors),
        *(Problem(configuration.name, line, "warning", x) for line, x in configuration.warnings),
    ]


def _report(
    problems: list[Problem], checked: int | None, config_maps: int, unreadable: list[str], as_json: bool
) -> None:
    if as_json:
        print_json({"findings": problems, "checked": checked or 0, "unreadable": unreadable})
        return
    for problem in problems:
        click.echo(printable(f"{problem.file}:{problem.line}: {problem.severity}: {problem.message}"))
    if checked is not None:
        summary = _summary(problems, checked, config_maps)
    elif any(problem.severity == "error" for problem in problems):
        summary = "The configuration does not suit this machine."
    else:
        summary = "The configuration is valid."
    click.echo(summary + " Some input could not be read." * bool(unreadable))


def _misfits(
    machine: Machine | None, labels: dict[str, str], configuration: Configuration
) -> list[tuple[int, str]]:
    found = misfits(configuration.for_node(labels), machine) if machine else []
    return [(configuration.line_of_policy(each.policy.name, labels), each.message) for each in found]


def _checked(configuration: Configuration) -> Configuration:
    for settings in configuration.variants:
        try:
            load_extensions(settings)
        except ConfigError as error:
            raise ConfigError(f"{configuration.name}: {error}") from None
    return configuration


def _summary(problems: list[Problem], templates: int, config_maps: int) -> str:
    errors = sum(problem.severity == "error" for problem in problems)
    found = f"{_counted(errors, 'error')}, {_counted(len(problems) - errors, 'warning')}"
    read = _counted(templates, "workload") + f" and {_counted(config_maps, 'ConfigMap')}" * bool(config_maps)
    return f"{read} checked: {found if problems else 'nothing found'}."


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")
