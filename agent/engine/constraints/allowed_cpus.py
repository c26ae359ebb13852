"""The hard side of a request: which CPUs its rules, its neighbours' rules and taints leave open."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from agent.config.model import Taint
from agent.engine.state.container import Resident
from agent.engine.state.layout import taint_text
from agent.engine.state.selector_index import Group, hard_aimed_at, hard_aims, matches_own_pod, targets
from agent.engine.state.state import State
from agent.engine.state.zone_load import Viewer
from agent.engine.state.zones import Partition
from agent.rules.model import PeerRule, Reach, Strength, TaintEffect
from topology.cpuset import CpuSet, union


class Bar(NamedTuple):
    cpus: CpuSet
    reason: str
    """Completes "these zones ...", as in "hold a container matching app=batch"."""
    occupied: bool = False
    """It would be lifted if the containers there left."""


@dataclass(slots=True)
class Limits:
    bars: list[Bar] = field(default_factory=list)
    beside_peers: CpuSet = -1
    """What the rules between containers alone allow."""
    within: Partition | None = None
    yielding: list[tuple[Partition, Resident]] = field(default_factory=list)
    """Floating containers that must be narrowed out of the domains that this one takes."""

    @property
    def allowed(self) -> CpuSet:
        return ~union(bar.cpus for bar in self.bars)


def limits_of(state: State, resident: Resident, *, narrowing: bool = True) -> Limits:
    limits = Limits()
    if resident.has_hard_rules:
        limits.bars += _cpu_bars(state, resident)
        if resident.rules.within:
            limits.within = state.layout.partition(resident.rules.within)
            limits.bars.append(Bar(~limits.within.cpus, f"have no label {resident.rules.within}"))
    for taint, cpus in state.layout.taints.items():
        if taint.effect != TaintEffect.PREFER_NO_SCHEDULE and not tolerates(state, resident, taint):
            limits.bars.append(Bar(cpus, f"have the taint {taint_text(taint)}"))
    if resident.profile.filters:
        limits.bars += _filter_bars(state, resident)
    if resident.has_hard_rules or resident.aimed:
        peer_bars = list(_peer_bars(state, resident, limits.yielding if narrowing else None))
        limits.beside_peers = ~union(bar.cpus for bar in peer_bars)
        limits.bars += peer_bars
    return limits


def toleration_ends(resident: Resident, taint: Taint) -> float | None:
    """Return when a timed toleration runs out, once the container has run under its taint."""
    toleration = resident.toleration(taint)
    since = resident.history.tainted_at.get(taint_text(taint))
    if toleration is None or toleration.seconds is None or since is None:
        return None
    return since + toleration.seconds


def tolerates(state: State, resident: Resident, taint: Taint) -> bool:
    ends = toleration_ends(resident, taint)
    return resident.toleration(taint) is not None and (ends is None or state.now < ends)


def evicting(state: State, resident: Resident) -> CpuSet:
    """Return the CPUs that a NoExecute taint drives this container from."""
    return union(
        cpus
        for taint, cpus in state.layout.taints.items()
        if taint.effect == TaintEffect.NO_EXECUTE and not tolerates(state, resident, taint)
    )


def hinted_cpus(resident: Resident) -> CpuSet:
    return union(hint.cpus for hint in resident.container.devices)


def company(state: State, others: list[Resident], partition: Partition) -> CpuSet:
    """Return the domains in which any of these containers runs."""
    return union(partition.cover(state.running_on(x.placement)) for x in others if x.placement)


def company_floors(state: State, newcomer: Resident) -> list[CpuSet]:
    """List the shared CPUs that are all that a required affinity's matches have in its owner's domains."""
    watched: defaultdict[tuple[Group, Partition], CpuSet] = defaultdict(int)
    for owner in state.needing_company:
        for rule, group in hard_aims(owner):
            if rule.attracts:
                watched[group, state.layout.partition(rule.topology_key)] |= (
                    -1 if owner is newcomer else owner.footprint
                )
    floors: dict[CpuSet, None] = {}
    for (group, partition), cpus in watched.items():
        shared = secured = seen = 0
        for member in group.members:
            if member.placement and member is not newcomer:
                shared |= member.placement.span
                held = partition.cover(member.placement.exclusive)
                # An owner that matches its own rule is company for the others, but not for itself.
                secured |= held & seen if member in group.owners else held
                seen |= held
        unsecured = shared & state.capacity.pool & partition.cover(cpus) & ~secured
        floors.update((domain & unsecured, None) for domain in partition.split(unsecured))
    return list(floors)


def _cpu_bars(state: State, resident: Resident) -> Iterator[Bar]:
    for rule in resident.rules.cpus:
        if rule.strength is not Strength.PREFERRED:
            yield Bar(~state.layout.select(rule), f"do not match {rule.target}")
    if resident.rules.preferences.hints.strict and (cpus := hinted_cpus(resident)):
        yield Bar(~cpus, f"are not local to {', '.join(hint.name for hint in resident.container.devices)}")


def _filter_bars(state: State, resident: Resident) -> Iterator[Bar]:
    viewer = Viewer(state, resident)
    for cell in state.layout.cells.domains:
        view = viewer.view(cell)
        for name, check in resident.profile.filters:
            if reason := check(resident.container, view):
                yield Bar(cell, f"fail the filter {name} ({reason})")
                break


def _peer_bars(
    state: State, resident: Resident, yielding: list[tuple[Partition, Resident]] | None
) -> Iterator[Bar]:
    for rule, group in hard_aims(resident):
        if rule.attracts:
            yield _affinity_bar(state, resident, rule, group)
            continue
        partition = state.layout.partition(rule.topology_key)
        barred = roamed = 0
        for other in targets(resident, rule, group):
            if not (placement := other.placement):
                continue
            if not placement.floats or yielding is None:
                barred |= partition.cover(placement.footprint)
            elif resident.commands(other):
                yielding.append((partition, other))
            else:
                roamed |= partition.cover(placement.footprint)
        yield Bar(barred, f"hold a container matching {rule.target}", occupied=True)
        yield Bar(
            roamed,
            f"hold a floating container matching {rule.target}, which only a trusted namespace may narrow",
        )
    for owner, rule, _ in hard_aimed_at(resident):
        if not rule.attracts and owner.placement and owner.commands(resident):
            cpus = state.layout.partition(rule.topology_key).cover(owner.footprint)
            yield Bar(cpus, f"hold a container whose anti-affinity keeps away {rule.target}", occupied=True)


def _affinity_bar(state: State, resident: Resident, rule: PeerRule, group: Group) -> Bar:
    partition = state.layout.partition(rule.topology_key)
    others = targets(resident, rule, group)
    if rule.reach is not Reach.POD and all(condition.about_pod for condition in rule.conditions):
        # The rule asks for a pod, and a replica's own sidecar must not stand in for the other replicas.
        own = state.by_pod[resident.container.pod.uid]
        others = [x for x in others if x.placement and x not in own] or others
    cpus = company(state, others, partition)
    # Matches that have no place yet are about to be placed, and will be drawn here.
    if not any(x.placement for x in others) and (others or matches_own_pod(resident, rule)):
        cpus = partition.cpus
    return Bar(~cpus, f"hold no container matching {rule.target}")
