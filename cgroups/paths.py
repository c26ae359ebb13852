"""From the cgroup path that a runtime reports to the directories below the cgroup root."""

from functools import lru_cache
from typing import TypeAlias

from cgroups.errors import PathError

Parts: TypeAlias = tuple[str, ...]
"""Directory names below the root. None is empty, `.` or `..`, and none holds a slash."""

_LONGEST_PATH = 4096


def locate(cgroups_path: str) -> Parts:
    """Read the cgroupfs driver's `/parent/id` or the systemd driver's `slice:prefix:id`."""
    if len(cgroups_path) > _LONGEST_PATH:
        raise PathError(f"the cgroup path is longer than {_LONGEST_PATH} characters")
    fields = cgroups_path.split(":")
    if len(fields) == 3 and not cgroups_path.startswith("/"):
        parts = _systemd_parts(*fields)
    else:
        parts = tuple(name for name in cgroups_path.split("/") if name)
    if not parts:
        raise PathError("the runtime gave no cgroup path")
    names = "".join(parts)
    if "." in parts or ".." in parts or "/" in names or "\0" in names:
        raise PathError(f"the cgroup path {cgroups_path[:200]!r} does not stay below the cgroup root")
    return parts


def names_unit(parts: Parts) -> bool:
    """Tell whether a cgroup has the name of a systemd scope or slice."""
    return bool(parts) and parts[-1].endswith((".scope", ".slice"))


def _systemd_parts(slice_name: str, prefix: str, name: str) -> Parts:
    scope = f"{prefix}-{name}.scope" if prefix else f"{name}.scope"
    return (*_slice_parts(slice_name or "system.slice"), name if name.endswith(".slice") else scope)


def _slice_parts(slice_name: str) -> Parts:
    """Each dash in a slice's name is a level: a-b.slice lives in a.slice."""
    if slice_name == "-.slice":
        return ()
    words = slice_name.removesuffix(".slice").split("-")
    if not slice_name.endswith(".slice") or not all(words):
        raise PathError(f"{slice_name[:200]!r} is not the name of a systemd slice")
    return (*_outer_slices(tuple(words[:-1])), slice_name)


@lru_cache(maxsize=16)
def _outer_slices(words: tuple[str, ...]) -> Parts:
    return tuple("-".join(words[: depth + 1]) + ".slice" for depth in range(len(words)))
