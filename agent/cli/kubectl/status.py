"""`kubectl nearfar status`."""

from pathlib import Path

import click
from msgspec import structs

from agent.cli import options
from agent.cli.kubectl.client import Kubectl, connection_options
from agent.cli.kubectl.reading import ClusterReading
from agent.cli.output import STDOUT, check_outputs, print_json, save_picture
from agent.cli.pictures.pages import placement_picture
from agent.cli.views.nodes import away_lines
from agent.cli.views.page import Screen
from agent.cli.views.placement import placement_lines
from agent.status.source import status_of


@click.command("status")
@click.argument("node")
@options.as_json
@options.svg
@options.everything
@connection_options
def command(node: str, as_json: bool, svg: Path | None, everything: bool) -> None:
    """Show who runs where on one node, with the map of its CPUs."""
    check_outputs(as_json, svg)
    node = node.removeprefix("node/")
    reading = ClusterReading.of_node(Kubectl(), node)
    published, away = reading.published(node), reading.why_away(node)
    status = status_of(published.report(), published.machine_description)
    version = published.placement.agent.version
    if svg:
        save_picture(placement_picture(status), svg)
    if as_json:
        print_json({"node": node, "version": version, "away": away} | structs.asdict(status))
    elif svg != STDOUT:
        screen = Screen()
        page = screen.page(everything)
        title = page.wrap("", f"{node}, nearfar {version}".rstrip())
        screen.show([*title, *away_lines(away, page), *placement_lines(status, page)])
