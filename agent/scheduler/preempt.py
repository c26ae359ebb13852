"""Whether the evictions that the scheduler has in mind would let a pod in, and which more would."""

from collections.abc import Mapping, Sequence

from agent.scheduler.cluster import ClusterModel
from agent.scheduler.inquiry import Inquiry
from agent.scheduler.node import NodeModel

STEPS = 50_000
"""Preemption is rare, and a node that is not tried cannot be chosen."""


def useful_victims(
    cluster: ClusterModel, inquiry: Inquiry, proposed: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """Return the victims' uids for each node where evicting them would help. The other nodes are left out."""
    inquiry.meet(proposed)
    end, kept, lacking = inquiry.steps + STEPS, {}, []
    for name in sorted(proposed, key=lambda name: len(proposed[name])):
        verdict = inquiry.at_a_glance(name)
        if verdict is None or (verdict.refusal and not verdict.is_final):
            if inquiry.steps >= end and inquiry.is_hard_on(name):
                continue
            verdict = inquiry.by_trial(name, proposed[name])
        if not verdict.refusal:
            kept[name] = list(proposed[name])
        elif not verdict.is_final:
            lacking.append(name)
    if kept:
        # The scheduler's own victims are enough on some node, so no others are added.
        return kept
    for name in lacking:
        if more := _more_victims(inquiry, cluster.nodes[name], proposed[name], end):
            kept[name] = [*proposed[name], *more]
    return kept


def _more_victims(inquiry: Inquiry, node: NodeModel, victims: Sequence[str], end: int) -> list[str]:
    """As the scheduler does, take all the lower priorities and then spare each that is not needed."""
    allowed, candidates = node.budgets(), node.possible_victims(inquiry.pod)
    more: list[str] = []
    # The scheduler's own victims come first, since they use up their budgets in any case.
    for pod, budgets in sorted(candidates, key=lambda x: x.pod.uid not in victims):
        if pod.uid in victims or all(allowed.get(x, 0) > 0 for x in budgets):
            allowed |= {x: allowed.get(x, 0) - 1 for x in budgets}
            if pod.uid not in victims:
                more.append(pod.uid)

    def is_enough(uids: Sequence[str]) -> bool:
        return inquiry.steps < end and not inquiry.by_trial(node.name, [*victims, *uids]).refusal

    if not (more and is_enough(more)):
        return []
    # One more victim beside the scheduler's own may do, and sparing one by one would miss that.
    if single := next(([uid] for uid in more if is_enough([uid])), None):
        return single
    for uid in more[::-1]:
        if is_enough(fewer := [x for x in more if x != uid]):
            more = fewer
    return more
