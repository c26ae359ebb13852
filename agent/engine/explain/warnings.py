"""What a container asked for and does not have, and why."""

from collections.abc import Iterable, Iterator

from agent.demand.cpus import Isolation
from agent.engine.constraints.base import PLACEMENT, source_of
from agent.engine.constraints.hard.taints import evicting
from agent.engine.explain.cramped import closed_by_taints, cramped_warning
from agent.engine.explain.floor import floor_in_the_way
from agent.engine.explain.locality import locality_warnings
from agent.engine.report import RuleReport
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.selector_index import hard_rules_matching
from agent.engine.state.state import State
from agent.engine.state.wording import count_of, some
from agent.engine.zones.layout import Layout
from agent.rules.labels import PLATFORM_KEYS
from agent.rules.model import (
    EVERY_LEVEL,
    NEAR_LEVEL,
    ZONE_NAME,
    CpuOperator,
    CpuRequirement,
)
from agent.text import did_you_mean, quoted
from topology.machine import MemoryKind


def shortfalls(state: State, container: ContainerState, rules: list[RuleReport]) -> Iterator[str]:
    """Yield what the container asked for and does not have at the moment."""
    placement, demand = container.placement, container.demand
    assert placement
    if container.history.vacant:
        state_now = "has stopped" if container in state.stopped else "has not started"
        yield f"it {state_now}: it keeps its place, and shared containers use its CPUs meanwhile"
    if demand.deferred:
        yield "it is due exclusive CPUs now, and gets them at its next restart"
    if placement.waiting:
        yield _waiting_warning(state, container, placement)
    if not demand.preserved and state.running_on(placement) & evicting(state, container):
        yield "in violation: it is on CPUs with a NoExecute taint, and has nowhere else to go"
    for report in rules:
        if not report.met:
            distance = f": {report.distance}" if report.distance else ""
            yield f"{'in violation' if report.hard else 'unmet'}: {report.rule} ({report.source}){distance}"
    yield from locality_warnings(state, container)
    if neighbours := _on_sibling_threads(state, placement):
        noun = "container" + "s" * (len(neighbours) > 1)
        yield f"it shares a core with the exclusive {noun} {some(neighbours)}"
    yield from _lack_of_shared_cpus(state, container, placement)
    if demand.lends and placement.exclusive & state.layout.isolated:
        yield "lend has no effect on isolated CPUs"
    if container.weights_dropped:
        yield "its weighted rules are left out: together they match too many containers"
    if demand.reserved and state.layout.unreserved(placement.span):
        yield "its request does not fit on the reserved CPUs"


def _waiting_warning(state: State, container: ContainerState, placement: Placement) -> str:
    missing = container.demand.exclusive - placement.exclusive.bit_count()
    cause = _why_it_waits(state, container, missing) + idle_isolated_cpus(state, container)
    meanwhile = "runs on shared CPUs" if placement.span else "keeps those that it has"
    return f"waits for {count_of(missing, 'exclusive CPU')} and {meanwhile}: {cause}"


def _lack_of_shared_cpus(state: State, container: ContainerState, placement: Placement) -> Iterator[str]:
    demand = container.demand
    if cramped := cramped_warning(state, container):
        yield cramped
    if placement.is_floating and not demand.preserved and demand.shared and state.capacity.headroom(None) < 0:
        yield "the shared containers request more CPU than is shared"


def _on_sibling_threads(state: State, placement: Placement) -> list[str]:
    siblings = state.capacity.beside(placement)
    if not siblings:
        return []
    return sorted(
        x.spec.path for x in state.placed_in(siblings) if x.placement and x.placement.exclusive & siblings
    )


def idle_isolated_cpus(state: State, container: ContainerState) -> str:
    """Return advice to append, if the container could have isolated CPUs by asking for them."""
    idle = (state.layout.isolated & ~state.capacity.held).bit_count()
    if container.demand.isolation is not Isolation.AVOID or not 0 < container.demand.exclusive <= idle:
        return ""
    return f'; {idle} isolated CPUs are idle: annotate it with prefer-isolated-cpus.nearfar: "true"'


def _held_for(event: str, absent: Iterable[ContainerState]) -> str:
    holders = [x.spec.path for x in absent if x.held]
    return f", and others are held for {event} of {some(holders)}" if holders else ""


def _why_it_waits(state: State, container: ContainerState, missing: int) -> str:
    free = state.pools.grantable_in()
    count = free.bit_count()
    closed, taints = closed_by_taints(state, container, free)
    if count >= missing > (free & ~closed).bit_count():
        return f"{count} are free, but it does not tolerate {taints} on {closed.bit_count()} of them"
    if floor := floor_in_the_way(state, container):
        return f"it was demoted, and {floor}" if container.history.demoted else floor
    if container.history.demoted:
        return "it was demoted"
    if count < missing:
        held = _held_for("a restart", state.stopped) + _held_for("the start", state.expected)
        return f"only {count} are free{held}"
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


def ignored_requests(state: State, container: ContainerState) -> Iterator[str]:
    """Yield what its annotations ask for that cannot count on this node."""
    rules = container.rules
    if rules.refusal:
        yield f"{rules.refusal} (it runs already, but will be refused when it restarts)"
    yield from container.demand.warnings
    if rules.profile and rules.profile != container.profile.name:
        hint = did_you_mean(rules.profile, state.profiles.by_name)
        yield f"{PLACEMENT}: no profile is named {quoted(rules.profile)}, so the default is used{hint}"
    yield from unknown_labels(state, container)
    kinds = rules.preferences.memory_kinds
    if (
        kinds
        and len(kinds) < len(MemoryKind)
        and (absent := [x.value for x in MemoryKind if x in kinds and not state.memory.of_kind(x)])
    ):
        yield f"memory-type: this machine has no {some(absent)} memory"


def unknown_labels(state: State, container: ContainerState) -> Iterator[str]:
    layout, rules = state.layout, container.rules
    if not (rules.peers or rules.cpus or rules.spread or rules.levels):
        return
    uses = {
        rule.topology_key: rule.source
        for rule in rules.peers
        if rule.topology_key not in (NEAR_LEVEL, EVERY_LEVEL)
    }
    uses |= {label: source_of(container, field) for field, label in rules.levels.items()}
    uses |= {rule.topology_key: rule.source for rule in rules.spread}
    for rule in rules.cpus:
        for requirement in (x for term in rule.terms for x in term):
            # A platform's values are no typos: arm64 is no slip for amd64.
            if requirement.key not in PLATFORM_KEYS:
                yield from (f"{rule.source}: {x}" for x in _unknown_values(layout, requirement))
                if requirement.key != ZONE_NAME:
                    uses[requirement.key] = rule.source
    known = [key for key, values in layout.labels.items() if values]
    for key, source in uses.items():
        if key not in known:
            yield f"{source}: no CPU here has the label {quoted(key)}{did_you_mean(key, known)}"


def _unknown_values(layout: Layout, requirement: CpuRequirement) -> Iterator[str]:
    if requirement.key == ZONE_NAME:
        for name in requirement.values:
            if name not in layout.regions:
                yield f"this machine has no zone {quoted(name)}{did_you_mean(name, layout.regions)}"
    elif requirement.operator is CpuOperator.IN:
        known = layout.labels.get(requirement.key, {})
        for value in requirement.values:
            if value not in known and not value.isdigit() and (hint := did_you_mean(value, known)):
                yield f"no CPU here has {requirement.key} {quoted(value)}{hint}"
