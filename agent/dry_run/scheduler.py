"""Chooses nodes as kube-scheduler does with the extender: its own filters, ours, and then the scores."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

from msgspec import Struct

from agent.dry_run.pods import NewPod
from agent.dry_run.shared_trials import SharedTrials
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.filter import filter_nodes
from agent.scheduler.inquiry import Inquiry
from agent.scheduler.node_fit.filters import Obstacle, first_obstacle
from agent.scheduler.node_fit.nodes import NodeFacts
from agent.scheduler.node_fit.pods import NodeRequirements, NodeUse
from agent.scheduler.prioritize import prioritize

_POINTS_A_SCORE = 50
"""The scheduler multiplies our score by 10 and by the extender's weight, which is 5."""
_POINTS_FOR_AN_EMPTY_NODE = 100


class Objection(Struct, frozen=True):
    reason: str
    nodes: tuple[str, ...]


class Choice(NamedTuple):
    scores: dict[str, int]
    """The extender's, for each node that would take the pod. The best comes first."""
    obstacles: dict[str, Obstacle]
    inquiry: Inquiry

    @property
    def best(self) -> str | None:
        return next(iter(self.scores), None)

    def objections(self, among: Collection[str] | None = None) -> tuple[Objection, ...]:
        """Group the nodes by their reason, the most common first. An amount that differs is left out."""
        groups: defaultdict[str, list[str]] = defaultdict(list)
        for name, obstacle in self.obstacles.items():
            if among is None or name in among:
                groups[obstacle.cause].append(name)
        found = []
        for cause, names in sorted(groups.items(), key=lambda group: -len(group[1])):
            sentences = {self.obstacles[name].sentence for name in names}
            found.append(Objection(sentences.pop() if len(sentences) == 1 else cause, tuple(names)))
        return tuple(found)


class _Room(NamedTuple):
    """What Kubernetes' own filters and scores say of one pod on one node."""

    obstacle: Obstacle | None
    points: float


class Scheduler:
    def __init__(
        self,
        cluster: ClusterModel,
        nodes: Iterable[NodeFacts],
        residents: Mapping[str, Sequence[NodeUse]] | None = None,
        shared: SharedTrials | None = None,
    ) -> None:
        self.cluster = cluster
        self.nodes = {node.name: node for node in nodes}
        self._residents = {name: list((residents or {}).get(name, ())) for name in self.nodes}
        self._shared = shared
        self._last_asked: NodeRequirements | None = None
        self._rooms: dict[str, _Room] = {}
        """By node, for `_last_asked`. The next replica finds all but one of them unchanged."""

    def choose(self, pod: NewPod, *, thorough: bool) -> Choice:
        """Unless it is `thorough`, nodes may stay untried once some take the pod, as in the extender."""
        if self._shared:
            choice = self._choose(pod, self._shared.inquiry(self.cluster, pod.pod), thorough)
            if choice.best:
                return choice
        # The reasons why a pod stays Pending are shown, so they must come from its own trials.
        return self._choose(pod, Inquiry(self.cluster, pod.pod), thorough)

    def _choose(self, pod: NewPod, inquiry: Inquiry, thorough: bool) -> Choice:
        rooms = self._rooms_for(pod)
        obstacles = {name: room.obstacle for name, room in rooms.items()}
        eligible = [name for name, obstacle in obstacles.items() if not obstacle]
        for node in [self.cluster.outdated[name] for name in eligible if name in self.cluster.outdated]:
            self.cluster.refresh_fully(node)
        filtered = filter_nodes(inquiry, eligible, steps=inf if thorough else None)
        if filtered.untried and not filtered.passed:
            filtered = filter_nodes(inquiry, eligible, steps=inf)
        # The extender would try a node whose agent is away as a last resort, but nobody can say that it fits.
        if not any(self.cluster.why_unknown(self.cluster.nodes.get(name)) for name in eligible):
            filtered = filtered.with_doubts_passed()
        obstacles |= {name: Obstacle(x.refusal) for name, x in filtered.verdicts.items() if x.refusal}
        scores = prioritize(inquiry, filtered.passed)

        def rank(name: str) -> tuple[float, int]:
            return -(_POINTS_A_SCORE * scores[name] + rooms[name].points), len(self._residents[name])

        inquiry.allow(inf)
        ranked = {name: scores[name] for name in sorted(scores, key=rank)}
        return Choice(ranked, {name: x for name, x in obstacles.items() if x}, inquiry)

    def _rooms_for(self, pod: NewPod) -> dict[str, _Room]:
        if pod.requirements != self._last_asked:
            self._last_asked, self._rooms = pod.requirements, {}
        names = [pod.only] if pod.only else self.nodes
        return {name: self._rooms.get(name) or self._measure_room(pod, name) for name in names}

    def _measure_room(self, pod: NewPod, name: str) -> _Room:
        obstacle = first_obstacle(pod.requirements, self.nodes[name], self._residents[name])
        self._rooms[name] = _Room(obstacle, _POINTS_FOR_AN_EMPTY_NODE * self._share_left(pod, name))
        return self._rooms[name]

    def attempts(
        self, pods: Iterable[NewPod], thorough: Collection[str] = ()
    ) -> Iterator[tuple[NewPod, Choice]]:
        """Schedule the highest priority first, and retry those left over for as long as any finds a node.

        The caller brings each pod to its best node, and publishes that node's new state.
        `thorough` has the uids of the pods for which every node is tried.
        """
        queue = sorted(pods, key=lambda x: -x.pod.priority)
        failed: tuple[object, Choice] | None = None
        while True:
            left = []
            for pod in queue:
                # Replicas come in a row. If one found no node, the next finds none for the same reasons.
                likeness = (pod.pod.template, pod.requirements, pod.only)
                known = failed[1] if failed and failed[0] == likeness else None
                choice = known or self.choose(pod, thorough=pod.pod.uid in thorough)
                yield pod, choice
                if choice.best:
                    self._residents[choice.best].append(pod.requirements.use)
                    self._rooms.pop(choice.best, None)
                    failed = None
                else:
                    failed = likeness, choice
                    left.append(pod)
            if len(left) in (0, len(queue)):
                return
            queue = left

    def _share_left(self, pod: NewPod, name: str) -> float:
        """The scheduler's LeastAllocated: the mean share of CPU and memory that would stay free."""
        allocatable, pods = self.nodes[name].allocatable, [*self._residents[name], pod.requirements.use]
        used = (
            sum(x.requests.get(key, 0) for x in pods) / (allocatable.get(key) or 1)
            for key in ("cpu", "memory")
        )
        return 1 - sum(used) / 2
