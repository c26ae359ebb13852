"""Make a new state that has a node's containers, still unplaced, and say where each of them was."""

from collections.abc import Collection
from typing import TypeAlias

from agent.config.model import Settings
from agent.engine.outcomes import Found
from agent.engine.placing.infer import PlacementInference, history_of
from agent.engine.profiles import Extensions
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.state import State
from topology.machine import Machine

FormerPlaces: TypeAlias = dict[ContainerState, Placement | None]


def with_population(old: State, found: Collection[Found], now: float) -> tuple[State, FormerPlaces]:
    """Take the containers that the runtime has listed, in place of those of the old state."""
    state = old.emptied()
    state.now = now
    population = [(state.new_container(x.container, history_of(x, now)), x) for x in found]
    for container, _ in population:
        state.add(container)
        if known := old.containers.get(container.spec.id):
            container.history.pages = known.history.pages
        elif container.demand.exclusive:
            state.memory.credit(container.history.pages or ())
    inference = PlacementInference(state, population)
    return state, {container: inference.of(container, x) for container, x in population}


def with_configuration(
    old: State, machine: Machine, settings: Settings, extensions: Extensions, now: float
) -> tuple[State, FormerPlaces]:
    """Keep the old state's containers, on another machine or under other settings."""
    state = State(machine, settings, extensions, old.constraints, old.lasting)
    state.now = now
    state.memory.take_figures(old.memory)
    if settings == old.settings:
        state.profiles = old.profiles
        former_places = {x.anew(): x.committed for x in old.containers.values()}
        for container in former_places:
            container.choose_constraints(state.layout, state.constraints)
    else:
        former_places = {state.new_container(x.spec, x.history): x.committed for x in old.containers.values()}
    for container in former_places:
        state.add(container)
    return state, former_places
