"""Turn a finished trial into the decision in force, and queue what the outside must hear of it."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from agent.engine.outcomes import MOVE_KINDS, Assignment, Notice, NoticeKind
from agent.engine.state.container import ContainerState
from agent.engine.state.journal import Removed
from agent.engine.state.lending import borrowed, ruled_borrowers
from agent.engine.state.move_policy import is_move
from agent.engine.state.placement import Placement
from agent.engine.state.state import PodNotes, State
from agent.engine.zones.layout import taint_text
from agent.rules.model import TaintEffect
from agent.workload.model import Container
from topology.cpuset import CpuSet, NodeSet, format_list

_MOST_NOTICES = 20_000
_RECENT_MOVES = 50


def assignment_of(state: State, container: ContainerState) -> Assignment:
    placement, wanted = container.committed, container.rules.preferences
    assert placement
    mems = None if container.preserves_memory else placement.mems
    if container.demand.preserved:
        return Assignment(None, mems)
    cpus, exclusive = state.running_on(placement), placement.exclusive
    if state.vacant or state.lent:
        cpus |= borrowed(state, container, placement)
    if wanted.hide_hyperthreads:
        exclusive = state.layout.one_thread_per_core(exclusive)
        cpus = exclusive | state.layout.one_thread_per_core(cpus & ~placement.exclusive)
    unthrottled = state.settings.lift_quota and not placement.span
    lent = exclusive and container.lent_in(state.layout, exclusive)
    return Assignment(cpus, mems, exclusive, placement.held & ~exclusive, unthrottled, lent)


def assume_in_force(container: ContainerState, placement: Placement | None) -> None:
    """The container was placed before this state was made, so changes are told against that place."""
    container.committed = placement


class Committer:
    def __init__(self) -> None:
        self.version = 0
        self.opened_at = 0
        """The version when something last changed that could help a container that found no place."""
        self.freed_at = 0
        """The same, leaving out the departures of floating containers."""
        self.moves: deque[Notice] = deque(maxlen=_RECENT_MOVES)
        self._notices: deque[Notice] = deque(maxlen=_MOST_NOTICES)
        self._changed: dict[str, None] = {}
        self._pool: CpuSet = 0
        """The shared CPUs when changes were last taken."""
        self._lent: CpuSet = 0
        self._ruled_borrowers: list[str] = []
        self._committed_pool: CpuSet = -1

    def commit(
        self, state: State, cause: str = "", *, strategy: str = "", subject: ContainerState | None = None
    ) -> None:
        """`cause` is why containers change; if there is a subject, all the others are making way for it."""
        changed, departures = state.changed_since(0), state.departures()
        # A fault below must not undo a trial of which a part is in force already.
        state.forget_journal()
        state.commits += 1
        self.version += 1
        self._note_what_changed(changed, departures)
        for container, placement in changed.items():
            assert placement and not placement.loose
            self._changed[container.spec.id] = None
            if placement is not container.committed:
                self._announce(state, container, cause, strategy, subject)
                container.committed = container.placement
            note_place(state, container)
        state.forget_journal()
        self._committed_pool = state.pools.cpus_in()

    def note_change(self) -> None:
        """Something that searches read has changed, though no placement has."""
        self.version = self.opened_at = self.freed_at = self.version + 1

    def _note_what_changed(self, changed: Iterable[ContainerState], departures: list[Removed]) -> None:
        for container in (*changed, *(x.container for x in departures)):
            container.changed_at = self.version
            for group in (*container.matched_by, *(group for _, group in container.own_rules)):
                group.changed_at = self.version
            if old := container.committed:
                self.opened_at = self.version
                if not old.is_floating or container.placement:
                    self.freed_at = self.version
        for group in {group: None for departure in departures for group in departure.groups}:
            group.changed_at = self.version
            # The members of a group that has lost its last rule no longer look at it.
            if not group.uses:
                for member in group.members:
                    member.changed_at = self.version

    def _announce(
        self,
        state: State,
        container: ContainerState,
        cause: str,
        strategy: str,
        subject: ContainerState | None,
    ) -> None:
        old, new = container.committed, container.placement
        assert new
        if old is None:
            container.history.demoted &= new.waiting
            after = format_list(state.running_on(new))
            self.notify(state, container.spec, NoticeKind.PLACED, new.why.reason, "", after, strategy)
        elif (old.footprint, old.exclusive, old.waiting) != (new.footprint, new.exclusive, new.waiting):
            kind, cause = _describe_change(state, container, old, cause, subject)
            _note_history(state, container, old, kind)
            if cause and new.why is not old.why:
                cause = f"{cause}; {new.why.reason}"
                state.amend(container, replace(new, why=new.why._replace(reason=cause)))
            before = format_list(old.exclusive | old.span & self._committed_pool)
            after = format_list(state.running_on(new))
            self.notify(state, container.spec, kind, cause or new.why.reason, before, after, strategy)
        elif old.mems != new.mems:
            reason = f"{cause}: memory nodes {format_list(new.mems)}"
            self.notify(state, container.spec, NoticeKind.MEMORY, reason)

    def notify(
        self,
        state: State,
        container: Container,
        kind: NoticeKind,
        reason: str,
        before: str = "",
        after: str = "",
        strategy: str = "",
    ) -> None:
        if (known := state.containers.get(container.id)) and known.history.is_absent:
            return
        pod = container.pod
        notice = Notice(
            kind, state.now, pod.namespace, pod.name, pod.uid, container.name, reason, before, after, strategy
        )
        self._notices.append(notice)
        if kind in MOVE_KINDS:
            self.moves.append(notice)

    def take_notices(self) -> list[Notice]:
        notices = list(self._notices)
        self._notices.clear()
        return notices

    def take_changes(self, state: State) -> dict[str, Assignment]:
        ruled = [x.spec.id for x in ruled_borrowers(state)] if state.vacant or state.lent else []
        ids = (*self._changed, *self._ruled_borrowers, *ruled)
        changes = {x: assignment_of(state, state.containers[x]) for x in ids if x in state.containers}
        pool = state.pools.cpus_in() | state.vacant
        if flipped := (self._pool ^ pool) | (self._lent ^ state.lent):
            for span, sharers in state.by_span.items():
                if span & flipped:
                    _add_sharers(state, sharers, changes)
        self._changed, self._pool, self._lent, self._ruled_borrowers = {}, pool, state.lent, ruled
        return changes


def _add_sharers(state: State, sharers: Iterable[ContainerState], changes: dict[str, Assignment]) -> None:
    """Hundreds can have one span, and most of them the same assignment."""
    by_mems: dict[NodeSet, Assignment] = {}
    borrowers_by_mems: dict[NodeSet, Assignment] = {}
    for container in sharers:
        key, placement = container.spec.id, container.committed
        if key in changes:
            continue
        alike = borrowers_by_mems if container.demand.borrows else by_mems
        if not (placement and container.takes_all_it_gets) or placement.exclusive:
            changes[key] = assignment_of(state, container)
        elif known := alike.get(placement.mems):
            changes[key] = known
        else:
            changes[key] = alike[placement.mems] = assignment_of(state, container)


def _describe_change(
    state: State, container: ContainerState, old: Placement, cause: str, subject: ContainerState | None
) -> tuple[NoticeKind, str]:
    preempted = False
    if subject and subject is not container:
        preempted = state.settings.preemption and subject.outranks(container) and not old.is_floating
        rank = f" (priority {subject.priority} over {container.priority})" if preempted else ""
        cause = f"it makes way for {subject.spec.path}{rank}"
    kind = _kind_of_change(state, container, old, preempted)
    if kind is NoticeKind.DEMOTED and not container.demand.exclusive:
        request = container.spec.resources.cpu_request
        cause = f"{cause}, and with a request of {request}m it is no longer due exclusive CPUs"
    return kind, cause


def _note_history(state: State, container: ContainerState, old: Placement, kind: NoticeKind) -> None:
    history, exclusive = container.history, container.exclusive
    if old.exclusive:
        earlier = dict.fromkeys((*history.grown_from, old.exclusive))
        history.grown_from = tuple(x for x in earlier if x != exclusive and not x & ~exclusive)
    if is_move(state, container):
        history.moved_at = state.now
    history.demoted = container.is_waiting and (history.demoted or kind is NoticeKind.DEMOTED)


def _kind_of_change(state: State, container: ContainerState, old: Placement, preempted: bool) -> NoticeKind:
    new = container.placement
    assert new
    lost = new.exclusive.bit_count() < old.exclusive.bit_count()
    # A container that cannot grow has lost nothing. The rebalancer says what it waits for.
    if lost and ((new.waiting and not old.waiting) or not container.demand.exclusive):
        return NoticeKind.DEMOTED
    if old.waiting and not new.waiting:
        return NoticeKind.PROMOTED
    if preempted:
        return NoticeKind.PREEMPTED
    return NoticeKind.MOVED if is_move(state, container) else NoticeKind.PLACED


def note_place(state: State, container: ContainerState) -> None:
    """Remember the container's CPUs for its next restart, and start the clock on timed tolerations."""
    spec, placement = container.spec, container.placement
    assert placement
    if container.history.expected:
        return
    notes = state.lasting.pods.setdefault(spec.pod.uid, PodNotes(spec.pod.id))
    if placement.waiting:
        notes.last_cpus.setdefault(spec.name, 0)
    else:
        notes.last_cpus[spec.name] = placement.exclusive
    container.history.shared_request = None if container.demand.exclusive else spec.resources.cpu_request
    since = container.history.tainted_at
    if since or (container.rules.tolerations and state.layout.taints):
        taints = {
            taint_text(x): cpus
            for x, cpus in state.layout.taints.items()
            if x.effect == TaintEffect.NO_EXECUTE
        }
        # A taint's time is kept after the container has left, so that it does not drift back.
        container.history.tainted_at = {
            text: since.get(text, state.now)
            for text, cpus in taints.items()
            if text in since or cpus & placement.footprint
        }
