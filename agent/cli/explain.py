"""`nearfar explain`."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import click

from agent.cli import client, options
from agent.cli.names import names_in, resolve
from agent.cli.output import print_json
from agent.cli.views.explanation import explanation_lines
from agent.cli.views.page import Screen
from agent.engine.report import Explanation
from agent.status.source import Status
from topology.describe import from_description


@click.command("explain")
@click.argument("name", metavar="NS/POD/CONTAINER")
@options.status_socket
@options.as_json
def command(name: str, status_socket: Path, as_json: bool) -> None:
    """Say why a container runs where it does, or why it was refused.

    A shorter name, such as POD/CONTAINER or POD, will do if only one container has it.
    """
    explanation = _find(status_socket, name)
    if as_json:
        print_json(explanation)
    else:
        machine = from_description(client.get(status_socket, "/v1/status", Status).machine)
        screen = Screen()
        screen.show(explanation_lines(explanation, screen.page(), machine))


def _find(socket: Path, wanted: str) -> Explanation:
    parts = wanted.split("/")
    if len(parts) == 3 and all(parts):
        with suppress(client.NotFound):
            return _fetch(socket, *parts)
    return _fetch(socket, *resolve(wanted, names_in(client.get(socket, "/v1/status", Status))))


def _fetch(socket: Path, *parts: str) -> Explanation:
    path = "/".join(quote(part, safe="", errors="replace") for part in parts)
    return client.get(socket, f"/v1/explain/{path}", Explanation)
