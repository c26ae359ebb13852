"""Shared containers run on vacant CPUs, and the BestEffort ones also on those that their owner lends."""

from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.selector_index import hard_peer_rules, hard_rules_matching
from agent.engine.state.state import State
from topology.cpuset import CpuSet


def borrowed(state: State, container: ContainerState, placement: Placement) -> CpuSet:
    """Hard rules are judged without these CPUs, so they lead into no new zone of a level that one names."""
    cpus = placement.span & _open_to(state, container)
    if cpus and (container.has_hard_rules or container.matched_by):
        own = state.running_on(placement)
        for key in _levels_of_hard_rules(container):
            cpus &= state.layout.domains_for(key).cover(own)
        # The labels may have changed since its span was chosen.
        cpus &= state.layout.select_required(container.rules)
    return cpus


def ruled_borrowers(state: State) -> list[ContainerState]:
    """List those whose borrowed CPUs can change whenever another container comes, goes or moves."""
    found: dict[ContainerState, None] = {}
    for owner in state.containers.values():
        if owner.has_hard_rules:
            found[owner] = None
            for _, group in hard_peer_rules(owner):
                found.update(group.members)
    return [x for x in found if x.placement and x.placement.span & _open_to(state, x)]


def _open_to(state: State, container: ContainerState) -> CpuSet:
    return state.vacant | state.lent if container.demand.borrows else state.vacant


def _levels_of_hard_rules(container: ContainerState) -> set[str]:
    rules = container.rules
    keys = {rule.topology_key for rule, _ in hard_peer_rules(container)}
    keys.update(rule.topology_key for _, rule, _ in hard_rules_matching(container))
    keys.update(rule.topology_key for rule in rules.spread)
    return keys | {rules.within} if rules.within else keys
