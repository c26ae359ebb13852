"""Options that several commands share."""

from pathlib import Path

import click

from agent.status.source import DEFAULT_SOCKET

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
