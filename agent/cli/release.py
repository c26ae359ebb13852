"""`nearfar release`."""

from pathlib import Path

import click

from agent.cli import client, options
from agent.cli.errors import FOUND, warn
from agent.cli.output import print_json
from agent.cli.views import words
from agent.status.source import AgentState, Released, Status


@click.command("release")
@click.option("--undo", is_flag=True, help="Start placing again after a release.")
@options.status_socket
@options.as_json
@click.pass_context
def command(ctx: click.Context, undo: bool, status_socket: Path, as_json: bool) -> None:
    """Stop placing, and give every container all CPUs, all memory nodes and its quota back.

    Run it on each node before uninstalling. Exit status 1 means that something could not be undone.
    """
    if undo:
        answer = client.post(status_socket, "/v1/resume", dict)
        if as_json:
            print_json(answer)
        else:
            click.echo(_resumed(client.get(status_socket, "/v1/status", Status).agent))
        return
    result = client.post(status_socket, "/v1/release", Released)
    if as_json:
        print_json(result)
    else:
        unpinned = words.count(result.containers, "container")
        click.echo(f"Released {unpinned}. `nearfar release --undo` resumes placing.")
        for warning in result.warnings:
            warn(warning)
    if result.warnings:
        ctx.exit(FOUND)


def _resumed(agent: AgentState | None) -> str:
    if agent and agent.observes:
        reason = agent.apply_reason or f"its configuration has `apply: {agent.apply}`"
        return f"The release is undone, but the agent only observes: {reason}."
    return "The agent is placing again."
