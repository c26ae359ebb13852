"""One node as it will be: what its agent published, less the pods that have left, plus those on their way."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import NamedTuple

import msgspec
import structlog

from agent.engine.forecast.outline import Outline
from agent.engine.forecast.snapshot import PodSnapshot
from agent.engine.forecast.trial import POD_STEPS, PodOutcome
from agent.engine.node_copy import NodeCopy
from agent.kube.node_placement import Contents, NodePlacement, Unreadable
from agent.scheduler.attempt import Attempt, Surroundings, attempt
from agent.scheduler.kinds import Kind, empty_node_copy
from agent.scheduler.pods import ClusterPod
from agent.scheduler.replay import Event, Replay

SLICE_STEPS = 1000
# What loading costs, in the engine's steps.
_STEPS_TO_OUTLINE = 200
_STEPS_TO_LOAD_A_CONTAINER = 20
_MOST_PAST_EVENTS = 64
"""An agent that is away writes no object, which would make them needless."""
_POD = msgspec.json.Decoder(PodSnapshot)
_versions = count(1)

log = structlog.get_logger()


class PossibleVictim(NamedTuple):
    pod: ClusterPod
    budgets: tuple[str, ...]


class NodeModel:
    """Changes are only noted. `refresh` does the work, and the other methods need that to have been done."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.placement: NodePlacement | None = None
        self.pods: dict[str, ClusterPod] = {}
        """Those that are bound to it, by uid."""
        self.fault = ""
        """Why its object cannot be used. It completes "its NodePlacement ..."."""
        self.kind: Kind | None = None
        self.outline: Outline | None = None
        self.is_outdated = False
        self.is_unsettled = False
        """Pods have come and gone in an order that only its next object can tell."""
        self.changed_at = 0.0
        self.version = next(_versions)
        """It changes whenever an answer about the node may have. No two nodes share a value."""
        self.steps = 0
        self._node_copy: NodeCopy | None = None
        self._events: list[Event] = []
        """What the object may lack, in the order in which it was seen."""
        self._replay: Replay | None = None
        self._must_start_over = False
        self._had_no_room: tuple[str, ...] = ()
        self._is_loaded = True
        self._loaded: dict[str, int] = {}
        """A hash of each pod's snapshot, by uid. The node's own is under the empty key."""

    def set_placement(self, placement: NodePlacement | None) -> None:
        self.placement, self._is_loaded = placement, False
        self._forget_past_events()

    def set_pod(self, pod: ClusterPod) -> None:
        before, self.pods[pod.uid] = self.pods.get(pod.uid), pod
        if before is None:
            self._note(Event(pod))
        elif (before.template, before.finished, before.is_deleted) != (
            pod.template,
            pod.finished,
            pod.is_deleted,
        ):
            self._must_start_over = self.is_outdated = True

    def remove_pod(self, pod: ClusterPod) -> None:
        """Only a pod that was seen to leave counts as gone: the object may be ahead of the watch on pods."""
        del self.pods[pod.uid]
        # A static pod outlives its object.
        if not pod.is_static:
            self._note(Event(pod, leaves=True))
        if len(self._events) > len(self.pods) + len(self._loaded) + _MOST_PAST_EVENTS:
            self._forget_past_events()

    def _note(self, event: Event) -> None:
        self._events.append(event)
        self.is_outdated = True

    def _forget_past_events(self) -> None:
        published = frozenset(self.placement.pods if self.placement else ())
        self._events = [x for x in self._events if x.pod.uid in (published if x.leaves else self.pods)]
        self._must_start_over = self.is_outdated = True

    def refresh(self) -> None:
        """Do a slice of the work. The node stays outdated until all is done."""
        self.is_outdated = False
        try:
            if self._must_start_over:
                self._must_start_over = False
                self._end_replay()
            if not self._is_loaded:
                self._load()
            if self._node_copy:
                with self._counting(self._node_copy):
                    self._catch_up(self._node_copy)
        except Unreadable as error:
            self._give_up(str(error))
        except Exception:
            self._note_bug()

    def try_pod(
        self, pod: ClusterPod, unbound: Sequence[ClusterPod] = (), without: Collection[str] = ()
    ) -> Attempt:
        """`unbound` are on their way here too. The pods whose uids are in `without` are taken to be gone."""
        node_copy = self._node_copy
        assert node_copy
        reordered = self.arriving if self.is_unsettled else ()
        ending = self._ending(node_copy) if unbound or reordered else ()
        try:
            with self._counting(node_copy):
                return attempt(node_copy, pod, Surroundings(unbound, ending, reordered), without)
        except Exception:
            # The copy cannot be trusted now. The object is not to blame, so it is loaded again.
            self._note_bug()
            self.set_placement(self.placement)
            return Attempt(PodOutcome(), "the extender failed while trying it; its log has the cause")

    @property
    def arriving(self) -> list[ClusterPod]:
        """The pods whose room the object lacks, and that the node would admit."""
        return list(self._replay.arrived.values()) if self._replay else []

    def possible_victims(self, pod: ClusterPod) -> list[PossibleVictim]:
        """List the pods of lower priority that may be in a pod's way, lowest first."""
        assert self._node_copy
        found = [
            PossibleVictim(other, placed.info.budgets)
            for uid, placed in self._node_copy.pods_in_place().items()
            if (other := self.pods.get(uid)) and not other.is_static
        ]
        return sorted((x for x in found if x.pod.priority < pod.priority), key=lambda x: x.pod.priority)

    def budgets(self) -> dict[str, int]:
        return dict(self._node_copy.budgets) if self._node_copy else {}

    def _ending(self, node_copy: NodeCopy) -> list[str]:
        return [uid for uid, pod in self.pods.items() if pod.is_deleted and node_copy.is_in_the_way(uid)]

    def _load(self) -> None:
        self._is_loaded, self.fault = True, ""
        if self.placement is None:
            self._give_up("")
            return
        contents = self.placement.contents()
        own = hash((bytes(contents.machine), bytes(contents.settings)))
        if self._node_copy is None or self._loaded.get("") != own:
            self._drop_node_copy()
            self.kind, self._node_copy = empty_node_copy(contents)
            self._loaded = {"": own}
        self._load_pods(self._node_copy, self.placement.pods, contents)

    def _load_pods(self, node_copy: NodeCopy, uids: Sequence[str], contents: Contents) -> None:
        """Most writes change one pod, so the others stay as they are."""
        encoded = dict(zip(uids, map(bytes, contents.pods), strict=True))
        before = self._loaded
        self._loaded = {uid: hash(x) for uid, x in encoded.items()} | {"": before[""]}
        gone = [uid for uid, digest in before.items() if self._loaded.get(uid) != digest]
        try:
            new = {uid: _POD.decode(x) for uid, x in encoded.items() if before.get(uid) != self._loaded[uid]}
            node_copy.load(gone, new, contents.budgets)
        except (ValueError, msgspec.DecodeError) as error:
            raise Unreadable(f"is damaged: {error}") from None
        self.steps += _STEPS_TO_LOAD_A_CONTAINER * sum(len(x.containers) for x in new.values())

    def _catch_up(self, node_copy: NodeCopy) -> None:
        has_changed = self._replay is None
        replay = self._replay = self._replay or self._new_replay(node_copy)
        end = node_copy.steps + SLICE_STEPS
        while replay.played < len(self._events):
            if node_copy.steps >= end:
                self.is_outdated, self.outline = True, None
                return
            event = self._events[replay.played]
            if event.leaves or not _includes(node_copy, event.pod):
                replay.play(event)
                has_changed = True
            else:
                del self._events[replay.played]
        if has_changed or self.outline is None:
            self.is_unsettled = bool(replay.arrived and (replay.may_be_reordered or self._ending(node_copy)))
            self.outline, self.version = node_copy.outline(), next(_versions)
            self.steps += _STEPS_TO_OUTLINE

    def _new_replay(self, node_copy: NodeCopy) -> Replay:
        noted = {x.pod.uid for x in self._events}
        # A new agent may not have held their room again yet.
        older = [Event(x) for uid, x in self.pods.items() if uid not in noted and not _includes(node_copy, x)]
        latest = (x if x.leaves else Event(self.pods.get(x.pod.uid, x.pod)) for x in (*older, *self._events))
        self._events = [x for x in latest if x.leaves or x.pod.is_running or not x.pod.is_deleted]
        return Replay(node_copy, self._had_no_room)

    def _end_replay(self) -> None:
        replay, self._replay = self._replay, None
        if replay:
            self._had_no_room = tuple(replay.without_room)
            # To undo a replay costs as much as it did itself.
            if replay.steps > POD_STEPS // 2:
                self._drop_node_copy()
                self._is_loaded = False
            else:
                replay.undo()

    def _note_bug(self) -> None:
        log.exception("a fault was caught", node=self.name)
        self._give_up("made the extender fail; its log has the cause")

    def _give_up(self, fault: str) -> None:
        if fault and fault != self.fault:
            log.warning(f"a NodePlacement {fault}", node=self.name)
        self._drop_node_copy()
        self.fault, self.outline, self.is_unsettled = fault, None, False
        self.version = next(_versions)

    def _drop_node_copy(self) -> None:
        with suppress(Exception):
            if self._node_copy:
                self._node_copy.clear()
        self._node_copy = self._replay = None
        self._loaded = {}

    @contextmanager
    def _counting(self, node_copy: NodeCopy) -> Iterator[None]:
        before = node_copy.steps
        yield
        self.steps += node_copy.steps - before


def _includes(node_copy: NodeCopy, pod: ClusterPod) -> bool:
    """A static pod runs before its mirror is made, and the runtime may know it by another uid."""
    return pod.is_static or pod.lasting <= node_copy.names_in(pod.uid) or node_copy.has_room_for(pod.uid)
