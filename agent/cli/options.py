"""Options that several commands share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from agent.status.source import DEFAULT_SOCKET

F = TypeVar("F", bound=Callable[..., Any])

status_socket = click.option(
    "--status-socket",
    type=click.Path(path_type=Path, readable=False),
    default=DEFAULT_SOCKET,
    envvar="NEARFAR_STATUS_SOCKET",
    show_default=True,
    show_envvar=True,
    help="The agent's status socket.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
svg = click.option(
    "--svg",
    type=click.Path(path_type=Path, dir_okay=False, readable=False, allow_dash=True),
    help="Also draw a picture in this file; with -, print only the picture.",
)
everything = click.option(
    "--all", "everything", is_flag=True, help="On a terminal, do not cut long lists short."
)
node_selector = click.option("--selector", "-l", metavar="LABELS", help="Only the nodes with these labels.")


def interval(default: float, text: str) -> Callable[[F], F]:
    return click.option(
        "--interval",
        type=click.FloatRange(0.05, 3600),
        default=default,
        callback=a_number,
        show_default=True,
        metavar="SECONDS",
        help=text,
    )


def a_number(context: click.Context, parameter: click.Parameter, seconds: float) -> float:
    if math.isnan(seconds):
        raise click.BadParameter("nan is not a number of seconds")
    return seconds
