"""Whether each rule of a container is met."""

from collections.abc import Iterator

from agent.engine.constraints.base import Violation, constraints_of
from agent.engine.constraints.hard.topology_spread import is_within_skew
from agent.engine.constraints.violations import describe_rule, violations_of
from agent.engine.constraints.weights import own_links
from agent.engine.nearness.devices import device_distance, leading_hints
from agent.engine.nearness.distance import gap_words, spread_words
from agent.engine.nearness.partners import pair_is_met
from agent.engine.report import RuleReport
from agent.engine.state.container import ContainerState, SelectorGroup
from agent.engine.state.selector_index import targets
from agent.engine.state.state import State
from agent.engine.zones.layout import Layout
from agent.rules.model import (
    CpuRule,
    PeerRule,
    Strength,
)
from topology.cpuset import CpuSet, union


def weight_met(state: State, container: ContainerState) -> tuple[int, int]:
    """Return the weight of the container's preferences that is met, and the weight of them all."""
    pairs = [
        (abs(n), pair_is_met(state.layout, container, x, key, n > 0))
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
        container.own_rules
        or container.has_hard_rules
        or container.rules.cpus
        or container.spec.devices
        or container.rules.spread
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
    for spread in container.rules.spread:
        hard = spread.strength is not Strength.PREFERRED
        text = f"{describe_rule(state, spread)}, {'required' if hard else 'preferred'}"
        reports.append(RuleReport(text, spread.source, hard, 0, is_within_skew(state, container, spread)))
    reports += [x for one in constraints_of(container) if one.own for x in one.reports(state, container)]
    if container.placement and (container.has_home or container.rules.near_devices):
        reports += dict.fromkeys(_device_reports(state, container))
    return reports


def _device_reports(state: State, container: ContainerState) -> Iterator[RuleReport]:
    layout, placement = state.layout, container.placement
    assert placement
    cpus = state.running_on(placement)
    too_far = 0
    if devices := device_distance(layout, container):
        too_far = union(devices.too_far(cpus))
    leading = leading_hints(layout, container)
    # A mixed container's work is on its exclusive CPUs.
    main = cpus if placement.waiting else placement.exclusive or cpus
    for hint in container.spec.devices:
        if devices and hint.cpus & devices.local and hint in leading:
            met = not hint.cpus & too_far and not (
                placement.span and main != cpus and _could_be_local(layout, main, devices.local)
            )
        else:
            met = not cpus & ~hint.cpus
        words = spread_words(layout, main, hint.cpus) if hint.cpus & layout.cpus else ""
        yield RuleReport(
            f"near the device {hint.name}",
            hint.source.value,
            False,
            state.settings.devices.weight,
            met,
            distance=words,
        )


def _could_be_local(layout: Layout, exclusive: CpuSet, local: CpuSet) -> bool:
    """Whether an empty machine would have more of these CPUs next to the devices."""
    return (exclusive & local).bit_count() < min(exclusive.bit_count(), layout.unreserved(local).bit_count())


def _report(
    state: State,
    owner: ContainerState,
    rule: PeerRule | CpuRule,
    met: bool,
    matched: tuple[str, ...] = (),
    unmet: tuple[str, ...] = (),
    distance: str = "",
) -> RuleReport:
    hard = rule.strength is not Strength.PREFERRED
    text = f"{describe_rule(state, rule)}, {'required' if hard else f'weight {rule.weight}'}"
    return RuleReport(
        text, rule.source, hard, rule.weight, met and bool(owner.placement), matched, unmet, distance
    )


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
        unmet = [x for x in counted if not pair_is_met(state.layout, owner, x, key, rule.attracts)]
        met = not unmet
    else:
        own = [violation for violation in violations if violation.rule is rule]
        unmet, met = [violation.other for violation in own if violation.other], not own
    names = (_paths(matched), _paths(unmet)) if with_names else ((), ())
    return _report(state, owner, rule, met, *names, _distance(state, owner, rule, matched))


def _distance(state: State, owner: ContainerState, rule: PeerRule, matched: list[ContainerState]) -> str:
    others = {state.running_on(x.placement) for x in matched if x.placement} - {0}
    if not (others and owner.placement and (cpus := state.running_on(owner.placement))):
        return ""
    if rule.attracts and rule.strength is not Strength.PREFERRED:
        # Any one match meets a required affinity.
        others = {union(others)}
    return gap_words(state.layout, cpus, others, closest=not rule.attracts)


def _paths(containers: list[ContainerState]) -> tuple[str, ...]:
    return tuple(sorted(container.spec.path for container in containers))
