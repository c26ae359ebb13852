"""`own`: the zones that the container touches hold nobody else. `candidates.shaped_fit` finds such zones."""

from agent.engine.constraints.base import AllowedCpus, NeedsExclusiveCpus
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.state import State
from agent.engine.state.wording import zone_noun
from agent.engine.zones.layout import Layout


class Own(NeedsExclusiveCpus):
    name = "own"

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        return bool(container.rules.own)

    def describe(self, container: ContainerState) -> str:
        return f"alone in each {zone_noun(container.rules.own or '')} that it uses"

    def restrict(self, state: State, container: ContainerState, allowed: AllowedCpus) -> None:
        key = container.rules.own or ""
        level = state.layout.domains_for(key)
        allowed.exclude(~level.cpus, f"have no label {key}")
        allowed.exclude(
            level.cover(state.pools.reserved.span_in()), f"are in the {zone_noun(key)} of a reserved CPU"
        )

    def holds_at(self, state: State, container: ContainerState, placement: Placement) -> bool:
        level = state.layout.domains_for(container.rules.own or "")
        if placement.exclusive & ~level.cpus:
            return False
        return not level.cover(placement.exclusive) & ~placement.held
