"""Notices when a cgroup that the runtime has yet to make gets its first process."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from inotify_simple import INotify, flags

T = TypeVar("T")


def when_populated(folder: Path, seconds: float, action: Callable[[], T]) -> T | None:
    """Block until then and return what `action` does, or None after `seconds`. Its parent must exist."""
    deadline = time.monotonic() + seconds
    with INotify() as changes:
        changes.add_watch(folder.parent, flags.CREATE)
        while not _watch_and_check(folder / "cgroup.events", changes):
            if (left := deadline - time.monotonic()) <= 0:
                return None
            changes.read(timeout=1000 * left)
        # Closing an inotify instance waits for the kernel, so the action comes first.
        return action()


def _watch_and_check(events: Path, changes: INotify) -> bool:
    try:
        changes.add_watch(events, flags.MODIFY)
        return b"populated 1" in events.read_bytes()
    except FileNotFoundError:
        return False
