"""The pods that no node took, and the search for a node that takes one now.

The scheduler tries such a pod again when a pod or a node changes, but it knows nothing of NodePlacements.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from agent.scheduler.inquiry import Inquiry
from agent.sharing import shared

MOST_PODS = 2000
"""Any more are left to the scheduler, which tries every pod again after five minutes."""
SLICE_STEPS = 1000


@dataclass(slots=True)
class _Waiter:
    inquiry: Inquiry
    nodes: frozenset[str]
    """Those that the scheduler's own filters passed."""
    unchecked: set[str] = field(default_factory=set)
    found: str = ""
    evictions: Mapping[str, Callable[[], object]] = field(default_factory=dict)
    """For each node where the scheduler would preempt, a test of whether that would help now."""

    def gets_onto(self, name: str) -> bool:
        if would_help := self.evictions.get(name):
            return bool(would_help())
        return not (self.inquiry.at_a_glance(name) or self.inquiry.by_trial(name)).refusal


class WaitingPods:
    def __init__(self) -> None:
        self._by_uid: dict[str, _Waiter] = {}
        self._changed: set[str] = set()

    def __len__(self) -> int:
        return len(self._by_uid)

    def __contains__(self, uid: str) -> bool:
        return uid in self._by_uid

    def add(self, inquiry: Inquiry, nodes: Iterable[str], unchecked: Iterable[str]) -> None:
        if len(self._by_uid) < MOST_PODS:
            self._by_uid[inquiry.pod.uid] = _Waiter(inquiry, shared(frozenset(nodes)), set(unchecked))

    def set_evictions(self, inquiry: Inquiry, evictions: Mapping[str, Callable[[], object]]) -> None:
        """The filter has not seen the pod if the scheduler's own filters passed no node."""
        if evictions and inquiry.pod.uid not in self._by_uid:
            self.add(inquiry, (), ())
        if waiter := self._by_uid.get(inquiry.pod.uid):
            waiter.evictions = evictions

    def remove(self, uid: str) -> None:
        self._by_uid.pop(uid, None)

    def node_changed(self, name: str) -> None:
        if self._by_uid:
            self._changed.add(name)

    def node_found_for(self, uid: str) -> str:
        """The next filter tries this node first, since it may run out of steps before reaching it."""
        return waiter.found if (waiter := self._by_uid.get(uid)) else ""

    def in_turn(self) -> Sequence[str]:
        """Return the uids of the pods that have a node to check, highest priority first."""
        changed, self._changed = self._changed, set()
        for waiter in self._by_uid.values():
            waiter.unchecked |= (changed & waiter.nodes) | (changed & waiter.evictions.keys())
        due = [x.inquiry.pod for x in self._by_uid.values() if x.unchecked]
        return [pod.uid for pod in sorted(due, key=lambda pod: -pod.priority)]

    def search(self, uid: str) -> bool:
        """Do a slice of the search for one pod, and say whether a node takes it."""
        waiter = self._by_uid.get(uid)
        if waiter is None:
            return False
        inquiry, began = waiter.inquiry, waiter.inquiry.steps
        inquiry.meet(waiter.unchecked)
        found = ""
        while waiter.unchecked and not found and inquiry.steps - began < SLICE_STEPS:
            name = waiter.unchecked.pop()
            found = name if waiter.gets_onto(name) else ""
        inquiry.forget_trials()
        if found:
            waiter.found, waiter.unchecked = found, set()
        return bool(found)
