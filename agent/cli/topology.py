"""`nearfar topology`."""

from pathlib import Path

import click

from agent.cli import options
from agent.cli.machines import chosen_machine, machine_option, sysfs_option
from agent.cli.output import STDOUT, check_outputs, print_json, save_picture
from agent.cli.pictures.pages import topology_picture
from agent.cli.views.page import Screen
from agent.cli.views.tree import topology_lines
from topology.describe import describe


@click.command("topology")
@sysfs_option
@machine_option
@options.as_json
@options.svg
def command(sysfs: Path | None, spec: str | None, as_json: bool, svg: Path | None) -> None:
    """Show the machine's sockets, NUMA nodes, caches, cores and devices.

    Zones with the same CPUs share a line, and so do neighbours that are alike.
    """
    check_outputs(as_json, svg)
    machine = chosen_machine(sysfs, spec)
    if svg:
        save_picture(topology_picture(machine), svg)
    if as_json:
        print_json(describe(machine))
    elif svg != STDOUT:
        screen = Screen()
        screen.show(topology_lines(machine, screen.page()))
