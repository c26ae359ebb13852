"""A cgroup tree and a state folder in memory, with the faults that real ones have."""

import asyncio
import errno
import itertools

from cgroups.errors import Absent, NoController
from cgroups.paths import names_unit
from topology.cpuset import format_list, parse_list


class Kernel:
    lack = ""

    def __init__(self, machine):
        self.machine = machine
        self.cgroups = {}
        """Each one's files, by the parts of its path."""
        self.broken = set()
        """The cgroups in which every write fails."""
        self.failing = set()
        """Those whose last write of cpuset.cpus failed."""
        self.writes = []
        """The agent's: (parts, file, value)."""
        self.before_write = lambda parts, name, value: None
        self.events = None
        """The running agent's inotify instance."""

    def directory(self, parts):
        return _Directory(self, parts)

    def children(self, parts):
        """Only the kernel with partitions needs a tree that can be listed."""
        return []

    def belongs_to_systemd(self, parts):
        return names_unit(parts)

    def write_events(self):
        self.events = WriteEvents(self)
        return self.events

    def overwrite(self, parts, name, value):
        """Write as another program does."""
        self.cgroups[parts][name] = value
        self.closed(parts, name)

    def closed(self, parts, name):
        if self.events:
            self.events.closed(parts, name)

    def cpus(self, parts):
        """Return the CPUs that its processes can run on."""
        return parse_list(self.cgroups[parts]["cpuset.cpus"]) & self.machine.cpus or self.machine.cpus

    def mems(self, parts):
        every = sum(1 << node.id for node in self.machine.nodes.values() if node.size)
        return parse_list(self.cgroups[parts]["cpuset.mems"]) & every or every


class WriteEvents:
    def __init__(self, kernel):
        self.watches = {}
        """Their numbers, by (parts, file). As in Linux 6.12, one outlasts its cgroup."""
        self.capacity = 16384
        self._kernel = kernel
        self._numbers = itertools.count(1)
        self._queued = []
        self._callback = None

    def add(self, parts, name):
        if name not in self._kernel.cgroups.get(parts, ()):
            raise FileNotFoundError(errno.ENOENT, "No such file or directory")
        return self.watches.setdefault((parts, name), next(self._numbers))

    def remove(self, watch):
        self.watches = {file: number for file, number in self.watches.items() if number != watch}

    def when_ready(self, callback):
        self._callback = callback
        asyncio.get_running_loop().call_soon(self._wake)

    def take(self):
        queued, self._queued = self._queued, []
        return None if len(queued) > self.capacity else queued

    def closed(self, parts, name):
        if watch := self.watches.get((parts, name)):
            self._queued.append(watch)
            asyncio.get_running_loop().call_soon(self._wake)

    def _wake(self):
        if self._queued and self._callback and self._kernel.events is self:
            callback, self._callback = self._callback, None
            callback()


class _Directory:
    def __init__(self, kernel, parts):
        self._kernel = kernel
        self._parts = parts

    def read(self, name):
        if name.endswith(".effective"):
            self._files(name.removesuffix(".effective"))
            granted = self._kernel.cpus if "cpus." in name else self._kernel.mems
            return format_list(granted(self._parts))
        return self._files(name)[name]

    def write(self, name, value):
        files = self._files(name)
        assert value, f"an empty {name} was written"
        if name == "cpu.max":
            # The agent keeps only the cpuset files open.
            self._kernel.closed(self._parts, name)
        if self._parts in self._kernel.broken:
            if name == "cpuset.cpus":
                self._kernel.failing.add(self._parts)
            raise OSError(errno.EBUSY, "Device or resource busy")
        self._kernel.before_write(self._parts, name, value)
        self._kernel.writes.append((self._parts, name, value))
        files[name] = value
        if name == "cpuset.cpus":
            self._kernel.failing.discard(self._parts)

    def _files(self, name):
        files = self._kernel.cgroups.get(self._parts)
        if files is None:
            raise Absent(errno.ENOENT, "there is no cgroup")
        if name not in files:
            raise NoController(errno.ENOENT, f"the cgroup has no {name}")
        return files


class MemoryStore(dict):
    full = False

    def read(self, name):
        return self.get(name)

    def write(self, name, data):
        if self.full:
            raise OSError(errno.ENOSPC, "No space left on device")
        self[name] = data

    def remove(self, name):
        self.pop(name, None)
