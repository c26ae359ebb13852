"""Whether a shared container floats, and if not, at which level it has its home."""

from agent.demand.effective_rules import pod_rules_under
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import MACHINE, Placement
from agent.engine.state.selector_index import rules_matching
from agent.engine.state.state import State
from agent.engine.zones.domains import Domains
from agent.engine.zones.layout import Layout
from agent.rules.model import PeerRule, SpreadRule, Strength, TaintEffect
from agent.workload.model import Qos
from topology.machine import Level


def home_level(state: State, container: ContainerState) -> Domains | None:
    """Return the domains among which it gets a home, or None if it floats."""
    layout, rules = state.layout, container.rules
    if container.demand.preserved:
        return None
    named = _named_levels(state, container)
    unlimited = container.spec.pod.qos is Qos.BURSTABLE and not container.spec.resources.cpu_limit
    if unlimited and rules.preferences.unlimited_burstable:
        return layout.levels[rules.preferences.unlimited_burstable]
    if named := [level for level in named if level.domains]:
        if unlimited and state.settings.unlimited_burstable:
            return layout.levels[Level(state.settings.unlimited_burstable)]
        return max(named, key=lambda level: len(level.domains))
    # These rules name CPUs rather than a level, so the home is all the CPUs that they name.
    hinted = container.spec.devices and (rules.near_devices or rules.preferences.hints.requested)
    if rules.cpus or hinted or container.has_hard_rules:
        return layout.levels[Level.MACHINE]
    return None


def _named_levels(state: State, container: ContainerState) -> list[Domains]:
    """List the levels that its own rules name, and those of the rules that match it."""
    layout, rules = state.layout, container.rules
    keyed: tuple[PeerRule | SpreadRule, ...] = (*container.peers, *rules.spread)
    named = [_level_for_own(layout, x) for x in keyed]
    if rules.within:
        named.append(layout.domains_for(rules.within))
    if state.settings.shared_level != MACHINE:
        named.append(layout.levels[Level(state.settings.shared_level)])
    if container.matched_by:
        named += _others_levels(layout, container)
    if not named and not rules.cpus and (container.spec.pod.rules.names or state.settings.policies):
        # The pod mate whose rule names it may be still to come.
        named += _mates_levels(state, container)
    return named


def _others_levels(layout: Layout, container: ContainerState) -> list[Domains]:
    # A container may be matched by hundreds of replicas, whose rules name only its own levels.
    own_keys = {rule.topology_key for rule in container.peers}
    if not any(group.levels - own_keys for group in container.matched_by):
        return []
    keys = {
        rule.topology_key: None
        for owner, rule, _ in rules_matching(container)
        if owner.may_constrain(container) and _needs_a_home(rule)
    }
    return [_at_least_a_cache(layout, key) for key in keys]


def _level_for_own(layout: Layout, rule: PeerRule | SpreadRule) -> Domains:
    """Only a hard rule that needs it shuts a container into one core."""
    if rule.strength is Strength.PREFERRED:
        return _at_least_a_cache(layout, rule.topology_key)
    level = layout.domains_for(rule.topology_key)
    repels = isinstance(rule, PeerRule) and not rule.attracts
    return layout.near if repels and level in layout.below_caches else level


def _needs_a_home(rule: PeerRule) -> bool:
    """The target of a required anti-affinity can float over all the zones that the rule leaves it."""
    return rule.attracts or rule.strength is Strength.PREFERRED


def _at_least_a_cache(layout: Layout, key: str) -> Domains:
    level = layout.domains_for(key)
    return level if len(level.domains) <= len(layout.cells.domains) else layout.cells


def _mates_levels(state: State, container: ContainerState) -> list[Domains]:
    pod_rules = pod_rules_under(container.spec, state.settings)
    if container.spec.name not in (names := pod_rules.names):
        return []
    return [
        _at_least_a_cache(state.layout, rule.topology_key)
        for name in names
        for rule in pod_rules.for_container(name).peers
        if _needs_a_home(rule)
        and any(x.anchor and x.anchor[0] == "name" for x in rule.conditions)
        and all(x.matches(container) for x in rule.conditions)
    ]


def avoided_cpus(state: State, container: ContainerState) -> int:
    """Return the CPUs that a floating container leaves alone while it has others."""
    cpus = 0
    for taint, tainted in state.layout.taints.items():
        if taint.effect == TaintEffect.PREFER_NO_SCHEDULE and not container.toleration(taint):
            cpus |= tainted
    return cpus


def shown_home(layout: Layout, placement: Placement) -> str:
    """Where rules name CPUs rather than a level, name the zone that holds those CPUs."""
    return (
        layout.name(placement.footprint)
        if placement.home == MACHINE and not placement.is_reserved
        else placement.home_name
    )
