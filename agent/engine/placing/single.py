"""Place one container without disturbing any other that has a home."""

from agent.engine.candidates.cpu_picker import pick
from agent.engine.candidates.finder import Survey
from agent.engine.candidates.fit import Ask
from agent.engine.constraints.violations import breaks_a_rule
from agent.engine.state.container import Resident
from agent.engine.state.placement import Placement, Why
from agent.engine.state.state import State
from topology.cpuset import CpuSet, first


def place_directly(state: State, resident: Resident, ask: Ask) -> bool:
    survey = Survey(state, resident, ask)
    if _take_best(state, resident, survey, ask):
        return True
    # Narrowing floating containers did not work out, but there may be CPUs that they never use.
    return bool(survey.limits.yielding) and _take_best(
        state, resident, Survey(state, resident, ask, narrowing=False), ask
    )


def _take_best(state: State, resident: Resident, survey: Survey, ask: Ask) -> bool:
    for option in survey.options:
        mark = state.mark()
        survey.take(option)
        if ask.relaxed or not (resident.has_hard_rules and breaks_a_rule(state, mark)):
            return True
        state.rollback(mark)
    return False


def place_as_before(state: State, resident: Resident) -> bool:
    """Give a restarted or restored container the exclusive CPUs that it last had, if they are free."""
    notes = state.notes.pods.get(resident.container.pod.uid)
    cpus = notes.last_cpus.get(resident.container.name, 0) if notes else 0
    if not cpus or cpus.bit_count() != resident.demand.exclusive or cpus & state.capacity.held:
        return False
    # Parked threads and a shared part lie around the exclusive CPUs.
    region = state.layout.cells.cover(cpus) if resident.demand.shared else state.layout.with_siblings(cpus)
    mark = state.mark()
    place_directly(state, resident, Ask(region=region, avoid=~cpus))
    if resident.placement and resident.placement.exclusive == cpus:
        resident.placement.why = Why("it has the exclusive CPUs that it had before")
        return True
    state.rollback(mark)
    return False


def loosen(state: State, resident: Resident, keep: CpuSet = -1) -> None:
    """Lift a container but for those of its exclusive CPUs that are in `keep`, to be placed around them."""
    old = resident.placement or Placement()
    keep_cpus(state, resident, old.exclusive & keep, old.parked & keep)


def keep_cpus(state: State, resident: Resident, exclusive: CpuSet, parked: CpuSet = 0) -> None:
    """Leave a container with as many of these CPUs as it should have, and nothing else."""
    layout, wanted, held = state.layout, resident.demand.exclusive, exclusive | parked
    if exclusive.bit_count() > wanted:
        exclusive = pick(layout, exclusive, wanted)
    # Threads that it has parked are the first that it grows into.
    exclusive |= first(parked & layout.with_siblings(exclusive), wanted - exclusive.bit_count())
    parked = held & layout.with_siblings(exclusive) & ~exclusive if resident.rules.whole_cores else 0
    state.place(resident, Placement(exclusive, parked) if exclusive else None)
