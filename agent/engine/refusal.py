"""The sentence that says why a container was refused."""

from collections import Counter

from agent.engine.findings import unknown_labels
from agent.engine.fit import Ask
from agent.engine.matches import hard_aimed_at
from agent.engine.placement import Row, Why
from agent.engine.resident import Resident
from agent.engine.state import State
from agent.engine.survey import Survey
from agent.engine.wording import singular, zone_noun
from agent.rules.model import Strength
from topology.machine import Level


def explain_refusal(state: State, resident: Resident) -> Why:
    layout = state.layout
    if resident.rules.whole_cores and not resident.demand.exclusive:
        return Why("wholeCores needs exclusive CPUs: make the pod Guaranteed and request whole CPUs")
    survey = Survey(
        state, resident, Ask(short=bool(resident.demand.exclusive) and not resident.has_hard_rules)
    )
    fitting = [option.zone for option in survey.options]
    key = _level_to_name(state, resident)
    reasons = {
        zone: "hold no place that keeps every hard rule nearby"
        if any(x | zone == zone for x in fitting)
        else survey.why_not(zone)
        for zone in layout.partition(key).domains
    }
    causes = ", ".join(
        f"{n} {singular(why) if n == 1 else why}" for why, n in Counter(reasons.values()).most_common()
    )
    zones = f"{len(reasons)} {zone_noun(key)}s"
    rows = tuple(Row(layout.describe(zone)[0], singular(why)) for zone, why in reasons.items())
    typo = next(unknown_labels(state, resident), None)
    return Why(f"0 of {zones} fit: {causes}" + (f" ({typo})" if typo else ""), rows=rows)


def _level_to_name(state: State, resident: Resident) -> str:
    """Count zones at the level that the container's rules speak of."""
    keys = [resident.rules.within] if resident.rules.within else []
    keys = keys or [rule.topology_key for rule in resident.peers if rule.strength is not Strength.PREFERRED]
    keys = keys or [rule.topology_key for _, rule, _ in hard_aimed_at(resident)]
    usual = state.layout.near_level if state.layout.machine.zones[state.layout.near_level] else Level.SOCKET
    known = [key for key in keys if state.layout.partition(key).domains]
    return max(known, key=lambda key: len(state.layout.partition(key).domains), default=usual)
