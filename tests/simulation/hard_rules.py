"""Judges the catalogue's hard rules from the assigned CPUs alone, without the engine's help."""

from tests.simulation.catalogue import GOLD, PEER_RULES, WHOLE_CORES, WITHIN
from topology.cpuset import parse_list, union
from topology.machine import Level


def broken_rules(node, plan, key):
    """Yield a word from the report of each of this container's own rules that does not hold."""
    sandbox = node.pods.get(_pod(node, key).id)
    assignment, zones = plan[key], node.kernel.machine.zones
    cpus = assignment.cpus
    rule = sandbox and cpus and sandbox.annotations.get("nearfar/placement")
    if rule == WITHIN and not any(cpus & zone.cpus == cpus for zone in zones[Level.NUMA]):
        yield "within"
    if rule == GOLD and cpus & ~union(parse_list(zone.cpus) for zone in node.settings.zones if zone.labels):
        yield "tier"
    if rule == WHOLE_CORES:
        cores = _cover(zones[Level.CORE], assignment.exclusive)
        if not cores or cores & ~(assignment.exclusive | assignment.parked):
            yield "wholeCores"
    if rule in PEER_RULES:
        yield from _broken_peer_rule(node, plan, key, *PEER_RULES[rule])


def _broken_peer_rule(node, plan, key, attracts, app, any_namespace):
    pod = _pod(node, key)
    matches = [
        other
        for other in plan
        if other != key
        and plan[other].cpus
        and _pod(node, other).labels["app"] == app
        and (any_namespace or _pod(node, other).namespace == pod.namespace)
        and (attracts or _pod(node, other).uid != pod.uid)
    ]
    caches = _cover(node.kernel.machine.zones[Level.L3], union(plan[other].cpus for other in matches))
    if not attracts and plan[key].cpus & caches:
        yield "away from"
    # As in Kubernetes, the first pod of a group that is affine to itself may go anywhere.
    if attracts and plan[key].cpus & ~caches and (matches or pod.labels["app"] != app):
        yield "near"


def _pod(node, key):
    return node.agent.engine.container(key).pod


def _cover(zones, cpus):
    return union(zone.cpus for zone in zones if zone.cpus & cpus)
