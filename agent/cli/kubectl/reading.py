"""Fills the extender's model of the cluster from kubectl's lists."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec
from msgspec import structs

from agent.cli.errors import UnusableInput, warn
from agent.cli.kubectl.client import PLACEMENTS, Forbidden, Kubectl, decoded
from agent.documents.node import DocumentError
from agent.dry_run.published import PublishedNode
from agent.dry_run.scheduler import Scheduler
from agent.kube.node_placement import NodePlacement, Undecodable, Unreadable
from agent.kube.objects import NOT_ENDED, AnyObject, LightPod, Name, PodStatus
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.node_fit.nodes import NodeFacts, read_node
from agent.scheduler.node_fit.pods import NodeUse, read_node_use
from agent.scheduler.pods import read_pod
from agent.text import did_you_mean, quoted, shortened

NO_OBJECT = "the node has no NodePlacement"
NO_OBJECT_CAUSES = (
    "it has no agent, kubernetes.nodePlacement is off, or the agent is released or only observes"
)
_CHART_LABEL = "app.kubernetes.io/name=nearfar"


class ClusterReading:
    """The cluster at one moment."""

    def __init__(self, kubectl: Kubectl, placements: Iterable[bytes | msgspec.Raw], began: float) -> None:
        """`began` is a time before the objects were read."""
        self._kubectl = kubectl
        self._began = self._now = began
        self.model = ClusterModel(lambda: self._now)
        self.placements = {x.metadata.name: x for x in map(_placement, placements)}
        for name, placement in self.placements.items():
            self.model.set_placement(name, placement)

    @classmethod
    def of_all(cls, kubectl: Kubectl) -> "ClusterReading":
        began = time.time()
        return cls(kubectl, kubectl.items(PLACEMENTS), began)

    @classmethod
    def of_node(cls, kubectl: Kubectl, name: str) -> "ClusterReading":
        began = time.time()
        if (item := kubectl.get(PLACEMENTS, name)) is None:
            raise UnusableInput(_why_no_object(kubectl, name))
        reading = cls(kubectl, [item], began)
        try:
            reading.add_pods(reading.list_pods(f",spec.nodeName={name}"))
        except Forbidden as error:
            reading._trust_agents(error)
        return reading

    def list_pods(self, fields: str = "", *options: str) -> list[msgspec.Raw]:
        return self._kubectl.items(
            "pods", "--all-namespaces", f"--field-selector={NOT_ENDED}{fields}", *options
        )

    def add_pods(self, items: Iterable[msgspec.Raw]) -> dict[str, list[msgspec.Raw]]:
        """Return those that are bound, by node."""
        bound = defaultdict(list)
        for item in items:
            given = decoded(item, LightPod, "pod")
            pod = read_pod(given)
            placement = self.placements.get(pod.node)
            # The model times how long a pod is missing from its NodePlacement. Count from the pod's start.
            is_missing = pod.is_running and placement and pod.uid not in placement.pods
            self._now = _running_since(given.status, self._began) if is_missing else self._began
            self.model.set_pod(pod)
            bound[pod.node].append(item)
        self._now = self._began
        return bound

    def add_agents(self, names: Sequence[str]) -> None:
        """Read no more pods than it takes to know whether these nodes' agents are ready."""
        wanted = {x.agent.pod for name in names if (x := self.placements.get(name))} - {""}
        try:
            if wanted:
                self.add_pods(self.list_pods("", f"--selector={_CHART_LABEL}"))
            if wanted and wanted.isdisjoint(self.model.pods):
                self.add_pods(self.list_pods())
        except Forbidden as error:
            self._trust_agents(error)

    def why_away(self, name: str) -> str:
        """Say why the node's object cannot be believed; empty if it can."""
        if name not in self.placements:
            return NO_OBJECT
        # Damage shows only when the state is unpacked.
        self.model.refresh_fully(node := self.model.nodes[name])
        return self.model.why_unknown(node)

    def is_readable(self, name: str) -> bool:
        return name in self.placements and not (self.why_away(name) and self.model.nodes[name].fault)

    def published(self, name: str) -> PublishedNode:
        try:
            return PublishedNode(self.placements[name])
        except Unreadable as error:
            raise UnusableInput(f"the NodePlacement of {name} {error}") from error

    def _trust_agents(self, error: Forbidden) -> None:
        warn(f"cannot tell whether an agent's pod is ready: {error.message}")
        for name, placement in self.placements.items():
            self.model.set_placement(
                name, structs.replace(placement, agent=structs.replace(placement.agent, pod=""))
            )


def read_nodes(kubectl: Kubectl, selector: str | None = None) -> list[NodeFacts]:
    """They are sorted so that node-2 comes before node-10."""
    try:
        nodes = list(
            map(read_node, kubectl.items("nodes", *([f"--selector={selector}"] if selector else [])))
        )
    except DocumentError as error:
        raise UnusableInput(f"cannot read kubectl's node: {error.cause}") from error
    if not nodes:
        raise UnusableInput(
            f"no node has the labels {quoted(selector)}" if selector else "the cluster has no nodes"
        )
    return sorted(nodes, key=lambda node: re.sub(r"\d+", lambda digits: digits[0].zfill(12), node.name))


def read_scheduler(kubectl: Kubectl, selector: str | None = None, without: str = "") -> Scheduler:
    """The pod with the uid `without` is left out, since a nominated pod would be in its own way."""
    reading = ClusterReading.of_all(kubectl)
    nodes = read_nodes(kubectl, selector)
    bound = reading.add_pods(reading.list_pods())
    reading.model.remove_pod(without)
    return Scheduler(reading.model, nodes, {x.name: _node_uses(bound.get(x.name, ())) for x in nodes})


def _node_uses(items: Iterable[msgspec.Raw]) -> list[NodeUse]:
    found = []
    for item in items:
        try:
            found.append(read_node_use(item))
        except DocumentError as error:
            name = decoded(item, AnyObject, "pod").metadata.name
            warn(f"the requests of the pod {name} are not counted: {error.cause}")
    return found


def _placement(item: bytes | msgspec.Raw) -> NodePlacement:
    """One that cannot be read must not hide the other nodes."""
    try:
        return msgspec.json.decode(item, type=NodePlacement)
    except msgspec.DecodeError as error:
        name = decoded(item, AnyObject, "NodePlacement").metadata.name
        return Undecodable(Name(name), cause=shortened(str(error), 200))


def _running_since(status: PodStatus, default: float) -> float:
    starts = (x.state.running.started_at for x in status.all_containers if x.state.running)
    return min((start.timestamp() for start in starts if start), default=default)


def _why_no_object(kubectl: Kubectl, name: str) -> str:
    with suppress(Forbidden):
        if kubectl.get("nodes", name) is None:
            return f"no node {quoted(name)}{did_you_mean(name, (x.name for x in read_nodes(kubectl)))}"
    return f"the node {name} has no NodePlacement: {NO_OBJECT_CAUSES}"
