"""The values in one cgroup's files. Every method may block, and raises only OSError."""

import errno
import os
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from cgroups.errors import Absent, NoController
from cgroups.files import Directory, Tree
from cgroups.partitions import Partition, PartitionFiles
from cgroups.paths import Parts
from topology.cpuset import CpuSet, ListSyntaxError, NodeSet, format_list, parse_list

DEFAULT_PERIOD = 100_000
_PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
_NO_LIMIT = 1 << 62
"""Some kernels show a huge page limit that was never set as a number above this, and not as "max"."""
_QUOTA = re.compile(r"(?:max|(\d{1,20}))(?: (\d{1,20}))?")

_PRESSURE = re.compile(r"(some|full) .* total=(\d{1,20})")
_PAGE_LINES = re.compile(r"^(?:anon|file) (.*)", re.MULTILINE)
_NODE_BYTES = re.compile(r"N(\d{1,5})=(\d{1,20})")


class Quota(NamedTuple):
    """The contents of cpu.max, in microseconds."""

    limit: int | None
    """None for no limit."""
    period: int = DEFAULT_PERIOD


class Pressure(NamedTuple):
    """Microseconds, as a mean over the CPUs that it was active on. None if the kernel does not say."""

    some: int | None = None
    """A thread of it was ready, but did not run."""
    full: int | None = None
    """That, and none of its other threads had the CPU either."""


class Cgroup:
    """A container's cgroup, or a pod's.

    Under systemd, crun keeps a container's processes in a child named `container`, and sets limits on both.
    """

    __slots__ = ("_levels", "_own", "_pod", "_tree", "parts", "seen")

    def __init__(self, tree: Tree, parts: Parts) -> None:
        self.parts = parts
        self.seen = False
        """It has been found at least once, so if it is Absent now it has been removed."""
        self._tree = tree
        self._own = tree.directory(parts)
        self._levels: tuple[Directory, ...] | None = None
        self._pod: Directory | None = None

    def parent(self) -> "Cgroup":
        return Cgroup(self._tree, self.parts[:-1])

    def forget_layout(self) -> None:
        """Look for crun's child again at the next access. This does no I/O."""
        self._levels = None

    def cpus(self) -> CpuSet:
        """Return the CPUs asked for; the empty set means the parent's."""
        return self._requested("cpuset.cpus")

    def mems(self) -> NodeSet:
        return self._requested("cpuset.mems")

    def effective_cpus(self) -> CpuSet:
        """Return the CPUs that the kernel grants; empty if it does not say."""
        return _parse_set(self._directories()[-1].read("cpuset.cpus.effective"))

    def effective_mems(self) -> NodeSet:
        return _parse_set(self._directories()[-1].read("cpuset.mems.effective"))

    def set_cpus(self, cpus: CpuSet) -> None:
        self._write("cpuset.cpus", _format_set(cpus))

    def set_mems(self, mems: NodeSet) -> None:
        """Dropping a node migrates its pages, and blocks until they have moved."""
        self._write("cpuset.mems", _format_set(mems))

    def partition(self) -> Partition | None:
        """Return None unless it is a valid partition."""
        return PartitionFiles(self._tree, self.parts).partition()

    def quota(self) -> Quota | None:
        """Return the limit that binds, or None if there is no cpu.max."""
        texts = [_optional(directory, "cpu.max") for directory in self._directories()]
        quotas = [_parse_quota(text) for text in texts if text]
        return next((quota for quota in quotas if quota.limit), quotas[0] if quotas else None)

    def set_quota(self, quota: Quota) -> None:
        self._write("cpu.max", f"{quota.limit or 'max'} {quota.period}")

    def memory_used(self) -> int | None:
        """Return bytes, or None if they are not accounted."""
        text = _optional(self._own, "memory.current")
        return int(text) if text.isdigit() else None

    def refaulted(self) -> int | None:
        """Return the bytes of file pages that were evicted and read again, if the kernel says."""
        pages = _keyed(_optional(self._own, "memory.stat"), "workingset_refault_file")
        return None if pages is None else pages * _PAGE_SIZE

    def hugepage_limits(self, page_sizes: Iterable[int]) -> dict[int, int] | None:
        """Return bytes by page size, or None unless every one of these sizes has a limit."""
        texts = {size: _optional(self._own, f"{_hugetlb(size)}.max") for size in page_sizes}
        if all(text.isdigit() and int(text) < _NO_LIMIT for text in texts.values()):
            return {size: int(text) for size, text in texts.items()}
        return None

    def uses_hugepages(self, page_sizes: Iterable[int]) -> bool:
        """Tell whether it has touched or reserved any. By default `memory_used` leaves them out."""
        names = (f"{_hugetlb(size)}.{count}" for size in page_sizes for count in ("current", "rsvd.current"))
        return any(_optional(self._own, name) not in ("", "0") for name in names)

    def cpu_used(self) -> int | None:
        """Return microseconds since the cgroup was made."""
        return _keyed(_optional(self._own, "cpu.stat"), "usage_usec")

    def cpu_pressure(self) -> Pressure:
        try:
            totals = dict(_PRESSURE.findall(_optional(self._own, "cpu.pressure")))
        except OSError as error:
            # Older kernels show the file even while PSI is off.
            if error.errno != errno.EOPNOTSUPP:
                raise
            return Pressure()
        some, full = totals.get("some"), totals.get("full")
        return Pressure(int(some) if some else None, int(full) if full else None)

    def cpu_throttled(self) -> int | None:
        """Return the microseconds, summed over its CPUs, in which its own quota or its pod's stopped it."""
        levels = self._directories()
        if (total := _keyed(_optional(levels[-1], "cpu.stat.local"), "throttled_usec")) is not None:
            return total
        # Before Linux 6.6, only the cgroup whose quota has run out counts the time.
        self._pod = self._pod or self._tree.directory(self.parts[:-1])
        counts = [_keyed(_optional(each, "cpu.stat"), "throttled_usec") for each in (*levels, self._pod)]
        return None if counts[0] is None else sum(filter(None, counts))

    def memory_by_node(self, hugepage_sizes: Iterable[int] = ()) -> dict[int, int] | None:
        """Return the bytes of its anonymous, file and huge pages by NUMA node, if the kernel says."""
        lines = _PAGE_LINES.findall(_optional(self._own, "memory.numa_stat"))
        if not lines:
            return None
        lines += (_optional(self._own, f"{_hugetlb(size)}.numa_stat") for size in hugepage_sizes)
        by_node: dict[int, int] = {}
        for node, size in _NODE_BYTES.findall(" ".join(lines)):
            by_node[int(node)] = by_node.get(int(node), 0) + int(size)
        return by_node

    def has_ended(self) -> bool:
        """Tell whether a started container's processes are certainly gone."""
        try:
            return _keyed(_optional(self._own, "cgroup.events"), "populated") == 0
        except Absent:
            return self.seen

    def holds_process(self, pid: int) -> bool:
        return str(pid) in _optional(self._directories()[-1], "cgroup.procs").split()

    def _directories(self) -> tuple[Directory, ...]:
        """Return the outermost first."""
        levels = self._levels
        if levels is None:
            _optional(self._own, "cpuset.cpus")
            self.seen = True
            levels = self._find_levels()
        return levels

    def _find_levels(self) -> tuple[Directory, ...]:
        self._levels = levels = (self._own, *self._crun_child())
        return levels

    def _crun_child(self) -> tuple[Directory, ...]:
        if not (self.parts and self.parts[-1].endswith(".scope")):
            return ()
        child = self._tree.directory((*self.parts, "container"))
        try:
            child.read("cpuset.cpus")
        except (Absent, NoController):
            return ()
        return (child,)

    def _requested(self, name: str) -> int:
        try:
            allowed = _parse_set(self._own.read(name))
        except NoController:
            self.seen = True
            raise
        self.seen = True
        for directory in (self._levels or self._find_levels())[1:]:
            asked = _parse_set(directory.read(name))
            # As in the kernel: a child that asks for nothing that its parent has gets the parent's set.
            allowed = (asked & allowed or allowed) if allowed else asked
        return allowed

    def _write(self, name: str, value: str) -> None:
        for directory in self._levels or self._directories():
            directory.write(name, value)


def _optional(directory: Directory, name: str) -> str:
    try:
        return directory.read(name)
    except NoController:
        return ""


def _hugetlb(page_size: int) -> str:
    """Return the start of the file names for one page size, such as hugetlb.2MB."""
    shift, unit = (30, "GB") if page_size >= 1 << 30 else (20, "MB") if page_size >= 1 << 20 else (10, "KB")
    return f"hugetlb.{page_size >> shift}{unit}"


def _format_set(mask: int) -> str:
    if mask <= 0:
        # The kernel would read that as "inherit everything".
        raise OSError(errno.EINVAL, "an empty set is never written")
    return format_list(mask)


@lru_cache(maxsize=1024)
def _parse_set(text: str) -> int:
    """Text that is not a list, which only a plain file can hold, confines nothing."""
    try:
        return parse_list(text)
    except ListSyntaxError:
        return 0


def _parse_quota(text: str) -> Quota:
    found = _QUOTA.fullmatch(text)
    if not found:
        raise OSError(errno.EINVAL, f"cpu.max holds {text[:40]!r}")
    limit, period = found.groups()
    return Quota(int(limit) if limit else None, int(period or DEFAULT_PERIOD))


def _keyed(text: str, key: str) -> int | None:
    for line in text.splitlines():
        name, _, value = line.partition(" ")
        if name == key and value.isdigit():
            return int(value)
    return None
