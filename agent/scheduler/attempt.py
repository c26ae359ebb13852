"""Tries one pod on a copy of a node, in each order of events that the agent may have met."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from agent.engine.forecast.trial import POD_STEPS, TOO_COSTLY, PodOutcome
from agent.engine.node_copy import NodeCopy
from agent.scheduler.pods import ClusterPod
from agent.scheduler.replay import hold_all, to_come

TAKES_ANOTHERS_ROOM = "it would take the room of a pod that is about to be bound there"
UNSETTLED = "pods are starting and ending there, and the order decides whether it fits"


class Attempt(NamedTuple):
    outcome: PodOutcome
    doubt: str = ""
    """Why the node may refuse the pod after all."""


class Surroundings(NamedTuple):
    """What a node's copy does not show."""

    unbound: Sequence[ClusterPod]
    """The pods that are on their way to it. The agent may hear of them before or after the newcomer."""
    ending: Sequence[str]
    """The uids of those that are being deleted."""
    reordered: Sequence[ClusterPod]
    """The pods whose room was held before a departure, which for the agent may have come first."""


def attempt(node_copy: NodeCopy, pod: ClusterPod, around: Surroundings, without: Collection[str]) -> Attempt:
    """The pods whose uids are in `without` are taken to be gone."""
    with node_copy.trial() as trial:
        for uid in (pod.uid, *without):
            trial.remove_pod(uid)
        containers = to_come(node_copy, pod)
        began = node_copy.steps
        outcome = node_copy.try_pod(containers)
        if outcome.refusal == TOO_COSTLY:
            return Attempt(PodOutcome(), TOO_COSTLY)
        if outcome.refusal or not (around.unbound or around.reordered):
            return Attempt(outcome)
        if node_copy.steps - began > POD_STEPS // 3:
            return Attempt(outcome, TOO_COSTLY)
        stake = node_copy.stake_of(containers)
        with node_copy.state.steps.at_most(POD_STEPS // 2):
            # A nominated pod waits for its victims, so it has its room only once they have ended.
            for uid in around.ending:
                trial.remove_pod(uid)
            if stake.competes and (objection := _beside_unbound(node_copy, pod, around.unbound)):
                # The agent itself would take a pod that has no hard rule.
                is_sure = stake.is_hard and not node_copy.state.steps.spent
                return Attempt(PodOutcome(objection)) if is_sure else Attempt(outcome, objection)
            reordered = [x for x in around.reordered if x.uid not in (*without, *around.ending)]
            if not (stake.is_hard and reordered):
                return Attempt(outcome)
            for other in reordered:
                trial.remove_pod(other.uid)
            hold_all(node_copy, trial, reordered)
            return Attempt(outcome, "" if hold_all(node_copy, trial, [pod]) else UNSETTLED)


def _beside_unbound(node_copy: NodeCopy, pod: ClusterPod, unbound: Sequence[ClusterPod]) -> str:
    """Return the objection, unless all of them fit whether the pod is bound first or last."""
    if not unbound:
        return ""
    with node_copy.trial() as trial:
        entitled = hold_all(node_copy, trial, unbound)
        if refusal := trial.add_pod(to_come(node_copy, pod)).refusal:
            return refusal
    with node_copy.trial() as trial:
        fitting = hold_all(node_copy, trial, [pod, *entitled])
    return "" if len(fitting) > len(entitled) else TAKES_ANOTHERS_ROOM
