"""Does on a copy of a node what its agent will do for the pods that have come and gone since its object."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agent.demand.limits import MOST_CONTAINERS
from agent.documents.node import DocumentError
from agent.engine.forecast.trial import POD_STEPS, Trial
from agent.engine.node_copy import NodeCopy
from agent.scheduler.pods import ClusterPod
from agent.workload.model import Container

STEPS_TO_READ_A_CONTAINER = 10
_STEPS_WITHOUT_A_STAKE = 200
"""For a pod that takes no room from others. Only its requests and its labels matter."""


class Event(NamedTuple):
    pod: ClusterPod
    leaves: bool = False


class Replay:
    """A trial that stays open. The agent holds room in the order of binding, and so does this."""

    def __init__(self, node_copy: NodeCopy, had_no_room: Iterable[str] = ()) -> None:
        self._node_copy = node_copy
        self._trial = node_copy.trial()
        self._had_no_room = frozenset(had_no_room)
        self._steps_for_retries = POD_STEPS // 2
        """One allowance for all the pods that had no room before, which may be many and costly."""
        self.played = self.steps = 0
        self.arrived: dict[str, ClusterPod] = {}
        """The pods that got room which others could need, by uid and in that order."""
        self.without_room: dict[str, ClusterPod] = {}
        self.may_be_reordered = False
        """A pod left after another came. Its containers may have ended first, and so left another hole."""

    def undo(self) -> None:
        self._trial.undo()

    def play(self, event: Event) -> None:
        began, self.played = self._node_copy.steps, self.played + 1
        if event.leaves:
            self._leave(event.pod)
        else:
            self._arrive(event.pod, is_retry=event.pod.uid in self._had_no_room)
        self.steps += self._node_copy.steps - began

    def _leave(self, pod: ClusterPod) -> None:
        self.arrived.pop(pod.uid, None)
        self.without_room.pop(pod.uid, None)
        frees_room = self._node_copy.is_in_the_way(pod.uid)
        self._trial.remove_pod(pod.uid)
        if frees_room:
            self.may_be_reordered |= bool(self.arrived)
            self._retry()

    def _arrive(self, pod: ClusterPod, *, is_retry: bool) -> None:
        steps = self._node_copy.state.steps
        if is_retry and self._steps_for_retries <= 0:
            self.without_room[pod.uid] = pod
            return
        began, containers = steps.taken, to_come(self._node_copy, pod)
        competes = self._node_copy.stake_of(containers).competes
        with steps.at_most(POD_STEPS if competes else _STEPS_WITHOUT_A_STAKE):
            has_room = not containers or self._trial.hold_pod(containers) is not None
        if is_retry:
            self._steps_for_retries -= steps.taken - began
        if not has_room:
            self.without_room[pod.uid] = pod
            return
        self.without_room.pop(pod.uid, None)
        if competes:
            self.arrived[pod.uid] = pod
        if not is_retry and steps.taken - began < POD_STEPS // 2:
            # One of them may have waited for this partner.
            self._retry()

    def _retry(self) -> None:
        for pod in list(self.without_room.values()):
            self._arrive(pod, is_retry=True)


def to_come(node_copy: NodeCopy, pod: ClusterPod) -> list[Container]:
    """Return the pod's containers that the copy lacks. No agent holds room for a pod past the limit."""
    if pod.size > MOST_CONTAINERS:
        return []
    node_copy.state.steps.taken += STEPS_TO_READ_A_CONTAINER * pod.size
    present = node_copy.names_in(pod.uid) & pod.lasting
    try:
        return [x for x in pod.containers_on(node_copy.machine, node_copy.settings) if x.name not in present]
    except DocumentError:
        return []  # No kubelet would run it.


def hold_all(node_copy: NodeCopy, trial: Trial, pods: Sequence[ClusterPod]) -> list[ClusterPod]:
    """Return those that get room."""
    asked = ((pod, to_come(node_copy, pod)) for pod in pods if not node_copy.state.steps.spent)
    return [pod for pod, containers in asked if not containers or trial.hold_pod(containers) is not None]
