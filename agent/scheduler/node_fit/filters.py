"""Kubernetes' own filters: why they would not let a pod onto a node."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from agent.kube.objects import NodeSelector, Taint
from agent.rules.model import TaintEffect
from agent.rules.wording import describe_test
from agent.scheduler.node_fit.nodes import NodeFacts, Volume, selects
from agent.scheduler.node_fit.pods import NodeRequirements, NodeUse
from agent.text import shortened
from agent.workload.quantity import format_bytes, format_cpu

_CORDON = "node.kubernetes.io/unschedulable"
_MIB = 1 << 20
_LONGEST_CAUSE = 300


class Obstacle(NamedTuple):
    cause: str
    amount_left: str = ""
    """If the node has too little of a resource: how much, in words."""

    @property
    def sentence(self) -> str:
        return f"{self.cause}, and the node has {self.amount_left} left" if self.amount_left else self.cause


def why_not(
    pod: NodeRequirements, node: NodeFacts, residents: Sequence[NodeUse] = (), volumes: Iterable[Volume] = ()
) -> str:
    """Return the first obstacle in words, or nothing."""
    found = first_obstacle(pod, node, residents, volumes)
    return found.sentence if found else ""


def first_obstacle(
    pod: NodeRequirements, node: NodeFacts, residents: Sequence[NodeUse] = (), volumes: Iterable[Volume] = ()
) -> Obstacle | None:
    """`residents` are the node's pods that have not finished."""
    obstacles = chain(map(Obstacle, _to_node(pod, node, volumes)), _to_room(pod.use, node, residents))
    found = next(obstacles, None)
    return found and found._replace(cause=shortened(found.cause, _LONGEST_CAUSE))


def _to_node(pod: NodeRequirements, node: NodeFacts, volumes: Iterable[Volume]) -> Iterator[str]:
    def tolerates(taint: Taint) -> bool:
        return any(x.tolerates(taint.key, taint.value, taint.effect) for x in pod.tolerations)

    if not node.is_ready:
        yield "the node is not ready"
    if node.is_cordoned and not tolerates(Taint(_CORDON, TaintEffect.NO_SCHEDULE)):
        yield "the node is cordoned"
    for key, value in pod.node_selector.items():
        if node.labels.get(key) != value:
            yield f"the pod's nodeSelector needs the label {key}={value}"
    if pod.node_affinity and not selects(pod.node_affinity, node):
        yield f"the pod's node affinity needs {_words(pod.node_affinity)}"
    for taint in node.taints:
        if taint.effect is not TaintEffect.PREFER_NO_SCHEDULE and not tolerates(taint):
            pair = f"{taint.key}={taint.value}" if taint.value else taint.key
            yield f"the pod does not tolerate the taint {pair}:{taint.effect}"
    for volume in volumes:
        if volume.nodes and not selects(volume.nodes, node):
            yield f"the volume {volume.name} needs {_words(volume.nodes)}"


def _to_room(pod: NodeUse, node: NodeFacts, residents: Sequence[NodeUse]) -> Iterator[Obstacle]:
    if len(residents) >= (most := node.allocatable.get("pods", 0)):
        yield Obstacle(f"the node has its limit of {most} pods")
    for name, wanted in pod.requests.items():
        free = node.allocatable.get(name, 0) - sum(x.requests.get(name, 0) for x in residents)
        if wanted > free:
            requested, left = _amount_words(name, wanted), _amount_words(name, max(free, 0))
            yield Obstacle(f"too little {name}: the pod requests {requested}", left)
    for other in residents:
        for port in pod.ports:
            if any(map(port.collides_with, other.ports)):
                yield Obstacle(f"the host port {port.number}/{port.protocol} is in use")
        if any(x.repels(other, node) for x in pod.anti_affinity):
            yield Obstacle("the pod has an anti-affinity to a pod on the node")
        if any(x.repels(pod, node) for x in other.anti_affinity):
            yield Obstacle("a pod on the node has an anti-affinity to the pod")


def _amount_words(name: str, amount: int) -> str:
    if name == "cpu":
        return format_cpu(amount)
    if "/" in name or amount < _MIB:
        return str(amount)
    # A node's memory is seldom a round number, so what is left of it is rounded down.
    return format_bytes(amount - amount % _MIB)


def _words(selector: NodeSelector) -> str:
    terms = ((*x.match_expressions, *x.match_fields) for x in selector.node_selector_terms)
    words = (" and ".join(describe_test(x.key, x.operator, x.values) for x in tests) for tests in terms)
    return ", or ".join(filter(None, words)) or "an empty term, which no node matches"
