"""Judges the catalogue's hard rules from the assigned CPUs alone, without the engine's help."""

from agent.demand.cpus import Isolation
from tests.simulation.catalogue import (
    DISTRIBUTE,
    GOLD,
    LOCAL_MEMORY,
    ONE_THREAD,
    OWN,
    PEER_RULES,
    SPREAD,
    WHOLE_CORES,
    WITHIN,
)
from topology.cpuset import parse_list, union
from topology.machine import Level


def broken_rules(node, plan, key):
    """Yield a word from the report of each of this container's own rules that does not hold."""
    # As in Kubernetes, a pod still counts for rules from its binding, and while it waits for a restart.
    engine = node.agent.engine
    plan = plan | {
        x.spec.id: engine.assignment(x.spec.id) for x in (*engine.state.stopped, *engine.state.expected)
    }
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
    yield from _broken_shape(node, plan, key, rule)
    if rule in PEER_RULES:
        yield from _broken_peer_rule(node, plan, key, *PEER_RULES[rule])


def _broken_shape(node, plan, key, rule):
    assignment, machine = plan[key], node.kernel.machine
    caches, own = machine.zones[Level.L3], assignment.exclusive
    # With hide-hyperthreads, some of its exclusive CPUs show as parked.
    held = own | assignment.parked
    trusted = {"*", _pod(node, key).namespace} & {*node.agent.engine.settings.trusted_namespaces}
    if rule == OWN and trusted and (not own or _cover(caches, own) & ~held):
        yield "alone in"
    if rule == ONE_THREAD and (
        not own or any((x.cpus & held).bit_count() > 1 for x in machine.zones[Level.CORE])
    ):
        yield "one thread"
    if rule == DISTRIBUTE and not (own and _has_equal_shares(caches, held)):
        yield "equal shares"
    if rule == LOCAL_MEMORY and not _has_local_memory(machine, plan, assignment):
        yield "own nodes"
    if rule == SPREAD and _is_skewed(node, plan, key):
        yield "spread among"


def _has_equal_shares(caches, held):
    shares = [(x.cpus & held).bit_count() for x in caches if x.cpus & held]
    return max(shares) - min(shares) <= 1


def _has_local_memory(machine, plan, assignment):
    if assignment.mems is None:
        return False
    reach = assignment.cpus
    if assignment.cpus != assignment.exclusive:
        # A shared container's home may have nodes whose CPUs are all exclusive at the moment.
        reach |= union(x.exclusive | x.parked for x in plan.values())
    return all(x.cpus & reach for x in machine.nodes.values() if x.cpus and assignment.mems >> x.id & 1)


def _is_skewed(node, plan, key):
    """Whether one of its caches has two more red pods than another. Those without a home do not count."""
    engine, pod = node.agent.engine, _pod(node, key)
    name, places = _spec(node, key).name, {}
    for other in sorted(plan, key=lambda x: _spec(node, x).name == name):
        theirs = _pod(node, other)
        is_red = theirs.namespace == pod.namespace and theirs.labels["app"] == "red"
        if is_red and plan[other].cpus and (theirs.uid != pod.uid or other == key):
            cpus = plan[other].cpus if engine.memos()[other].home or other == key else 0
            is_namesake = _spec(node, other).name == name
            places[theirs.uid] = cpus if is_namesake else places.get(theirs.uid, 0) | cpus
    counts = {x: sum(bool(x & y) for y in places.values()) for x in _usable_caches(node, key)}
    return any(count > min(counts.values()) + 1 for cpus, count in counts.items() if cpus & plan[key].cpus)


def _usable_caches(node, key):
    """Those that could hold its request on an empty machine, or else those that have any CPU for it."""
    engine, machine = node.agent.engine, node.kernel.machine
    demand, caches = engine.state.containers[key].demand, [x.cpus for x in machine.zones[Level.L3]]
    closed = bool(demand.exclusive) or (engine.settings.reserved.strict and not demand.reserved)
    kinds = [machine.cpus & ~machine.isolated & ~(engine.reserved if closed else 0)]
    if demand.exclusive and demand.isolation is not Isolation.AVOID:
        kinds.append(machine.isolated)
    for need in (demand.exclusive or -(-demand.shared // 1000) or 1, 1):
        if found := [x for x in caches if any((x & kind).bit_count() >= need for kind in kinds)]:
            return found
    return caches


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


def _spec(node, key):
    return node.agent.engine.state.containers[key].spec


def _pod(node, key):
    return _spec(node, key).pod


def _cover(zones, cpus):
    return union(zone.cpus for zone in zones if zone.cpus & cpus)
