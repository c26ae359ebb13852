"""Whether a shared container floats, and if not, at which level it has its home."""

from agent.engine.state.container import Resident
from agent.engine.state.layout import Layout
from agent.engine.state.placement import MACHINE, Placement
from agent.engine.state.selector_index import aimed_at
from agent.engine.state.state import State
from agent.engine.state.zones import Partition
from agent.rules.model import TaintEffect
from agent.workload.model import Qos
from topology.machine import Level


def home_level(state: State, resident: Resident) -> Partition | None:
    """Return the domains among which it gets a home, or None if it floats."""
    layout, rules = state.layout, resident.rules
    if resident.demand.preserved:
        return None
    named = [layout.partition(rule.topology_key) for rule in resident.peers]
    if rules.within:
        named.append(layout.partition(rules.within))
    if state.settings.shared_level != Level.MACHINE.value:
        named.append(layout.levels[Level(state.settings.shared_level)])
    if resident.aimed:
        keys = {rule.topology_key: None for owner, rule, _ in aimed_at(resident) if owner.commands(resident)}
        # Another's rule about cores does not shut this container into one core.
        finest = len(layout.cells.domains)
        named += [x if len(x.domains) <= finest else layout.cells for x in map(layout.partition, keys)]
    if not named and not rules.cpus and resident.container.name in resident.container.pod.rules.names:
        # The pod mate whose rule names it may be still to come.
        named += _mates_levels(state, resident)

    unlimited = resident.container.pod.qos is Qos.BURSTABLE and not resident.container.resources.cpu_limit
    if unlimited and rules.preferences.unlimited_burstable:
        return layout.levels[rules.preferences.unlimited_burstable]
    if named := [partition for partition in named if partition.domains]:
        if unlimited and state.settings.unlimited_burstable:
            return layout.levels[Level(state.settings.unlimited_burstable)]
        return max(named, key=lambda partition: len(partition.domains))
    # These rules name CPUs rather than a level, so the home is all the CPUs that they name.
    hinted = resident.container.devices and (rules.near_devices or rules.preferences.hints.requested)
    if rules.cpus or hinted or resident.has_hard_rules:
        return layout.levels[Level.MACHINE]
    return None


def _mates_levels(state: State, resident: Resident) -> list[Partition]:
    pod_rules = resident.container.pod.rules
    return [
        state.layout.partition(rule.topology_key)
        for name in pod_rules.names
        for rule in pod_rules.for_container(name).peers
        if any(x.anchor and x.anchor[0] == "name" for x in rule.conditions)
        and all(x.matches(resident) for x in rule.conditions)
    ]


def shunned(state: State, resident: Resident) -> int:
    """Return the CPUs that a floating container leaves alone while it has others."""
    cpus = 0
    for taint, tainted in state.layout.taints.items():
        if taint.effect == TaintEffect.PREFER_NO_SCHEDULE and not resident.toleration(taint):
            cpus |= tainted
    return cpus


def shown_home(layout: Layout, placement: Placement) -> str:
    """Where rules name CPUs rather than a level, name the zone that holds those CPUs."""
    return (
        layout.name(placement.footprint)
        if placement.home == MACHINE and not placement.floats
        else placement.home
    )
