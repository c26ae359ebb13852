"""The options that tell `run` and `doctor` where things are on a node."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from nri_proto.client import DEFAULT_SOCKET

Command = TypeVar("Command", bound=Callable[..., None])


def _path(flag: str, metavar: str, default: Path | None, meaning: str) -> Callable[[Command], Command]:
    return click.option(
        f"--{flag}",
        type=click.Path(path_type=Path, readable=False),
        metavar=metavar,
        default=default,
        envvar=f"NEARFAR_{flag.upper().replace('-', '_')}",
        show_default=True,
        show_envvar=True,
        help=meaning,
    )


def node_paths(command: Command) -> Command:
    """Add --nri-socket, --sysfs, --cgroup-root, --kubelet-dir and --config."""
    for option in reversed(
        [
            ("nri-socket", "PATH", DEFAULT_SOCKET, "The runtime's NRI socket."),
            ("sysfs", "DIR", Path("/sys"), "The host's sysfs."),
            ("cgroup-root", "DIR", Path("/sys/fs/cgroup"), "The host's cgroup v2 tree."),
            ("kubelet-dir", "DIR", Path("/var/lib/kubelet"), "Where the kubelet keeps its checkpoints."),
            ("config", "FILE", None, "The configuration."),
        ]
    ):
        command = _path(*option)(command)
    return command
