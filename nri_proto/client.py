"""Finds the runtime, and stays connected to it."""

import asyncio
import os
import re
import socket
import time
from collections.abc import Mapping
from pathlib import Path

import structlog

from nri_proto.connection import Connection
from nri_proto.plugin import Plugin

log = structlog.get_logger()

DEFAULT_SOCKET = Path("/var/run/nri/nri.sock")
HOW_TO_ENABLE = (
    'containerd 1.7: set disable = false under [plugins."io.containerd.nri.v1.nri"] in '
    "/etc/containerd/config.toml and restart it. containerd 2 and CRI-O 1.30 have NRI on by default. "
    "k3s, RKE2, k0s and Talos keep that file elsewhere: see docs/install.md. "
    "In a pod, mount the socket's directory"
)
_STEADY_SECONDS = 5.0
"""A connection that lasted this long is not part of a crash loop."""


class LaunchError(ValueError):
    """The plugin's name, index or inherited socket cannot work."""


class Backoff:
    """Waits that double."""

    def __init__(self, first: float, longest: float) -> None:
        self._first = self._next = first
        self._longest = longest

    def take(self) -> float:
        wait, self._next = self._next, min(self._next * 2, self._longest)
        return wait

    def reset(self) -> None:
        self._next = self._first


async def serve(
    plugin: Plugin,
    *,
    name: str,
    index: str,
    socket_path: Path = DEFAULT_SOCKET,
    environ: Mapping[str, str] = os.environ,
) -> None:
    """Serve `plugin` until cancelled. Plugins are called in order of `index`, which is two digits.

    If the runtime launched this process, serve the inherited socket instead and return when it closes:
    the runtime starts a new process when it comes back.
    """
    if "NRI_PLUGIN_SOCKET" in environ:
        name, index = environ.get("NRI_PLUGIN_NAME", name), environ.get("NRI_PLUGIN_IDX", index)
        reason = await Connection(_inherit(environ["NRI_PLUGIN_SOCKET"]), plugin).run(name, index)
        log.info("the runtime that launched this plugin has let it go", reason=reason)
        return
    _check_identity(name, index)
    # Each registration stalls the node's container operations, so a crash loop must slow down.
    backoff = Backoff(0.1, 30.0)
    while True:
        sock = await _dial(socket_path)
        began = time.monotonic()
        reason = await Connection(sock, plugin).run(name, index)
        if time.monotonic() - began >= _STEADY_SECONDS:
            backoff.reset()
        wait = backoff.take()
        log.warning("lost the runtime", reason=reason, retry_seconds=wait)
        await asyncio.sleep(wait)


def _check_identity(name: str, index: str) -> None:
    if not re.fullmatch(r"[0-9]{2}", index):
        raise LaunchError(f"an NRI plugin's index is two digits, not {index!r}")
    if not re.fullmatch(r"[A-Za-z0-9_.+-]+", name):
        raise LaunchError(f"an NRI plugin's name is letters, digits and _.+-, not {name!r}")


def _inherit(descriptor: str) -> socket.socket:
    try:
        sock = socket.socket(fileno=int(descriptor))
    except (ValueError, OverflowError, OSError) as error:
        raise LaunchError(f"NRI_PLUGIN_SOCKET={descriptor!r} is not an open socket: {error}") from error
    sock.set_inheritable(False)
    return sock


async def _dial(path: Path) -> socket.socket:
    """Wait for the runtime, saying once what stands in the way. A failed dial costs the runtime nothing."""
    backoff = Backoff(0.05, 1.0)
    told = set()
    while True:
        sock = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        try:
            sock.connect(str(path))  # on a Unix socket this succeeds or fails at once
        except OSError as error:
            sock.close()
            if (hint := _hint(error)) not in told:
                told.add(hint)
                cause = error.strerror or str(error)
                log.warning("waiting for the NRI socket", socket=str(path), cause=cause, hint=hint)
            await asyncio.sleep(backoff.take())
        else:
            return sock


def _hint(error: OSError) -> str:
    if isinstance(error, PermissionError):
        return "the socket belongs to the runtime's user, so run as root"
    return HOW_TO_ENABLE
