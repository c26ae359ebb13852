"""Notices when other programs write a cgroup's files.

An event comes when a file that was open for writing is closed. `MountedTree` keeps the cpuset files open,
so writes through it cause none.
"""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from inotify_simple import INotify, flags

from cgroups.paths import Parts


class InotifyEvents:
    """One inotify instance. Making it may block, or raise OSError."""

    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._inotify = INotify()

    def add(self, parts: Parts, name: str) -> int:
        path = "/".join((self._root, *parts, name))
        return int(self._inotify.add_watch(path, flags.CLOSE_WRITE | flags.DONT_FOLLOW))

    def remove(self, watch: int) -> None:
        # Only some kernels drop the watch of a removed cgroup by themselves.
        with suppress(OSError):
            self._inotify.rm_watch(watch)

    def when_ready(self, callback: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()

        def ready() -> None:
            loop.remove_reader(self._inotify)
            callback()

        loop.add_reader(self._inotify, ready)

    def take(self) -> Collection[int] | None:
        events = self._inotify.read(timeout=0)
        watches = dict.fromkeys(event.wd for event in events)
        # The event for an overflow belongs to no watch.
        return None if -1 in watches else watches
