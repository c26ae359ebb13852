"""Work out a placement from what a running container's cgroup and the advisory record show."""

from collections.abc import Sequence
from dataclasses import replace

from agent.demand.cpus import MILLI
from agent.engine.candidates.home_level import home_level
from agent.engine.candidates.shapes import fewer_cpus
from agent.engine.nearness.memory import notable_pages
from agent.engine.outcomes import Found, Memo, StoppedMemo
from agent.engine.state.container import ContainerState, History
from agent.engine.state.placement import MACHINE, Placement, Reason, pool_and_home
from agent.engine.state.pools import RESERVED
from agent.engine.state.state import State
from agent.workload.model import Container
from topology.cpuset import CpuSet, ListSyntaxError, first, format_list, parse_list, union

_ADOPTED = Reason("it was here when the agent started")


def memo_of(container: ContainerState) -> Memo:
    placement, history = container.committed, container.history
    assert placement
    return Memo(
        exclusive=format_list(placement.exclusive),
        parked=format_list(placement.parked),
        span=format_list(placement.span),
        home="" if placement.is_floating else placement.home_name,
        waiting=placement.waiting,
        relaxed=placement.relaxed,
        demoted=history.demoted,
        arrived_at=history.arrived_at,
        started_at=history.started_at,
        moved_at=history.moved_at,
        tainted_at=dict(history.tainted_at),
        parted_from=history.parted_from,
        grown_from=tuple(map(format_list, history.grown_from)),
        stopped=None if history.stopped_at is None else _stopped_memo(container.spec, history.stopped_at),
    )


def _stopped_memo(spec: Container, at: float) -> StoppedMemo:
    size = spec.resources
    cpu, memory = (size.cpu_request, size.cpu_limit), (size.memory_request, size.memory_limit)
    return StoppedMemo(at, spec.pod.id, spec.name, cpu, memory)


def history_of(found: Found, now: float) -> History:
    memo = found.memo or Memo()
    arrived_at = min(memo.arrived_at or found.created_at or now, now)
    started_at = min(memo.started_at or arrived_at, now) if found.running else None
    moved_at = None if memo.moved_at is None else min(memo.moved_at, now)
    was_shared = bool(memo.span and not (memo.exclusive or memo.waiting))
    return History(
        arrived_at,
        started_at,
        moved_at,
        memo.demoted,
        tainted_at=dict(memo.tainted_at),
        parted_from=memo.parted_from,
        pages=None if found.pages is None else notable_pages(found.pages),
        grown_from=tuple(map(parse_list, memo.grown_from)),
        shared_request=found.container.resources.cpu_request if was_shared else None,
        vacant=bool(memo.stopped),
        stopped_at=min(memo.stopped.at, now) if memo.stopped else None,
    )


class PlacementInference:
    """The cgroup is believed first, since the record is written later and may be stale."""

    def __init__(self, state: State, population: Sequence[tuple[ContainerState, Found]]) -> None:
        self._state = state
        self._once: CpuSet = 0
        self._twice: CpuSet = 0
        # The CPUs of a stopped container are in the cgroups of others.
        population = [x for x in population if x[0] not in state.stopped]
        self._granted = union(_held_by(found) for x, found in population if x.demand.exclusive)
        # That a borrower is on a lender's CPUs does not make them shared.
        lent = union(_held_by(found) | found.cpus for x, found in population if x.demand.lends)
        self._unpinned = 0
        for container, found in population:
            borrowed = found.cpus & lent if container.demand.borrows else 0
            if self._pinned(found.cpus):
                self._twice |= self._once & found.cpus & ~borrowed
                self._once |= found.cpus & ~borrowed
            elif not borrowed:
                self._unpinned += 1

    def _pinned(self, cpus: CpuSet) -> bool:
        """A container that started while the agent was away is on every CPU, or has no cpuset."""
        return bool(cpus and self._state.layout.ordinary & ~cpus)

    def of(self, container: ContainerState, found: Found) -> Placement | None:
        if container.demand.preserved:
            return None
        noted = _from_memo(found.memo)
        former = (
            self._exclusive(container, found.cpus, noted)
            if container.demand.exclusive
            else self._shared(container, found.cpus, noted)
        )
        if former is None:
            return None
        # Memory nodes count only where the cgroup shows that a placement was written.
        mems = found.mems if found.cpus and not found.cpus & ~(former.held | former.span) else 0
        kept = former.exclusive.bit_count() * MILLI
        charge = (
            max(container.demand.total - kept, 0)
            if former.span and not (former.is_floating or former.waiting)
            else 0
        )
        return replace(former, mems=mems, charge=charge, why=_ADOPTED)

    def _exclusive(
        self, container: ContainerState, live: CpuSet, noted: Placement | None
    ) -> Placement | None:
        layout, demand = self._state.layout, container.demand
        if noted and self._agrees(noted, live, container):
            return noted
        if noted and noted.exclusive and not demand.mixed and live & self._twice:
            # A resize while the agent was away put back a stale cpuset, which others have now.
            return noted
        if container.rules.preferences.hide_hyperthreads and live and not live & self._twice:
            hidden = layout.with_siblings(live) & ~self._once & ~layout.reserved
            live |= first(hidden, max(demand.exclusive - live.bit_count(), 0))
        if not demand.mixed and live.bit_count() == demand.exclusive and not live & layout.reserved:
            idle = (
                container.held_around(layout, live) & ~live & ~self._once if container.demand.shape.own else 0
            )
            return Placement(live, idle, home=layout.name(layout.cells.cover(live) or layout.cpus))
        # A container on every CPU was placed there only if it is the only such container.
        if demand.mixed and (self._pinned(live) or self._unpinned == 1):
            return self._mixed(container, live) or noted
        return noted

    def _agrees(self, noted: Placement, live: CpuSet, container: ContainerState) -> bool:
        layout = self._state.layout
        if (
            noted.waiting
            and live.bit_count() == container.demand.exclusive
            and not live & (self._twice | layout.reserved)
            # The last shared CPU is never granted.
            and layout.ordinary & ~self._granted & ~live
        ):
            # Probably promoted since the record was written; if not, nobody else is on these CPUs anyway.
            return False
        visible = noted.exclusive
        if container.rules.preferences.hide_hyperthreads:
            visible = layout.one_thread_per_core(visible)
        return not (visible & ~live or live & ~noted.footprint)

    def _mixed(self, container: ContainerState, live: CpuSet) -> Placement | None:
        """Its exclusive part is among the CPUs that no other container has."""
        layout, count = self._state.layout, container.demand.exclusive
        # A container that is on every CPU was not counted in `_once` itself.
        others = self._twice if self._pinned(live) else self._once
        own = live & layout.cpus & ~others & ~layout.reserved
        own = own & layout.isolated or own
        if own.bit_count() < count or live.bit_count() <= count:
            return None
        exclusive = fewer_cpus(layout, container, own, count)
        span = live & layout.ordinary
        return Placement(exclusive, span=span, home=layout.name(live & layout.cpus))

    def _shared(self, container: ContainerState, live: CpuSet, noted: Placement | None) -> Placement | None:
        layout = self._state.layout
        live &= layout.cpus
        homed = self._pinned(live) and home_level(self._state, container) is not None
        if noted and not noted.exclusive and not noted.waiting:
            moved_since = self._pinned(live) and (
                live & ~noted.span
                or (noted.is_floating and homed and noted.span & layout.cpus & ~self._granted & ~live)
            )
            if not moved_since:
                return noted
        if container.demand.reserved and live and not live & ~layout.reserved:
            return Placement(span=live, pool=RESERVED)
        if not homed:
            return None
        home = layout.name(live)
        floats = home == MACHINE and not container.has_hard_rules
        return Placement(span=live, home=None if floats else home)


def _held_by(found: Found) -> CpuSet:
    return (_from_memo(found.memo) or Placement(found.cpus)).held


def _from_memo(memo: Memo | None) -> Placement | None:
    if memo is None:
        return None
    try:
        exclusive, parked, span = map(parse_list, (memo.exclusive, memo.parked, memo.span))
    except ListSyntaxError:
        return None
    pool, home = pool_and_home(memo.home or MACHINE, floats=not (memo.home or exclusive))
    return Placement(exclusive, parked, span, home, 0, pool, memo.waiting, memo.relaxed)
