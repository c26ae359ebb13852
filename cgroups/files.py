"""Raw reads and writes below one cgroup root. No symbolic link is followed, so none can leave it."""

import errno
import os
import resource
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol, TypeVar

from cgroups.errors import Absent, NoController
from cgroups.paths import Parts, names_unit

# O_PATH needs no read permission and is the cheapest handle, but only Linux has it.
_AS_HANDLE = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY
_SAFELY = os.O_NOFOLLOW | os.O_NONBLOCK
_AS_DRAFT = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | _SAFELY
_LARGEST_FILE = 1 << 16
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)
# These are used for hundreds of containers at a time, and opening one costs more than using it.
_KEPT_OPEN = ("cpuset.cpus", "cpuset.mems")
MOST_OPEN = 4096
"""Each takes a page of the kernel's memory."""
_MOST_ANCESTORS = 8

T = TypeVar("T")


class Directory(Protocol):
    """One cgroup's files. Any call may block, and raises Absent if the cgroup is not there."""

    def read(self, name: str) -> str:
        """Raise NoController if the kernel has no such file here."""

    def write(self, name: str, value: str) -> None: ...


class WriteEvents(Protocol):
    """Tells which of some files other programs have written."""

    def add(self, parts: Parts, name: str) -> int:
        """Return the number of the file's watch. This may block, or raise OSError."""

    def remove(self, watch: int) -> None: ...

    def when_ready(self, callback: Callable[[], None]) -> None:
        """Call back once, on the event loop, when there is something to take. It replaces an earlier call."""

    def take(self) -> Collection[int] | None:
        """Return the watches whose files were written, or None if there were too many to keep."""


class Tree(Protocol):
    """The cgroups below one root. Unless it says otherwise, a call may block, or raise Absent."""

    @property
    def lack(self) -> str:
        """Why cpusets cannot be written here; empty if they can."""

    def directory(self, parts: Parts) -> Directory:
        """Do no I/O: the directory need not exist yet."""

    def children(self, parts: Parts) -> list[Parts]: ...

    def attribute(self, parts: Parts, name: str) -> str:
        """Return an empty text if it is not set."""

    def set_attribute(self, parts: Parts, name: str, value: str) -> None:
        """An empty value removes it. Where the file system has no attributes, this does nothing."""

    def belongs_to_systemd(self, parts: Parts) -> bool:
        """Tell whether it is the cgroup of a systemd unit. This does no I/O."""

    def write_events(self) -> WriteEvents: ...


class MountedTree:
    """A cgroupfs mount, or a plain directory laid out like one. There a missing file counts as empty."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.root_text = str(root)
        self.plain = False
        self.lack = ""
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self.most_open = min(MOST_OPEN, descriptors // 4)
        self.most_directories = descriptors // 2
        """Past this, a directory is opened for each use. The rest is for sockets and files in use."""
        self.ancestors: dict[Parts, _Handle] = {}
        """The directories two levels above cgroups that were found. All pods have a few between them."""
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
        return (_PlainDirectory if self.plain else _MountedDirectory)(self, parts)

    def children(self, parts: Parts) -> list[Parts]:
        folder = self._open_directory(parts)
        with os.scandir(folder.fd) as entries:
            return [(*parts, entry.name) for entry in entries if entry.is_dir(follow_symlinks=False)]

    def attribute(self, parts: Parts, name: str) -> str:
        folder = self._open_directory(parts)
        with _unless_unset():
            return os.getxattr(folder.fd, name).decode("ascii", "replace")
        return ""

    def set_attribute(self, parts: Parts, name: str, value: str) -> None:
        folder = self._open_directory(parts)
        with _unless_unset():
            if value:
                os.setxattr(folder.fd, name, value.encode())
            else:
                os.removexattr(folder.fd, name)

    def belongs_to_systemd(self, parts: Parts) -> bool:
        return not self.plain and names_unit(parts)

    def write_events(self) -> WriteEvents:
        from cgroups.write_events import InotifyEvents

        return InotifyEvents(self.root)

    def _open_directory(self, parts: Parts) -> "_Handle":
        try:
            found = _descend(_Handle(os.open(self.root_text, _AS_HANDLE)), parts)
            return _Handle(os.open(".", os.O_RDONLY, dir_fd=found.fd))
        except (FileNotFoundError, NotADirectoryError):
            raise _absent(self, parts) from None


class _Handle:
    """An open file or directory. It closes when no thread holds it, so its number is not reused too soon."""

    __slots__ = ("fd",)

    def __init__(self, fd: int) -> None:
        self.fd = fd

    def __del__(self) -> None:
        os.close(self.fd)


def _descend(handle: _Handle, names: Parts) -> _Handle:
    for name in names:
        handle = _Handle(os.open(name, _AS_HANDLE | os.O_NOFOLLOW, dir_fd=handle.fd))
    return handle


def _absent(tree: MountedTree, parts: Parts) -> Absent:
    return Absent(errno.ENOENT, f"there is no cgroup {tree.root}/{'/'.join(parts)}")


@contextmanager
def _unless_unset() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENODATA, errno.EOPNOTSUPP):
            raise


class _MountedDirectory:
    __slots__ = ("_handle", "_kept", "_parts", "_tree")
    _TO_WRITE = os.O_WRONLY

    def __init__(self, tree: MountedTree, parts: Parts) -> None:
        self._tree = tree
        self._parts = parts
        self._handle: _Handle | None = None
        self._kept: dict[str, _Handle] = {}

    def read(self, name: str) -> str:
        return self._use(name, os.O_RDONLY, self._read)

    def write(self, name: str, value: str) -> None:
        data = f"{value}\n".encode()
        # A start may wait for hundreds of writes, so one to an open file takes the shortest way.
        if (file := self._kept.get(name)) and self._overwrite(file.fd, data):
            return
        self._use(name, self._TO_WRITE, lambda fd: self._write(fd, name, data))

    def _overwrite(self, fd: int, data: bytes) -> bool:
        """Return False if the file is no longer there, or cannot take the value in place."""
        try:
            os.write(fd, data)
        except OSError as error:
            if error.errno != errno.ENODEV:
                raise
            return False
        return True

    def _read(self, fd: int) -> str:
        return os.pread(fd, _LARGEST_FILE, 0).decode("ascii", "replace").strip()

    def _write(self, fd: int, name: str, data: bytes) -> None:
        os.write(fd, data)

    def _use(self, name: str, flags: int, action: Callable[[int], T]) -> T:
        if (file := self._kept.get(name)) and self._is_current(file):
            try:
                return action(file.fd)
            except OSError as error:
                if error.errno != errno.ENODEV:
                    raise
        self._kept.pop(name, None)
        file = self._open_file(name, flags)
        try:
            return action(file.fd)
        except OSError as error:
            raise self._explained(error) from None

    def _is_current(self, file: _Handle) -> bool:
        """The kernel's files need no check: once removed, they fail."""
        return True

    def _open_file(self, name: str, flags: int) -> _Handle:
        file = _Handle(self._open(name, flags))
        # The lowest free number is the one given out, so it tells how many are in use. A file that is not
        # kept is never read through a writable handle: to a watcher, closing that would look like a write.
        if name not in _KEPT_OPEN or file.fd >= self._tree.most_open:
            return file
        del file
        try:
            file = self._kept[name] = _Handle(self._open(name, flags & ~os.O_ACCMODE | os.O_RDWR))
        except OSError as error:
            if error.errno not in _READ_ONLY:
                raise
            return _Handle(self._open(name, flags))
        return file

    def _open(self, name: str, flags: int) -> int:
        handle = self._handle or self._find()
        while True:
            try:
                return os.open(name, flags | _SAFELY, 0o644, dir_fd=handle.fd)
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENODEV):
                    raise
                # The directory may have been removed, or made anew, since it was opened.
                earlier, handle = handle, self._find(handle)
                if handle is not earlier:
                    continue
                if error.errno == errno.ENODEV:
                    raise self._absent() from None
                raise NoController(errno.ENOENT, f"the cgroup has no {name}") from None

    def _find(self, earlier: _Handle | None = None) -> _Handle:
        self._handle = None
        handle = self._walk(earlier)
        if handle.fd < self._tree.most_directories:
            self._handle = handle
        return handle

    def _walk(self, earlier: _Handle | None) -> _Handle:
        tree, above = self._tree, self._parts[:-2]
        if earlier is None and (ancestor := tree.ancestors.get(above)):
            with suppress(FileNotFoundError, NotADirectoryError):
                return _descend(ancestor, self._parts[-2:])
        try:
            # Most looks find nothing, as for crun's child, or nothing new. This tells both in one call.
            found = os.stat("/".join((self._tree.root_text, *self._parts)))
            if earlier and os.path.samestat(found, os.fstat(earlier.fd)):
                return earlier
            ancestor = _descend(_Handle(os.open(tree.root_text, _AS_HANDLE)), above)
            if len(tree.ancestors) >= _MOST_ANCESTORS:
                tree.ancestors.clear()
            # Two levels above crun's child is a single pod.
            if above and self._parts[-1] != "container":
                tree.ancestors[above] = ancestor
            return _descend(ancestor, self._parts[-2:])
        except (FileNotFoundError, NotADirectoryError):
            raise self._absent() from None

    def _explained(self, error: OSError) -> OSError:
        return self._absent() if error.errno == errno.ENODEV else error

    def _absent(self) -> Absent:
        return _absent(self._tree, self._parts)


class _PlainDirectory(_MountedDirectory):
    """Ordinary files, made to behave as the kernel's do."""

    __slots__ = ()
    _TO_WRITE = os.O_WRONLY | os.O_CREAT

    def read(self, name: str) -> str:
        try:
            return self._use(name, os.O_RDONLY, self._read)
        except NoController:
            return ""

    def _is_current(self, file: _Handle) -> bool:
        return os.fstat(file.fd).st_nlink > 0

    def _overwrite(self, fd: int, data: bytes) -> bool:
        status = os.fstat(fd)
        if not status.st_nlink or len(data) > status.st_size:
            return False
        # One write covers the old value. Replacing the file would cost a disk flush on ext4.
        os.pwrite(fd, data.ljust(status.st_size, b"\n"), 0)
        return True

    def _write(self, fd: int, name: str, data: bytes) -> None:
        if self._overwrite(fd, data):
            return
        # If it grew in place, a reader could join the old value to the end of the new.
        folder, draft = self._handle or self._find(), f".{name}.new"
        try:
            file = _Handle(os.open(draft, _AS_DRAFT, 0o644, dir_fd=folder.fd))
            os.write(file.fd, data)
            os.replace(draft, name, src_dir_fd=folder.fd, dst_dir_fd=folder.fd)
        except FileNotFoundError:
            raise self._absent() from None
