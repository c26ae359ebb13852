"""Change what is known of a container that is placed already."""

from dataclasses import replace

from agent.engine.candidates.fit import Ask
from agent.engine.candidates.memory_nodes import with_memory
from agent.engine.placing.admit import place_running
from agent.engine.placing.single import keep_cpus, place_directly
from agent.engine.state.container import Resident
from agent.engine.state.demand import Isolation
from agent.engine.state.state import State
from agent.workload.model import Container


def swap_in(state: State, old: Resident, container: Container) -> Resident:
    """Put a new description of a container in the place of the old one."""
    placement = old.placement
    resident = state.resident_for(container, old.history)
    resident.settled = old.settled
    state.remove(old)
    state.add(resident)
    state.place(resident, placement)
    return resident


def resize(state: State, old: Resident, container: Container) -> Resident:
    """Grow or shrink a container around the CPUs that it has."""
    resident, placement = swap_in(state, old, container), old.settled
    assert placement
    before, after, demand = old.container.resources, container.resources, resident.demand
    if container.devices != old.container.devices and resident.history.started_at is None:
        # It has not begun, so it can still go to a device that was found late.
        state.place(resident, None)
    elif (demand, after.cpu_limit) == (old.demand, before.cpu_limit) or (
        placement.floats and not (demand.exclusive or placement.short)
    ):
        if after != before:
            state.place(resident, None)
            resized = with_memory(state, resident, placement)
            state.place(resident, replace(resized, mems=resized.mems | placement.mems))
        return resident
    else:
        leaves_isolated = demand.isolation is Isolation.AVOID and old.demand.isolation is not Isolation.AVOID
        usable = ~state.layout.isolated if leaves_isolated else -1
        keep_cpus(state, resident, placement.exclusive & usable, placement.parked & usable)
        if not demand.exclusive and place_directly(state, resident, Ask(around=placement.footprint)):
            return resident
    place_running(
        state,
        resident,
        urgent=demand.exclusive <= placement.exclusive.bit_count(),
        may_leave=resident.movable,
    )
    return resident
