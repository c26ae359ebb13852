"""What each node would do with one pod: from the node's outline where that is enough, or else by a trial."""

from collections.abc import Collection, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from agent.config.model import Settings
from agent.engine.forecast.needs import Needs
from agent.engine.forecast.outline import Outline
from agent.engine.forecast.trial import PodOutcome
from agent.engine.node_copy import NodeCopy
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.kinds import Kind
from agent.scheduler.node import NodeModel
from agent.scheduler.offers import Offer
from agent.scheduler.pods import ClusterPod
from topology.synthetic import synthetic_machine

_STEPS_AROUND_A_TRIAL = 60


class Verdict(NamedTuple):
    refusal: str | None = None
    is_final: bool = False
    """No eviction would help."""


TAKES = Verdict()


class Inquiry:
    def __init__(self, cluster: ClusterModel, pod: ClusterPod) -> None:
        """Raises DocumentError if the pod's spec cannot be read."""
        self.pod = pod
        self.steps = 0
        self._cluster = cluster
        self._containers = pod.containers()
        self._needs: dict[Kind, Needs] = {}
        self._on_empty: dict[Kind, str | None] = {}
        self._outcomes: dict[str, tuple[object, PodOutcome]] = {}
        self.rivals: list[Offer] = []
        self.is_hard = self.has_preferences = False
        self.competes = False
        """The pod can take room that another pod needs."""

    def needs(self, kind: Kind) -> Needs:
        return self._needs.get(kind) or self._needs.setdefault(kind, kind.empty.needs_of(self._containers))

    def meet(self, names: Collection[str]) -> None:
        """Call this before a round of questions about these nodes."""
        nodes = filter(None, map(self._cluster.nodes.get, names))
        needs = [self.needs(kind) for kind in {node.kind for node in nodes} if kind]
        self.is_hard = any(x.is_hard for x in needs)
        self.competes = any(x.competes for x in needs)
        self.has_preferences = any(x.has_preferences for x in needs)
        self.rivals = self._cluster.offers.rivals_of(self.pod, is_hard=self.is_hard) if self.competes else []

    def at_a_glance(self, name: str) -> Verdict | None:
        """Return None if only a trial can tell."""
        node = self._cluster.nodes.get(name)
        if unknown := self._cluster.why_unknown(node):
            return Verdict(unknown, is_final=True) if self.is_hard_on(name) else TAKES
        assert node
        kind, outline = node.kind, node.outline
        if kind is None or outline is None:
            return None
        needs = self._needs.get(kind) or self.needs(kind)
        if needs.competes and node.is_outdated:
            return None
        if needs.is_sure(outline):
            is_contested = needs.competes and (
                node.expects_hard_rules
                or (needs.is_hard and node.arriving)
                or any(name in x.nodes for x in self.rivals)
            )
            return None if is_contested else TAKES
        if (refusal := self._refusal_on_empty(kind)) and not needs.may_gain_from_neighbours(outline):
            return Verdict(refusal, is_final=True)
        # A pod that is nominated for the node is in the outline itself.
        refusal = None if self.pod.uid in node.pods else needs.lacks_room(outline)
        return Verdict(refusal) if refusal else None

    def by_trial(self, name: str, without: Collection[str] = ()) -> Verdict:
        """Try the pod, unless the node's outline settles the matter once it is up to date."""
        self._refreshed(name)
        verdict = self.at_a_glance(name)
        if verdict and (verdict.is_final or not verdict.refusal):
            return verdict
        outcome = self.outcome(name, without)
        assert outcome
        return Verdict(outcome.refusal)

    def outcome(self, name: str, without: Collection[str] = ()) -> PodOutcome | None:
        """Try the pod as if the pods with these uids were gone. None if the node is not known."""
        node = self._refreshed(name)
        if node is None or self._cluster.why_unknown(node):
            return None
        offers = [x for x in self.rivals if name in x.nodes]
        for offer in offers:
            offer.counted_on.add(name)
        ahead = [x.pod for x in offers]
        key = (node, node.version, [x.uid for x in ahead], set(without))
        known, outcome = self._outcomes.get(name, (None, None))
        if outcome is None or known != key:
            outcome, steps = self._try_on(node, ahead, without)
            self.steps += steps + _STEPS_AROUND_A_TRIAL
            self._outcomes[name] = key, outcome
        return outcome

    def _try_on(
        self, node: NodeModel, ahead: Sequence[ClusterPod], without: Collection[str]
    ) -> tuple[PodOutcome, int]:
        """Return the outcome of a trial, and the steps that it took."""
        before = node.steps
        return node.try_pod(self.pod, ahead, without), node.steps - before

    def forget_trials(self) -> None:
        self._outcomes.clear()

    def outline_of(self, name: str) -> tuple[Needs, Outline] | None:
        """The outline may be a moment out of date."""
        node = self._cluster.nodes.get(name)
        if node is None or node.kind is None or node.outline is None or self._cluster.why_unknown(node):
            return None
        return self.needs(node.kind), node.outline

    def _refreshed(self, name: str) -> NodeModel | None:
        if (node := self._cluster.nodes.get(name)) and node.is_outdated:
            steps = node.steps
            self._cluster.refresh(node)
            self.steps += node.steps - steps
        return node

    def is_hard_on(self, name: str) -> bool:
        """Whether the pod has a hard rule there. A node without an agent has no policies to add one."""
        node = self._cluster.nodes.get(name)
        return (
            self.needs(node.kind).is_hard if node and node.kind and node.placement else self._is_hard_anywhere
        )

    @cached_property
    def _is_hard_anywhere(self) -> bool:
        return _plain_node().stake_of(self._containers).is_hard

    def _refusal_on_empty(self, kind: Kind) -> str | None:
        if kind not in self._on_empty:
            self._on_empty[kind], steps = self._try_on_empty(kind)
            self.steps += steps
        return self._on_empty[kind]

    def _try_on_empty(self, kind: Kind) -> tuple[str | None, int]:
        before = kind.empty.steps
        return kind.empty.try_pod(self._containers).refusal, kind.empty.steps - before


@cache
def _plain_node() -> NodeCopy:
    return NodeCopy(synthetic_machine("sockets=2,nodes=2,cores=2,threads=2"), Settings())
