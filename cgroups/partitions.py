"""The files of cpuset partitions. Every method may block, and raises only OSError."""

import errno
from typing import NamedTuple

from cgroups.errors import NoController
from cgroups.files import Tree
from cgroups.paths import Parts
from topology.cpuset import CpuSet, ListSyntaxError, format_list, parse_list

MEMBER, ROOT, ISOLATED = "member", "root", "isolated"
_EXCLUSIVE, _PARTITION = "cpuset.cpus.exclusive", "cpuset.cpus.partition"


class Partition(NamedTuple):
    """A valid partition: nothing outside its cgroup runs on these CPUs."""

    cpus: CpuSet
    kind: str = ROOT


class PartitionFiles:
    def __init__(self, tree: Tree, parts: Parts) -> None:
        self._directory = tree.directory(parts)

    def exclusive(self) -> CpuSet:
        """Return the CPUs that a partition here or below may take. Before Linux 6.7, raise NoController."""
        return self._cpus(_EXCLUSIVE)

    def set_exclusive(self, cpus: CpuSet) -> None:
        self._directory.write(_EXCLUSIVE, format_list(cpus))

    def state(self) -> str:
        """Return a kind, or text such as "root invalid (REASON)"."""
        return self._directory.read(_PARTITION) or MEMBER

    def set_state(self, kind: str) -> None:
        """This succeeds even if the result is invalid, so read it back."""
        self._directory.write(_PARTITION, kind)

    def partition(self) -> Partition | None:
        try:
            kind = self.state()
        except NoController:
            return None
        return Partition(self._cpus("cpuset.cpus.effective"), kind) if kind in (ROOT, ISOLATED) else None

    def _cpus(self, name: str) -> CpuSet:
        try:
            return parse_list(self._directory.read(name))
        except ListSyntaxError as error:
            raise OSError(errno.EINVAL, f"{name}: {error}") from None
