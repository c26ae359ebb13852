"""The `nearfar` command. Each subcommand is imported only when it is run, so the agent stays small."""

import os
import sys
from difflib import get_close_matches
from importlib import import_module

import click

from agent.cli.process import CommandGroup, prepare_streams

COMMANDS = {
    "run": "Run the agent on this node.",
    "scheduler": "Tell kube-scheduler which nodes can take a pod.",
    "status": "Show who runs where, and which rules are unmet.",
    "top": "Show which containers are held back, and by what.",
    "explain": "Say why a container runs where it does.",
    "topology": "Show the machine's sockets, NUMA nodes, caches and devices.",
    "plan": "Place manifests' pods on a machine, with no cluster.",
    "lint": "Check the annotations in manifests.",
    "migrate": "Translate the configuration of the kubelet or nri-plugins.",
    "doctor": "Check that this node can run the agent.",
    "rebalance": "Make the agent look for better placements now.",
    "release": "Stop placing and unpin every container, before uninstalling.",
}


class LazyGroup(CommandGroup):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        if cmd_name == "run":
            _import_structlog_without_rich()
        command: click.Command = import_module(f"agent.cli.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        if name in COMMANDS:
            return name, self.get_command(ctx, name), args[1:]
        if ctx.resilient_parsing:
            return None, None, args[1:]
        close = get_close_matches(name, COMMANDS, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise click.UsageError(f"No such command {name!r}.{hint}", ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


def _import_structlog_without_rich() -> None:
    """structlog loads rich whenever it is installed, which costs the agent 4 MB for prettier tracebacks."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        try:
            import_module("structlog")
        finally:
            del sys.modules["rich"]


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nearfar", message="nearfar %(version)s")
def nearfar() -> None:
    """Place containers on CPUs and memory nodes, near to or far from each other.

    Exit status: 0, 1 if something was refused or found, 2 for unusable input.
    """


def main() -> None:
    prepare_streams()
    arguments = sys.argv[1:]
    # A runtime starts the plugins in its plugin folder with no arguments.
    if not arguments and os.environ.get("NRI_PLUGIN_SOCKET"):
        arguments = ["run"]
    nearfar(arguments, prog_name="nearfar")
