"""nearfar doctor"""

import os
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import click
import msgspec

from agent.cli import client, options
from agent.cli.errors import FOUND, UnusableInput
from agent.cli.output import print_json
from agent.cli.paths import node_paths
from agent.doctor.model import AgentUnreachable, Finding, Node, Result
from agent.doctor.run import examine
from agent.status.source import Status
from agent.text import printable

_COLOURS = {Result.OK: "green", Result.SKIPPED: None, Result.WARNING: "yellow", Result.FAILURE: "red"}
_INDENT = 18


@click.command("doctor")
@node_paths
@options.status_socket
@options.as_json
@click.pass_context
def command(
    ctx: click.Context,
    nri_socket: Path,
    sysfs: Path,
    cgroup_root: Path,
    status_socket: Path,
    kubelet_dir: Path,
    config: Path | None,
    as_json: bool,
) -> None:
    """Check that this node can run the agent.

    Give it the paths that `nearfar run` gets. It changes nothing, and is safe beside a running agent.
    The exit status is 1 if a check fails; a warning does not count.
    """
    findings = examine(
        Node(nri_socket, sysfs, cgroup_root, kubelet_dir, config, partial(_ask, status_socket))
    )
    failed = any(finding.result is Result.FAILURE for finding in findings.values())
    if as_json:
        checks = [{"name": name, **msgspec.structs.asdict(finding)} for name, finding in findings.items()]
        print_json({"ok": not failed, "checks": checks})
    else:
        _print(findings)
    ctx.exit(FOUND if failed else 0)


def _ask(status_socket: Path) -> Status | None:
    try:
        return client.get(status_socket, "/v1/status", Status)
    except UnusableInput as error:
        if isinstance(error.__cause__, FileNotFoundError | ConnectionRefusedError):
            return None
        raise AgentUnreachable(error.message) from error


def _print(findings: Mapping[str, Finding]) -> None:
    for name, finding in findings.items():
        result = click.style(f"{finding.result:<9}", fg=_COLOURS[finding.result])
        click.echo(f"{result}{name:<9}{_wrapped(finding.message)}", color=_colour())
        if finding.remedy:
            click.echo(f"{'fix:':>{_INDENT - 1}} {_wrapped(finding.remedy)}")
    counts = Counter(finding.result for finding in findings.values())
    click.echo(f"\nFailures: {counts[Result.FAILURE]}. Warnings: {counts[Result.WARNING]}.")


def _colour() -> bool | None:
    return False if os.environ.get("NO_COLOR") else None


def _wrapped(text: str) -> str:
    """In a pipe each text stays on one line, for grep."""
    if not sys.stdout.isatty():
        return printable(text)
    width = max(shutil.get_terminal_size().columns - _INDENT, 30)
    lines = textwrap.wrap(printable(text), width, break_long_words=False, break_on_hyphens=False)
    return f"\n{' ' * _INDENT}".join(lines)
