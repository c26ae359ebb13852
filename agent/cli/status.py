"""`nearfar status`."""

from pathlib import Path

import click

from agent.cli import client, options
from agent.cli.errors import unusable_on
from agent.cli.output import STDOUT, check_outputs, print_json, save_picture
from agent.cli.pictures.pages import placement_picture
from agent.cli.views.page import Screen
from agent.cli.views.placement import placement_lines
from agent.cli.watch import follow
from agent.status.source import Status
from topology.errors import TopologyError


@click.command("status")
@options.status_socket
@options.as_json
@options.svg
@options.everything
@click.option("--watch", "-w", is_flag=True, help="Follow changes until interrupted.")
@options.interval(1.0, "How often --watch looks.")
def command(
    status_socket: Path, as_json: bool, svg: Path | None, everything: bool, watch: bool, interval: float
) -> None:
    """Show who runs where on this node, which rules are unmet, and what room is left."""
    check_outputs(as_json, svg)
    if watch and svg:
        raise click.UsageError("Give --watch or --svg, not both.")
    with unusable_on(TopologyError):
        if watch:
            follow(status_socket, interval, as_json, everything)
            return
        status = client.get(status_socket, "/v1/status", Status)
        if svg:
            save_picture(placement_picture(status), svg)
        if as_json:
            print_json(status)
        elif svg != STDOUT:
            screen = Screen()
            screen.show(placement_lines(status, screen.page(everything)))
