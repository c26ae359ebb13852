"""Let many shared containers float at once. The rebalancer gives a home to those that should have one."""

from collections.abc import Hashable

from agent.engine.candidates.fit import SearchOptions
from agent.engine.placing.single import place_directly
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.selector_index import hard_rules_matching
from agent.engine.state.state import State


class Floaters:
    """Containers with the same demand share one search."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._found: dict[Hashable, Placement] = {}

    def place(self, container: ContainerState) -> bool:
        if container.demand.exclusive or container.has_hard_rules:
            return False
        key = _likeness(container)
        if key and (known := self._found.get(key)):
            self._state.place(container, known)
            return True
        placed = place_directly(self._state, container, SearchOptions(float_for_now=True))
        if key and container.placement and container.is_floating:
            self._found[key] = container.placement
        return placed


def _likeness(container: ContainerState) -> Hashable:
    """Return None if its place depends on its own past, or on its neighbours."""
    spec = container.spec
    has_a_past = container.committed or container.rules.preferences.cold_start
    if has_a_past or (container.matched_by and hard_rules_matching(container)):
        return None
    return id(container.demand), spec.resources, spec.hugepages_known, spec.holds_gpu
