"""The pods that their node refuses, or on which they violate a rule, and since when."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from agent.documents.node import DocumentError
from agent.engine.forecast.snapshot import Problem
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.descheduler.known_pods import Owner, owner_of
from agent.scheduler.descheduler.pace import Pace
from agent.scheduler.pods import ClusterPod
from agent.workload.model import Qos

_STEPS_TO_READ_A_POD = 50
_STRANDING = ("refused", "violated")
"""A newer agent may report other kinds of problem. An eviction may not mend those."""


class State(StrEnum):
    WAITING = "waiting"
    SPARED = "spared"
    NO_NODE = "no_node"
    BUDGET = "budget"
    GIVEN_UP = "given_up"
    FAILED = "failed"
    DRY_RUN = "dry_run"
    EVICTED = "evicted"


class Stays(Exception):
    """The pod is not evicted now. The message says why."""

    def __init__(self, state: State, why: str) -> None:
        super().__init__(why)
        self.state = state


@dataclass(slots=True)
class Stranded:
    pod: ClusterPod
    containers: frozenset[str]
    """Those of its spec. One that `kubectl debug` added strands no pod."""
    problem: Problem
    owner: Owner | None
    is_best_effort: bool
    since: float
    state: State = State.WAITING
    next_try: float = float("-inf")
    delay: float = 0.0
    ruled_out: frozenset[str] = frozenset()
    """The nodes whose pods have been read, and stood in its way."""

    @property
    def words(self) -> str:
        problem = self.problem
        verb = "is refused" if problem.kind == "refused" else "violates a rule"
        return f"{problem.container} {verb} on {self.pod.node}: {problem.reason}"


class StrandedPods:
    """The time is counted here, so it begins again when the extender does."""

    def __init__(self, cluster: ClusterModel, pace: Pace) -> None:
        self._cluster = cluster
        self._pace = pace
        self._by_uid: dict[str, Stranded] = {}
        self.troubled_owners: set[Owner | None] = set()
        """Those with a pod that a NodePlacement lists as a problem, even one that cannot be believed."""

    def __iter__(self) -> Iterator[Stranded]:
        return iter(self._by_uid.values())

    def clear(self) -> None:
        self._by_uid = {}

    async def update(self) -> None:
        cluster, owners = self._cluster, set()
        found: dict[str, Stranded] = {}
        for name in [x.name for x in cluster.nodes.values() if x.placement and x.placement.problems]:
            is_believed = not cluster.why_unknown(cluster.nodes.get(name))
            for pod, problem in self._problems_on(name):
                known = self._by_uid.get(pod.uid)
                owners.add(known.owner if known else owner_of(pod))
                if is_believed and pod.uid not in found:
                    stranded = known or self._read(pod, problem)
                    if stranded and problem.container in stranded.containers:
                        stranded.problem, found[pod.uid] = problem, stranded
                await self._pace.spend(1 if known else _STEPS_TO_READ_A_POD)
        self._by_uid, self.troubled_owners = found, owners

    def due(self, after: float) -> list[Stranded]:
        """BestEffort comes first, then the lower priority, then the longer wait."""
        now = self._cluster.clock()
        due = [x for x in self if now - x.since >= after and now >= x.next_try]
        return sorted(due, key=lambda x: (not x.is_best_effort, x.pod.priority, x.since))

    def is_still(self, stranded: Stranded) -> bool:
        name, uid = stranded.pod.node, stranded.pod.uid
        is_listed = any(
            x.uid == uid and x.container in stranded.containers for _, x in self._problems_on(name)
        )
        return is_listed and not self._cluster.why_unknown(self._cluster.nodes.get(name))

    def _problems_on(self, name: str) -> list[tuple[ClusterPod, Problem]]:
        """An agent is believed only about the pods that are bound to its node."""
        node = self._cluster.nodes.get(name)
        problems = node.placement.problems if node and node.placement else ()
        pairs = ((self._cluster.pods.get(x.uid), x) for x in problems if x.kind in _STRANDING)
        return [(pod, x) for pod, x in pairs if pod and pod.node == name and not pod.is_deleted]

    def _read(self, pod: ClusterPod, problem: Problem) -> Stranded | None:
        try:
            containers = pod.containers()
        except DocumentError:
            return None
        names = frozenset(x.name for x in containers)
        is_best_effort = any(x.pod.qos is Qos.BEST_EFFORT for x in containers)
        return Stranded(pod, names, problem, owner_of(pod), is_best_effort, self._cluster.clock())
