"""`nearfar run`."""

import asyncio
import ctypes
import fcntl
import gc
import os
import resource
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import structlog
import uvloop

from agent.cli import daemons, options
from agent.cli.errors import unusable_on
from agent.cli.paths import node_paths
from agent.config.load import ConfigError
from agent.daemon.service.process import Options, Service, StartError
from agent.daemon.system.identity import find_own_container
from agent.kube.access import AccessError, find_access
from nri_proto.client import LaunchError
from topology.errors import TopologyError

DESCRIPTORS = 1 << 14
_M_ARENA_MAX = -8


@click.command("run")
@node_paths
@options.status_socket
@daemons.kubeconfig
@click.option("--node-name", envvar="NODE_NAME", show_envvar=True, help="This node's name in Kubernetes.")
@daemons.metrics_address
@click.option(
    "--plugin-index", default="90", show_default=True, help="Two digits: the order among NRI plugins."
)
@daemons.log_options
def command(
    log_level: str, log_format: str, kubeconfig: Path | None, node_name: str | None, **given: Any
) -> None:
    """Run the agent on this node, until SIGTERM. Containers stay as they are when it ends."""
    _tune_process()
    with (
        daemons.logging_to_stderr(log_level, log_format),
        unusable_on(AccessError, ConfigError, LaunchError, StartError, TopologyError),
    ):
        access = find_access(kubeconfig, node_name)
        uvloop.run(_serve(Options(**given, access=access, identity=find_own_container(), environ=os.environ)))


async def _serve(chosen: Options) -> None:
    service = Service(chosen)
    asyncio.get_running_loop().set_exception_handler(service.loop_faulted)
    await daemons.until_signal(service.run())
    structlog.get_logger().info("nearfar has stopped; containers stay as they are")


def _tune_process() -> None:
    # What has been imported lives for ever, and would only lengthen every full collection.
    gc.freeze()
    # At the default of 700, collections take a third of a large Synchronize.
    gc.set_threshold(10_000)
    # glibc gives each thread a heap of its own, but the interpreter runs only one thread at a time.
    with suppress(AttributeError, OSError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    # The agent keeps containers' cgroup directories open, as far as the limit allows.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        # Once there are threads, each doubling of the kernel's table of descriptors stalls them for 10 ms.
        os.close(fcntl.fcntl(2, fcntl.F_DUPFD, min(most, DESCRIPTORS) - 1))
