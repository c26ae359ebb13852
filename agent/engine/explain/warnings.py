"""What there is to say about one container: the state of each rule, and its warnings."""

from collections.abc import Iterator

from agent.engine.constraints.allowed_cpus import hinted_cpus, tolerates
from agent.engine.constraints.violations import (
    ISOLATED,
    NO_EXECUTE,
    STRICT_HINTS,
    WHOLE_CORES,
    WITHIN,
    Violation,
    describe_rule,
    violations_of,
)
from agent.engine.constraints.weights import levels_of, own_links, wanted_cpus
from agent.engine.placing.maintenance import home_deficit
from agent.engine.report import RuleReport
from agent.engine.state.container import ContainerState
from agent.engine.state.demand import Isolation, in_namespaces
from agent.engine.state.layout import taint_text
from agent.engine.state.selector_index import SelectorGroup, hard_rules_matching, targets
from agent.engine.state.state import State
from agent.engine.state.wording import count_of, some
from agent.rules.labels import PLATFORM_KEYS
from agent.rules.model import (
    EVERY_LEVEL,
    NEAR_LEVEL,
    ZONE_NAME,
    CpuOperator,
    CpuRule,
    PeerRule,
    Strength,
    TaintEffect,
)
from agent.text import did_you_mean, quoted
from topology.cpuset import CpuSet, format_list, union
from topology.machine import MemoryKind

_PLACEMENT = "nearfar/placement"


def _pair_is_met(
    state: State, owner: ContainerState, target: ContainerState, key: str, attracts: bool
) -> bool:
    levels = levels_of(state.layout, key)
    return not any(owner.footprint & ~wanted_cpus(level, attracts, target.footprint) for level in levels)


def weight_met(state: State, container: ContainerState) -> tuple[int, int]:
    """Return the weight of the container's preferences that is met, and the weight of them all."""
    pairs = [
        (abs(n), _pair_is_met(state, container, x, key, n > 0))
        for (x, key), n in own_links(container).items()
    ]
    pairs += [
        (x.weight, not container.footprint & ~state.layout.select(x))
        for x in container.rules.cpus
        if x.weight
    ]
    return sum(weight for weight, met in pairs if met), sum(weight for weight, _ in pairs)


def rule_reports(state: State, container: ContainerState, *, with_names: bool) -> list[RuleReport]:
    if not (
        container.own_rules or container.has_hard_rules or container.rules.cpus or container.spec.devices
    ):
        return []
    violations = violations_of(state, container)
    broken = [violation.rule for violation in violations]
    net = own_links(container)
    reports = [
        _peer_report(state, container, rule, group, violations, net, with_names)
        for rule, group in container.own_rules
    ]
    for rule in container.rules.cpus:
        met = not container.footprint & ~state.layout.select(rule) if rule.weight else rule not in broken
        reports.append(_report(state, container, rule, met))
    plain = (
        (WITHIN, container.rules.within, _PLACEMENT),
        (WHOLE_CORES, container.rules.whole_cores, _PLACEMENT),
        (ISOLATED, container.demand.isolation is Isolation.REQUIRE, ISOLATED),
        (STRICT_HINTS, container.rules.preferences.hints.strict and hinted_cpus(container), STRICT_HINTS),
    )
    for name, applies, source in plain:
        if applies:
            met = bool(container.placement) and name not in broken
            reports.append(
                RuleReport(f"{describe_rule(state, container, name)}, required", source, True, 0, met)
            )
    if container.placement and (not container.placement.floats or container.rules.near_devices):
        for hint in container.spec.devices:
            met = not container.footprint & ~hint.cpus
            reports.append(
                RuleReport(
                    f"near the device {hint.name}",
                    hint.source.value,
                    False,
                    state.settings.devices.weight,
                    met,
                )
            )
    return reports


def _report(
    state: State,
    owner: ContainerState,
    rule: PeerRule | CpuRule,
    met: bool,
    matched: tuple[str, ...] = (),
    unmet: tuple[str, ...] = (),
) -> RuleReport:
    hard = rule.strength is not Strength.PREFERRED
    text = f"{describe_rule(state, owner, rule)}, {'required' if hard else f'weight {rule.weight}'}"
    return RuleReport(text, rule.source, hard, rule.weight, met and bool(owner.placement), matched, unmet)


def _peer_report(
    state: State,
    owner: ContainerState,
    rule: PeerRule,
    group: SelectorGroup,
    violations: list[Violation],
    net: dict[tuple[ContainerState, str], int],
    with_names: bool,
) -> RuleReport:
    matched = targets(owner, rule, group)
    if rule.strength is Strength.PREFERRED:
        # Where the owner's other rules outweigh this one for a target, it asks nothing of that pair.
        key = rule.topology_key
        counted = [x for x in matched if net[x, key] and (net[x, key] > 0) == rule.attracts]
        unmet = [x for x in counted if not _pair_is_met(state, owner, x, key, rule.attracts)]
        met = not unmet
    else:
        own = [violation for violation in violations if violation.rule is rule]
        unmet, met = [violation.other for violation in own if violation.other], not own
    if not with_names:
        return _report(state, owner, rule, met)
    return _report(state, owner, rule, met, _paths(matched), _paths(unmet))


def _paths(containers: list[ContainerState]) -> tuple[str, ...]:
    return tuple(sorted(container.spec.path for container in containers))


def shortfalls(state: State, container: ContainerState, rules: list[RuleReport]) -> Iterator[str]:
    """Yield what the container asked for and does not have at the moment."""
    placement, demand = container.placement, container.demand
    assert placement
    if placement.short:
        missing = demand.exclusive - placement.exclusive.bit_count()
        cause = _why_it_waits(state, container, missing)
        yield f"waits for {count_of(missing, 'exclusive CPU')} and runs on shared CPUs: {cause}"
    if state.layout.taints and any(
        violation.rule == NO_EXECUTE for violation in violations_of(state, container)
    ):
        yield "in violation: it is on CPUs with a NoExecute taint, and has nowhere else to go"
    for report in rules:
        if not report.met:
            yield f"{'in violation' if report.hard else 'unmet'}: {report.rule} ({report.source})"
    if home_deficit(state, container):
        yield f"{_why_it_is_cramped(state, container)}, too few for its request or limit"
    elif placement.floats and not demand.preserved and demand.shared and state.capacity.headroom(None) < 0:
        yield "the shared containers request more CPU than is shared"
    if container.weights_dropped:
        yield "its weighted rules are left out: together they match too many containers"
    if demand.reserved and placement.span & ~state.layout.reserved:
        yield "its request does not fit on the reserved CPUs"


def _closed_by_taints(state: State, container: ContainerState, cpus: CpuSet) -> tuple[CpuSet, str]:
    """Return those of these CPUs that taints keep the container from, and a name for the taints."""
    closed = {
        taint_text(taint): tainted & cpus
        for taint, tainted in state.layout.taints.items()
        if tainted & cpus
        and taint.effect != TaintEffect.PREFER_NO_SCHEDULE
        and not tolerates(state, container, taint)
    }
    return union(closed.values()), f"the taint{'s' * (len(closed) > 1)} {some(list(closed))}"


def _why_it_waits(state: State, container: ContainerState, missing: int) -> str:
    free = state.capacity.pool & ~state.layout.reserved
    count = free.bit_count()
    closed, taints = _closed_by_taints(state, container, free)
    if count >= missing > (free & ~closed).bit_count():
        return f"{count} are free, but it does not tolerate {taints} on {closed.bit_count()} of them"
    if container.history.demoted:
        return "it was demoted"
    if count < missing:
        return f"only {count} are free"
    if not state.settings.rebalancer.strategies.promote.enabled:
        return f"{count} are free, but the promote strategy is switched off"
    suspects = {
        "the shared containers": True,
        "its rules": container.has_hard_rules,
        "other containers' rules": any(
            x.may_constrain(container) for x, _, _ in hard_rules_matching(container)
        ),
        "its profile's filters": container.profile.filters,
        taints: closed,
    }
    causes = " or ".join(name for name, applies in suspects.items() if applies)
    return f"{count} are free, but {causes} leave too few of them"


def _why_it_is_cramped(state: State, container: ContainerState) -> str:
    assert container.placement
    own = state.running_on(container.placement)
    cpus, elsewhere = format_list(own), state.capacity.pool & state.layout.ordinary & ~own
    if not elsewhere:
        return f"with all the shared CPUs it has only {cpus}"
    closed, taints = _closed_by_taints(state, container, elsewhere)
    if closed == elsewhere:
        return f"it does not tolerate {taints}, and so has only CPUs {cpus}"
    return f"its rules{f' or {taints}' if closed else ''} confine it to CPUs {cpus}"


def ignored_requests(state: State, container: ContainerState) -> Iterator[str]:
    """Yield what its annotations ask for that cannot count on this node."""
    rules, wanted, settings = container.rules, container.rules.preferences, state.settings
    if rules.refusal:
        yield f"{rules.refusal} (it runs already, but will be refused when it restarts)"
    yield from rules.warnings
    yield from container.spec.warnings
    namespace = container.spec.pod.namespace
    if not container.trusted:
        in_pool = wanted.reserved and in_namespaces(namespace, settings.reserved_pool_namespaces)
        needing_trust = (
            ("cpu.preserve", wanted.preserve_cpus),
            ("prefer-reserved-cpus", wanted.reserved and not in_pool),
            ("nearfar/priority", wanted.priority is not None),
        )
        for name, asked in needing_trust:
            if asked:
                yield f"{name} is ignored: the namespace {quoted(namespace)} is not in trustedNamespaces"
    if rules.profile and rules.profile != container.profile.name:
        hint = did_you_mean(rules.profile, state.profiles.by_name)
        yield f"{_PLACEMENT}: no profile is named {quoted(rules.profile)}, so the default is used{hint}"
    yield from unknown_labels(state, container)
    kinds = wanted.memory_kinds
    if (
        kinds
        and len(kinds) < len(MemoryKind)
        and (absent := [x.value for x in MemoryKind if x in kinds and not state.memory.of_kind(x)])
    ):
        yield f"memory-type: this machine has no {some(absent)} memory"


def unknown_labels(state: State, container: ContainerState) -> Iterator[str]:
    layout, rules = state.layout, container.rules
    uses = {
        rule.topology_key: rule.source
        for rule in rules.peers
        if rule.topology_key not in (NEAR_LEVEL, EVERY_LEVEL)
    }
    if rules.within:
        uses[rules.within] = _PLACEMENT
    for rule in rules.cpus:
        for requirement in (x for term in rule.terms for x in term):
            if requirement.key in PLATFORM_KEYS:
                continue  # arm64 is no slip for amd64
            if requirement.key != ZONE_NAME:
                uses[requirement.key] = rule.source
                values = layout.labels.get(requirement.key, {})
                for value in requirement.values if requirement.operator is CpuOperator.IN else ():
                    if value not in values and not value.isdigit() and (hint := did_you_mean(value, values)):
                        yield f"{rule.source}: no CPU here has {requirement.key} {quoted(value)}{hint}"
                continue
            for name in (x for x in requirement.values if x not in layout.regions):
                hint = did_you_mean(name, layout.regions)
                yield f"{rule.source}: this machine has no zone {quoted(name)}{hint}"
    known = [key for key, values in layout.labels.items() if values]
    for key, source in uses.items():
        if key not in known:
            yield f"{source}: no CPU here has the label {quoted(key)}{did_you_mean(key, known)}"
