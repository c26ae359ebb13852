"""`nearfar rebalance`."""

from pathlib import Path

import click

from agent.cli import client, options
from agent.cli.output import print_json
from agent.cli.views import words
from agent.cli.views.page import HEADING, Screen, line
from agent.cli.views.placement import move_lines
from agent.status.source import Rebalanced, Status


@click.command("rebalance")
@click.option("--dry-run", is_flag=True, help="Show the moves without making them.")
@options.status_socket
@options.as_json
def command(dry_run: bool, status_socket: Path, as_json: bool) -> None:
    """Make the agent look for better placements now, and show what it moves.

    Cool-downs and the budget of moves still hold.
    """
    result = client.post(status_socket, f"/v1/rebalance?dry_run={str(dry_run).lower()}", Rebalanced)
    if as_json:
        print_json(result)
    elif not result.moves:
        click.echo("Nothing to move now.")
    else:
        moves = words.count(len(result.moves), "move")
        title = f"Dry run: would make {moves}" if dry_run else f"Made {moves}"
        if not dry_run and _observes(status_socket):
            title = f"Only observing: would make {moves}"
        screen = Screen()
        screen.show([line((title, HEADING)), *move_lines(result.moves, screen.page(), timed=False)])


def _observes(status_socket: Path) -> bool:
    agent = client.get(status_socket, "/v1/status", Status).agent
    return agent is not None and agent.observes
