"""nearfar lint"""

from pathlib import Path

import click

from agent.cli import options
from agent.cli.configs import chosen_configuration
from agent.cli.errors import FOUND, UnusableInput, unusable_on, warn
from agent.cli.output import print_json
from agent.config.load import ConfigError, Configuration
from agent.config.model import Settings
from agent.documents.files import collector_paused
from agent.extensions import load_extensions
from agent.manifests.lint import Problem, lint
from agent.manifests.templates import Survey, survey_manifests
from agent.text import printable


@click.command("lint")
@click.argument("files", nargs=-1, metavar="FILE...")
@click.option(
    "--config",
    type=click.Path(path_type=Path, readable=False),
    help="Check this configuration too, and the rules' CPU labels and profiles against it.",
)
@options.as_json
@click.pass_context
@collector_paused()
def command(ctx: click.Context, files: tuple[str, ...], config: Path | None, as_json: bool) -> None:
    """Check the annotations in manifests.

    FILE is a YAML or JSON file, a folder of them, or - for standard input. The exit status is 1 if
    anything is found. An error refuses a container on every machine. A file that cannot be read makes
    the status 2, and the others are still checked.
    """
    if not files and config is None:
        raise click.UsageError("Name a manifest, a folder, - for standard input, or --config.")
    with unusable_on(ConfigError):
        variants = _checked_variants(chosen_configuration(config, files)) if config else None
    survey = survey_manifests(files) if files else Survey()
    problems = lint(survey, variants)
    for remark in survey.skipped:
        warn(str(remark))
    checked = sum(bool(each.container_names or each.annotations) for each in survey.templates)
    errors = list(map(str, survey.errors))
    if checked or problems or not errors:
        _report(problems, checked if files else None, errors, as_json)
    if errors:
        raise UnusableInput("\n".join(errors))
    ctx.exit(FOUND if problems else 0)


def _report(problems: list[Problem], checked: int | None, unreadable: list[str], as_json: bool) -> None:
    if as_json:
        print_json({"findings": problems, "checked": checked or 0, "unreadable": unreadable})
        return
    for problem in problems:
        click.echo(printable(f"{problem.file}:{problem.line}: {problem.severity}: {problem.message}"))
    summary = "The configuration is valid." if checked is None else _summary(problems, checked)
    click.echo(summary + " Some input could not be read." * bool(unreadable))


def _checked_variants(configuration: Configuration) -> list[Settings]:
    for settings in configuration.variants:
        try:
            load_extensions(settings)
        except ConfigError as error:
            raise ConfigError(f"{configuration.name}: {error}") from None
    return configuration.variants


def _summary(problems: list[Problem], templates: int) -> str:
    errors = sum(problem.severity == "error" for problem in problems)
    found = f"{_counted(errors, 'error')}, {_counted(len(problems) - errors, 'warning')}"
    return f"{_counted(templates, 'workload')} checked: {found if problems else 'nothing found'}."


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")
