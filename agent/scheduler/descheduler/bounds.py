"""What the earlier evictions mean for the next: the rate, the room that is promised, and the retries."""

from collections.abc import Callable, Collection, Mapping

from msgspec import structs

from agent.scheduler.cluster import ClusterModel
from agent.scheduler.descheduler.known_pods import Owner, replicas_of
from agent.scheduler.descheduler.ledger import Entry
from agent.scheduler.descheduler.options import Descheduling
from agent.scheduler.descheduler.pace import Pace
from agent.scheduler.descheduler.stranded import State, Stays

REPLACEMENT_SECONDS = 120.0
"""The scheduler may send a replacement to any node, so all evictions wait for it this long."""
PROMISE_SECONDS = 3600.0
"""After that, only its owner and the node that was found for it wait."""
MEMORY_SECONDS = 86400.0


class Bounds:
    def __init__(self, options: Descheduling, cluster: ClusterModel, pace: Pace, wall: Callable[[], float]):
        self._options = options
        self._cluster = cluster
        self._pace = pace
        self._wall = wall
        self.entries: dict[str, Entry] = {}
        """The ledger's entries, without those that have expired."""

    async def update(self, entries: Mapping[str, Entry], troubled: Collection[Owner | None]) -> None:
        """Keep an owner while it has a stranded pod. Forgetting its retries would let evictions repeat."""
        before, self.entries = self.entries, {}
        remembered = set(map(str, troubled))
        for key, entry in entries.items():
            kept = structs.replace(entry, promised="")
            is_open = entry.promised and before.get(key) != kept and await self._is_open(key, entry)
            if key in remembered or self._age(entry) < MEMORY_SECONDS:
                self.entries[key] = entry if is_open else kept

    def awaits_replacement(self, entries: Mapping[str, Entry]) -> bool:
        return any(x.promised and self._age(x) < REPLACEMENT_SECONDS for x in entries.values())

    @property
    def must_wait(self) -> bool:
        is_too_soon = any(self._age(x) < self._options.interval for x in self.entries.values())
        return is_too_soon or self.awaits_replacement(self.entries)

    @property
    def promised_nodes(self) -> set[str]:
        return {x.promised for x in self.entries.values() if x.promised}

    def retries_of(self, owner: Owner, stranded: int) -> int:
        """Return the owner's retries if one of its `stranded` pods is evicted now. Raises Stays.

        Each eviction after the first either finds fewer stranded pods than the one before, or uses up a
        retry. So their number is finite, whatever strands the replacements.
        """
        last = self.entries.get(str(owner))
        if last is None:
            return 0
        if last.promised:
            raise Stays(State.WAITING, "its owner has not replaced the pod that was evicted last")
        retries = last.retries + (stranded >= last.stranded)
        if retries > self._options.retries:
            raise Stays(State.GIVEN_UP, f"evicting the pods of {owner.kind}/{owner.name} has not helped")
        return retries

    async def _is_open(self, key: str, entry: Entry) -> bool:
        if (pod := self._cluster.pods.get(entry.pod)) and not pod.is_deleted:
            # The eviction is still on its way, or it was never made.
            return self._age(entry) < REPLACEMENT_SECONDS
        if self._age(entry) >= PROMISE_SECONDS:
            return False
        return (await replicas_of(Owner(*key.split("/", 2)), self._cluster, self._pace)).bound < entry.bound

    def _age(self, entry: Entry) -> float:
        """A time far ahead, from an extender with a wrong clock, must not stop evictions until then."""
        return abs(self._wall() - entry.at)
