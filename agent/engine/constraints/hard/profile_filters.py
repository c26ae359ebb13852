"""The filters of the container's profile, which close zones to it when it is placed."""

from agent.engine.constraints.base import AllowedCpus, Constraint
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from agent.engine.state.zone_load import ZoneViews
from agent.engine.zones.layout import Layout


class ProfileFilters(Constraint):
    name = "filters"
    own = False

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        return bool(container.profile.filters)

    def restrict(self, state: State, container: ContainerState, allowed: AllowedCpus) -> None:
        views = ZoneViews(state, container)
        for cell in state.layout.cells.domains:
            view = views.view(cell)
            for name, check in container.profile.filters:
                if reason := check(container.spec, view):
                    allowed.exclude(cell, f"fail the filter {name} ({reason})")
                    break
