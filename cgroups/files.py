"""Raw reads and writes below one cgroup root. No symbolic link is followed, so none can leave it."""

import errno
import os
from pathlib import Path
from typing import Protocol

from cgroups.errors import Absent, NoController
from cgroups.paths import Parts

# O_PATH needs no read permission and is the cheapest handle, but only Linux has it.
_AS_HANDLE = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY
_SAFELY = os.O_NOFOLLOW | os.O_NONBLOCK
_LARGEST_FILE = 1 << 16


class Directory(Protocol):
    """One cgroup's files. Any call may block, and raises Absent if the cgroup is not there."""

    def read(self, name: str) -> str:
        """Raise NoController if the kernel has no such file here."""

    def write(self, name: str, value: str) -> None: ...


class Tree(Protocol):
    @property
    def lack(self) -> str:
        """Why cpusets cannot be written here; empty if they can."""

    def directory(self, parts: Parts) -> Directory:
        """Do no I/O: the directory need not exist yet."""


class MountedTree:
    """A cgroupfs mount, or a plain directory laid out like one. There a missing file counts as empty."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.root_text = str(root)
        self.plain = False
        self.lack = ""
        controllers = root / "cgroup.controllers"
        try:
            if b"cpuset" not in controllers.read_bytes().split():
                self.lack = f"{controllers} does not list cpuset"
            elif os.statvfs(root).f_flag & os.ST_RDONLY:
                self.lack = f"{root} is mounted read-only"
            # The kernel's files have contents, but no size.
            self.plain = controllers.stat().st_size > 0
        except FileNotFoundError:
            self.lack = f"{root} is not a cgroup v2 mount"
        except OSError as error:
            self.lack = f"{controllers}: {error.strerror}"

    def directory(self, parts: Parts) -> Directory:
        return _MountedDirectory(self, parts)


class _Handle:
    """An open directory. It closes only when no thread holds it, so its number is never reused too soon."""

    __slots__ = ("fd",)

    def __init__(self, fd: int) -> None:
        self.fd = fd

    def __del__(self) -> None:
        os.close(self.fd)


class _MountedDirectory:
    __slots__ = ("_handle", "_parts", "_tree")

    def __init__(self, tree: MountedTree, parts: Parts) -> None:
        self._tree = tree
        self._parts = parts
        self._handle: _Handle | None = None

    def read(self, name: str) -> str:
        try:
            fd = self._open(name, os.O_RDONLY)
        except NoController:
            if self._tree.plain:
                return ""
            raise
        try:
            return os.read(fd, _LARGEST_FILE).decode("ascii", "replace").strip()
        except OSError as error:
            raise self._explained(error) from None
        finally:
            os.close(fd)

    def write(self, name: str, value: str) -> None:
        plain = self._tree.plain
        fd = self._open(name, os.O_WRONLY | (os.O_CREAT if plain else 0))
        try:
            data = f"{value}\n".encode()
            if not plain:
                os.write(fd, data)
            elif len(data) <= (size := os.lseek(fd, 0, os.SEEK_END)):
                # One write covers the old value. Replacing the file would cost a disk flush on ext4.
                os.pwrite(fd, data.ljust(size, b"\n"), 0)
            else:
                self._replace(name, data)
        except OSError as error:
            raise self._explained(error) from None
        finally:
            os.close(fd)

    def _replace(self, name: str, data: bytes) -> None:
        """If a plain file grew in place, a reader could join the old value to the end of the new."""
        handle, draft = self._handle or self._walk(), f".{name}.new"
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | _SAFELY
            fd = os.open(draft, flags, 0o644, dir_fd=handle.fd)
            try:
                os.write(fd, data)
            finally:
                os.close(fd)
            os.replace(draft, name, src_dir_fd=handle.fd, dst_dir_fd=handle.fd)
        except FileNotFoundError:
            raise self._absent() from None

    def _open(self, name: str, flags: int) -> int:
        flags |= _SAFELY
        if handle := self._handle:
            try:
                return os.open(name, flags, 0o644, dir_fd=handle.fd)
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENODEV):
                    raise
        # The directory may have been removed, or made anew, since it was opened.
        self._handle = None
        self._handle = handle = self._walk()
        try:
            return os.open(name, flags, 0o644, dir_fd=handle.fd)
        except FileNotFoundError:
            raise NoController(errno.ENOENT, f"the cgroup has no {name}") from None
        except OSError as error:
            raise self._explained(error) from None

    def _walk(self) -> _Handle:
        try:
            # Most looks for crun's child find nothing, which this tells in one call.
            os.stat("/".join((self._tree.root_text, *self._parts)))
            handle = _Handle(os.open(self._tree.root_text, _AS_HANDLE))
            for name in self._parts:
                above, handle.fd = handle.fd, os.open(name, _AS_HANDLE | os.O_NOFOLLOW, dir_fd=handle.fd)
                os.close(above)
        except (FileNotFoundError, NotADirectoryError):
            raise self._absent() from None
        return handle

    def _explained(self, error: OSError) -> OSError:
        return self._absent() if error.errno == errno.ENODEV else error

    def _absent(self) -> Absent:
        return Absent(errno.ENOENT, f"there is no cgroup {self._tree.root}/{'/'.join(self._parts)}")
