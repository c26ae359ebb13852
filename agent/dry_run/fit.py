"""Which nodes of a real cluster would take some workloads, and how many of their replicas."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, structs

from agent.dry_run.pods import NewPod
from agent.dry_run.published import PublishedNode, placement_of
from agent.dry_run.scheduler import Choice, Objection, Scheduler
from agent.engine.forecast.trial import PodOutcome
from agent.engine.node_copy import NodeCopy
from agent.scheduler.replay import to_come


class Applicant(NamedTuple):
    kind: str
    name: str
    sample: NewPod
    """The pod that is tried on every node, to list the nodes that would take the workload."""
    pods: Sequence[NewPod]


class NodeFit(Struct, frozen=True):
    node: str
    score: int
    """The extender's, from 0 to 10."""
    zones: dict[str, str]
    """Where each container would run. Empty if the node's agent is away."""
    waits: bool
    rules_met: float
    moved: int
    demoted: int
    replicas: int = 0


class WorkloadFit(Struct, frozen=True):
    kind: str
    namespace: str
    name: str
    replicas: int
    fitting: int
    nodes: tuple[NodeFit, ...]
    """Those that would take its first pod, best first."""
    others: tuple[Objection, ...]
    rest: tuple[Objection, ...]
    """Why those in `nodes` take no more, if only some replicas fit."""
    unchecked: tuple[str, ...]


def fit(scheduler: Scheduler, applicants: Sequence[Applicant]) -> list[WorkloadFit]:
    """The workloads are scheduled together, so each one meets the pods of those before it."""
    tallies = [_Tally(scheduler, x) for x in applicants]
    tally_of = {pod.pod.uid: tally for tally in tallies for pod in tally.applicant.pods}
    copies: dict[str, NodeCopy] = {}
    samples = {x.sample.pod.uid for x in applicants}
    for pod, choice in scheduler.attempts((pod for x in applicants for pod in x.pods), thorough=samples):
        tally_of[pod.pod.uid].note(pod, choice)
        if choice.best:
            _start(scheduler, copies, pod, choice.best)
    return [tally.result() for tally in tallies]


class _Tally:
    def __init__(self, scheduler: Scheduler, applicant: Applicant) -> None:
        self.applicant = applicant
        self._given: Counter[str] = Counter()
        self._nodes: list[NodeFit] = []
        self._others: tuple[Objection, ...] = ()
        self._rest: tuple[Objection, ...] = ()
        # A DaemonSet's pods are each tried on one node, so only the sample shows all the nodes.
        self._is_per_node = not any(pod is applicant.sample for pod in applicant.pods)
        self._scheduler = scheduler

    def note(self, pod: NewPod, choice: Choice) -> None:
        if choice.best:
            if not self._given:
                self._list_nodes(choice if pod is self.applicant.sample else None)
            self._given[choice.best] += 1
        elif pod is self.applicant.sample and not self._given:
            self._others = choice.objections()
        elif not self._is_per_node:
            self._rest = choice.objections({x.node for x in self._nodes})

    def result(self) -> WorkloadFit:
        kind, name, sample, pods = self.applicant
        if not (fitting := self._given.total()) and not self._others:
            self._list_nodes(None)
        return WorkloadFit(
            kind=kind,
            namespace=sample.pod.namespace,
            name=name,
            replicas=len(pods),
            fitting=fitting,
            nodes=tuple(structs.replace(x, replicas=self._given[x.node]) for x in self._nodes),
            others=self._others,
            rest=self._rest if 0 < fitting < len(pods) else (),
            unchecked=sample.unchecked,
        )

    def _list_nodes(self, choice: Choice | None) -> None:
        choice = choice or self._scheduler.choose(self.applicant.sample, thorough=True)
        self._others = choice.objections()
        for name, score in choice.scores.items():
            x = choice.inquiry.outcome(name) or PodOutcome()
            self._nodes.append(
                NodeFit(name, score, dict(x.homes), x.waits, round(x.rules_met, 2), x.moved, x.demoted)
            )


def _start(scheduler: Scheduler, copies: dict[str, NodeCopy], pod: NewPod, name: str) -> None:
    """Start the pod, after those in flight. If it stayed in flight, the next pod would wait for it."""
    cluster = scheduler.cluster
    node = cluster.nodes.get(name)
    if node is None or node.placement is None or cluster.why_unknown(node):
        return
    if name not in copies:
        copies[name] = PublishedNode(node.placement).node_copy
    node_copy = copies[name]
    trial = node_copy.trial()
    for each in (*node.arriving, pod.pod):
        trial.add_pod(to_come(node_copy, each))
    cluster.set_placement(name, placement_of(name, node_copy))
