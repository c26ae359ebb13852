"""Which partitions, and which CPUs of exclusive lists, are the agent's. Nothing else is ever taken away.

The record names them before they are written. So do marks: extended attributes of the cgroups themselves.
Without them, a partition that outlived its record would pass for another program's, and keep its CPUs.
"""

from collections.abc import Mapping
from contextlib import suppress

from agent.daemon.reconcilers.passes import Originals
from cgroups.errors import Absent, PathError
from cgroups.files import Tree
from cgroups.partitions import MEMBER, PartitionFiles
from cgroups.paths import Parts, locate
from topology.cpuset import CpuSet, ListSyntaxError, format_list, parse_list

_STATE, _LIST = "partition", "exclusive"
_ATTRIBUTES = {_STATE: "user.nearfar.partition", _LIST: "user.nearfar.exclusive"}
MOST_LEVELS = 16
"""The search for marks stops at this depth. A container that may write its cgroup could nest without end."""


class Ownership:
    """It serves one pass, on that pass's thread."""

    def __init__(self, tree: Tree, originals: Originals) -> None:
        self._tree = tree
        self._originals = originals

    def partitions(self) -> list[Parts]:
        """Return the containers' cgroups that the agent may have made partitions."""
        return list(self._recorded(_STATE))

    def lists(self) -> dict[Parts, CpuSet]:
        """Return the CPUs that it may have added to each cgroup's exclusive list."""
        return self._recorded(_LIST)

    def has_partition(self, parts: Parts) -> bool:
        return is_recorded(parts, self._originals.values)

    def record_partition(self, parts: Parts) -> bool:
        """Tell whether that is on disk."""
        return self._originals.keep(_key(_STATE, parts), MEMBER)

    def record_list(self, parts: Parts, cpus: CpuSet) -> bool:
        """Note that these CPUs of a list are the agent's, and tell whether that is on disk."""
        originals, key = self._originals, _key(_LIST, parts)
        if all_cpus := _cpus(originals.values.get(key, "")) | cpus:
            originals.values[key] = format_list(all_cpus)
        saved = not cpus & ~_cpus(originals.on_disk.get(key, ""))
        originals.waits |= not saved
        return saved

    def is_marked(self, parts: Parts) -> bool:
        with suppress(OSError):
            return bool(self._tree.attribute(parts, _ATTRIBUTES[_STATE]))
        return False

    def mark(self, parts: Parts) -> None:
        """Copy what the record says of a cgroup to marks. A refusal does not prevent the partition."""
        for kind in _ATTRIBUTES:
            if value := self._originals.values.get(_key(kind, parts)):
                with suppress(OSError):
                    self._set_mark(kind, parts, value)

    def disown_partition(self, parts: Parts) -> None:
        self._reduce(_STATE, parts, "")

    def shrink_list(self, parts: Parts, cpus: CpuSet) -> None:
        self._reduce(_LIST, parts, format_list(cpus))

    def _reduce(self, kind: str, parts: Parts, value: str) -> None:
        with suppress(Absent, PermissionError):
            self._set_mark(kind, parts, value)
        if value:
            self._originals.values[_key(kind, parts)] = value
        else:
            self._originals.forget(_key(kind, parts))

    def _set_mark(self, kind: str, parts: Parts, value: str) -> None:
        if self._tree.attribute(parts, _ATTRIBUTES[kind]) != value:
            self._tree.set_attribute(parts, _ATTRIBUTES[kind], value)

    def _recorded(self, kind: str) -> dict[Parts, CpuSet]:
        found = {}
        for key, value in list(self._originals.values.items()):
            prefix, _, path = key.partition(":")
            if prefix == kind:
                try:
                    found[locate(path)] = parse_list(value) if kind == _LIST else 0
                except (PathError, ListSyntaxError):
                    self._originals.forget(key)
        return found


def is_recorded(parts: Parts, originals: Mapping[str, str]) -> bool:
    return _key(_STATE, parts) in originals


def find_marks(tree: Tree, parent: Parts = ()) -> dict[str, str]:
    """Return them as the record would have them. Only a cgroup with a mark or a list has any below it."""
    found: dict[str, str] = {}
    if len(parent) >= MOST_LEVELS:
        return found
    with suppress(OSError):
        for parts in tree.children(parent):
            # A cgroup may end at any time.
            with suppress(OSError):
                marks = {_key(kind, parts): tree.attribute(parts, name) for kind, name in _ATTRIBUTES.items()}
                found |= {key: value for key, value in marks.items() if value}
                if any(marks.values()) or PartitionFiles(tree, parts).exclusive():
                    found |= find_marks(tree, parts)
    return found


def record_marks(marks: Mapping[str, str], originals: Originals) -> None:
    for key, value in marks.items():
        if key.startswith(_STATE):
            originals.values[key] = MEMBER
        elif cpus := _cpus(value) | _cpus(originals.values.get(key, "")):
            originals.values[key] = format_list(cpus)


def _key(kind: str, parts: Parts) -> str:
    return f"{kind}:/{'/'.join(parts)}"


def _cpus(text: str) -> CpuSet:
    try:
        return parse_list(text)
    except ListSyntaxError:
        return 0
