"""`topologySpreadConstraints`: no zone has many more matching pods than the emptiest one."""

from collections.abc import Iterable

from agent.demand.cpus import MILLI, Isolation
from agent.engine.constraints.base import AllowedCpus, Constraint, Kind, Violation
from agent.engine.constraints.hard.node_affinity import selects_isolated
from agent.engine.constraints.hard.taints import closing_taints
from agent.engine.nearness.devices import device_distance
from agent.engine.report import RuleReport
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from agent.engine.state.wording import count_of
from agent.engine.zones.domains import Domains
from agent.engine.zones.layout import Layout
from agent.rules.model import SpreadRule, Strength
from topology.cpuset import CpuSet, union


class TopologySpread(Constraint):
    """Those with DoNotSchedule. `constraints.weights` has the others."""

    name = "topologySpreadConstraints"

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        return bool(container.rules.spread and _required(container))

    def restrict(self, state: State, container: ContainerState, allowed: AllowedCpus) -> None:
        for rule in _required(container):
            level = state.layout.domains_for(rule.topology_key)
            allowed.exclude(~level.cpus, f"have no label {rule.topology_key}")
            counts = pod_counts(state, container, rule)
            most = _least(rule, counts.values()) + rule.max_skew - _counts_itself(container, rule)
            reason = f"hold more than {count_of(most, 'pod')} matching {rule.target}, which maxSkew forbids"
            allowed.exclude(union(zone for zone, count in counts.items() if count > most), reason)

    def violations(self, state: State, container: ContainerState, cpus: CpuSet) -> Iterable[Violation]:
        broken = (rule for rule in _required(container) if not is_within_skew(state, container, rule))
        return [Violation(container, Kind.CPUS, rule) for rule in broken]

    def reports(self, state: State, container: ContainerState) -> Iterable[RuleReport]:
        # rule_status.py lists these rules with the preferred ones, in the order of the annotation.
        return ()


def _required(container: ContainerState) -> list[SpreadRule]:
    return [rule for rule in container.rules.spread if rule.strength is not Strength.PREFERRED]


def _counts_itself(container: ContainerState, rule: SpreadRule) -> bool:
    return all(condition.matches(container) for condition in rule.conditions)


def _least(rule: SpreadRule, counts: Iterable[int]) -> int:
    eligible = list(counts)
    return min(eligible) if len(eligible) >= rule.min_domains else 0


def pod_counts(state: State, container: ContainerState, rule: SpreadRule) -> dict[CpuSet, int]:
    """Count the other matching pods of its namespace in each eligible zone."""
    layout, spec = state.layout, container.spec
    level, eligible = layout.domains_for(rule.topology_key), layout.cpus
    if rule.honours_affinity:
        eligible &= layout.select_required(container.rules)
    if rule.honours_taints:
        eligible &= ~union(closing_taints(state, container).values())
    eligible &= _zones_that_could_hold(layout, container, level, eligible)
    # A pod is where its container of the same name is, so that sidecars do not make it count everywhere.
    namesakes: dict[str, CpuSet] = {}
    pods: dict[str, CpuSet] = {}
    for other in state.matches.matching(("namespace", spec.pod.namespace), rule.conditions):
        if other.placement and (uid := other.spec.pod.uid) != spec.pod.uid:
            cpus = 0 if other.is_floating else state.running_on(other.placement)
            pods[uid] = pods.get(uid, 0) | cpus
            if other.spec.name == spec.name:
                namesakes[uid] = cpus
    counts = dict.fromkeys(level.split(eligible), 0)
    for cpus in (pods | namesakes).values():
        for zone in level.split(cpus & eligible):
            counts[zone] += 1
    return counts


def _zones_that_could_hold(layout: Layout, container: ContainerState, level: Domains, cpus: CpuSet) -> CpuSet:
    """Any other zone would stay empty for ever, and so close all the rest.

    A container that is larger than every zone can use each one in which it can have a CPU.
    """
    kinds = [x & cpus for x in _usable_cpus(layout, container)]
    demand = container.demand
    for need in (demand.exclusive or max(-(-demand.shared // MILLI), 1), 1):
        zones = [x for kind in kinds for x in level.split(kind) if (x & kind).bit_count() >= need]
        if demand.mixed:
            zones = [x for x in zones if x & layout.ordinary] or zones
        if zones:
            return union(zones)
    return -1


def _usable_cpus(layout: Layout, container: ContainerState) -> list[CpuSet]:
    """List the sets of CPUs that it could have on an empty machine. Its own come from only one of them."""
    demand, rules, near = container.demand, container.rules, -1
    if rules.preferences.hints.strict and (devices := device_distance(layout, container)):
        near = devices.reach
    if not demand.exclusive:
        return [(layout.ordinary | layout.reserved if demand.reserved else layout.ordinary) & near]
    kinds = [] if demand.isolation is Isolation.REQUIRE else [layout.ordinary]
    if demand.isolation is not Isolation.AVOID or selects_isolated(layout, container):
        kinds.append(layout.isolated)
    grantable = near & ~container.blocked_by_reserved(layout)
    return [
        layout.one_thread_per_core(x & grantable) if rules.threads_per_core else x & grantable for x in kinds
    ]


def is_within_skew(state: State, container: ContainerState, rule: SpreadRule) -> bool:
    if not container.placement:
        return False
    cpus, itself = state.running_on(container.placement), _counts_itself(container, rule)
    counts = {x: n + (itself and bool(x & cpus)) for x, n in pod_counts(state, container, rule).items()}
    most = _least(rule, counts.values()) + rule.max_skew
    unlabelled = cpus & ~state.layout.domains_for(rule.topology_key).cpus
    return not unlabelled and all(count <= most for zone, count in counts.items() if zone & cpus)
