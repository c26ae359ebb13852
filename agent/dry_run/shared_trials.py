"""Replicas share their trials, and so do nodes that hold the same.

A trial's outcome depends on what a pod asks for and on what the node holds. It depends on the names of
pods only if a rule, a policy or an extension reads them. In that case nothing is shared.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec import structs

from agent.config.model import Settings
from agent.demand.demand import demand_of
from agent.engine.forecast.names import rules_read_names, settings_read_names
from agent.engine.forecast.snapshot import PodSnapshot
from agent.extensions import load_extensions
from agent.scheduler.attempt import Attempt
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.findings import Findings
from agent.scheduler.inquiry import Inquiry
from agent.scheduler.node import NodeModel
from agent.scheduler.pods import ClusterPod


def tells_replicas_apart(settings: Settings, samples: Iterable[ClusterPod], labels: Collection[str]) -> bool:
    """Whether anything reads a pod's name, its ids, or the `labels` that differ between replicas."""
    if settings_read_names(settings, load_extensions(settings), labels):
        return True
    containers = (container for pod in samples for container in pod.containers())
    return rules_read_names((demand_of(x, settings).rules for x in containers), labels)


@dataclass
class _Findings:
    """What is known of one workload's pods. Each trial is kept with the steps that it took."""

    workload: Hashable
    by_version: Findings = field(default_factory=Findings)
    on_nodes: dict[Hashable, tuple[Attempt, int]] = field(default_factory=dict)
    """By what the node holds."""


class SharedTrials:
    def __init__(self, workloads: Mapping[str, Hashable], labels: Collection[str]) -> None:
        """`workloads` has each pod's, by uid. `labels` are those that differ between replicas."""
        self._workloads = workloads
        self._labels = labels
        self._contents: dict[str, Hashable] = {}
        self._findings = _Findings(None)

    def note_node(
        self, name: str, model: Hashable, pods: Iterable[PodSnapshot], budgets: Mapping[str, int]
    ) -> None:
        """Call this when a node has changed. Nodes with one `model` have the same machine and settings."""
        self._contents[name] = model, msgspec.msgpack.encode((budgets, [self._nameless(x) for x in pods]))

    def inquiry(self, cluster: ClusterModel, pod: ClusterPod) -> Inquiry:
        """Its refusals may name the pods of another node, so they are not fit to be shown."""
        # Replicas come in a row, so only the last workload's findings are kept.
        if self._findings.workload != self._workloads[pod.uid]:
            self._findings = _Findings(self._workloads[pod.uid])
        return _ReplicaInquiry(cluster, pod, self._findings, self._contents)

    def _nameless(self, pod: PodSnapshot) -> PodSnapshot:
        labels = {key: value for key, value in pod.labels.items() if key not in self._labels}
        return structs.replace(pod, name="", labels=labels)


class _ReplicaInquiry(Inquiry):
    """A remembered trial counts its steps again, so that a plan tries the nodes that the extender would."""

    def __init__(
        self, cluster: ClusterModel, pod: ClusterPod, findings: _Findings, contents: Mapping[str, Hashable]
    ) -> None:
        super().__init__(cluster, pod, findings.by_version)
        self._by_contents = findings.on_nodes
        self._contents = contents

    def _try_on(
        self, node: NodeModel, unbound: Sequence[ClusterPod], without: Collection[str]
    ) -> tuple[Attempt, int]:
        assert not (unbound or without), "a plan has no pods in flight, and evicts none"
        known, contents = self._by_contents, self._contents[node.name]
        if contents not in known:
            known[contents] = super()._try_on(node, unbound, without)
        return known[contents]
