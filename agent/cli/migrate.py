"""nearfar migrate"""

import sys
from pathlib import Path

import click

from agent.cli.errors import UnusableInput, unusable_on
from agent.documents.files import read_text
from agent.documents.node import DocumentError
from agent.manifests.objects import STANDARD_INPUT
from agent.migration.migrate import migrate
from agent.migration.setting import MigrationError
from agent.migration.sources import Source, sources_in
from agent.text import printable


@click.command("migrate")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
def command(files: tuple[str, ...]) -> None:
    """Print nearfar's configuration for that of the kubelet, nri-plugins or CRI Resource Manager.

    FILE holds a KubeletConfiguration, a TopologyAwarePolicy, a BalloonsPolicy or CRI Resource Manager's
    configuration; - is standard input. Standard error names each setting that is not carried over or will
    behave differently, and the steps to take on each node.
    """
    with unusable_on(MigrationError):
        result = migrate([source for file in dict.fromkeys(files) for source in _read(file)])
    click.echo(result.text, nl=False)
    for title, lines in (
        ("Not carried over:", [f"- {line}" for line in result.dropped]),
        ("Will behave differently:", [f"- {line}" for line in result.differences]),
        ("Steps, for one node at a time:", [f"{n}. {step}" for n, step in enumerate(result.steps, 1)]),
    ):
        if lines:
            click.echo("\n".join(["", title, *(f"  {printable(line)}" for line in lines)]), err=True)


def _read(file: str) -> list[Source]:
    name = STANDARD_INPUT if file == "-" else file
    try:
        if file == "-":
            text = read_text(sys.stdin.buffer)
        else:
            with Path(file).open("rb") as stream:
                text = read_text(stream)
    except OSError as error:
        raise UnusableInput(f"{name}: {error.strerror}") from None
    except DocumentError as error:
        raise UnusableInput(f"{name}, {error}") from None
    sources = sources_in(text, name)
    if not any(source.program for source in sources):
        kinds = (
            "KubeletConfiguration, TopologyAwarePolicy, BalloonsPolicy or CRI Resource Manager configuration"
        )
        raise UnusableInput(f"{name}: it holds no {kinds}")
    return sources
