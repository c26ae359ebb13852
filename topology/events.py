"""The kernel's notices that hardware has changed. Each is only a prompt to read sysfs again."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Protocol

import structlog

log = structlog.get_logger()

UNKNOWN = "unknown"
"""Stands for the subsystem when events may have been missed."""

_SUBSYSTEMS = ("cpu", "memory", "node", "pci", "block", "drm", "accel", "infiniband", "vfio")
_RECEIVE_BUFFER = 4 << 20
_REOPEN_SECONDS = 0.2


class Events(Protocol):
    """A socket of events."""

    def fileno(self) -> int: ...

    def read(self) -> str | None:
        """Take one event without blocking, and return its subsystem if it matters.

        Raises OSError if events were lost, after which the socket must be opened anew.
        """

    def close(self) -> None: ...


class DeviceEvents:
    """Uevents for CPUs, memory blocks, nodes and devices. Raises ImportError without libudev."""

    def __init__(self) -> None:
        import pyudev

        # The default source is udevd, whose events never reach a container. No error would show that.
        self._monitor = pyudev.Monitor.from_netlink(pyudev.Context(), source="kernel")
        for subsystem in _SUBSYSTEMS:
            self._monitor.filter_by(subsystem)
        with contextlib.suppress(OSError):  # it takes CAP_NET_ADMIN, and an overflow is survived anyway
            self._monitor.set_receive_buffer_size(_RECEIVE_BUFFER)
        self._monitor.start()

    def fileno(self) -> int:
        return int(self._monitor.fileno())

    def read(self) -> str | None:
        device = self._monitor.poll(timeout=0)
        # Disks and screens report a change whenever they are written to or plugged in.
        if device is None or (device.action == "change" and device.subsystem in ("block", "drm")):
            return None
        return str(device.subsystem)

    def close(self) -> None:
        self._monitor = None  # pyudev closes the socket when the last reference goes


def link_events() -> Events:
    """Open the events of network interfaces, importing pyroute2 only now."""
    from topology.netlink import LinkEvents

    return LinkEvents()


Opener = Callable[[], Events]


class Listener:
    """Reads one socket of events on the loop, and opens it anew when it overflows."""

    def __init__(self, name: str, opener: Opener, heard: Callable[[str], None]) -> None:
        self._name = name
        self._opener = opener
        self._heard = heard
        self._events: Events | None = None
        self._opening: asyncio.Task[None] | None = None

    def open(self) -> "asyncio.Task[None]":
        """Start listening unless that has been tried. If it cannot be done, the log says so once."""
        self._opening = self._opening or asyncio.create_task(self._open(after=0))
        return self._opening

    def close(self) -> None:
        if self._opening:
            self._opening.cancel()
        if self._events:
            asyncio.get_running_loop().remove_reader(self._events.fileno())
            self._events.close()
            self._events = None

    async def _open(self, after: float) -> None:
        await asyncio.sleep(after)
        try:
            self._events = events = await asyncio.to_thread(self._opener)
        except (ImportError, OSError) as error:
            log.warning(f"no {self._name} events; relying on the timer", error=str(error))
        else:
            asyncio.get_running_loop().add_reader(events.fileno(), self._read, events)
        self._heard(UNKNOWN)

    def _read(self, events: Events) -> None:
        try:
            subsystem = events.read()
        except Exception as error:  # whatever it was, leaving the socket readable would spin the loop
            log.info(f"{self._name} events were lost; rescanning", error=str(error))
            self.close()
            self._opening = asyncio.create_task(self._open(after=_REOPEN_SECONDS))
            subsystem = UNKNOWN
        if subsystem:
            self._heard(subsystem)
