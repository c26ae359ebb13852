"""Reads cgroups back, at each start and on a timer, so that drift is found."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from agent.daemon.containers.container import EVERY, TrackedContainer
from agent.daemon.system.workers import WorkQueue
from agent.engine.outcomes import Assignment
from cgroups.cgroup import Cgroup
from topology.cpuset import CpuSet, NodeSet

MOST_SWEEPS_AT_ONCE = 8
THOROUGH_EVERY = 60
"""Sweeps. In between, the effective sets are read only where something has changed or is amiss."""


class CpusetValues(NamedTuple):
    """Each set is empty where the file is, or was not read."""

    cpus: CpuSet
    mems: NodeSet
    effective_cpus: CpuSet = 0
    effective_mems: NodeSet = 0


class _Glance(NamedTuple):
    suspects: list[TrackedContainer]
    verified: dict[TrackedContainer, int]
    """Those written since the last look that hold what they should, with the epoch at which they did."""


class DriftChecker:
    def __init__(
        self,
        queue: WorkQueue,
        read: Callable[[TrackedContainer, CpusetValues], None],
        unread: Callable[[TrackedContainer, Exception], None],
    ) -> None:
        """`read` gets only readings that no write or event has overtaken."""
        self._queue = queue
        self._read = read
        self._unread = unread
        self._reading: set[TrackedContainer] = set()
        self._again: set[TrackedContainer] = set()
        self._verified: dict[TrackedContainer, int] = {}
        self._sweeps = 0
        self._sweeping = 0
        self._glancing: set[TrackedContainer] = set()
        """Those that a sweep's thread is reading now. If it stalls there, the next sweep goes round them."""

    def inspect(self, container: TrackedContainer) -> None:
        if container in self._reading:
            self._again.add(container)
        elif container.cgroup and not (container.gone or container.cpus.writing or container.mems.writing):
            self._reading.add(container)
            done = partial(self._done, container, _epoch(container), container.started)
            self._queue.submit(partial(_read_thoroughly, container.cgroup), done)

    def sweep(self, containers: Iterable[TrackedContainer]) -> None:
        """Glance at every cgroup off the loop, and inspect only those that call for it."""
        if self._sweeping < MOST_SWEEPS_AT_ONCE:
            self._sweeps += 1
            self._sweeping += 1
            self._queue.submit(partial(self._glance_at_all, list(containers), self._sweeps), self._swept)

    def forget(self, container: TrackedContainer) -> None:
        self._verified.pop(container, None)

    def _glance_at_all(self, containers: list[TrackedContainer], first_turn: int) -> _Glance:
        """This runs beside the loop, so it may be wrong about one that is changing; that does no harm."""
        glance = _Glance([], {})
        for turn, container in enumerate(containers, first_turn):
            if container.cgroup and container not in self._glancing:
                epoch = _epoch(container)
                changed = self._verified.get(container) != epoch
                # Only a third party can change nodes that the runtime would put back as they are.
                spared = container.stored.mems == container.mems.held and not container.desired.exclusive
                with_mems = changed or not spared or turn % 2 == 0
                if turn % THOROUGH_EVERY == 0 or not self._looks_right(container, changed, with_mems):
                    glance.suspects.append(container)
                elif changed:
                    glance.verified[container] = epoch
        return glance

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
        self._glancing.add(container)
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
            self._glancing.discard(container)

    def _swept(self, glance: _Glance | Exception) -> None:
        self._sweeping -= 1
        if isinstance(glance, Exception):
            raise glance
        self._verified.update((each, epoch) for each, epoch in glance.verified.items() if not each.gone)
        for container in glance.suspects:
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
