"""The whole node, or one decision, as data for status, plan and explain."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from agent.demand.cpus import MILLI
from agent.engine.candidates.home_level import shown_home
from agent.engine.explain.floor import floor_warnings
from agent.engine.explain.refusal_log import Refusal
from agent.engine.explain.rule_status import rule_reports, weight_met
from agent.engine.explain.score_words import meanings
from agent.engine.explain.warnings import ignored_requests, shortfalls
from agent.engine.outcomes import Notice
from agent.engine.report import (
    Amounts,
    CandidateReport,
    CapacityReport,
    ContainerReport,
    Explanation,
    HeldReport,
    HugePageUse,
    RefusalReport,
    Report,
    RuleReport,
    ZoneReport,
)
from agent.engine.state.commit import assignment_of
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Reason
from agent.engine.state.state import State
from agent.engine.state.zone_load import allocatable, requested
from agent.engine.zones.layout import taint_text
from agent.workload.model import Container
from topology.cpuset import CpuSet, NodeSet, format_list, mask_of, members
from topology.machine import Level, Zone

_REPORTED_LEVELS = (Level.MACHINE, Level.SOCKET, Level.NUMA, Level.L3)


class Entry(NamedTuple):
    """One container's part of a report."""

    report: ContainerReport
    weight_met: int
    weight_total: int


def entry_of(state: State, container: ContainerState) -> Entry:
    weights = weight_met(state, container) if container.own_rules or container.rules.cpus else (0, 0)
    return Entry(container_report(state, container), *weights)


def report_of(
    state: State, entries: Sequence[Entry], refusals: Iterable[Refusal], moves: Iterable[Notice]
) -> Report:
    layout = state.layout
    switched_off = [
        f"{name} failed repeatedly and is left out until the configuration changes"
        for name in state.profiles.switched_off
    ]
    return Report(
        containers=tuple(entry.report for entry in entries),
        refused=tuple(
            RefusalReport(x.container.pod.namespace, x.container.pod.name, x.container.name, x.why.reason)
            for x in refusals
        ),
        zones=tuple(
            _zone_report(state, zone, state.memory.free)
            for level in _REPORTED_LEVELS
            for zone in layout.machine.zones[level]
        ),
        reserved=format_list(layout.reserved),
        isolated=format_list(layout.isolated),
        shared=format_list(state.pools.shared.cpus_in() | state.pools.shared.span_in(state.vacant)),
        weight_met=sum(entry.weight_met for entry in entries),
        weight_total=sum(entry.weight_total for entry in entries),
        moves=tuple(moves),
        warnings=(*layout.warnings, *floor_warnings(state), *switched_off),
        held=tuple(map(_held_report, (*state.stopped, *state.expected))),
    )


def _held_report(container: ContainerState) -> HeldReport:
    spec, cpus = container.spec, format_list(container.held)
    return HeldReport(
        spec.pod.namespace,
        spec.pod.name,
        spec.name,
        cpus,
        "start" if container.history.expected else "restart",
    )


def capacity_of(state: State) -> CapacityReport:
    zones = state.layout.machine.zones
    return CapacityReport(
        # A scheduler subtracts requests, and each change here is a write to the API server.
        zones=tuple(
            _zone_report(state, zone, state.memory.uncharged)
            for zone in zones[Level.NUMA] or zones[Level.MACHINE]
        ),
        hugepages=tuple(
            HugePageUse(format_list(_local_mems(state, container)), size, limit)
            for container in state.containers.values()
            for size, limit in container.spec.resources.hugepages
        ),
    )


def _local_mems(state: State, container: ContainerState) -> NodeSet:
    assert container.placement
    return state.memory.nodes if container.preserves_memory else container.placement.local_mems


def container_report(state: State, container: ContainerState) -> ContainerReport:
    spec, placement = container.spec, container.placement
    assert placement
    assignment = assignment_of(state, container)
    rules = rule_reports(state, container, with_names=False)
    return ContainerReport(
        namespace=spec.pod.namespace,
        pod=spec.pod.name,
        name=spec.name,
        id=spec.id,
        # What is preserved is whatever the runtime gave it, which by default is everything.
        cpus=format_list(assignment.cpus or state.layout.cpus),
        mems=format_list(assignment.mems or state.memory.nodes),
        local_mems=format_list(_local_mems(state, container)),
        exclusive=format_list(assignment.exclusive),
        warnings=(*ignored_requests(state, container), *shortfalls(state, container, rules)),
        parked=format_list(assignment.parked),
        mode="preserved" if container.demand.preserved else placement.kind.value,
        home=shown_home(state.layout, placement),
        qos=spec.pod.qos.value,
        priority=container.priority,
        cpu_request=spec.resources.cpu_request,
        reason=placement.why.reason,
        rules=tuple(rules),
        policies=dict(container.rules.policy_of),
        lent=format_list(assignment.lent),
        borrowed=format_list((assignment.cpus or 0) & state.lent & ~state.vacant & ~placement.held),
    )


def _cpu_available(state: State, cpus: CpuSet) -> int:
    return max(allocatable(state, cpus) - requested(state, cpus), 0)


def _running_in(state: State, cpus: CpuSet) -> int:
    return sum(bool(x.placement and state.running_on(x.placement) & cpus) for x in state.placed_in(cpus))


def _zone_report(state: State, zone: Zone, free_on: Callable[[int], int]) -> ZoneReport:
    layout, cpus = state.layout, zone.cpus
    nodes = [node for node in layout.machine.nodes.values() if node.cpus and not node.cpus & ~cpus]
    sized = [node for node in nodes if state.memory.totals(1 << node.id & state.memory.nodes)]
    stranded_cpu = sum(_cpu_available(state, node.cpus) for node in sized if not free_on(node.id))
    stranded_memory = sum(free_on(node.id) for node in sized if not _cpu_available(state, node.cpus))
    return ZoneReport(
        name=zone.name,
        cpus=format_list(cpus),
        free=format_list(state.capacity.free_in(cpus)),
        cpu=Amounts(
            cpus.bit_count() * MILLI, allocatable(state, cpus), _cpu_available(state, cpus), stranded_cpu
        ),
        memory=_memory_amounts(state, zone, mask_of(node.id for node in nodes), free_on, stranded_memory),
        containers=len(state.containers) if zone.level is Level.MACHINE else _running_in(state, cpus),
        labels={key: value for key, value in layout.describe(cpus)[1].items() if key in layout.operator_keys},
        taints=tuple(taint_text(taint) for taint, tainted in layout.taints.items() if not cpus & ~tainted),
    )


def _memory_amounts(
    state: State, zone: Zone, nodes: NodeSet, free_on: Callable[[int], int], stranded: int
) -> Amounts | None:
    nodes = state.memory.default if zone.level is Level.MACHINE else nodes & state.memory.nodes
    if zone.level is Level.L3 or not (totals := state.memory.totals(nodes)):
        return None
    usable, _ = totals
    capacity = sum(state.layout.machine.nodes[node].size or 0 for node in members(nodes))
    return Amounts(capacity, usable, sum(map(free_on, members(nodes))), stranded)


def explain_placed(state: State, container: ContainerState) -> Explanation:
    assert container.placement
    rules = tuple(rule_reports(state, container, with_names=True))
    return _explanation(
        container.spec,
        container_report(state, container),
        container.placement.why,
        container.profile.name,
        rules,
    )


def explain_refused(refusal: Refusal) -> Explanation:
    return _explanation(refusal.container, None, refusal.why, refusal.profile, refusal.rules)


def _explanation(
    container: Container,
    report: ContainerReport | None,
    why: Reason,
    profile: str,
    rules: tuple[RuleReport, ...],
) -> Explanation:
    candidates = tuple(
        CandidateReport(
            row.zone,
            row.chosen,
            row.refusal,
            {x: round(n, 1) for x, n in zip(why.columns, row.points, strict=False)},
            meanings(row, why.columns, why.weights),
        )
        for row in why.rows
    )
    return Explanation(
        container.pod.namespace,
        container.pod.name,
        container.name,
        report,
        why.reason,
        profile,
        candidates,
        rules,
    )
