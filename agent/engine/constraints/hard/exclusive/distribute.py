"""`distribute`: exclusive CPUs in equal shares from several zones. `candidates.shapes` divides them."""

from agent.demand.cpus import Isolation
from agent.engine.constraints.base import AllowedCpus, NeedsExclusiveCpus
from agent.engine.constraints.hard.taints import closing_taints
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.state import State
from agent.engine.state.wording import count_of, some, zone_noun
from agent.engine.zones.layout import Layout
from topology.cpuset import CpuSet, union


class Distribute(NeedsExclusiveCpus):
    name = "distribute"

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        return bool(container.rules.distribute)

    def describe(self, container: ContainerState) -> str:
        noun = zone_noun(container.rules.distribute or "")
        return f"equal shares of {f'the fewest {noun}s' if container.rules.over_fewest else f'every {noun}'}"

    def why_impossible(self, state: State, container: ContainerState) -> str | None:
        rules, layout = container.rules, state.layout
        if not container.demand.exclusive or rules.within or rules.over_fewest:
            return super().why_impossible(state, container)
        usable = open_cpus(state, container, isolated=container.demand.isolation is Isolation.REQUIRE)
        zones = layout.domains_for(rules.distribute or "").split(usable)
        share = container.demand.exclusive // max(len(zones), 1)
        free = {layout.label(x): (x & usable & ~state.capacity.held).bit_count() for x in zones}
        if lacking := [f"{name} has {count} free" for name, count in free.items() if count < share]:
            each = count_of(len(zones), zone_noun(rules.distribute or ""))
            return f"distribute needs {count_of(share, 'CPU')} in each of {each}, and {some(lacking)}"
        return None

    def restrict(self, state: State, container: ContainerState, allowed: AllowedCpus) -> None:
        key = container.rules.distribute or ""
        allowed.exclude(~state.layout.domains_for(key).cpus, f"have no label {key}")

    def holds_at(self, state: State, container: ContainerState, placement: Placement) -> bool:
        layout = state.layout
        level, unit = (
            layout.domains_for(container.rules.distribute or ""),
            container.demand.shape.share_unit(layout.threads),
        )
        if placement.exclusive & ~level.cpus:
            return False
        own = placement.exclusive
        shares = [-(-(own & zone).bit_count() // unit) for zone in level.split(own)]
        if not container.rules.over_fewest:
            usable = open_cpus(state, container, isolated=bool(own & layout.isolated))
            shares += [0 for zone in zones_owed(layout, container, usable, own) if not zone & own]
        return max(shares) - min(shares) <= 1


def open_cpus(state: State, container: ContainerState, *, isolated: bool) -> CpuSet:
    """Return the CPUs that it could have on an empty machine."""
    layout = state.layout
    cpus = layout.grantable(isolated=isolated) & ~container.blocked_by_reserved(layout)
    cpus &= layout.select_required(container.rules)
    return cpus & ~union(closing_taints(state, container).values())


def zones_owed(
    layout: Layout, container: ContainerState, usable: CpuSet, place: CpuSet
) -> tuple[CpuSet, ...]:
    """Return the zones that should each give a share, to a container that is somewhere in `place`."""
    if within := container.rules.within:
        usable &= layout.domains_for(within).cover(place)
    return layout.domains_for(container.rules.distribute or "").split(usable)
