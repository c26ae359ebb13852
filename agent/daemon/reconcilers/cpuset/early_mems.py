"""Writes a new container's cpuset.mems as soon as its cgroup has a process, ahead of the runtime.

runc sets it only once its init process has loaded, and the kernel then migrates some 10 MiB of runc's own
pages. With the systemd driver, PID 1 waits for that too. The value is the one that the runtime will write,
so if this comes late or fails, only the time is lost.
"""

from collections.abc import Callable
from functools import partial

import structlog

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.system.workers import WorkQueue
from agent.text import describe_error
from cgroups.cgroup import Cgroup
from cgroups.files import ExtendedTree
from cgroups.paths import Parts

WAIT_SECONDS = 5.0
MOST_WAITS = 4
"""Each takes a thread, and one of the few inotify instances that all of root's programs share."""

log = structlog.get_logger()


class EarlyMemsWriter:
    def __init__(
        self, tree: ExtendedTree, queue: WorkQueue, wrote_late: Callable[[TrackedContainer], None]
    ) -> None:
        """`wrote_late` is called if the write may have replaced a newer value."""
        self._tree = tree
        self._queue = queue
        self._wrote_late = wrote_late
        self._waits = 0

    def expect(self, container: TrackedContainer) -> None:
        """Call once the runtime has been given its memory nodes."""
        if container.cgroup and self._waits < MOST_WAITS:
            self._waits += 1
            parts = container.cgroup.parts
            write = partial(self._write, container, parts)
            work = partial(self._tree.when_populated, parts, WAIT_SECONDS, write)
            self._queue.submit(work, partial(self._done, container))

    def _write(self, container: TrackedContainer, parts: Parts) -> bool:
        """This runs on a worker thread. Tell whether it wrote."""
        # The container's own Cgroup would remember that crun has not made its child yet.
        cgroup = Cgroup(self._tree, parts)
        if cgroup.mems() or container.started or not container.direct:
            return False
        cgroup.set_mems(container.stored.mems)
        return True

    def _done(self, container: TrackedContainer, wrote: bool | Exception | None) -> None:
        self._waits -= 1
        if isinstance(wrote, OSError):
            log.debug("no early cpuset.mems", container=container.spec.path, cause=describe_error(wrote))
        elif isinstance(wrote, Exception):
            raise wrote
        elif wrote and container.started and not container.gone:
            self._wrote_late(container)
