"""Keep a machine's description current while CPUs, memory and devices come and go."""

import asyncio
import contextlib
import math
from collections.abc import Callable
from pathlib import Path

import structlog

from topology.cpus import CPU_FOLDER
from topology.errors import TopologyError
from topology.events import UNKNOWN, DeviceEvents, Listener, Opener, link_events
from topology.files import read_text
from topology.machine import Machine
from topology.memory import NODE_FOLDER
from topology.pci import has_local_nic
from topology.sysfs import read_machine

log = structlog.get_logger()

# How long a burst may gather before the scan. A container that lost its last CPU runs on everyone
# else's until then, so CPUs and nodes hardly wait. Memory comes in hundreds of blocks.
_URGENT_SUBSYSTEMS = ("cpu", "node", UNKNOWN)
_URGENT_SECONDS = 0.02
_SETTLE_SECONDS = 0.5
_GLANCE_SECONDS = 1.0
_GLANCED_FILES = (f"{CPU_FOLDER}/online", f"{NODE_FOLDER}/online", f"{NODE_FOLDER}/has_memory")


class MachineWatcher:
    """Rescans sysfs on kernel events and on a timer, and calls `on_change` when the machine differs.

    Events may be unavailable, or silent as in a user namespace. So it also glances at the kernel's
    lists of online CPUs and nodes every second.
    """

    machine: Machine
    """The latest reading, once `start` has returned."""

    def __init__(
        self,
        root: Path,
        on_change: Callable[[Machine], None],
        interval: float = 60,
        *,
        devices: Opener = DeviceEvents,
        links: Opener = link_events,
    ) -> None:
        self.interval = interval
        self._root = root
        self._on_change = on_change
        self._devices = Listener("udev", devices, self._heard)
        self._links = Listener("link", links, self._heard)
        self._wake = asyncio.Event()
        self._due = math.inf
        self._scanned = 0.0
        self._glanced: list[str | None] = []
        self._trouble = ""

    async def start(self, previous: Machine | None = None) -> Machine:
        """Listen, and then read the machine, so that no change falls between. Raises TopologyError."""
        try:
            await self._devices.open()
            self.machine = await self._read(previous)
        except BaseException:
            self._devices.close()
            raise
        return self.machine

    async def run(self) -> None:
        """Follow the machine until cancelled."""
        loop = asyncio.get_running_loop()
        try:
            while True:
                # Interface names matter only where a NIC is nearer to some CPUs, and pyroute2 is large.
                if has_local_nic(self.machine):
                    self._links.open()
                await self._wait(min(self._due, self._scanned + self.interval) - loop.time())
                if self._glance() != self._glanced:
                    self._heard("cpu")
                if loop.time() >= min(self._due, self._scanned + self.interval):
                    await self._rescan()
        finally:
            self._devices.close()
            self._links.close()

    def _heard(self, subsystem: str) -> None:
        # Later events never put a scan off, so an endless burst still gets its scans.
        delay = _URGENT_SECONDS if subsystem in _URGENT_SUBSYSTEMS else _SETTLE_SECONDS
        due = asyncio.get_running_loop().time() + delay
        if due < self._due:
            self._due = due
            self._wake.set()

    async def _wait(self, seconds: float) -> None:
        self._wake.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, _GLANCE_SECONDS)):
                await self._wake.wait()

    def _glance(self) -> list[str | None]:
        return [read_text(f"{self._root}/{name}") for name in _GLANCED_FILES]

    async def _read(self, previous: Machine | None) -> Machine:
        self._due = math.inf
        self._glanced = self._glance()
        try:
            return await asyncio.to_thread(read_machine, self._root, previous)
        finally:
            self._scanned = asyncio.get_running_loop().time()

    async def _rescan(self) -> None:
        try:
            machine = await self._read(self.machine)
            if machine != self.machine:
                self._on_change(machine)
            # Store the machine last, so that a change whose handler failed is offered again.
            self.machine, self._trouble = machine, ""
        except Exception as error:
            if str(error) != self._trouble:
                unexpected = not isinstance(error, TopologyError)
                log.warning("rescan failed; keeping the last machine", error=str(error), exc_info=unexpected)
            self._trouble = str(error)
            self._due = min(self._due, self._scanned + _GLANCE_SECONDS)
