"""The agent's small files, which live beside the status socket."""

import fcntl
import os
from pathlib import Path
from typing import Protocol

LOCK = "agent.lock"


class Store(Protocol):
    """Each call may block, and may raise OSError."""

    def read(self, name: str) -> bytes | None: ...

    def write(self, name: str, data: bytes) -> None:
        """Readers see the old contents or the new."""

    def remove(self, name: str) -> None: ...


class StateDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock: int | None = None

    def try_lock(self) -> bool:
        """Become the one agent that may act. The kernel frees the lock however this process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        fd = os.open(self.path / LOCK, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(fd)
            return False
        self._lock = fd
        return True

    def unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def read(self, name: str) -> bytes | None:
        try:
            return (self.path / name).read_bytes()
        except FileNotFoundError:
            return None

    def write(self, name: str, data: bytes) -> None:
        replace_file(self.path / name, data, 0o600)

    def remove(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)


def replace_file(path: Path, data: bytes, mode: int) -> None:
    """There is no fsync: none of these files means anything after a reboot."""
    draft = draft_of(path)
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, mode), "wb") as file:
        os.fchmod(file.fileno(), mode)
        file.write(data)
    draft.replace(path)


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.new")
