"""The interface of a monitor, which measures one thing and reports it to the controller."""

from typing import Protocol

from agent.config.model import Settings
from agent.daemon.containers.container import TrackedContainer
from topology.machine import Machine


class Monitor(Protocol):
    """A monitor is built with one callback into the controller. It reads on a worker thread."""

    def configure(self, machine: Machine, settings: Settings, active: bool) -> None:
        """`active` is false while the runtime is disconnected, and during and after a release."""

    def container_changed(self, container: TrackedContainer) -> None:
        """It is new, it has gone, or more than its shared CPUs have changed."""
