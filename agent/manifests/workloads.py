"""Kubernetes' own objects that make pods: where their template is, and which pods they would make."""

import hashlib
from typing import NamedTuple

from agent.caches import MEGABYTE, cached
from agent.documents.node import DocumentError, Node
from agent.manifests.objects import KubeObject, Remark, located
from agent.manifests.shapes import our_keys
from agent.manifests.validation import check_name, check_workload
from agent.text import closest, quoted
from agent.workload.pod_info import controller_of

MOST_REPLICAS = 10_000
TEMPLATE_HASH = "pod-template-hash"
_TEMPLATE = ("spec", "template")
_TEMPLATE_PATHS = {
    "Pod": (),
    **dict.fromkeys(("Deployment", "ReplicaSet", "ReplicationController"), _TEMPLATE),
    **dict.fromkeys(("StatefulSet", "DaemonSet", "Job"), _TEMPLATE),
    "CronJob": ("spec", "jobTemplate", *_TEMPLATE),
}
_OTHER_KINDS = ("PriorityClass", "PodDisruptionBudget", "List")
_WITHOUT_PODS = ("CustomResourceDefinition", "ControllerRevision")
_HASH_LABELS = {"Deployment": TEMPLATE_HASH, "Rollout": "rollouts-pod-template-hash"}
_GROUPS = ("", "apps", "batch", "extensions", "policy", "scheduling.k8s.io")


class Replica(NamedTuple):
    name: str
    labels: dict[str, str]
    """Those that its controller adds."""


class Workload(NamedTuple):
    source: KubeObject
    template: Node
    """What holds the pod's metadata and spec: for a Pod, the object itself."""
    name: str
    owner: str
    replicas: list[Replica]
    custom: bool = False
    """It is in a kind that Kubernetes itself does not have."""
    partial: bool = False
    """Its pods may get more containers, or their resources, from elsewhere."""
    left_out: str = ""
    """Why a plan has none of its pods, if that needs saying."""
    error: DocumentError | None = None
    """Why only its annotations are read."""

    def unreadable(self, error: DocumentError) -> "Workload":
        return self._replace(replicas=[], partial=True, left_out=error.cause, error=error)


def is_built_in_workload(source: KubeObject) -> bool:
    return source.group in _GROUPS and source.kind in _TEMPLATE_PATHS


def may_hold_pods(source: KubeObject, skipped: list[Remark]) -> bool:
    """Check an object that is no built-in workload, and say whether to look for pod templates in it."""
    kind = source.node.at("kind")
    if source.kind in _OTHER_KINDS:
        check_name(source.node.at("metadata", "name"), required=source.kind != "List")
        return False
    if source.group in _GROUPS and (guess := _slip_for(source.kind)):
        raise kind.error(f"unknown kind {quoted(source.kind)}; did you mean {quoted(guess)}?")
    if source.kind == "LimitRange":
        skipped.append(source.remark(kind, "the defaults of a LimitRange are not applied"))
    # The API group of a custom kind has a dot, so this kind is probably misspelt.
    elif source.kind in _TEMPLATE_PATHS and "." not in source.group:
        skipped.append(source.remark(kind, f"the pods of {source.api_version} {source.kind} are not read"))
    else:
        return source.kind not in _WITHOUT_PODS
    return False


@cached(MEGABYTE)
def _slip_for(kind: str) -> str | None:
    return closest(kind, [*_TEMPLATE_PATHS, *_OTHER_KINDS], cutoff=0.85)


def read_workload(source: KubeObject, remarks: list[Remark]) -> Workload:
    template = source.node.at(*_TEMPLATE_PATHS[source.kind])
    check_workload(source.node, template)
    remarks += _misplaced_annotations(source, template)
    metadata = source.node.at("metadata")
    name = source.name or metadata.at("generateName").text_or("").rstrip("-")
    if not name:
        raise metadata.key_error(f"the {source.kind} needs metadata.name")
    if source.kind == "Pod":
        finished = source.node.at("status", "phase").text() in ("Succeeded", "Failed")
        return Workload(
            source, template, name, controller_of(metadata), [] if finished else [Replica(name, {})]
        )
    revision = revision_of(template)
    owner = {"Deployment": f"ReplicaSet/{name}-{revision}", "CronJob": f"Job/{name}"}.get(source.kind)
    replicas = [_replica(source.kind, name, ordinal, revision) for ordinal in _ordinals(source)]
    return Workload(source, template, name, owner or f"{source.kind}/{name}", replicas)


def labels_meant_as_annotations(source: KubeObject, labels: Node) -> list[Remark]:
    if not isinstance(labels.value, dict):
        return []
    return [
        source.remark(labels.at(key), f"{key} is a label here; it belongs under annotations")
        for key in our_keys(labels)
    ]


def _misplaced_annotations(source: KubeObject, template: Node) -> list[Remark]:
    remarks = labels_meant_as_annotations(source, template.at("metadata", "labels"))
    path = _TEMPLATE_PATHS[source.kind]
    for depth in range(0, len(path), 2):
        annotations = source.node.at(*path[:depth], "metadata", "annotations")
        advice = f"does not reach the pods from here; put it under {'.'.join(path)}.metadata.annotations"
        remarks += [
            source.remark(annotations.at(key), f"{key} {advice}")
            for key in our_keys(annotations)
            if key not in template.at("metadata", "annotations").entries()
        ]
    return remarks


def _count(node: Node, default: int) -> int:
    return default if node.is_null else node.integer(0, MOST_REPLICAS)


def _ordinals(source: KubeObject) -> range:
    spec = source.node.at("spec")
    if source.kind == "DaemonSet":
        return range(1)
    if source.kind not in ("Job", "CronJob"):
        start = 0 if (first := spec.at("ordinals", "start")).is_null else first.integer(0)
        return range(start, start + _count(spec.at("replicas"), 1))
    job = spec.at("jobTemplate", "spec") if source.kind == "CronJob" else spec
    suspended = any(not flag.is_null and flag.boolean() for flag in (spec.at("suspend"), job.at("suspend")))
    if suspended or has_ended(source.node.at("status")):
        return range(0)
    parallelism, completions = _count(job.at("parallelism"), 1), job.at("completions")
    return range(parallelism if completions.is_null else min(parallelism, completions.integer(0)))


def has_ended(status: Node) -> bool:
    """A Job that has failed gets no completionTime."""
    return not status.at("completionTime").is_null or any(
        (condition.at("type").text(), condition.at("status").text()) == ("Failed", "True")
        for condition in status.at("conditions").items()
    )


def _replica(kind: str, name: str, ordinal: int, revision: str) -> Replica:
    pod_name = f"{name}-{ordinal}"
    job_labels = {"job-name": name, "batch.kubernetes.io/job-name": name}
    labels = {
        "Deployment": {TEMPLATE_HASH: revision},
        "DaemonSet": {"controller-revision-hash": revision, "pod-template-generation": "1"},
        "StatefulSet": {
            "controller-revision-hash": f"{name}-{revision}",
            "statefulset.kubernetes.io/pod-name": pod_name,
            "apps.kubernetes.io/pod-index": str(ordinal),
        },
        "Job": job_labels,
        "CronJob": job_labels,
    }
    return Replica(pod_name, labels.get(kind, {}))


def revision_of(template: Node) -> str:
    """Stand in for the controller's hash of a template, from what stays the same however it is formatted."""
    labels = sorted((key, node.text()) for key, node in template.at("metadata", "labels").entries().items())
    images = [item.at("image").text() for item in template.at("spec", "containers").items()]
    return hashlib.sha256(repr((labels, images)).encode()).hexdigest()[:10]


def without_parents(workloads: list[Workload]) -> list[Workload]:
    """Leave out each controller whose children are listed too, as they are by `kubectl get all`."""
    parents = set()
    for workload in workloads:
        with located(workload.source.file):
            metadata = workload.source.node.at("metadata")
            parent = controller_of(metadata)
            parents.add((workload.source.namespace, parent))
            if parent.startswith("ReplicaSet/"):
                for kind, label in _HASH_LABELS.items():
                    name = parent.partition("/")[2].removesuffix("-" + metadata.at("labels", label).text())
                    parents.add((workload.source.namespace, f"{kind}/{name}"))
    return [
        item
        for item in workloads
        if (item.source.namespace, f"{item.source.kind}/{item.name}") not in parents
    ]
