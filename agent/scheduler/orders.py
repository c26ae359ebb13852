"""Whether pods fit on a node whichever of them starts first, and whenever others leave."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from agent.engine.node_copy import NodeCopy
from agent.scheduler.arrivals import Arrival, admit_all

STEPS = 6000


class Departure(NamedTuple):
    uid: str
    is_past: bool
    """It comes before the newcomer, though perhaps after the other arrivals."""


def guarded_from(newcomer: Arrival, ahead: Sequence[Arrival]) -> list[Arrival]:
    """List the pods that another order could strand. A higher priority need not spare a lower one."""
    if not (newcomer.competes and any(x.competes for x in ahead)):
        return []
    staying = (x for x in (*ahead, newcomer) if not x.pod.is_deleted)
    return [x for x in staying if x.is_hard and x.pod.priority >= newcomer.pod.priority]


def fit_in_any_order(
    node_copy: NodeCopy, newcomer: Arrival, ahead: Sequence[Arrival], departures: Sequence[Departure]
) -> bool | None:
    """None of these events has happened on the copy. Return None if the steps do not reach every order."""
    # A large pod is most likely to be refused after the small ones, so that order is tried first.
    rivals = sorted([newcomer, *(x for x in ahead if x.competes)], key=size_of)
    with node_copy.trial() as trial:
        admit_all(trial, [x for x in ahead if not x.competes])
        return _Search(node_copy, newcomer, guarded_from(newcomer, ahead)).all_fit([*rivals, *departures], [])


def size_of(arrival: Arrival) -> int:
    return max((x.resources.cpu_request for x in arrival.containers), default=0)


class _Search:
    def __init__(self, node_copy: NodeCopy, newcomer: Arrival, guarded: Sequence[Arrival]) -> None:
        self._node_copy = node_copy
        self._newcomer = newcomer
        self._guarded = {x.pod.uid for x in guarded}
        self._end = node_copy.steps + STEPS
        self._seen: set[Hashable] = set()

    def all_fit(self, rest: list[Arrival | Departure], refused: list[Arrival]) -> bool | None:
        node_copy = self._node_copy
        if not any(isinstance(x, Arrival) for x in rest):
            return self._fit_at_last(rest, refused)
        state = (node_copy.occupancy(), tuple(map(_identity, rest)), tuple(map(_identity, refused)))
        if state in self._seen:
            return True
        self._seen.add(state)
        is_early = any(map(_is_past, rest))
        to_come = {x.pod.uid for x in rest if isinstance(x, Arrival)}
        possible = [
            x
            for x in rest
            if (x.uid not in to_come if isinstance(x, Departure) else not (is_early and x is self._newcomer))
        ]
        for event in {_identity(x): x for x in possible}.values():
            if node_copy.steps > self._end:
                return None
            with node_copy.trial() as trial:
                late = []
                if isinstance(event, Departure):
                    trial.remove_pod(event.uid)
                elif trial.add_pod(event.containers).refusal:
                    if _is_past(event):
                        continue  # The pod is running, so the events did not come in this order.
                    late = [] if event.pod.is_deleted else [event]
                fits = self.all_fit([x for x in rest if x is not event], refused + late)
            if not fits:
                return fits
        return True

    def _fit_at_last(self, departures: list[Arrival | Departure], refused: list[Arrival]) -> bool:
        """The kubelet tries again, so a pod may wait for a partner, or for room that is about to be free."""
        if not any(x.pod.uid in self._guarded for x in refused):
            return True
        with self._node_copy.trial() as trial:
            for departure in departures:
                if isinstance(departure, Departure):
                    trial.remove_pod(departure.uid)
            admitted = admit_all(trial, refused)
        return all(x in admitted for x in refused if x.pod.uid in self._guarded)


def _is_past(event: Arrival | Departure) -> bool:
    return event.is_past if isinstance(event, Departure) else event.pod.has_started


def _identity(event: Arrival | Departure) -> Hashable:
    """Replicas of one workload count as the same event, unless one is leaving."""
    if isinstance(event, Departure):
        return event.uid
    return event.pod.template, event.pod.has_started, event.pod.is_deleted and event.pod.uid
