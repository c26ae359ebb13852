"""Pods that have passed the filter, and whose binding has not been seen.

The scheduler does not say which node it chose, and goes on to the next pod before it binds this one.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from agent.scheduler.pods import ClusterPod

LIFETIME_SECONDS = 60.0
"""A binding waits for the pod's volumes to be made."""


class Offer(NamedTuple):
    pod: ClusterPod
    nodes: frozenset[str]
    is_hard: bool
    made_at: float
    counted_on: set[str]
    """The nodes on which another pod was tried beside it."""


class Offers:
    def __init__(self, clock: Callable[[], float], ended: Callable[[set[str]], None]) -> None:
        self._clock = clock
        self._ended = ended
        self._by_uid: dict[str, Offer] = {}
        self.on_end: Callable[[], None] = lambda: None

    def make(self, pod: ClusterPod, nodes: Iterable[str], *, is_hard: bool) -> None:
        self.withdraw(pod.uid)
        self._by_uid[pod.uid] = Offer(pod, frozenset(nodes), is_hard, self._clock(), set())

    def withdraw(self, uid: str) -> None:
        if offer := self._by_uid.pop(uid, None):
            self._ended(offer.counted_on)
            self.on_end()

    def expire(self) -> None:
        before = self._clock() - LIFETIME_SECONDS
        for uid in [uid for uid, offer in self._by_uid.items() if offer.made_at < before]:
            self.withdraw(uid)

    def rivals_of(self, pod: ClusterPod, *, is_hard: bool) -> list[Offer]:
        """Two pods can strand each other only if one of them has a hard rule."""
        return [x for uid, x in self._by_uid.items() if uid != pod.uid and (is_hard or x.is_hard)]
