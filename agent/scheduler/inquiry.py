"""What each node would do with one pod: from the node's outline where that is enough, or else by a trial."""

from collections.abc import Collection, Sequence
from functools import cache, cached_property
from math import inf
from typing import NamedTuple

from agent.config.model import Settings
from agent.demand.demand import demand_of
from agent.demand.limits import MOST_CONTAINERS, container_count, refusal_for
from agent.engine.forecast.needs import Needs, Stake
from agent.engine.forecast.outline import Outline
from agent.engine.forecast.trial import TOO_COSTLY, PodOutcome
from agent.scheduler.attempt import Attempt
from agent.scheduler.cluster import NO_OBJECT, ClusterModel
from agent.scheduler.findings import Findings, KindFindings
from agent.scheduler.kinds import Kind
from agent.scheduler.node import NodeModel
from agent.scheduler.offers import Offer
from agent.scheduler.pods import ClusterPod
from agent.scheduler.replay import STEPS_TO_READ_A_CONTAINER
from agent.workload.model import Container
from topology.synthetic import synthetic_machine

_STEPS_AROUND_A_TRIAL = 50


class Verdict(NamedTuple):
    refusal: str | None = None
    is_final: bool = False
    """No eviction would help."""
    is_doubt: bool = False
    """The node's agent may well take the pod."""


TAKES = Verdict()


class Inquiry:
    """Its methods raise DocumentError if the pod's spec cannot be read."""

    def __init__(self, cluster: ClusterModel, pod: ClusterPod, findings: Findings | None = None) -> None:
        self.pod = pod
        self.steps = 0
        self._cluster = cluster
        self._findings = findings or Findings()
        self._on_kinds: dict[Kind, KindFindings] = {}
        self._end = inf
        self._longest_work = 0

    def allow(self, steps: float) -> None:
        """From now on, begin no more work once it has taken this many steps."""
        self._end = self.steps + steps

    @property
    def has_steps(self) -> bool:
        """Work is finished once begun, so there must be room for more like the longest so far."""
        return self.steps + self._longest_work < self._end

    @property
    def is_hard(self) -> bool:
        """Like `competes`, it goes by the nodes that have been asked about."""
        return any(x.needs.is_hard for x in self._on_kinds.values())

    @property
    def competes(self) -> bool:
        """The pod can take room that another pod needs."""
        return any(x.needs.competes for x in self._on_kinds.values())

    def needs(self, kind: Kind) -> Needs:
        return (self._on_kinds.get(kind) or self._meet(kind)).needs

    def at_a_glance(self, name: str) -> Verdict | None:
        """Return None if only a trial can tell."""
        if self.pod.size > MOST_CONTAINERS:
            return self._past_the_limit
        node = self._cluster.nodes.get(name)
        if unknown := self._cluster.why_unknown(node):
            if not self.is_hard_on(name):
                return TAKES
            if not (node and (node.outline or node.is_outdated) and node.placement):
                return Verdict(unknown, is_final=unknown == NO_OBJECT, is_doubt=True)
        assert node
        verdict = self._by_outline(node)
        return Verdict(unknown, is_doubt=True) if unknown and verdict is TAKES else verdict

    def _by_outline(self, node: NodeModel) -> Verdict | None:
        kind, outline = node.kind, node.outline
        if kind is None or outline is None or not (kind in self._on_kinds or self.has_steps):
            return None
        found = self._on_kinds.get(kind) or self._meet(kind)
        needs = found.needs
        if needs.competes and node.is_outdated:
            return None
        if needs.is_sure(outline):
            is_contested = needs.competes and (node.is_unsettled or node.name in self._cluster.offers.nodes)
            return None if is_contested else TAKES
        if found.on_empty and found.on_empty[0] and not needs.may_gain_from_neighbours(outline):
            return Verdict(found.on_empty[0], is_final=True)
        refusal = needs.lacks_room(outline)
        return Verdict(refusal) if refusal else None

    def by_trial(self, name: str, without: Collection[str] = ()) -> Verdict | None:
        """Try the pod as if the pods with these uids were gone. Return None if the steps have run out."""
        if not self._is_up_to_date(name):
            return None
        verdict = self.at_a_glance(name)
        if verdict and (verdict.is_final or verdict.is_doubt or not verdict.refusal):
            return verdict
        node = self._cluster.nodes[name]
        if (tried := self._attempt(node, without)) is None:
            return None
        if tried.outcome.refusal:
            self._try_on_empty(node)
            verdict = self._by_outline(node)
            return verdict if verdict and verdict.is_final else Verdict(tried.outcome.refusal)
        if doubt := tried.doubt or self._cluster.why_unknown(node):
            return Verdict(doubt, is_doubt=True)
        return TAKES

    def outcome(self, name: str) -> PodOutcome | None:
        """Return None if the node is not known, or the steps have run out."""
        tried = (
            self._is_up_to_date(name) and self.outline_of(name) and self._attempt(self._cluster.nodes[name])
        )
        return tried.outcome if tried else None

    def has_tried(self, name: str) -> bool:
        """The node may have changed since."""
        return name in self._findings.on_nodes

    def known_outcome(self, name: str) -> PodOutcome | None:
        """Like `outcome`, but it makes no trial."""
        if not self.has_tried(name):
            return None
        end, self._end = self._end, -inf
        try:
            return self.outcome(name)
        finally:
            self._end = end

    def outline_of(self, name: str) -> tuple[Needs, Outline] | None:
        """The outline may be a moment out of date."""
        node = self._cluster.nodes.get(name)
        if node is None or node.outline is None or node.kind is None or self._cluster.why_unknown(node):
            return None
        if node.kind not in self._on_kinds and (self.pod.size > MOST_CONTAINERS or not self.has_steps):
            return None
        return self.needs(node.kind), node.outline

    def is_hard_on(self, name: str) -> bool:
        """Whether the pod has a hard rule there. A node without an agent has no policies to add one."""
        node = self._cluster.nodes.get(name)
        if node and node.kind and node.placement and (node.kind in self._on_kinds or self.has_steps):
            return self.needs(node.kind).is_hard
        return self.stake_anywhere.is_hard

    def contested_by(self, names: Sequence[str]) -> list[Offer]:
        """Return the pods whose node is awaited, if they and this one could be too many for one of these."""
        rivals = self._cluster.offers.rivals_of(self.pod, is_hard=self.is_hard) if self.competes else []
        for name in names if rivals else ():
            node, here = self._cluster.nodes.get(name), [x for x in rivals if name in x.nodes]
            if not (here and node and node.kind and node.outline):
                continue
            others = [needs for x in here if (needs := x.needs.get(node.kind))]
            is_plain = len(others) == len(here) and name not in self._cluster.offers.nodes
            if not (
                is_plain and (known := self.outline_of(name)) and known[0].is_sure_beside(others, known[1])
            ):
                return rivals
        return []

    def needs_by_kind(self) -> dict[Kind, Needs]:
        return {kind: x.needs for kind, x in self._on_kinds.items()}

    @cached_property
    def stake_anywhere(self) -> Stake:
        """What its annotations alone ask for."""
        return _plain_kind().empty.stake_of(self._containers[:MOST_CONTAINERS])

    @cached_property
    def _containers(self) -> list[Container]:
        return self.pod.containers()

    @cached_property
    def _past_the_limit(self) -> Verdict:
        """Such a pod is not tried. Its agent holds no room for it either."""
        settings = _plain_kind().empty.settings
        for container in self._containers:
            if refusal := demand_of(container, settings).rules.refusal:
                as_read = refusal_for(container_count(container.pod.info))
                refusal = refusal_for(self.pod.size) if refusal == as_read else refusal
                return Verdict(f"{container.name}: {refusal}", is_final=True)
        return TAKES

    def _spend(self, steps: int) -> None:
        self.steps += steps
        self._longest_work = max(self._longest_work, steps)

    def _meet(self, kind: Kind) -> KindFindings:
        found = self._findings.on_kinds.get(kind)
        if found is None or found.reader not in ("", self.pod.uid):
            needs = kind.empty.needs_of(self._containers)
            found = self._findings.on_kinds[kind] = KindFindings(
                self.pod.uid if needs.reads_names else "", needs
            )
            self._spend(STEPS_TO_READ_A_CONTAINER * self.pod.size + needs.rule_count)
        self._on_kinds[kind] = found
        return found

    def _is_up_to_date(self, name: str) -> bool:
        node = self._cluster.nodes.get(name)
        while node and node.is_outdated and self.has_steps:
            before = node.steps
            self._cluster.refresh(node)
            self._spend(node.steps - before)
        return not (node and node.is_outdated)

    def _attempt(self, node: NodeModel, without: Collection[str] = ()) -> Attempt | None:
        if node.kind is None or node.outline is None or not (node.kind in self._on_kinds or self.has_steps):
            return None
        # A pod that is on the node already, as for the descheduler, is taken off it first.
        is_particular = (
            self.needs(node.kind).reads_names or node.outline.reads_names or self.pod.uid in node.pods
        )
        unbound = self._cluster.offers.unbound_on(node.name, self.pod)
        key = (
            node.version,
            is_particular and self.pod.uid,
            tuple(x.uid for x in unbound),
            frozenset(without),
        )
        known, tried = self._findings.on_nodes.get(node.name, (None, None))
        if known != key:
            if not self.has_steps:
                return None
            tried, steps = self._try_on(node, unbound, without)
            self._spend(steps + _STEPS_AROUND_A_TRIAL)
            self._findings.on_nodes[node.name] = key, tried
        return tried

    def _try_on(
        self, node: NodeModel, unbound: Sequence[ClusterPod], without: Collection[str]
    ) -> tuple[Attempt, int]:
        """Return the attempt, and the steps that it took."""
        before = node.steps
        return node.try_pod(self.pod, unbound, without), node.steps - before

    def _try_on_empty(self, node: NodeModel) -> None:
        """A refusal there settles all the nodes of the kind."""
        kind = node.kind
        if kind and self.has_steps and not (found := self._on_kinds[kind]).on_empty:
            before = kind.empty.steps
            refusal = kind.empty.try_pod(self._containers).refusal
            found.on_empty = (None if refusal == TOO_COSTLY else refusal,)
            self._spend(kind.empty.steps - before)


@cache
def _plain_kind() -> Kind:
    return Kind(synthetic_machine("sockets=2,nodes=2,cores=2,threads=2"), Settings())
