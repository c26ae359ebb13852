"""What would be short of room if a container went to some NUMA nodes."""

from collections.abc import Iterator

from agent.demand.cpus import MILLI
from agent.engine.candidates.shared_room import SMALL_PART, is_squeezed_at_home
from agent.engine.state.container import ContainerState
from agent.engine.state.selector_index import partners
from agent.engine.state.state import State
from topology.cpuset import CpuSet

_MOST_COMPANIONS = 16


class Crowding:
    def __init__(self, state: State, container: ContainerState) -> None:
        self._state = state
        self._container = container
        self._companions = _companions(container)
        uid = container.spec.pod.uid
        self._promised = [x for pod, rooms in state.lasting.promised.items() if pod != uid for x in rooms]
        self._replica_room = -1 if container.demand.exclusive else _most_room_of_a_replica(state, container)
        self._narrowed = list(narrowed_floaters(state)) if container.demand.exclusive else []
        self._concerns_others = bool(
            container.demand.exclusive or self._companions or self._promised or self._replica_room >= 0
        )
        self._known: dict[CpuSet, tuple[str, ...]] = {}

    def of(self, around: CpuSet, holds_memory: bool) -> tuple[str, ...]:
        """Each item completes "no room for ..."."""
        lacks = () if holds_memory else ("its memory limit",)
        if not self._concerns_others:
            return lacks
        if around not in self._known:
            self._known[around] = tuple(self._find(around))
        return lacks + self._known[around]

    def _find(self, around: CpuSet) -> Iterator[str]:
        state, container = self._state, self._container
        own, span = container.demand.total, state.pools.shared.span_in(around)
        if self._companions and state.capacity.room(span) < own + self._companions:
            yield "its partners"
        promised = sum(milli for cpus, milli in self._promised if cpus & around) if self._promised else 0
        if promised and state.capacity.room(span) < own + promised:
            yield "another pod's next container"
        taken = container.demand.exclusive
        if taken and (_squeezes_others(state, span, taken) or self._squeezes_floaters(span, taken)):
            yield "the shared containers there"
        if 2 * state.pools.shared.count_in(span) <= self._replica_room:
            yield "half as many CPUs as its replicas have"

    def _squeezes_floaters(self, span: CpuSet, taken: int) -> bool:
        return any(cpus & span and spare < taken for cpus, spare in self._narrowed)


def _most_room_of_a_replica(state: State, container: ContainerState) -> int:
    replicas = state.replicas.get(container.replica_of, ()) if container.replica_of else ()
    spans = {x.placement.span for x in replicas if x.placement and x.has_home}
    return min(max(map(state.pools.count_in, spans), default=-1), state.layout.near.largest)


def narrowed_floaters(state: State) -> Iterator[tuple[CpuSet, int]]:
    """Yield each span that is all that an anti-affinity leaves to floaters, and the CPUs it can spare."""
    for span, sharers in state.by_span.items():
        oldest = next(iter(sharers))
        if span != state.layout.untainted and oldest.matched_by and oldest.is_floating:
            pool = state.pools.shared
            requests = -(-sum(x.demand.shared for x in sharers) // MILLI)
            needed = max(requests, pool.count_in() // SMALL_PART, *(x.width for x in sharers))
            yield span, pool.count_in(span) - needed


def _squeezes_others(state: State, span: CpuSet, taken: int) -> bool:
    left, oldest = state.pools.shared.count_in(span) - taken, None
    for other in state.by_span.get(span, ()):
        if (placement := other.placement) and placement.home is not None and not placement.exclusive:
            if other.spec.resources.cpu_limit > left * MILLI:
                return True
            oldest = oldest or other
    if oldest is None or oldest.placement is None:
        return False
    # These containers have the same CPUs, so one stands for all.
    return is_squeezed_at_home(state, oldest, oldest.placement, taken)


def _companions(container: ContainerState) -> int:
    """Sum the requests of the containers that are drawn to this one and have no home yet."""
    if not (container.own_rules or container.matched_by):
        return 0
    found = [container]
    for member in found:
        if len(found) > _MOST_COMPANIONS:
            break
        for other in partners(member, attracting=True):
            homeless = other.placement is None or (other.is_floating and member.may_constrain(other))
            if homeless and len(found) <= _MOST_COMPANIONS and other not in found:
                found.append(other)
    return sum(other.demand.total for other in found[1:])
