"""Places a container in the room that was held for it: since its pod's binding, or for its restart."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from agent.engine.candidates.fit import SearchOptions
from agent.engine.candidates.memory_nodes import with_memory
from agent.engine.constraints.allowed_cpus import allowed_cpus
from agent.engine.constraints.violations import breaks_a_rule, violations_of
from agent.engine.placing.admit import admit
from agent.engine.placing.restarts import put_back
from agent.engine.placing.single import AS_BEFORE, place_as_before, place_directly, place_inside
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement, Reason
from agent.engine.state.state import State
from topology.cpuset import CpuSet

_IN_ITS_ROOM = Reason("it has CPUs that were held for its pod")


class HeldRoom(NamedTuple):
    cpus: CpuSet = 0
    """These are tried first."""
    why: Reason = _IN_ITS_ROOM
    own: Sequence[ContainerState] = ()
    """Its pod's holds that end as it comes."""
    others: Sequence[ContainerState] = ()
    """Other pods' holds. They have no process, so they may go elsewhere if all of them still fit."""
    chooses_first: bool = False
    """It has devices that were not known at the binding, and they fix its place on the machine."""
    place: Placement | None = None
    """That of its hold, if the two ask for the same. It would have this had it started at its binding."""


NO_ROOM = HeldRoom()


def admit_to(state: State, container: ContainerState, room: HeldRoom) -> bool:
    if room.chooses_first:
        return _ahead_of(state, container, room.others) or admit(state, container)
    return (
        place_inside(state, container, room.cpus, room.why)
        or admit(state, container)
        or _ahead_of(state, container, room.others)
        or (room.place is not None and _take_over(state, container, room.place))
    )


def return_to(state: State, container: ContainerState, kept: Placement) -> bool:
    """Give a restarted container its place, even if the node could not spare those CPUs for a new grant."""
    if place_as_before(state, container):
        return True
    is_open = not kept.footprint & ~allowed_cpus(state, container, narrowing=False).cpus
    place = replace(kept, why=AS_BEFORE)
    return is_open and _take_over(state, container, with_memory(state, container, place))


def _take_over(state: State, container: ContainerState, place: Placement) -> bool:
    """Later shared requests, or a higher priority, may have left the node without room for a new grant."""
    with state.attempt() as attempt:
        if place.held & state.capacity.held:
            return False
        state.place(container, place)
        return attempt.succeed(not (violations_of(state, container) or breaks_a_rule(state, attempt.mark)))


def _ahead_of(state: State, container: ContainerState, holds: Sequence[ContainerState]) -> bool:
    """Place it as if these holds had come after it."""
    places = {x: x.placement for x in holds if x.placement and not x.placement.span and state.holds(x)}
    if not places or state.steps.spent:
        return False
    with state.attempt() as attempt:
        state.lift(places)
        if not place_directly(state, container, SearchOptions()):
            return False
        displaced = [x for x, placement in places.items() if not put_back(state, x, placement)]
        for hold in sorted(displaced, key=lambda x: -x.demand.exclusive):
            if state.steps.spent or not place_directly(state, hold, SearchOptions()):
                return False
        return attempt.succeed(not breaks_a_rule(state, attempt.mark))
