"""JSON and picture files, as commands write them."""

import json
from pathlib import Path

import click
import msgspec

from agent.cli.errors import UnusableInput

STDOUT = Path("-")


def print_json(value: object, indent: int | None = 2) -> None:
    # The standard encoder escapes all but printable ASCII, which keeps users' text harmless on a terminal.
    click.echo(json.dumps(msgspec.to_builtins(value), indent=indent))


def check_outputs(as_json: bool, svg: Path | None) -> None:
    if as_json and svg == STDOUT:
        raise click.UsageError("--json and --svg - cannot both have standard output; give --svg a file.")


def save_picture(picture: str, path: Path) -> None:
    if path == STDOUT:
        click.echo(picture, nl=False)
        return
    try:
        path.write_text(picture, encoding="ascii")
    except OSError as error:
        raise UnusableInput(f"{path}: cannot write the picture: {error.strerror}") from error
