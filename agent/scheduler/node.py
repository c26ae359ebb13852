"""One node as it will be: what its agent published, less the pods that have left, plus those on their way."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

import msgspec
import structlog

from agent.documents.node import DocumentError
from agent.engine.forecast.outline import Outline
from agent.engine.forecast.snapshot import PodSnapshot
from agent.engine.forecast.trial import PodOutcome, Trial
from agent.engine.node_copy import NodeCopy
from agent.kube.node_placement import Contents, NodePlacement, Unreadable
from agent.scheduler.arrivals import Arrival, admit_all, arrival_at
from agent.scheduler.kinds import Kind, empty_node_copy
from agent.scheduler.orders import Departure, fit_in_any_order, guarded_from, size_of
from agent.scheduler.pods import ClusterPod

CONTESTED = "it might not fit together with the pods that are about to start there"
# What loading costs, in the engine's steps.
_STEPS_TO_OUTLINE = 200
_STEPS_TO_LOAD_A_POD = 20
_MOST_SHORT_LIVED = 16
_POD = msgspec.json.Decoder(PodSnapshot)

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
        """Those that are bound to it or nominated for it, by uid."""
        self.fault = ""
        """Why its object cannot be used. It completes "its NodePlacement ..."."""
        self.kind: Kind | None = None
        self.outline: Outline | None = None
        self.arriving: list[Arrival] = []
        """The pods that the object does not include, or only in part, and that the node would admit."""
        self.expects_hard_rules = False
        self.is_outdated = False
        self.version = 0
        """It rises whenever an answer about the node may have changed."""
        self.steps = 0
        self._node_copy: NodeCopy | None = None
        self._assumed: Trial | None = None
        """A trial that stays open. It removes the pods that have left, and adds those that are arriving."""
        self._difference: object = None
        self._left: set[str] = set()
        """The uids of the pods that have gone, but are in the object."""
        self._short_lived: deque[ClusterPod] = deque(maxlen=_MOST_SHORT_LIVED)
        """The pods that came and went since the object. They may have changed which CPUs others got."""
        self._is_loaded = True
        self._loaded: dict[str, int] = {}
        """A hash of each pod's snapshot, by uid. The node's own is under the empty key."""

    def set_placement(self, placement: NodePlacement | None) -> None:
        self.placement, self._is_loaded, self.is_outdated = placement, False, True
        self._left.update(x.uid for x in self._short_lived)
        self._left &= set(placement.pods if placement else ())
        if self._short_lived:
            self._short_lived.clear()
            self.version += 1

    def set_pod(self, pod: ClusterPod) -> None:
        self.pods[pod.uid], self.is_outdated = pod, True

    def remove_pod(self, pod: ClusterPod) -> None:
        """Only a pod that was seen to leave counts as gone: the object may be ahead of the watch on pods."""
        del self.pods[pod.uid]
        self.is_outdated = True
        # A static pod outlives its object.
        if self.placement is None or pod.is_static:
            return
        if pod.uid in self.placement.pods:
            self._left.add(pod.uid)
        elif pod.node:
            self._short_lived.append(replace(pod, is_deleted=True, finished=frozenset()))
            self.version += 1

    def refresh(self) -> None:
        self.is_outdated = False
        try:
            if not self._is_loaded:
                self._load()
            if self._node_copy:
                self._assume(self._node_copy)
        except Unreadable as error:
            self._give_up(str(error))
        except Exception:
            self._note_bug()

    def try_pod(
        self, pod: ClusterPod, ahead: Sequence[ClusterPod] = (), without: Collection[str] = ()
    ) -> PodOutcome:
        """`ahead` may be sent here as well. The pods whose uids are in `without` are taken to be gone."""
        node_copy, without = self._node_copy, {pod.uid, *without}
        assert node_copy
        try:
            with self._counting(node_copy):
                return self._try(node_copy, pod, [x for x in ahead if x.uid not in self.pods], without)
        except Exception:
            # The copy cannot be trusted now. The object is not to blame, so it is loaded again.
            self._note_bug()
            self.set_placement(self.placement)
            return PodOutcome("the extender failed while trying it; its log has the cause")

    def possible_victims(self, pod: ClusterPod) -> list[PossibleVictim]:
        """List the pods of lower priority that may be in a pod's way, lowest first."""
        assert self._node_copy
        found = [
            PossibleVictim(other, placed.info.budgets)
            for uid, placed in self._node_copy.pods_in_place().items()
            if (other := self.pods.get(uid)) and other.node and not other.is_static
        ]
        return sorted((x for x in found if x.pod.priority < pod.priority), key=lambda x: x.pod.priority)

    def budgets(self) -> dict[str, int]:
        return dict(self._node_copy.budgets) if self._node_copy else {}

    def _try(
        self, node_copy: NodeCopy, pod: ClusterPod, offered: Sequence[ClusterPod], without: set[str]
    ) -> PodOutcome:
        with node_copy.trial() as trial:
            for uid in without:
                trial.remove_pod(uid)
            ahead = [x for x in self.arriving if x.pod.uid not in without]
            ahead += admit_all(trial, _arrivals(node_copy, offered))
            newcomer = arrival_at(node_copy, pod)
            outcome = trial.add_pod(newcomer.containers)
            if outcome.refusal or not (guarded := guarded_from(newcomer, ahead)):
                return outcome
            # In case there are too many orders to try, see whether the largest pod would fit once more.
            # No order is likely to waste that much room.
            largest = max(guarded, key=size_of).pod
            one_more = arrival_at(node_copy, replace(largest, uid=f"{largest.uid}+"))
            has_spare_room = not trial.add_pod(one_more.containers).refusal
        with self._as_published(node_copy):
            visitors, departures = self._leaving(node_copy, ahead, without)
            fits = fit_in_any_order(node_copy, newcomer, [*ahead, *visitors], departures)
        return outcome if fits or (fits is None and has_spare_room) else PodOutcome(CONTESTED)

    def _leaving(
        self, node_copy: NodeCopy, ahead: Sequence[Arrival], without: set[str]
    ) -> tuple[list[Arrival], list[Departure]]:
        """Return the other pods that end before the object has them, and every departure that frees room."""
        ending, counted = [x for x in self.pods.values() if x.is_deleted], {x.pod.uid for x in ahead}
        others = [x for x in (*ending, *self._short_lived) if x.uid not in counted]
        unpublished = [x for x in others if not node_copy.names_in(x.uid)]
        visitors = [x for x in _arrivals(node_copy, unpublished) if x.competes]
        holders = node_copy.pods_in_place().keys() | {x.pod.uid for x in (*ahead, *visitors) if x.competes}
        gone = self._left | without | {x.uid for x in self._short_lived}
        leaving = holders & (gone | {x.uid for x in ending})
        return visitors, [Departure(uid, is_past=uid in gone) for uid in sorted(leaving)]

    @contextmanager
    def _as_published(self, node_copy: NodeCopy) -> Iterator[None]:
        assert self._assumed
        self._assumed.undo()
        yield
        self._suppose(node_copy, self.arriving)

    def _suppose(self, node_copy: NodeCopy, arrivals: Sequence[Arrival]) -> None:
        self._assumed = node_copy.trial()
        for uid in self._left:
            self._assumed.remove_pod(uid)
        self.arriving = admit_all(self._assumed, arrivals)

    def _load(self) -> None:
        self._is_loaded, self.fault = True, ""
        if self.placement is None:
            self._give_up("")
            return
        contents = self.placement.contents()
        self._end_assumption()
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
        self.steps += _STEPS_TO_LOAD_A_POD * len(new)

    def _assume(self, node_copy: NodeCopy) -> None:
        present = {x.pod.uid: {c.name for c in x.containers} for x in self.arriving}
        coming = [
            pod
            for pod in self.pods.values()
            if (pod.is_running or not pod.is_deleted)
            and not pod.lasting <= node_copy.names_in(pod.uid) - present.get(pod.uid, set())
        ]
        facts = [(x.uid, x.template, x.finished, x.has_started, x.is_deleted) for x in coming]
        difference = (set(self._left), facts)
        if difference == self._difference:
            return
        self._end_assumption()
        with self._counting(node_copy):
            self._suppose(node_copy, _arrivals(node_copy, coming))
            self._difference = difference
            self.expects_hard_rules = any(x.is_hard for x in self.arriving)
            self.outline = node_copy.outline()
        self.steps += _STEPS_TO_OUTLINE
        self.version += 1

    def _end_assumption(self) -> None:
        if self._assumed:
            self._assumed.undo()
        self._assumed, self._difference, self.arriving = None, None, []

    def _note_bug(self) -> None:
        log.exception("a fault was caught", node=self.name)
        self._give_up("made the extender fail; its log has the cause")

    def _give_up(self, fault: str) -> None:
        if fault and fault != self.fault:
            log.warning(f"a NodePlacement {fault}", node=self.name)
        self._drop_node_copy()
        self.fault, self.outline, self.expects_hard_rules = fault, None, False
        self.version += 1

    def _drop_node_copy(self) -> None:
        # Rules tie containers into cycles, which only a full and long garbage collection would free.
        with suppress(Exception):
            self._end_assumption()
            if self._node_copy:
                self._node_copy.load(list(self._loaded), {}, {})
        self._node_copy = self._assumed = self._difference = None
        self._loaded, self.arriving = {}, []

    @contextmanager
    def _counting(self, node_copy: NodeCopy) -> Iterator[None]:
        before = node_copy.steps
        yield
        self.steps += node_copy.steps - before


def _arrivals(node_copy: NodeCopy, pods: Sequence[ClusterPod]) -> list[Arrival]:
    arrivals = []
    for pod in pods:
        # No kubelet would run a pod whose spec cannot be read.
        with suppress(DocumentError):
            arrivals.append(arrival_at(node_copy, pod))
    return arrivals
