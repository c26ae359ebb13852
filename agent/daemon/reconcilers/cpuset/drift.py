"""Reads cgroups back, at each start and on a timer, so that drift is found."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from agent.daemon.containers.container import EVERY, TrackedContainer
from agent.daemon.system.clock import Alarm, Clock
from agent.daemon.system.workers import WorkQueue
from agent.engine.outcomes import Assignment
from cgroups.cgroup import Cgroup
from cgroups.partitions import Partition
from topology.cpuset import CpuSet, NodeSet

GATHER_SECONDS = 0.02
"""A read that no start waits for is put off this long, so that it does not compete with the next reply."""
BATCH = 512
BATCH_GAP_SECONDS = 0.1
"""A large node is read in batches, since a reply competes with the reading thread for the interpreter."""
MOST_PASSES_AT_ONCE = 8
THOROUGH_EVERY = 60
"""Passes. In between, the effective sets are read only where something has changed or is wrong."""


class CpusetValues(NamedTuple):
    """Each set is empty where the file is, or was not read."""

    cpus: CpuSet
    mems: NodeSet
    effective_cpus: CpuSet = 0
    effective_mems: NodeSet = 0
    partition: Partition | None = None
    """Read only at Synchronize."""


class _PassResult(NamedTuple):
    suspects: list[TrackedContainer]
    verified: dict[TrackedContainer, int]
    """Containers that were written since the last pass and are correct, each with its epoch."""


class DriftChecker:
    def __init__(
        self,
        queue: WorkQueue,
        clock: Clock,
        read: Callable[[TrackedContainer, CpusetValues], None],
        unread: Callable[[TrackedContainer, Exception], None],
    ) -> None:
        """`read` gets a reading only if no write or event came while it was being taken."""
        self._queue = queue
        self._read = read
        self._unread = unread
        self._reading: set[TrackedContainer] = set()
        self._gathered: dict[TrackedContainer, None] = {}
        self._alarm = Alarm(clock, self._inspect_gathered)
        self._again: set[TrackedContainer] = set()
        self._verified: dict[TrackedContainer, int] = {}
        self._unchecked: list[TrackedContainer] = []
        self._batch_alarm = Alarm(clock, self._check_batch)
        self._passes = 0
        self._passes_running = 0
        self._in_pass: set[TrackedContainer] = set()
        """The containers that a pass is reading now. If that read blocks, the next pass skips them."""

    def inspect(self, container: TrackedContainer) -> None:
        if container in self._reading:
            self._again.add(container)
        elif container.cgroup and not (container.gone or container.cpus.writing or container.mems.writing):
            self._reading.add(container)
            done = partial(self._done, container, _epoch(container), container.started)
            self._queue.submit(partial(_read_thoroughly, container.cgroup), done)

    def inspect_soon(self, container: TrackedContainer) -> None:
        self._gathered[container] = None
        self._alarm.within(GATHER_SECONDS)

    def _inspect_gathered(self) -> None:
        gathered, self._gathered = self._gathered, {}
        for container in gathered:
            self.inspect(container)

    def check_all(self, containers: Iterable[TrackedContainer]) -> None:
        """Check every cgroup quickly on a worker thread, and inspect those that look wrong."""
        if not self._unchecked and self._passes_running < MOST_PASSES_AT_ONCE:
            self._passes += 1
            self._unchecked = list(containers)
            self._check_batch()

    def _check_batch(self) -> None:
        batch, self._unchecked = self._unchecked[:BATCH], self._unchecked[BATCH:]
        self._passes_running += 1
        self._queue.submit(partial(self._quick_pass, batch, self._passes), self._pass_done)
        if self._unchecked:
            self._batch_alarm.within(BATCH_GAP_SECONDS)

    def forget(self, container: TrackedContainer) -> None:
        self._verified.pop(container, None)
        self._gathered.pop(container, None)

    def _quick_pass(self, containers: list[TrackedContainer], first_turn: int) -> _PassResult:
        """This runs on a worker thread. It may misjudge a container that is changing, which does no harm."""
        result = _PassResult([], {})
        for turn, container in enumerate(containers, first_turn):
            if container.cgroup and container not in self._in_pass:
                epoch = _epoch(container)
                changed = self._verified.get(container) != epoch
                # A shared container's memory nodes are checked on every second pass, if the runtime's
                # spec has the same nodes: then only a third party can change them.
                stable = container.stored.mems == container.mems.held and not container.desired.exclusive
                with_mems = changed or not stable or turn % 2 == 0
                if turn % THOROUGH_EVERY == 0 or not self._looks_right(container, changed, with_mems):
                    result.suspects.append(container)
                elif changed:
                    result.verified[container] = epoch
        return result

    def _looks_right(self, container: TrackedContainer, changed: bool, with_mems: bool) -> bool:
        cgroup, cpus, mems = container.cgroup, container.cpus, container.mems
        assert cgroup
        if (
            container not in self._verified
            or container.warnings_by_topic
            or container.unwritable_reason
            or container.awaits_cgroup
        ):
            return False
        self._in_pass.add(container)
        try:
            return (
                cpus.sure
                and mems.sure
                and (cgroup.cpus() or EVERY) == cpus.held
                and (not with_mems or (cgroup.mems() or EVERY) == mems.held)
                and not (changed and _is_narrowed(cgroup, container.desired))
            )
        except OSError:
            return False
        finally:
            self._in_pass.discard(container)

    def _pass_done(self, result: _PassResult | Exception) -> None:
        self._passes_running -= 1
        if isinstance(result, Exception):
            raise result
        self._verified.update((each, epoch) for each, epoch in result.verified.items() if not each.gone)
        for container in result.suspects:
            if container not in self._reading:
                self.inspect(container)

    def _done(
        self, container: TrackedContainer, epoch: int, had_started: bool, result: CpusetValues | Exception
    ) -> None:
        self._reading.discard(container)
        if container in self._again:
            self._again.remove(container)
            self.inspect(container)
        elif container.gone:
            return
        elif isinstance(result, Exception):
            if had_started:
                self._unread(container, result)
        elif epoch == _epoch(container):
            self._verified[container] = epoch
            self._read(container, result)


def _epoch(container: TrackedContainer) -> int:
    return container.cpus.epoch + container.mems.epoch


def withholds(granted: int, wanted: int | None) -> bool:
    """Whether an effective set lacks some of what was asked for. An empty one says nothing."""
    return bool(granted and wanted and wanted & ~granted)


def _is_narrowed(cgroup: Cgroup, desired: Assignment) -> bool:
    return withholds(cgroup.effective_cpus(), desired.cpus) or withholds(
        cgroup.effective_mems(), desired.mems
    )


def _read_thoroughly(cgroup: Cgroup) -> CpusetValues:
    cgroup.forget_layout()
    return CpusetValues(cgroup.cpus(), cgroup.mems(), cgroup.effective_cpus(), cgroup.effective_mems())
