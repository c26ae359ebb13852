"""Pods that are still to be scheduled, as the API server would hold them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from agent.documents.node import DocumentError, Node
from agent.kube.objects import LightPod
from agent.manifests.objects import located
from agent.manifests.templates import Template
from agent.manifests.to_run import uid_of
from agent.manifests.workloads import Replica
from agent.scheduler.node_fit.filters import why_not
from agent.scheduler.node_fit.nodes import NodeFacts
from agent.scheduler.node_fit.pods import NodeRequirements, NodeUse, read_requirements
from agent.scheduler.pods import ClusterPod, read_pod

_NOTHING = NodeUse("", {}, {}, (), ())
_TYPED_FIELDS = ("containerPort", "hostPort", "hostNetwork", "tolerationSeconds")
"""The keys whose values the filters read as numbers or booleans."""
_CORDON_TOLERATION = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}


class NewPod(NamedTuple):
    pod: ClusterPod
    requirements: NodeRequirements
    only: str = ""
    """The one node that it can go to, if its spec or its DaemonSet says so."""

    @property
    def unchecked(self) -> tuple[str, ...]:
        """What the real scheduler would check as well. Each completes "the pod has ..."."""
        return (*self.requirements.unjudged, *(["a persistent volume"] if self.requirements.claims else []))


def new_pod(item: bytes) -> NewPod:
    """Read a Pod object. Raises DocumentError."""
    try:
        pod = read_pod(msgspec.json.decode(item, type=LightPod))
    except msgspec.DecodeError as error:
        raise DocumentError(0, str(error)) from None
    pod.containers()
    return NewPod(pod, read_requirements(item))


def is_daemon_set(template: Template) -> bool:
    return template.workload.source.kind == "DaemonSet" and not template.workload.custom


def pods_of(
    template: Template, replicas: Sequence[Replica], nodes: Sequence[NodeFacts]
) -> Iterator[tuple[Replica, NewPod]]:
    """A DaemonSet gets a pod for each node that its selectors and tolerations allow. Raises ManifestError."""
    if not replicas:
        return
    if is_daemon_set(template):
        requirements = pod_of(template, replicas[0]).requirements._replace(use=_NOTHING)
        for node in nodes:
            if not why_not(requirements, node):
                replica = replicas[0]._replace(name=f"{template.workload.name}-{node.name}")
                yield replica, pod_of(template, replica)._replace(only=node.name)
        return
    # The output of `kubectl get pods` names the nodes of another cluster.
    named = template.workload.template.at("spec", "nodeName").value
    only = next((node.name for node in nodes if node.name == named), "")
    first = pod_of(template, replicas[0])._replace(only=only)
    yield replicas[0], first
    for replica in replicas[1:]:
        if replica.labels == replicas[0].labels:
            uid = uid_of(first.pod.namespace, replica.name)
            yield replica, first._replace(pod=replace(first.pod, name=replica.name, uid=uid))
        else:
            yield replica, pod_of(template, replica)._replace(only=only)


def pod_of(template: Template, replica: Replica) -> NewPod:
    """Raises ManifestError."""
    source, info = template.workload.source, template.info
    given = template.workload.template.at("spec")
    spec: dict[str, Any] = _plain(given)
    for key in ("nodeName", "priority"):
        spec.pop(key, None)
    spec |= {} if info.priority is None else {"priority": info.priority}
    spec |= {} if info.preempts else {"preemptionPolicy": "Never"}
    if is_daemon_set(template) and isinstance(tolerations := spec.get("tolerations", []), list):
        spec["tolerations"] = [*tolerations, _CORDON_TOLERATION]
    kind, _, owner = template.workload.owner.partition("/")
    metadata = {
        "namespace": source.namespace,
        "name": replica.name,
        "uid": uid_of(source.namespace, replica.name),
        "labels": template.labels | replica.labels,
        "annotations": template.annotations,
        "ownerReferences": [{"kind": kind, "name": owner}] if kind else [],
    }
    with located(source.file):
        try:
            return new_pod(msgspec.json.encode({"metadata": metadata, "spec": spec}))
        except DocumentError as error:
            raise given.key_error(error.cause) from None


def _plain(node: Node) -> Any:
    """Scalars stay text where the API has text, so that an unquoted `1.10` is still that label value."""
    if isinstance(node.value, dict):
        return {key: _plain(child) for key, child in node.value.items() if not child.is_null}
    if isinstance(node.value, list):
        return [_plain(child) for child in node.value]
    if node.key in _TYPED_FIELDS:
        return node.boolean() if node.is_boolean else node.number() if node.is_number else node.value
    # Only YAML knows numbers such as 1_000.
    return str(node.number()) if node.is_number and "_" in node.value else node.value
