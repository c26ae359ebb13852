"""The sentence that says why a container was refused."""

from collections import Counter

from agent.demand.cpus import MILLI
from agent.engine.candidates.finder import CandidateFinder
from agent.engine.candidates.fit import SearchOptions
from agent.engine.candidates.reasons import why_not
from agent.engine.constraints.base import AllowedCpus, constraints_of
from agent.engine.explain.floor import floor_in_the_way
from agent.engine.explain.warnings import idle_isolated_cpus, unknown_labels
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import CandidateRow, Reason
from agent.engine.state.selector_index import hard_rules_matching, repelled_by, required_targets
from agent.engine.state.state import State
from agent.engine.state.wording import singular, some, zone_noun
from agent.rules.model import Strength
from agent.rules.policy import policy_source
from topology.cpuset import union
from topology.machine import Level


def explain_refusal(state: State, container: ContainerState) -> Reason:
    why = _cause(state, container)
    return why._replace(reason=with_policy_names(why.reason, container))


def with_policy_names(reason: str, container: ContainerState) -> str:
    """Without these, the pod's owner would find no annotation to blame."""
    names = [policy_source(name) for name in dict.fromkeys(container.rules.policy_of.values())]
    return f"{reason}; it has rules from {some(names)}" if names else reason


def _cause(state: State, container: ContainerState) -> Reason:
    layout = state.layout
    for constraint in constraints_of(container):
        if sentence := constraint.why_impossible(state, container):
            return Reason(sentence)
    if container.has_hard_rules and (floor := floor_in_the_way(state, container)):
        return Reason(floor + idle_isolated_cpus(state, container))
    finder = CandidateFinder(
        state,
        container,
        SearchOptions(waiting=bool(container.demand.exclusive) and not container.has_hard_rules),
    )
    fitting = [candidate.zone for candidate in finder.candidates]
    key = _level_to_name(state, container)
    reasons = {
        zone: "hold no place that keeps every hard rule nearby"
        if any(x | zone == zone for x in fitting)
        else why_not(finder, zone)
        for zone in layout.domains_for(key).domains
    }
    causes = ", ".join(
        f"{n} {singular(why) if n == 1 else why}" for why, n in Counter(reasons.values()).most_common()
    )
    zones = f"{len(reasons)} {zone_noun(key)}s"
    rows = tuple(CandidateRow(layout.describe(zone)[0], singular(why)) for zone, why in reasons.items())
    typo = next(unknown_labels(state, container), None)
    if typo:
        causes += f" ({typo})"
    elif cause := _why_no_preemption(state, container, finder.allowed):
        causes += f"; {cause}"
    return Reason(f"0 of {zones} fit: {causes}{idle_isolated_cpus(state, container)}", rows=rows)


def _in_the_way(state: State, container: ContainerState, allowed: AllowedCpus) -> list[ContainerState]:
    """List the containers that hold room which it could otherwise have, or that a rule keeps it from."""
    area = state.layout.cpus & ~union(x.cpus for x in allowed.exclusions if not x.occupied)
    area = state.layout.unreserved(area) if container.demand.exclusive else area
    parts = [area & zone for zone in allowed.within.split(area)] if allowed.within else [area]
    area = union(x for x in parts if x.bit_count() * MILLI >= container.demand.total)
    if not area:
        return []
    holders = [x for x in state.placed_in(area) if x.placement and (x.held or x.placement.charge)]
    repelled = [x for x in required_targets(container, attracting=False) if x.has_home]
    return holders + repelled + repelled_by(container)


def _why_no_preemption(state: State, container: ContainerState, allowed: AllowedCpus) -> str | None:
    """Speak of priority only where other containers are the cause, and not all are of the default one."""
    in_way = _in_the_way(state, container, allowed)
    priority = container.priority
    if not in_way or (priority == 0 and all(x.priority == 0 for x in in_way)):
        return None
    lower = [x for x in in_way if priority is not None and x.priority is not None and x.priority < priority]
    if not state.settings.preemption:
        return "preemption is off in the configuration" if lower else None
    if priority is None:
        return "it cannot preempt until its priority is known"
    if not lower:
        unknown = any(x.priority is None for x in in_way)
        return (
            f"nothing in its way {'is known to have' if unknown else 'has'} a priority below its {priority}"
        )
    if not container.spec.pod.info.preempts:
        return "its preemptionPolicy is Never"
    if all(x.demand.immune for x in lower):
        return "the lower priorities in its way are immune to preemption"
    return "preempting the lower priorities would free too little or break a rule"


def _level_to_name(state: State, container: ContainerState) -> str:
    """Count zones at the level that the container's rules speak of."""
    keys = [container.rules.within] if container.rules.within else []
    keys = keys or [rule.topology_key for rule in container.peers if rule.strength is not Strength.PREFERRED]
    keys = keys or [x.topology_key for x in container.rules.spread if x.strength is not Strength.PREFERRED]
    keys = keys or [rule.topology_key for _, rule, _ in hard_rules_matching(container)]
    usual = state.layout.near_level if state.layout.machine.zones[state.layout.near_level] else Level.SOCKET
    known = [key for key in keys if state.layout.domains_for(key).domains]
    return max(known, key=lambda key: len(state.layout.domains_for(key).domains), default=usual)
