"""What the checks look at, and what they find."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from msgspec import Struct

from agent.status.source import Status


class Result(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    """There was nothing to judge by."""
    WARNING = "warning"
    """The agent works, with something missing."""
    FAILURE = "failure"


class Finding(Struct, frozen=True):
    result: Result
    message: str
    remedy: str = ""
    """Given with every warning and failure."""


def ok(message: str) -> Finding:
    return Finding(Result.OK, message)


def skipped(message: str) -> Finding:
    return Finding(Result.SKIPPED, message)


def warning(message: str, remedy: str) -> Finding:
    return Finding(Result.WARNING, message, remedy)


def failure(message: str, remedy: str) -> Finding:
    return Finding(Result.FAILURE, message, remedy)


class AgentUnreachable(Exception):
    """Something is at the status socket, but gave no status."""


@dataclass(frozen=True, slots=True)
class Node:
    nri_socket: Path
    sysfs: Path
    cgroup_root: Path
    kubelet_dir: Path
    config: Path | None
    ask_agent: Callable[[], Status | None]
    """Returns None if no agent is running, and may raise AgentUnreachable."""
    proc: Path = Path("/proc")
    plugin_dir: Path = Path("/opt/nri/plugins")
