"""Which CPUs the hard rules leave open to one container."""

from agent.engine.constraints.base import AllowedCpus, constraints_of
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State


def allowed_cpus(state: State, container: ContainerState, *, narrowing: bool = True) -> AllowedCpus:
    allowed = AllowedCpus(narrowing)
    state.steps.count_rules(len(container.own_rules))
    for constraint in constraints_of(container):
        constraint.restrict(state, container, allowed)
    return allowed
