"""Tells a reconciler at once when another program has written a cgroup file that it looks after."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import structlog

from agent.daemon.system.clock import Alarm, Clock
from agent.daemon.system.workers import WorkQueue
from agent.text import describe_error
from cgroups.files import Tree, WriteEvents
from cgroups.paths import Parts

GATHER_SECONDS = 0.02
"""Watches are added and removed this much later, so that they do not compete with a reply."""
PAUSE_SECONDS = 0.005
"""Between two looks at the events, so that a program that writes without end cannot keep the agent busy."""
RETRY_SECONDS = 5.0

log = structlog.get_logger()


class _File(NamedTuple):
    parts: Parts
    name: str


class CgroupWatches:
    def __init__(self, tree: Tree, queue: WorkQueue, clock: Clock) -> None:
        self.warning = ""
        """Why some files are not watched; empty if all are."""
        self._tree = tree
        self._queue = queue
        self._events: WriteEvents | None = None
        self._callbacks: dict[_File, Callable[[], None]] = {}
        self._changed: dict[_File, None] = {}
        """Those whose watch has yet to be added, removed or renewed."""
        self._watches: dict[_File, int] = {}
        self._files: dict[int, _File] = {}
        self._updating = False
        self._update_alarm = Alarm(clock, self._update)
        self._listen_alarm = Alarm(clock, self._listen)

    def watch(self, parts: Parts, name: str, written: Callable[[], None]) -> None:
        """`written` is called whenever the file may have changed, and so also when the watch begins."""
        file = _File(parts, name)
        self._callbacks[file] = written
        self._update_soon(file)

    def forget(self, parts: Parts, name: str) -> None:
        file = _File(parts, name)
        if self._callbacks.pop(file, None):
            self._update_soon(file)

    def _update_soon(self, file: _File) -> None:
        self._changed[file] = None
        self._update_alarm.within(GATHER_SECONDS)

    def _update(self) -> None:
        """One update runs at a time: two watches of one file would be the same to the kernel."""
        if self._updating:
            return
        changed, self._changed, self._updating = self._changed, {}, True
        ended = [self._watches.pop(file) for file in changed if file in self._watches]
        for watch in ended:
            self._files.pop(watch, None)
        wanted = [file for file in changed if file in self._callbacks]
        added: dict[_File, int | None] = {}
        work = partial(self._change_watches, ended, wanted, added)
        self._queue.submit(work, partial(self._updated, wanted, added))

    def _change_watches(self, ended: list[int], wanted: list[_File], added: dict[_File, int | None]) -> None:
        """This runs on a worker thread. `added` gets None for a file that is not there."""
        if not (ended or wanted):
            return
        events = self._events = self._events or self._tree.write_events()
        for watch in ended:
            events.remove(watch)
        for file in wanted:
            try:
                added[file] = events.add(*file)
            except FileNotFoundError:
                added[file] = None

    def _updated(self, wanted: list[_File], added: dict[_File, int | None], error: Exception | None) -> None:
        self._updating = False
        if self._changed:
            self._update_alarm.within(GATHER_SECONDS)
        self._note(error)
        if error:
            self._changed |= {file: None for file in wanted if file not in added}
            self._update_alarm.within(RETRY_SECONDS)
        for file, watch in added.items():
            if watch is not None:
                self._watches[file], self._files[watch] = watch, file
                self._call_back(file)
        self._listen()

    def _note(self, error: Exception | None) -> None:
        known, self.warning = self.warning, ""
        if error:
            self.warning = (
                f"cgroups cannot be watched with inotify ({describe_error(error)}), so what systemd writes "
                "over a placement stays until the next drift check; raise the sysctls "
                "fs.inotify.max_user_instances and fs.inotify.max_user_watches"
            )
            if not known:
                log.warning(self.warning)

    def _listen(self) -> None:
        if self._events:
            self._events.when_ready(self._take_events)

    def _take_events(self) -> None:
        assert self._events
        self._listen_alarm.within(PAUSE_SECONDS)
        watches = self._events.take()
        for watch in self._files if watches is None else watches:
            if file := self._files.get(watch):
                self._call_back(file)

    def _call_back(self, file: _File) -> None:
        if written := self._callbacks.get(file):
            written()
