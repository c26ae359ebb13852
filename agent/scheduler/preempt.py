"""Whether the evictions that the scheduler has in mind would let a pod in, and which more would."""

from collections.abc import Mapping, Sequence
from math import inf

from agent.scheduler.cluster import ClusterModel
from agent.scheduler.filter import Filtered
from agent.scheduler.inquiry import TAKES, Inquiry, Verdict
from agent.scheduler.node import NodeModel

STEPS = 7000


def useful_victims(
    cluster: ClusterModel, inquiry: Inquiry, proposed: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """Return the victims' uids for each node where evicting them would help. The other nodes are left out.

    The caller allows the steps.
    """
    # Later schedulers also send the nodes that only we have refused. To pick victims there is not for us.
    names = sorted(filter(proposed.__getitem__, proposed), key=lambda name: len(proposed[name]))
    verdicts = {name: _verdict(inquiry, name, proposed[name]) for name in names}
    filtered = Filtered({name: x for name, x in verdicts.items() if x}, [])
    kept = {name: list(proposed[name]) for name in filtered.passed}
    # If the scheduler's own victims are enough on some node, no others are added.
    for name, verdict in () if kept else filtered.verdicts.items():
        is_lacking = not (
            verdict.is_final or verdict.is_doubt or cluster.why_unknown(cluster.nodes.get(name))
        )
        if is_lacking and (more := _more_victims(inquiry, cluster.nodes[name], proposed[name])):
            kept[name] = [*proposed[name], *more]
    if not kept and all(x and x.is_doubt for x in verdicts.values()):
        # We know nothing, so the evictions are the scheduler's own.
        kept = {name: list(proposed[name]) for name in filtered.with_doubts_passed().passed}

    def priority(uid: str) -> float:
        return pod.priority if (pod := cluster.pods.get(uid)) else inf

    # The scheduler compares nodes by their first victim, which it takes for the one of the highest priority.
    return {name: sorted(uids, key=priority, reverse=True) for name, uids in kept.items()}


def _verdict(inquiry: Inquiry, name: str, victims: Sequence[str]) -> Verdict | None:
    verdict = inquiry.at_a_glance(name)
    if verdict and (verdict.is_final or not verdict.refusal):
        return verdict
    return inquiry.by_trial(name, victims) or (None if inquiry.is_hard_on(name) else TAKES)


def _more_victims(inquiry: Inquiry, node: NodeModel, victims: Sequence[str]) -> list[str]:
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
        return inquiry.by_trial(node.name, [*victims, *uids]) is TAKES

    if not (more and is_enough(more)):
        return []
    # One more victim beside the scheduler's own may do, and sparing one by one would miss that.
    if single := next(([uid] for uid in more if is_enough([uid])), None):
        return single
    for uid in more[::-1]:
        if is_enough(fewer := [x for x in more if x != uid]):
            more = fewer
    return more
