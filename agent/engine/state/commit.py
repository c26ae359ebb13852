"""Turn a finished trial into the decision in force, and queue what the outside must hear of it."""

from collections import deque

from agent.engine.outcomes import Assignment, Notice, NoticeKind
from agent.engine.state.container import Resident
from agent.engine.state.layout import taint_text
from agent.engine.state.move_policy import is_move
from agent.engine.state.state import PodNotes, State
from agent.rules.model import TaintEffect
from agent.workload.model import Container
from topology.cpuset import CpuSet, format_list

_MOST_NOTICES = 20_000
_RECENT_MOVES = 50
_MOVE_KINDS = (NoticeKind.MOVED, NoticeKind.PREEMPTED, NoticeKind.DEMOTED, NoticeKind.PROMOTED)


def assignment_of(state: State, resident: Resident) -> Assignment:
    placement, wanted = resident.settled, resident.rules.preferences
    assert placement
    mems = None if wanted.preserve_memory else placement.mems
    if resident.demand.preserved:
        return Assignment(None, mems)
    cpus, exclusive = state.running_on(placement), placement.exclusive
    if wanted.hide_hyperthreads:
        exclusive = state.layout.one_thread_per_core(exclusive)
        cpus = exclusive | state.layout.one_thread_per_core(cpus & ~placement.exclusive)
    unthrottled = state.settings.lift_quota and not placement.span
    return Assignment(cpus, mems, exclusive, placement.held & ~exclusive, unthrottled)


class Outbox:
    def __init__(self) -> None:
        self.version = 0
        self.moves: deque[Notice] = deque(maxlen=_RECENT_MOVES)
        self._notices: deque[Notice] = deque(maxlen=_MOST_NOTICES)
        self._changed: dict[str, None] = {}
        self._pool: CpuSet = 0
        """The shared CPUs when changes were last taken."""
        self._settled_pool: CpuSet = -1

    def commit(
        self, state: State, cause: str = "", *, strategy: str = "", subject: Resident | None = None
    ) -> None:
        """`cause` is why containers change; if there is a subject, all the others are making way for it."""
        changed = state.changed_since(0)
        state.forget_journal()
        self.version += 1
        for resident, placement in changed.items():
            assert placement and not placement.loose
            self._changed[resident.container.id] = None
            if placement is not resident.settled:
                self._announce(state, resident, cause, strategy, subject)
                resident.settled = placement
            note_place(state, resident)
        self._settled_pool = state.capacity.pool

    def _announce(
        self, state: State, resident: Resident, cause: str, strategy: str, subject: Resident | None
    ) -> None:
        old, new = resident.settled, resident.placement
        assert new
        if old and (old.footprint, old.exclusive, old.short) == (new.footprint, new.exclusive, new.short):
            if old.mems != new.mems:
                self.notify(
                    state,
                    resident.container,
                    NoticeKind.MEMORY,
                    f"{cause}: memory nodes {format_list(new.mems)}",
                )
            return
        preempted = False
        if old and subject and subject is not resident:
            preempted = state.settings.preemption and subject.outranks(resident) and not old.floats
            rank = f" (priority {subject.priority} over {resident.priority})" if preempted else ""
            cause = f"it makes way for {subject.container.path}{rank}"
        kind = _kind_of_change(state, resident, preempted)
        if old and cause and new.why is not old.why:
            cause = f"{cause}; {new.why.reason}"
            new.why = new.why._replace(reason=cause)
        if is_move(state, resident):
            resident.history.moved_at = state.now
        resident.history.demoted = new.short and (resident.history.demoted or kind is NoticeKind.DEMOTED)
        reason = cause if old and cause else new.why.reason
        before = format_list(old.exclusive | old.span & self._settled_pool) if old else ""
        self.notify(
            state, resident.container, kind, reason, before, format_list(state.running_on(new)), strategy
        )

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
        pod = container.pod
        notice = Notice(
            kind, state.now, pod.namespace, pod.name, pod.uid, container.name, reason, before, after, strategy
        )
        self._notices.append(notice)
        if kind in _MOVE_KINDS:
            self.moves.append(notice)

    def take_notices(self) -> list[Notice]:
        notices = list(self._notices)
        self._notices.clear()
        return notices

    def take_changes(self, state: State) -> dict[str, Assignment]:
        changed = [state.residents[x] for x in self._changed if x in state.residents]
        if flipped := self._pool ^ state.capacity.pool:
            changed += [
                resident for span, sharers in state.by_span.items() if span & flipped for resident in sharers
            ]
        self._changed, self._pool = {}, state.capacity.pool
        return {resident.container.id: assignment_of(state, resident) for resident in changed}


def _kind_of_change(state: State, resident: Resident, preempted: bool) -> NoticeKind:
    old, new = resident.settled, resident.placement
    assert new
    if old is None:
        return NoticeKind.PLACED
    if new.short != old.short:
        return NoticeKind.DEMOTED if new.short else NoticeKind.PROMOTED
    if preempted:
        return NoticeKind.PREEMPTED
    return NoticeKind.MOVED if is_move(state, resident) else NoticeKind.PLACED


def note_place(state: State, resident: Resident) -> None:
    """Remember the container's CPUs for its next restart, and start the clock on timed tolerations."""
    container, placement = resident.container, resident.placement
    assert placement
    notes = state.notes.pods.setdefault(container.pod.uid, PodNotes(container.pod.id))
    if placement.short:
        notes.last_cpus.setdefault(container.name, 0)
    else:
        notes.last_cpus[container.name] = placement.exclusive
    since = resident.history.tainted_at
    if since or (resident.rules.tolerations and state.layout.taints):
        taints = {
            taint_text(x): cpus
            for x, cpus in state.layout.taints.items()
            if x.effect == TaintEffect.NO_EXECUTE
        }
        # An entry outlasts the move that it caused, so that the container does not drift back.
        resident.history.tainted_at = {
            text: since.get(text, state.now)
            for text, cpus in taints.items()
            if text in since or cpus & placement.footprint
        }
