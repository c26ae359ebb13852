"""The host's mounts, from a mountinfo file. Unlike stat, reading it cannot hang on a dead server."""

import os
import re
from functools import cached_property

_ESCAPE = re.compile(r"\\([0-7]{3})")


class MountTable:
    """Reads the file once, when first asked."""

    def __init__(self, path: str) -> None:
        self._path = path

    def device_of(self, path: str) -> tuple[str, str]:
        """Return the number, such as 259:1, and the source of the file system that holds a path.

        Both are empty if the table does not say.
        """
        folder = "/" + os.path.normpath(path).lstrip("/")
        while folder not in self._mounts and folder != "/":
            folder = os.path.dirname(folder)
        return self._mounts.get(folder, ("", ""))

    @cached_property
    def _mounts(self) -> dict[str, tuple[str, str]]:
        try:
            with open(self._path, errors="replace") as table:
                lines = table.read().split("\n")
        except OSError:
            return {}
        mounts = {}
        for line in lines:  # a later mount hides an earlier one at the same place
            before, _, after = (part.split(" ") for part in line.partition(" - "))
            if len(before) >= 5 and len(after) >= 2:
                mounts[_unescape(before[4])] = (before[2], _unescape(after[1]))
        return mounts


def _unescape(field: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 8)), field)
