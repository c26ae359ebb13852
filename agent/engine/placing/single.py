"""Place one container without disturbing any other that has a home."""

from dataclasses import replace

from agent.engine.candidates.finder import CandidateFinder
from agent.engine.candidates.fit import SearchOptions
from agent.engine.candidates.shapes import fewer_cpus
from agent.engine.constraints.allowed_cpus import allowed_cpus
from agent.engine.constraints.violations import breaks_a_rule
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement, Reason
from agent.engine.state.state import State
from topology.cpuset import CpuSet, first

AS_BEFORE = Reason("it has the exclusive CPUs that it had before")
_MOST_TRIES = 16


def place_directly(state: State, container: ContainerState, options: SearchOptions) -> bool:
    finder = CandidateFinder(state, container, options)
    if _take_best(state, container, finder, options):
        return True
    # Narrowing floating containers did not work out, but there may be CPUs that they never use.
    return bool(finder.allowed.yielding) and _take_best(
        state, container, CandidateFinder(state, container, options, narrowing=False), options
    )


def _take_best(
    state: State, container: ContainerState, finder: CandidateFinder, options: SearchOptions
) -> bool:
    could_break = not options.relaxed and (container.has_hard_rules or finder.allowed.yielding)
    for candidate in finder.best(_MOST_TRIES):
        with state.attempt() as attempt:
            finder.take(candidate)
            if attempt.succeed(not (could_break and breaks_a_rule(state, attempt.mark))):
                return True
    return False


def place_as_before(state: State, container: ContainerState) -> bool:
    """Give a restarted or restored container the exclusive CPUs that it last had, if they are free."""
    notes = state.lasting.pods.get(container.spec.pod.uid)
    cpus = notes.last_cpus.get(container.spec.name, 0) if notes else 0
    if cpus.bit_count() != container.demand.exclusive:
        return False
    return place_inside(state, container, cpus, AS_BEFORE)


def place_inside(state: State, container: ContainerState, cpus: CpuSet, why: Reason) -> bool:
    """Give it its exclusive CPUs from among these, if enough of them are free."""
    if not 0 < container.demand.exclusive <= (cpus & ~state.capacity.held).bit_count():
        return False
    # Parked threads and a shared part lie around the exclusive CPUs.
    region = state.layout.cells.cover(cpus) if container.demand.mixed else state.layout.with_siblings(cpus)
    with state.attempt() as attempt:
        place_directly(state, container, SearchOptions(region=region, avoid=~cpus))
        if container.placement and not container.exclusive & ~cpus:
            state.amend(container, replace(container.placement, why=why))
            return attempt.succeed()
    return False


def loosen(state: State, container: ContainerState, keep: CpuSet = -1) -> None:
    """Lift a container but for those of its exclusive CPUs that are in `keep`, to be placed around them."""
    old = container.placement or Placement()
    keep_cpus(state, container, old.exclusive & keep, old.parked & keep)


def keep_cpus(state: State, container: ContainerState, exclusive: CpuSet, parked: CpuSet = 0) -> None:
    """Leave a container with as many of these CPUs as it should have, and nothing else."""
    layout, wanted, held = state.layout, container.demand.exclusive, exclusive | parked
    if exclusive.bit_count() > wanted:
        exclusive = fewer_cpus(layout, container, exclusive, wanted)
    if not container.demand.shape.spreads_cpus:
        # Threads that it has parked are the first that it grows into.
        exclusive |= first(parked & layout.with_siblings(exclusive), wanted - exclusive.bit_count())
    parked = held & container.held_around(layout, exclusive) & ~exclusive
    state.place(container, Placement(exclusive, parked) if exclusive else None)


def least_excluded(state: State, container: ContainerState) -> CpuSet:
    """Return where a container that cannot keep all its hard rules keeps as many as leave it a CPU."""
    region = -1
    for exclusion in allowed_cpus(state, container, narrowing=False).exclusions:
        if region & ~exclusion.cpus & state.layout.cpus & ~state.capacity.held:
            region &= ~exclusion.cpus
    return region
