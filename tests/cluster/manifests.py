"""Manifests for the cluster's tests."""

from tests.lab.kubernetes import workloads

NAMESPACE = "default"
WITHIN_NUMA = {"within": "numa"}
STOCK_SCHEDULER = "default-scheduler"
HIGH = "high"
"""The name of a PriorityClass."""


def pod(name, cpus, rules=WITHIN_NUMA, *, node=None, **spec):
    """One container with exclusive CPUs, for the chart's scheduler. With `node`, no other node suits it."""
    spec = {"schedulerName": "nearfar", "terminationGracePeriodSeconds": 30, **spec}
    spec |= {"nodeSelector": {"kubernetes.io/hostname": node}} if node else {}
    annotations = workloads.placement(main=rules) if rules else None
    return _in_namespace(
        workloads.pod(name, workloads.container("main", cpus), annotations=annotations, **spec)
    )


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


def _in_namespace(item):
    return item | {"metadata": item["metadata"] | {"namespace": NAMESPACE}}
