"""What the status server needs from the agent, and the shapes of its answers."""

from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct, structs

from agent.engine.outcomes import Notice
from agent.engine.report import Explanation, NodeMeasured, Report

DEFAULT_SOCKET = Path("/run/nearfar/status.sock")


class AgentState(Struct, frozen=True, kw_only=True):
    version: str
    runtime: str = ""
    """Its name and version, such as "containerd 2.1.4"; empty until it has connected."""
    apply: str = "cgroup"
    """The mode in force: cgroup, runtime or observe."""
    apply_reason: str = ""
    """Why that is not the configured mode; empty if it is."""
    connected: bool = False
    ready: bool = False
    released: bool = False
    config_rejected: bool = False
    """The configuration, as it is now, cannot be used. A warning says why."""


class Status(Report, frozen=True, kw_only=True):
    machine: dict[str, Any]
    """As `topology --json` prints it."""
    agent: AgentState | None
    """None in a plan."""
    measured: NodeMeasured | None = None
    """None in a plan."""


def status_of(report: Report, machine: dict[str, Any], agent: AgentState | None = None) -> Status:
    return Status(**structs.asdict(report), machine=machine, agent=agent)


class Rebalanced(Struct, frozen=True):
    dry_run: bool
    moves: tuple[Notice, ...]


class Released(Struct, frozen=True):
    containers: int
    """How many were unpinned."""
    warnings: tuple[str, ...] = ()
    """What could not be undone. Any of these makes `nearfar release` exit with status 1."""


class Unavailable(Exception):
    """The agent cannot do that now. The message tells the operator why."""


class StatusSource(Protocol):
    """The agent, as the status server sees it. Every call is made on the event loop."""

    async def prepare_status(self) -> None:
        """Do most of the work of the next `status`, giving way to the runtime."""

    def status(self) -> Status: ...

    async def rolling_status(self) -> Status:
        """A status that gives way to the runtime throughout. Its containers may be of different moments."""

    async def give_way(self) -> None:
        """Let the runtime be answered, if it waits. Call this between the short steps of long work."""

    def most_containers_in_metrics(self) -> int:
        """How many containers get series of their own. 0 unless the configuration asks for them."""

    def explain(self, namespace: str, pod: str, name: str) -> Explanation | None: ...

    async def rebalance(self, dry_run: bool) -> list[Notice]:
        """Return the moves once the rebalancer has settled. May raise Unavailable."""

    async def release(self) -> Released:
        """Return once everything is unpinned. May raise Unavailable."""

    async def resume(self) -> None:
        """Undo a release; harmless without one. May raise Unavailable."""

    def ready(self) -> bool: ...
