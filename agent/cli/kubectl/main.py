"""The `kubectl-nearfar` command."""

import gc
import logging
import sys

import click
import structlog

from agent.cli.kubectl import explain, fit, nodes, status
from agent.cli.kubectl.client import connection_options, with_plain_switches
from agent.cli.process import CommandGroup, prepare_streams

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


@click.group(
    cls=CommandGroup,
    commands=[nodes.command, status.command, explain.command, fit.command],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="nearfar", message="nearfar %(version)s")
@connection_options
def kubectl_nearfar() -> None:
    """Show where containers run on a cluster's nodes, and where new ones would. It only reads.

    Exit status: 0, 1 if no node would take a workload, 2 if it could not find out.
    """


def main() -> None:
    prepare_streams()
    # The extender's warnings are in the output already, and its log would go to standard output.
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
    # A large cluster is millions of objects that live to the end.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    kubectl_nearfar(with_plain_switches(sys.argv[1:]), prog_name="kubectl nearfar")
