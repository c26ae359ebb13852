"""Manifests for the cluster's tests."""

from tests.lab.kubernetes import workloads

NAMESPACE = "default"
WITHIN_NUMA = {"within": "numa"}
STOCK_SCHEDULER = "default-scheduler"
OUR_SCHEDULER = "nearfar"
TENANT = "tenant"
"""A second namespace. The agents trust neither."""
HIGH = "high"
PRIORITY_CLASSES = {HIGH: 1000, "medium": 900, "low": 5, "lower": 2}
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
MISSING_IMAGE = "missing"
"""A container with this image never starts."""


def pod(name, cpus, rules=WITHIN_NUMA, *, node=None, **spec):
    """One container with exclusive CPUs, for the chart's scheduler. With `node`, no other node suits it."""
    spec |= {"nodeSelector": {HOSTNAME: node}} if node else {}
    return pod_of(name, [workloads.container("main", cpus)], rules and {"main": rules}, **spec)


def pod_of(name, containers, placement, *, namespace=NAMESPACE, among=None, **spec):
    """With `among`, only those nodes suit it."""
    spec = {"schedulerName": OUR_SCHEDULER, "terminationGracePeriodSeconds": 30, **spec}
    if among:
        term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": list(among)}]}
        spec["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    annotations = workloads.placement(**placement) if placement else None
    return _in_namespace(workloads.pod(name, *containers, annotations=annotations, **spec), namespace)


def deployment(template, replicas):
    item = workloads.deployment(template)
    item["spec"]["replicas"] = replicas
    return _in_namespace(item)


def replica_set(template):
    """It adopts a pod that has its labels and no owner."""
    return deployment(template, replicas=1) | {"kind": "ReplicaSet"}


def budget(app, **spec):
    spec["selector"] = {"matchLabels": {"app": app}}
    item = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec}
    return _in_namespace(item)


def _in_namespace(item, namespace=NAMESPACE):
    return item | {"metadata": item["metadata"] | {"namespace": namespace}}
