"""The hard side of a request: which CPUs its rules, its neighbours' rules and taints leave open."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from agent.config.model import Taint
from agent.engine.state.container import ContainerState
from agent.engine.state.layout import taint_text
from agent.engine.state.selector_index import (
    SelectorGroup,
    hard_peer_rules,
    hard_rules_matching,
    matches_own_pod,
    targets,
)
from agent.engine.state.state import State
from agent.engine.state.zone_load import ZoneViews
from agent.engine.state.zones import Domains
from agent.rules.model import PeerRule, Reach, Strength, TaintEffect
from topology.cpuset import CpuSet, union


class Exclusion(NamedTuple):
    cpus: CpuSet
    reason: str
    """Completes "these zones ...", as in "hold a container matching app=batch"."""
    occupied: bool = False
    """It would be lifted if the containers there left."""


@dataclass(slots=True)
class AllowedCpus:
    exclusions: list[Exclusion] = field(default_factory=list)
    beside_peers: CpuSet = -1
    """What the rules between containers alone allow."""
    within: Domains | None = None
    yielding: list[tuple[Domains, ContainerState]] = field(default_factory=list)
    """Floating containers that must be narrowed out of the domains that this one takes."""

    @property
    def cpus(self) -> CpuSet:
        return ~union(exclusion.cpus for exclusion in self.exclusions)


def allowed_cpus(state: State, container: ContainerState, *, narrowing: bool = True) -> AllowedCpus:
    allowed = AllowedCpus()
    if container.has_hard_rules:
        allowed.exclusions += _cpu_bars(state, container)
        if container.rules.within:
            allowed.within = state.layout.domains_for(container.rules.within)
            allowed.exclusions.append(
                Exclusion(~allowed.within.cpus, f"have no label {container.rules.within}")
            )
    for taint, cpus in state.layout.taints.items():
        if taint.effect != TaintEffect.PREFER_NO_SCHEDULE and not tolerates(state, container, taint):
            allowed.exclusions.append(Exclusion(cpus, f"have the taint {taint_text(taint)}"))
    if container.profile.filters:
        allowed.exclusions += _filter_bars(state, container)
    if container.has_hard_rules or container.matched_by:
        peer_exclusions = list(_peer_bars(state, container, allowed.yielding if narrowing else None))
        allowed.beside_peers = ~union(exclusion.cpus for exclusion in peer_exclusions)
        allowed.exclusions += peer_exclusions
    return allowed


def toleration_ends(container: ContainerState, taint: Taint) -> float | None:
    """Return when a timed toleration runs out, once the container has run under its taint."""
    toleration = container.toleration(taint)
    since = container.history.tainted_at.get(taint_text(taint))
    if toleration is None or toleration.seconds is None or since is None:
        return None
    return since + toleration.seconds


def tolerates(state: State, container: ContainerState, taint: Taint) -> bool:
    ends = toleration_ends(container, taint)
    return container.toleration(taint) is not None and (ends is None or state.now < ends)


def evicting(state: State, container: ContainerState) -> CpuSet:
    """Return the CPUs that a NoExecute taint drives this container from."""
    return union(
        cpus
        for taint, cpus in state.layout.taints.items()
        if taint.effect == TaintEffect.NO_EXECUTE and not tolerates(state, container, taint)
    )


def hinted_cpus(container: ContainerState) -> CpuSet:
    return union(hint.cpus for hint in container.spec.devices)


def domains_of_matches(state: State, others: list[ContainerState], level: Domains) -> CpuSet:
    """Return the domains in which any of these containers runs."""
    return union(level.cover(state.running_on(x.placement)) for x in others if x.placement)


def affinity_floors(state: State, newcomer: ContainerState) -> list[CpuSet]:
    """List the shared CPUs that are all that a required affinity's matches have in its owner's domains."""
    watched: defaultdict[tuple[SelectorGroup, Domains], CpuSet] = defaultdict(int)
    for owner in state.with_required_affinity:
        for rule, group in hard_peer_rules(owner):
            if rule.attracts:
                watched[group, state.layout.domains_for(rule.topology_key)] |= (
                    -1 if owner is newcomer else owner.footprint
                )
    floors: dict[CpuSet, None] = {}
    for (group, level), cpus in watched.items():
        shared = secured = seen = 0
        for member in group.members:
            if member.placement and member is not newcomer:
                shared |= member.placement.span
                held = level.cover(member.placement.exclusive)
                # An owner that matches its own rule is company for the others, but not for itself.
                secured |= held & seen if member in group.owners else held
                seen |= held
        unsecured = shared & state.capacity.pool & level.cover(cpus) & ~secured
        floors.update((domain & unsecured, None) for domain in level.split(unsecured))
    return list(floors)


def _cpu_bars(state: State, container: ContainerState) -> Iterator[Exclusion]:
    for rule in container.rules.cpus:
        if rule.strength is not Strength.PREFERRED:
            yield Exclusion(~state.layout.select(rule), f"do not match {rule.target}")
    if container.rules.preferences.hints.strict and (cpus := hinted_cpus(container)):
        yield Exclusion(~cpus, f"are not local to {', '.join(hint.name for hint in container.spec.devices)}")


def _filter_bars(state: State, container: ContainerState) -> Iterator[Exclusion]:
    views = ZoneViews(state, container)
    for cell in state.layout.cells.domains:
        view = views.view(cell)
        for name, check in container.profile.filters:
            if reason := check(container.spec, view):
                yield Exclusion(cell, f"fail the filter {name} ({reason})")
                break


def _peer_bars(
    state: State, container: ContainerState, yielding: list[tuple[Domains, ContainerState]] | None
) -> Iterator[Exclusion]:
    for rule, group in hard_peer_rules(container):
        if rule.attracts:
            yield _affinity_bar(state, container, rule, group)
            continue
        level = state.layout.domains_for(rule.topology_key)
        barred = floating = 0
        for other in targets(container, rule, group):
            if not (placement := other.placement):
                continue
            if not placement.floats or yielding is None:
                barred |= level.cover(placement.footprint)
            elif container.may_constrain(other):
                yielding.append((level, other))
            else:
                floating |= level.cover(placement.footprint)
        yield Exclusion(barred, f"hold a container matching {rule.target}", occupied=True)
        yield Exclusion(
            floating,
            f"hold a floating container matching {rule.target}, which only a trusted namespace may narrow",
        )
    for owner, rule, _ in hard_rules_matching(container):
        if not rule.attracts and owner.placement and owner.may_constrain(container):
            cpus = state.layout.domains_for(rule.topology_key).cover(owner.footprint)
            yield Exclusion(
                cpus, f"hold a container whose anti-affinity keeps away {rule.target}", occupied=True
            )


def _affinity_bar(state: State, container: ContainerState, rule: PeerRule, group: SelectorGroup) -> Exclusion:
    level = state.layout.domains_for(rule.topology_key)
    others = targets(container, rule, group)
    if rule.reach is not Reach.POD and all(condition.about_pod for condition in rule.conditions):
        # The rule asks for a pod, and a replica's own sidecar must not stand in for the other replicas.
        own = state.by_pod[container.spec.pod.uid]
        others = [x for x in others if x.placement and x not in own] or others
    cpus = domains_of_matches(state, others, level)
    # Matches that have no place yet are about to be placed, and will be drawn here.
    if not any(x.placement for x in others) and (others or matches_own_pod(container, rule)):
        cpus = level.cpus
    return Exclusion(~cpus, f"hold no container matching {rule.target}")
