"""How well each node suits a pod, as the scheduler's scores from 0 to 10.

A score says what the pod would lose on that node, whatever the other nodes offer. One point is worth 50 of
the scheduler's, which is more than its default spread gives to an empty node.
"""

from collections.abc import Sequence
from enum import IntEnum

from agent.engine.forecast.needs import SPLIT_NEEDLESSLY, Needs
from agent.engine.forecast.outline import Outline
from agent.engine.forecast.trial import PodOutcome
from agent.scheduler.filter import MANY_NODES
from agent.scheduler.inquiry import Inquiry
from agent.scheduler.pods import Request

BEST_SCORE = 10
STEPS = 4000
_STEPS_AMONG_MANY = 500
# What each loss costs.
_ALL_RULES = 6
_NO_EXCLUSIVE_CPUS = 5
_SPLIT = 2
_SNUG = 0.875
"""The least fit that leaves no more than a quarter of the zone unused."""
_SPREAD_BY_DEFAULT = ("ReplicaSet", "ReplicationController", "StatefulSet")


class _Concern(IntEnum):
    """What may count against the scheduler's own choice. Each includes those before it."""

    OWN_RULES = 0
    EXCLUSIVE_CPUS = 1
    TIDINESS = 2


def prioritize(inquiry: Inquiry, names: Sequence[str]) -> dict[str, int]:
    """All the nodes get 0 for a pod that asks nothing of us."""
    inquiry.allow(STEPS if len(names) <= MANY_NODES else _STEPS_AMONG_MANY)
    known = {name: found for name in names if (found := inquiry.outline_of(name))}
    if not any(x.competes or x.has_preferences for x in inquiry.needs_by_kind().values()):
        return dict.fromkeys(names, 0)
    concern = _concern(inquiry.pod.request)
    losses = dict.fromkeys(names, _loss_without_an_agent(inquiry, concern))
    uncertain = []
    for name, (needs, outline) in known.items():
        outcome = inquiry.known_outcome(name)
        losses[name] = _loss(outcome or needs.best_case(outline), needs, outline, concern)
        if not outcome and needs.has_preferences and needs.may_fall_short(outline):
            uncertain.append(name)
    for name in sorted(uncertain, key=losses.__getitem__):
        outcome = inquiry.outcome(name) if inquiry.has_steps else None
        # A node that was not tried comes after one that was, and is as good.
        losses[name] = _loss(outcome, *known[name], concern) if outcome else losses[name] + 1
    return {name: max(BEST_SCORE - loss, 0) for name, loss in losses.items()}


def _concern(request: Request) -> _Concern:
    if request.has_preferences:
        return _Concern.OWN_RULES
    return _Concern.EXCLUSIVE_CPUS if request.owner_kind in _SPREAD_BY_DEFAULT else _Concern.TIDINESS


def _loss_without_an_agent(inquiry: Inquiry, concern: _Concern) -> int:
    loses_cpus = inquiry.competes and concern >= _Concern.EXCLUSIVE_CPUS
    loses_rules = any(x.has_preferences for x in inquiry.needs_by_kind().values())
    return _NO_EXCLUSIVE_CPUS * loses_cpus + _ALL_RULES * loses_rules


def _loss(outcome: PodOutcome, needs: Needs, outline: Outline, concern: _Concern) -> int:
    if outcome.refusal:
        return BEST_SCORE
    # Without rules of its own, it can only fail those of its neighbours.
    counts_rules = needs.has_preferences or concern is _Concern.TIDINESS
    loss = round(_ALL_RULES * (1 - outcome.rules_met)) if counts_rules else 0
    if concern >= _Concern.EXCLUSIVE_CPUS and (outcome.waits or outcome.demoted):
        return loss + _NO_EXCLUSIVE_CPUS
    if concern is _Concern.TIDINESS:
        fit = needs.fit(outline)
        # Large holes are worth keeping only where pods have hard rules that need them.
        loss += _SPLIT if fit <= SPLIT_NEEDLESSLY else needs.is_hard and fit < _SNUG
        loss += bool(outcome.moved) + (not outcome.local_memory)
    return loss
