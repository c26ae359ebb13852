"""Required pod affinity and anti-affinity: rules between containers."""

from collections import defaultdict
from collections.abc import Iterable

from agent.engine.constraints.base import AllowedCpus, Constraint, Exclusion, Kind, Violation
from agent.engine.report import RuleReport
from agent.engine.state.container import ContainerState, SelectorGroup
from agent.engine.state.selector_index import hard_peer_rules, hard_rules_matching, matches_own_pod, targets
from agent.engine.state.state import State
from agent.engine.zones.domains import Domains
from agent.engine.zones.layout import Layout
from agent.rules.model import PeerRule, Reach, Strength
from topology.cpuset import CpuSet, union


class PodAffinity(Constraint):
    """The container's own rules, of both kinds."""

    name = "podAffinity"

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        return any(rule.strength is not Strength.PREFERRED for rule in container.rules.peers)

    def restrict(self, state: State, container: ContainerState, allowed: AllowedCpus) -> None:
        for rule, group in hard_peer_rules(container):
            if rule.attracts:
                _exclude(allowed, _far_from_matches(state, container, rule, group))
                continue
            level = state.layout.domains_for(rule.topology_key)
            taken = floating = 0
            for other in targets(container, rule, group):
                if not (placement := other.placement):
                    continue
                gives_way = allowed.narrowing and (
                    placement.is_floating or has_cores_to_spare(state, other, level)
                )
                if gives_way and container.may_constrain(other):
                    allowed.yielding.append((level, other))
                elif gives_way and placement.is_floating:
                    floating |= level.cover(placement.footprint)
                else:
                    taken |= level.cover(placement.footprint)
            _exclude(allowed, Exclusion(taken, f"hold a container matching {rule.target}", occupied=True))
            reason = (
                f"hold a floating container matching {rule.target}, which only a trusted namespace may narrow"
            )
            _exclude(allowed, Exclusion(floating, reason))

    def violations(self, state: State, container: ContainerState, cpus: CpuSet) -> Iterable[Violation]:
        return [
            x
            for rule, group in hard_peer_rules(container)
            for x in peer_violations(state, container, rule, group)
        ]

    def reports(self, state: State, container: ContainerState) -> Iterable[RuleReport]:
        # rule_status.py lists these rules with the preferred ones, in the order of the annotation.
        return ()


class OthersAntiAffinity(Constraint):
    """The anti-affinity of the containers that are there already. It is their rule that would break."""

    name = "podAntiAffinity"
    own = False

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        return True

    def restrict(self, state: State, container: ContainerState, allowed: AllowedCpus) -> None:
        for owner, rule, _ in hard_rules_matching(container):
            if rule.attracts or not owner.placement or not owner.may_constrain(container):
                continue
            level = state.layout.domains_for(rule.topology_key)
            if allowed.narrowing and has_cores_to_spare(state, owner, level):
                allowed.yielding.append((level, owner))
            else:
                reason = f"hold a container whose anti-affinity keeps away {rule.target}"
                _exclude(allowed, Exclusion(level.cover(owner.footprint), reason, occupied=True))


def has_cores_to_spare(state: State, container: ContainerState, level: Domains) -> bool:
    """A rule about cores lets a shared container have many, so it gives some back when others need them."""
    placement = container.placement
    if level not in state.layout.below_caches or not placement or placement.exclusive or placement.waiting:
        return False
    cpus = state.pools.shared.cpus_in(placement.span)
    return len(level.split(cpus)) > 1 and cpus.bit_count() > container.width


def _exclude(allowed: AllowedCpus, exclusion: Exclusion) -> None:
    allowed.exclusions.append(exclusion)
    allowed.beside_peers &= ~exclusion.cpus


def _far_from_matches(
    state: State, container: ContainerState, rule: PeerRule, group: SelectorGroup
) -> Exclusion:
    level = state.layout.domains_for(rule.topology_key)
    others = targets(container, rule, group)
    if rule.reach is not Reach.POD and all(condition.about_pod for condition in rule.conditions):
        # The rule asks for a pod, and a replica's own sidecar must not stand in for the other replicas.
        own = state.by_pod[container.spec.pod.uid]
        others = [x for x in others if x.placement and x not in own] or others
    cpus = _domains_of_matches(state, others, level)
    # Matches that have no place yet are about to be placed, and will be drawn here.
    if not any(x.placement for x in others) and (others or matches_own_pod(container, rule)):
        cpus = level.cpus
    return Exclusion(~cpus, f"hold no container matching {rule.target}")


def peer_violations(
    state: State, owner: ContainerState, rule: PeerRule, group: SelectorGroup
) -> list[Violation]:
    assert owner.placement
    level = state.layout.domains_for(rule.topology_key)
    cpus = state.running_on(owner.placement)
    others = [other for other in targets(owner, rule, group) if other.placement]
    if not rule.attracts:
        taken = level.cover(cpus)
        intruders = [x for x in others if x.placement and state.running_on(x.placement) & taken]
        return [Violation(owner, Kind.ANTI_AFFINITY, rule, other) for other in intruders]
    met = (
        level.cpus
        if not others and matches_own_pod(owner, rule)
        else _domains_of_matches(state, others, level)
    )
    return [Violation(owner, Kind.AFFINITY, rule)] if cpus & ~met else []


def _domains_of_matches(state: State, others: list[ContainerState], level: Domains) -> CpuSet:
    """Return the domains in which any of these containers runs."""
    return union(level.cover(state.running_on(x.placement)) for x in others if x.placement)


def affinity_floors(state: State, newcomer: ContainerState, *, binding_only: bool) -> list[CpuSet]:
    """List the shared CPUs that are all that a required affinity's matches have in its owner's domains."""
    watched: defaultdict[tuple[SelectorGroup, Domains], CpuSet] = defaultdict(int)
    for owner in state.with_required_affinity:
        for rule, group in hard_peer_rules(owner):
            if rule.attracts and (not binding_only or owner.may_constrain(newcomer)):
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
                # An owner that matches its own rule counts as a match for the others, but not for itself.
                secured |= held & seen if member in group.owners else held
                seen |= held
        unsecured = state.pools.cpus_in(shared & level.cover(cpus) & ~secured)
        floors.update((domain & unsecured, None) for domain in level.split(unsecured))
    return list(floors)
