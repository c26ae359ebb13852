"""The node's own settings under /sys, /proc and /run, behind an interface that the simulation replaces."""

import os
import socket
import struct
from pathlib import Path
from typing import Protocol

CPU_TIMES = "/proc/stat"
_SOCKET_SECONDS = 2.0


class HostFiles(Protocol):
    """Paths are as the host sees them. Any call may block, and raises only OSError."""

    def read(self, path: str) -> str: ...

    def write(self, path: str, value: str) -> None: ...

    def names(self, folder: str) -> list[str]: ...

    def ask(self, path: str, command: str) -> str:
        """Send one command to a Unix stream socket, and return all that it answers."""

    def boot_id(self) -> str: ...


class MountedHost:
    """The host's /proc and /run are beside its sysfs: /host/sys goes with /host/proc and /host/run."""

    def __init__(self, sysfs: Path) -> None:
        self._sysfs = sysfs.absolute()
        self._is_this_kernel = os.path.ismount(sysfs)

    def read(self, path: str) -> str:
        return self._locate(path).read_bytes().decode("ascii", "replace").strip()

    def write(self, path: str, value: str) -> None:
        descriptor = os.open(self._locate(path), os.O_WRONLY | os.O_TRUNC)
        try:
            os.write(descriptor, f"{value}\n".encode())
        finally:
            os.close(descriptor)

    def names(self, folder: str) -> list[str]:
        return [entry.name for entry in self._locate(folder).iterdir()]

    def ask(self, path: str, command: str) -> str:
        credentials = struct.pack("3i", os.getpid(), os.geteuid(), os.getegid())
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(_SOCKET_SECONDS)
            client.connect(str(self._locate(path)))
            client.sendmsg([command.encode()], [(socket.SOL_SOCKET, socket.SCM_CREDENTIALS, credentials)])
            with client.makefile("rb") as answer:
                return answer.read().decode("ascii", "replace")

    def boot_id(self) -> str:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()

    def _locate(self, path: str) -> Path:
        if path == CPU_TIMES and self._is_this_kernel:
            # A container's own file is the same as the host's, so it needs no mount.
            return Path(path)
        top, _, rest = path.removeprefix("/").partition("/")
        return (self._sysfs if top == "sys" else self._sysfs.parent / top) / rest
