"""A container that has stopped keeps its place for its restart, against others of its priority."""

from agent.engine.candidates.fit import SearchOptions
from agent.engine.constraints.violations import breaks_a_rule, violations_of
from agent.engine.placing.single import place_directly
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.state import State

HOLD_SECONDS = 330.0
"""The runtime does not say whether a restart will come. The kubelet waits five minutes at most."""


def keeps_its_place(state: State, container: ContainerState) -> bool:
    """Without CPUs of its own or hard rules, a container can always start again."""
    placement, spec = container.placement, container.spec
    if not placement or placement.relaxed or not (placement.held or container.has_hard_rules):
        return False
    mates = state.by_pod[spec.pod.uid]
    if spec.name in spec.pod.info.init_containers and any(
        x.history.arrived_at > container.history.arrived_at and not x.history.expected for x in mates
    ):
        return False
    # A pod mate that waits may be the successor of an init container, whose Stop came late.
    waiting = (x for x in state.waiting if x is not container and not x.history.expected)
    return not any(x in mates or _is_above(x, container) for x in waiting)


def kept_place(state: State, newcomer: ContainerState) -> Placement | None:
    """Return the exclusive place that is kept for its restart, if it still asks for the same."""
    spec = newcomer.spec
    for old in state.by_pod.get(spec.pod.uid, ()):
        is_alike = old.spec.name == spec.name and old.demand.cpus == newcomer.demand.cpus
        if is_alike and old in state.stopped and old.exclusive and not old.is_waiting:
            return old.placement
    return None


def finished_before(state: State, newcomer: ContainerState) -> list[ContainerState]:
    """Return the stopped pod mates that are init containers, or may be since the pod has gone on."""
    spec = newcomer.spec
    notes = state.lasting.pods.get(spec.pod.uid)
    if notes and spec.name in notes.last_cpus:
        return []
    mates = state.by_pod.get(spec.pod.uid, ())
    return [x for x in mates if x in state.stopped and x.spec.name not in spec.pod.info.containers]


def take_lower_places(state: State, newcomer: ContainerState) -> dict[ContainerState, Placement | None]:
    """Remove the stopped containers of a lower priority, unless the newcomer fits beside them."""
    lower = {x: x.placement for x in state.stopped if _is_above(newcomer, x)}
    if lower:
        with state.trial():
            if place_directly(state, newcomer, SearchOptions()):
                return {}
    for container in lower:
        state.remove(container)
    return lower


def give_back_places(
    state: State, newcomer: ContainerState, places: dict[ContainerState, Placement | None]
) -> None:
    """Those whose places are still whole keep them."""
    for container, placement in places.items():
        was_cramped = state.capacity.headroom(None) < 0
        with state.attempt() as attempt:
            state.add(container)
            if placement and put_back(state, container, placement):
                # An untrusted newcomer's rules bind nobody else, so they need a check of their own.
                clashes = breaks_a_rule(state, attempt.mark) or violations_of(state, newcomer)
                attempt.succeed(not clashes and (was_cramped or state.capacity.headroom(None) >= 0))


def put_back(state: State, container: ContainerState, placement: Placement) -> bool:
    """Give a lifted container its place again, if nobody needs any of its CPUs. No rule is checked."""
    is_whole = not placement.held & state.capacity.held and state.capacity.can_spare(placement.held)
    if is_whole:
        state.place(container, placement)
    return is_whole


def _is_above(container: ContainerState, other: ContainerState) -> bool:
    return (container.priority or 0) > (other.priority or 0)
