"""The pods that no node took, and the search for a node that takes one now.

The scheduler tries such a pod again when a pod or a node changes, but it knows nothing of NodePlacements.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from agent.scheduler import preempt
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.findings import RecentFindings
from agent.scheduler.inquiry import Inquiry
from agent.scheduler.pods import ClusterPod
from agent.sharing import shared

MOST_PODS = 2000
"""Any more are left to the scheduler, which tries every pod again after five minutes."""
SLICE_STEPS = 1000


@dataclass(slots=True)
class _Waiter:
    pod: ClusterPod
    nodes: frozenset[str]
    """Those that the scheduler's own filters passed."""
    unchecked: set[str] = field(default_factory=set)
    found: str = ""
    evictions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The scheduler's victims on each node where it would preempt, though in vain."""
    is_postponed: bool = False
    """Its last filter left nodes untried."""
    owes_a_retry: bool = False
    """It was kept from preempting, so it is sent back even if no node takes it."""


class WaitingPods:
    def __init__(self, cluster: ClusterModel) -> None:
        self._cluster = cluster
        self.findings = RecentFindings()
        self._by_uid: dict[str, _Waiter] = {}
        self._changed: set[str] = set()

    def __len__(self) -> int:
        return len(self._by_uid)

    def __contains__(self, uid: str) -> bool:
        return uid in self._by_uid

    def add(self, pod: ClusterPod, nodes: Iterable[str], untried: Sequence[str]) -> None:
        found = self.node_found_for(pod.uid)
        self.remove(pod.uid)
        if len(self._by_uid) < MOST_PODS:
            self._by_uid[pod.uid] = _Waiter(
                pod, shared(frozenset(nodes)), set(untried), found, is_postponed=bool(untried)
            )

    def set_evictions(
        self, pod: ClusterPod, evictions: Mapping[str, Sequence[str]], *, all_tried: bool
    ) -> None:
        """The filter has not seen the pod if the scheduler's own filters passed no node."""
        if evictions and pod.uid not in self._by_uid:
            self.add(pod, (), ())
        if waiter := self._by_uid.get(pod.uid):
            waiter.evictions = evictions
            waiter.unchecked.update(() if all_tried else evictions)

    def defers_preemption(self, uid: str) -> bool:
        """A node that has not been tried may have room. It says so once for each filter."""
        waiter = self._by_uid.get(uid)
        if not (waiter and waiter.is_postponed):
            return False
        waiter.is_postponed, waiter.owes_a_retry = False, True
        return True

    def retry_later(self, pod: ClusterPod) -> None:
        if pod.uid not in self._by_uid:
            self.add(pod, (), ())
        if waiter := self._by_uid.get(pod.uid):
            waiter.owes_a_retry = True

    def remove(self, uid: str) -> None:
        self._by_uid.pop(uid, None)

    def node_changed(self, name: str) -> None:
        if self._by_uid:
            self._changed.add(name)

    def node_found_for(self, uid: str) -> str:
        """The next call tries this node first, since it may run out of steps before reaching it."""
        return waiter.found if (waiter := self._by_uid.get(uid)) else ""

    def in_turn(self) -> Sequence[str]:
        """Return the uids of the pods that have a node to check, highest priority first."""
        changed, self._changed = self._changed, set()
        for waiter in self._by_uid.values() if changed else ():
            waiter.unchecked |= (changed & waiter.nodes) | (changed & waiter.evictions.keys())
        due = [x.pod for x in self._by_uid.values() if x.unchecked or x.owes_a_retry]
        return [pod.uid for pod in sorted(due, key=lambda pod: -pod.priority)]

    def search(self, uid: str) -> bool:
        """Do a slice of the search for one pod, and say whether the scheduler should try it again."""
        waiter = self._by_uid.get(uid)
        if waiter is None:
            return False
        inquiry = Inquiry(self._cluster, waiter.pod, self.findings.of(waiter.pod))
        while waiter.unchecked and inquiry.steps < SLICE_STEPS:
            name = next(iter(waiter.unchecked))
            if (gets_on := self._gets_onto(waiter, inquiry, name)) is None:
                return False
            waiter.unchecked.remove(name)
            if gets_on:
                waiter.found, waiter.unchecked, waiter.owes_a_retry = name, set(), False
                return True
        is_due = waiter.owes_a_retry and not waiter.unchecked
        waiter.owes_a_retry &= not is_due
        return is_due

    def _gets_onto(self, waiter: _Waiter, inquiry: Inquiry, name: str) -> bool | None:
        """Return None if the slice ended first."""
        if victims := waiter.evictions.get(name):
            inquiry.allow(preempt.STEPS)
            return bool(preempt.useful_victims(self._cluster, inquiry, {name: victims}))
        inquiry.allow(SLICE_STEPS)
        verdict = inquiry.at_a_glance(name) or inquiry.by_trial(name)
        return verdict and (not verdict.refusal or (verdict.is_doubt and not verdict.is_final))
