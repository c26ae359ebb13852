"""The order in which other containers are asked to make room, from the least harm to the most."""

from itertools import islice

from agent.engine.candidates.fit import ExclusiveFit, SearchOptions, Yielding, is_tenant_to
from agent.engine.placing.make_way import park_again, unpark_tenants
from agent.engine.placing.preemption import VictimSearch
from agent.engine.placing.single import place_directly
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State

_STEPS_TO_SHIFT = 1500
_STEPS_TO_PREEMPT = 5000


def make_room(state: State, container: ContainerState, options: SearchOptions) -> bool:
    """Place the container by moving the movable if that is enough, or else by preemption."""
    return shift_others(state, container, options) or preempt_others(state, container, options)


def shift_others(state: State, container: ContainerState, options: SearchOptions) -> bool:
    """Move those that may move. If that is not enough, tenants give up what they did not request."""
    if state.steps.spent:
        return False
    if worth_shifting(state, container, options):
        for yielding in dict.fromkeys(_yielding(state, container, options, tenants=x) for x in (False, True)):
            if _shift(state, container, options._replace(yielding=yielding)):
                return True
    with state.attempt() as attempt:
        if parked := unpark_tenants(state, container):
            yielding = _yielding(state, container, options, tenants=True)
            if place_directly(state, container, options) or _shift(
                state, container, options._replace(yielding=yielding)
            ):
                park_again(state, parked)
                return attempt.succeed()
    return False


def _yielding(state: State, container: ContainerState, options: SearchOptions, *, tenants: bool) -> Yielding:
    if options.waiting or not container.demand.exclusive:
        return Yielding.NOBODY
    return Yielding.SOFT | Yielding.TENANTS if tenants and has_tenants(state, container) else Yielding.SOFT


def has_tenants(state: State, container: ContainerState) -> bool:
    """Whether another, untrusted namespace depends on certain shared CPUs."""
    if any(is_tenant_to(container, x.sharer_kind) for x in state.with_required_affinity):
        return True
    return state.capacity.has_sharer(lambda sharer_kind: is_tenant_to(container, sharer_kind))


def _shift(state: State, container: ContainerState, options: SearchOptions) -> bool:
    with state.steps.at_most(_STEPS_TO_SHIFT):
        search = VictimSearch(state, container, options)
        trials = islice(search.trials(search.regions()), 3)
        best = min(trials, key=lambda x: (x[0].loss, x[0].spread, x[0].victims), default=None)
    if best:
        state.apply(best[1])
    return best is not None


def preempt_others(state: State, container: ContainerState, options: SearchOptions) -> bool:
    if not state.settings.preemption or container.priority is None or state.steps.spent:
        return False
    options = options._replace(yielding=_yielding(state, container, options, tenants=True))
    with state.steps.at_most(_STEPS_TO_PREEMPT):
        best = VictimSearch(state, container, options, preempt=True).cheapest()
    # A container that was demoted to spare a disruption budget must not break that budget itself.
    if not best or (best[0].budgets_broken and container.history.demoted):
        return False
    state.apply(best[1])
    return True


def worth_shifting(state: State, container: ContainerState, options: SearchOptions) -> bool:
    """Moves free no CPUs, so they cannot help where the machine as a whole has too few."""
    if (
        options.waiting
        or not container.demand.exclusive
        or container.demand.shape.whole_cores
        or state.layout.isolated
    ):
        return True
    return ExclusiveFit(state, container, options, isolated=False).possible
