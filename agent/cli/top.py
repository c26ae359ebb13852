"""`nearfar top`."""

from pathlib import Path

import click

from agent.cli import client, options
from agent.cli.errors import UnusableInput, unusable_on
from agent.cli.output import print_json
from agent.cli.views.page import Screen
from agent.cli.views.top import top_lines, why_not_measuring, worst_first
from agent.cli.watch import redraw, watching
from agent.status.source import Status
from topology.errors import TopologyError

_FIELDS = ("namespace", "pod", "name", "id", "measured")


@click.command("top")
@options.status_socket
@options.as_json
@options.interval(2.0, "How often to ask the agent, on a terminal.")
def command(status_socket: Path, as_json: bool, interval: float) -> None:
    """Show what each container experiences, worst first, and how busy each CPU is.

    On a terminal it runs until Ctrl-C. In a pipe, or with --json, it prints once.
    """
    status = client.get(status_socket, "/v1/status", Status)
    if reason := why_not_measuring(status):
        raise UnusableInput(reason)
    if as_json:
        containers = [{key: getattr(each, key) for key in _FIELDS} for each in worst_first(status.containers)]
        print_json({"measured": status.measured, "containers": containers})
        return
    screen = Screen()
    with unusable_on(TopologyError):
        if screen.can_redraw:
            with watching(status_socket, status, interval) as looks:
                redraw(looks, screen, top_lines)
        else:
            screen.show(top_lines(status, screen.page()))
