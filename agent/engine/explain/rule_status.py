"""Whether each rule of a container is met."""

from agent.engine.constraints.base import Violation, constraints_of
from agent.engine.constraints.violations import describe_rule, violations_of
from agent.engine.constraints.weights import levels_of, own_links, wanted_cpus
from agent.engine.report import RuleReport
from agent.engine.state.container import ContainerState, SelectorGroup
from agent.engine.state.selector_index import targets
from agent.engine.state.state import State
from agent.rules.model import (
    CpuRule,
    PeerRule,
    Strength,
)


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
    reports += [x for one in constraints_of(container) if one.own for x in one.reports(state, container)]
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
    text = f"{describe_rule(state, rule)}, {'required' if hard else f'weight {rule.weight}'}"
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
