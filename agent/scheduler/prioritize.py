"""How well each node suits a pod, as the scheduler's scores from 0 to 10."""

from collections.abc import Sequence

from agent.engine.forecast.trial import PodOutcome
from agent.scheduler.inquiry import Inquiry

BEST_SCORE = 10
STEPS = 3000
_MOST_TRIALS = 24
_UNTRIED = 0.97
"""An untried node's merit is its best case. This factor puts it behind a tried node of equal merit."""
# The weights of a merit's parts. They add up to 1.
_RULES, _FIT, _MEMORY, _UNDISTURBED = 0.55, 0.25, 0.08, 0.12


def prioritize(inquiry: Inquiry, names: Sequence[str]) -> dict[str, int]:
    """A node that would not give the pod its CPUs gets 0. So do all, for a pod that asks nothing of us."""
    inquiry.meet(names)
    if not (inquiry.competes or inquiry.has_preferences):
        return dict.fromkeys(names, 0)
    promises = {name: promise(inquiry, name) for name in names}
    merits = {name: _UNTRIED * x for name, x in promises.items()}
    began = inquiry.steps
    for name in sorted(names, key=promises.__getitem__, reverse=True)[:_MOST_TRIALS]:
        if inquiry.steps - began < STEPS:
            merits[name] = merit(inquiry, name)
    # The scheduler has only eleven scores, so the merits are spread over all of them.
    low, high = min(filter(None, merits.values()), default=0), max(merits.values(), default=0)
    scale = (BEST_SCORE - 1) / (high - low) if high > low else 0
    return {name: round(BEST_SCORE - (high - x) * scale) if x else 0 for name, x in merits.items()}


def promise(inquiry: Inquiry, name: str) -> float:
    """Return the merit that a node would have at best, going by its outline."""
    if (known := inquiry.outline_of(name)) is None:
        return 0.0
    needs, outline = known
    fit = needs.fit(outline)
    return _weighed(PodOutcome(rules_met=needs.rules_met_at_best(outline), moved=not fit), fit)


def merit(inquiry: Inquiry, name: str) -> float:
    """From 0 to 1, by a trial."""
    outcome, known = inquiry.outcome(name), inquiry.outline_of(name)
    if outcome is None or known is None or outcome.refusal or outcome.waits:
        return 0.0
    return _weighed(outcome, known[0].fit(known[1]))


def _weighed(outcome: PodOutcome, fit: float) -> float:
    undisturbed = 0 if outcome.demoted else 1 / (1 + outcome.moved)
    total = _RULES * outcome.rules_met + _FIT * fit + _MEMORY * outcome.local_memory
    # No gain to the newcomer is worth another container's exclusive CPUs.
    return (total + _UNDISTURBED * undisturbed) / (4 if outcome.demoted else 1)
