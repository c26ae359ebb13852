"""`nearfar scheduler`."""

import gc
from pathlib import Path
from typing import Any

import click
import uvloop

from agent.cli import daemons, descheduling
from agent.cli.errors import UnusableInput, unusable_on
from agent.kube.access import AccessError, find_access
from agent.scheduler.service import ListenError, Options, Service

GC_THRESHOLDS = (5000, 5, (1 << 31) - 1)
"""No request may wait for a full collection. The service makes one now and then."""


@click.command("scheduler")
@click.option(
    "--listen",
    metavar="HOST:PORT",
    required=True,
    callback=daemons.address,
    help="Where kube-scheduler calls. It sends no credentials, so keep this on loopback.",
)
@daemons.kubeconfig
@daemons.metrics_address
@descheduling.options
@daemons.log_options
def command(log_level: str, log_format: str, kubeconfig: Path | None, **given: Any) -> None:
    """Tell kube-scheduler which nodes can take a pod, as its extender, until SIGTERM."""
    given = descheduling.gathered(given)
    gc.set_threshold(*GC_THRESHOLDS)
    with daemons.logging_to_stderr(log_level, log_format), unusable_on(AccessError, ListenError):
        # It runs for no node in particular.
        access = find_access(kubeconfig, "-")
        if access is None:
            raise UnusableInput("outside a pod with a service account, give --kubeconfig")
        uvloop.run(_serve(Options(access, **given)))


async def _serve(options: Options) -> None:
    await daemons.until_signal(Service(options).run())
