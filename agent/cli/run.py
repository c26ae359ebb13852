"""`nearfar run`."""

import asyncio
import fcntl
import gc
import logging
import os
import resource
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import structlog
import uvloop

from agent.cli import options
from agent.cli.errors import unusable_on
from agent.cli.paths import node_paths
from agent.config.load import ConfigError
from agent.daemon.service.process import Options, Service, StartError
from agent.daemon.system.identity import find_own_container
from agent.daemon.system.logs import LogWriter
from agent.kube.access import AccessError, find_access
from nri_proto.client import LaunchError
from topology.errors import TopologyError

LEVELS = ("debug", "info", "warning", "error")
DESCRIPTORS = 1 << 14


def _address(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[str | None, int] | None:
    if not text:
        return None
    host, colon, port = text.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536):
        raise click.BadParameter(f"{text!r} is not like 127.0.0.1:9464, [::1]:9464 or :9464")
    return host.strip("[]") or None, int(port)


@click.command("run")
@node_paths
@options.status_socket
@click.option(
    "--kubeconfig",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="How to reach the API server from outside a pod.",
)
@click.option("--node-name", envvar="NODE_NAME", show_envvar=True, help="This node's name in Kubernetes.")
@click.option(
    "--metrics-address",
    metavar="HOST:PORT",
    callback=_address,
    help="Also serve metrics and probes, and nothing else, on this TCP address.",
)
@click.option(
    "--plugin-index", default="90", show_default=True, help="Two digits: the order among NRI plugins."
)
@click.option("--log-level", type=click.Choice(LEVELS), default="info", show_default=True)
@click.option(
    "--log-format",
    type=click.Choice(("auto", "json", "text")),
    default="auto",
    show_default=True,
    help="auto is text on a terminal, and otherwise JSON.",
)
def command(
    log_level: str, log_format: str, kubeconfig: Path | None, node_name: str | None, **given: Any
) -> None:
    """Run the agent on this node, until SIGTERM. Containers stay as they are when it ends."""
    as_json = log_format == "json" or (log_format == "auto" and not os.isatty(2))
    _tune_process()
    logs = LogWriter(2, as_json)
    logs.install(logging.getLevelNamesMapping()[log_level.upper()])
    try:
        with unusable_on(AccessError, ConfigError, LaunchError, StartError, TopologyError):
            access = find_access(kubeconfig, node_name)
            uvloop.run(
                _serve(Options(**given, access=access, identity=find_own_container(), environ=os.environ))
            )
    finally:
        logs.close()


async def _serve(chosen: Options) -> None:
    service = Service(chosen)
    asyncio.get_running_loop().set_exception_handler(service.loop_faulted)
    running = asyncio.create_task(service.run())
    _stop_on_signals(running)
    with suppress(asyncio.CancelledError):
        await running
    structlog.get_logger().info("nearfar has stopped; containers stay as they are")


def _stop_on_signals(running: asyncio.Task[None]) -> None:
    def stop() -> None:
        if not running.cancelling():
            running.cancel()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)


def _tune_process() -> None:
    # What has been imported lives for ever, and would only lengthen every full collection.
    gc.freeze()
    # At the default of 700, collections take a third of a large Synchronize.
    gc.set_threshold(10_000)
    # The agent keeps containers' cgroup directories open, as far as the limit allows.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        # Once there are threads, each doubling of the kernel's table of descriptors stalls them for 10 ms.
        os.close(fcntl.fcntl(2, fcntl.F_DUPFD, min(most, DESCRIPTORS) - 1))
