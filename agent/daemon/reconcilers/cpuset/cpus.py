"""Writes cpuset.cpus, in an order that never puts another container on an exclusive CPU."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

from agent.daemon.containers.container import EVERY, TrackedContainer
from agent.daemon.reconcilers.cpuset.writes import CpusetWrites
from agent.daemon.system.clock import Alarm, Clock
from cgroups.cgroup import Cgroup
from cgroups.paths import Parts
from topology.cpuset import CpuSet

OVERDUE_SECONDS = 0.5
"""How long a write that stalls or fails may keep others from the CPUs that it is to free."""
CLEARING_SECONDS = 0.1
GROWTH_BATCH = 32
"""Widenings go in batches, so that a shrink never queues behind hundreds of them."""
GROWTH_PAUSE_SECONDS = 0.02
"""A mass widening waits this long, since a new container often takes the same CPUs again at once."""


@dataclass(slots=True)
class _Round:
    now: float
    leaving: CpuSet = 0
    """CPUs that some container has yet to leave."""
    leaving_exclusive: CpuSet = 0
    """Those of them that were exclusive to that container."""
    moving: bool = False
    """Some write will free CPUs soon."""
    blocked: list[TrackedContainer] = field(default_factory=list)

    def contested(self, container: TrackedContainer) -> CpuSet:
        """Return the CPUs that it wants, but may not get until another container has left them."""
        barred = self.leaving_exclusive | self.leaving & container.desired.exclusive
        return barred and barred & (container.desired.cpus or 0) & ~container.cpus.held


class CpuWriter:
    def __init__(self, writes: CpusetWrites, clock: Clock, progressed: Callable[[], None]) -> None:
        self.online: CpuSet = 0
        self.reserved: CpuSet = 0
        """These are never exclusive, so a container can wait on them during a swap."""
        self.enforced: CpuSet = 0
        """The CPUs of partitions. A shared container's file may name them: the kernel keeps it off them."""
        self._enforced_by_pod: Mapping[Parts, CpuSet] = {}
        self._writes = writes
        self._clock = clock
        self._progressed = progressed
        self._alarm = Alarm(clock, self._advance)
        self._shrinking: dict[str, TrackedContainer] = {}
        self._growing: dict[str, TrackedContainer] = {}
        self._grow_at = self._shrunk_at = 0.0
        self._exclusive: dict[str, CpuSet] = {}
        """Each container's exclusive CPUs, and its former ones until it has left them."""

    def consider(self, container: TrackedContainer) -> None:
        """Call after any change to what it wants or holds."""
        key, wanted, file_state = container.id, container.desired.cpus, container.cpus
        self._shrinking.pop(key, None)
        self._growing.pop(key, None)
        self._alarm.soon()
        left = self._exclusive.pop(key, 0)
        if wanted is None or not container.writable:
            return
        if exclusive := container.desired.exclusive | (left and left & file_state.held & ~wanted):
            self._exclusive[key] = exclusive
        if file_state.holds(wanted, self.online):
            return
        if harmless := self.enforced and self._harmless(container):
            known = file_state.sure and not file_state.writing
            named = self.online if file_state.held == EVERY else file_state.held
            if known and named & ~harmless == wanted:
                return
        if file_state.held & ~wanted & ~harmless:
            self._shrinking[key] = container
            return
        if not self._growing:
            self._grow_at = self._clock.now() + GROWTH_PAUSE_SECONDS
        self._growing[key] = container

    def set_enforced(self, cpus: CpuSet, by_pod: Mapping[Parts, CpuSet]) -> None:
        """If any CPU is no longer enforced, the caller must `consider` every container."""
        gained, self.enforced, self._enforced_by_pod = cpus & ~self.enforced, cpus, by_pod
        if gained:
            for container in list(self._shrinking.values()):
                self.consider(container)

    def is_pending(self, container: TrackedContainer) -> bool:
        return container.id in self._shrinking or container.id in self._growing

    def is_idle(self) -> bool:
        return not (self._shrinking or self._growing)

    def is_clearing(self) -> bool:
        """Whether containers are being moved off CPUs, by writes that have not stalled."""
        return bool(self._shrinking) and self._clock.now() < self._shrunk_at + CLEARING_SECONDS

    def intruder(
        self, container: TrackedContainer, among: Iterable[TrackedContainer] | None = None
    ) -> TrackedContainer | None:
        """Return a container that may still be running on this one's exclusive CPUs."""
        held_cpus = container.held_cpus
        suspects = self._shrinking.values() if among is None else filter(self.is_pending, among)
        others = (other for other in suspects if other is not container)
        return next((other for other in others if _leaving(other) & held_cpus & ~self._harmless(other)), None)

    def safe_to_grant(self, container: TrackedContainer) -> CpuSet:
        """Return the CPUs that it wants, less those that their last exclusive owner has yet to leave."""
        if not (wanted := container.desired.cpus):
            return 0
        for key, other in self._shrinking.items():
            if other is not container:
                wanted &= ~(_leaving(other) & self._exclusive.get(key, 0))
        return wanted or self.reserved

    def _harmless(self, container: TrackedContainer) -> CpuSet:
        """Return the CPUs that are not its own, but may stay in its file.

        Those of a partition in its own pod may not: a sibling that names them makes it invalid.
        """
        if not self.enforced or container.desired.exclusive or container.cgroup is None:
            return 0
        in_pod = self._enforced_by_pod.get(container.cgroup.parts[:-1], 0)
        return self.enforced & ~in_pod & ~(container.desired.cpus or 0)

    def _advance(self) -> None:
        if not self.is_idle():
            state = self._begin_round()
            for container in self._shrinking.values():
                if self._step(container, state):
                    state.moving, self._shrunk_at = True, state.now
            if state.blocked and not state.moving:
                self._break_cycle(state)
            self._grow(state)
        self._progressed()

    def _begin_round(self) -> _Round:
        state = _Round(self._clock.now())
        first_overdue = state.now + OVERDUE_SECONDS
        for key, container in self._shrinking.items():
            file_state = container.cpus
            if file_state.writing or file_state.failures:
                overdue_at = file_state.written_at + OVERDUE_SECONDS
                if overdue_at <= state.now:
                    continue
                first_overdue = min(first_overdue, overdue_at)
                state.moving = True
            leaving = _leaving(container)
            if self.enforced:
                leaving &= ~self._harmless(container)
            state.leaving |= leaving
            if key in self._exclusive:
                state.leaving_exclusive |= leaving & self._exclusive[key]
        if state.leaving:
            self._alarm.within(first_overdue - state.now)
        return state

    def _step(self, container: TrackedContainer, state: _Round) -> bool:
        """Write as much of what it wants as is free, and tell whether a write was sent."""
        file_state = container.cpus
        if file_state.writing:
            return False
        if file_state.failures and file_state.retry_at > state.now:
            self._alarm.within(file_state.retry_at - state.now)
            return False
        cpus = container.desired.cpus or 0
        if contested := state.contested(container):
            cpus &= ~contested
            if not (cpus and _leaving(container)):
                state.blocked.append(container)
                return False
        if self.enforced:
            # What stays in the file needs no write when its partition ends.
            cpus |= file_state.held & self._harmless(container)
        self._send(container, cpus)
        return True

    def _break_cycle(self, state: _Round) -> None:
        """Containers that swap CPUs wait for each other, so one of them goes to the reserved CPUs first."""
        awaited = 0
        for container in state.blocked:
            awaited |= state.contested(container)
        in_the_way = [container for container in state.blocked if _leaving(container) & awaited]
        container = min(in_the_way, key=lambda other: bool(other.desired.exclusive), default=state.blocked[0])
        aside = self.reserved & ~awaited & ~state.leaving_exclusive
        usable = aside and aside != container.cpus.held
        self._send(container, aside if usable else container.desired.cpus or 0)

    def _grow(self, state: _Round) -> None:
        if len(self._growing) > GROWTH_BATCH and self._grow_at > state.now:
            self._alarm.within(self._grow_at - state.now)
            return
        sent = 0
        for container in self._growing.values():
            sent += self._step(container, state)
            if sent == GROWTH_BATCH:
                self._alarm.within(GROWTH_PAUSE_SECONDS)
                return

    def _send(self, container: TrackedContainer, cpus: CpuSet) -> None:
        assert container.cgroup
        wanted = cpus & (container.desired.cpus or 0)
        work = partial(_write_cpus, container, container.cgroup, cpus, wanted, container.cpus.sure)
        self._writes.send(container, container.cpus, cpus, work, self._written)

    def _written(self, container: TrackedContainer) -> None:
        key, file_state = container.id, container.cpus
        if not file_state.held & self.online:
            # The kernel runs a cgroup whose CPUs are all offline on those of its parent.
            file_state.doubt(EVERY)
        if file_state.sure and file_state.held == container.desired.cpus and key not in self._exclusive:
            # The fast path: hundreds of writes for shared containers end like this at a time.
            if self._shrinking.pop(key, None) or self._growing.pop(key, None):
                self._alarm.soon()
        elif not container.gone:
            self.consider(container)


def _leaving(container: TrackedContainer) -> CpuSet:
    return container.cpus.held & ~(container.desired.cpus or 0)


def _write_cpus(
    container: TrackedContainer, cgroup: Cgroup, cpus: CpuSet, wanted: CpuSet, known_to_differ: bool
) -> CpuSet:
    # While this write was queued, a reply may have granted some of these CPUs to another container.
    if withdrawn := wanted & ~(container.desired.cpus or EVERY):
        cpus, known_to_differ = cpus & ~withdrawn, False
        if not cpus:
            return cgroup.cpus()
    # Even a write of the same value makes older kernels discard the threads' own affinities.
    if known_to_differ or cgroup.cpus() != cpus:
        cgroup.set_cpus(cpus)
    return cpus
