"""Change what is known of a container that is placed already."""

from dataclasses import replace

from agent.demand.cpus import Isolation
from agent.engine.candidates.fit import SearchOptions
from agent.engine.candidates.memory_nodes import with_memory
from agent.engine.placing.admit import place_running
from agent.engine.placing.single import keep_cpus, place_directly
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from agent.workload.model import Container


def swap_in(state: State, old: ContainerState, spec: Container) -> ContainerState:
    """Put a new description of a container in the place of the old one."""
    placement = old.placement
    container = state.new_container(spec, old.history, old.committed)
    state.remove(old)
    state.add(container)
    state.place(container, placement)
    return container


def resize(state: State, old: ContainerState, spec: Container) -> ContainerState:
    """Grow or shrink a container around the CPUs that it has."""
    container, placement = swap_in(state, old, spec), old.committed
    assert placement
    before, after, demand = old.spec.resources, spec.resources, container.demand
    if spec.devices != old.spec.devices and container.history.started_at is None:
        # It has not begun, so it can still go to a device that was found late.
        state.place(container, None)
    elif (demand.cpus, after.cpu_limit) == (old.demand.cpus, before.cpu_limit) or (
        placement.is_floating and not (demand.exclusive or placement.waiting)
    ):
        state.place(container, None)
        resized = with_memory(state, container, placement)
        resized = replace(resized, mems=resized.mems | placement.mems)
        state.place(container, placement if resized == placement else resized)
        return container
    else:
        leaves_isolated = demand.isolation is Isolation.AVOID and old.demand.isolation is not Isolation.AVOID
        usable = ~state.layout.isolated if leaves_isolated else -1
        keep_cpus(state, container, placement.exclusive & usable, placement.parked & usable)
        if not demand.exclusive and place_directly(
            state, container, SearchOptions(around=placement.footprint)
        ):
            return container
    place_running(
        state,
        container,
        urgent=demand.exclusive <= placement.exclusive.bit_count(),
        may_leave=container.movable,
    )
    return container
