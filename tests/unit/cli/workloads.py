"""Manifests for the commands that choose among nodes."""

from tests.support.fleet import WITHIN_NUMA, pod


def workload(name, cpu, rules=WITHIN_NUMA, replicas=1, kind="Deployment", **spec):
    given = pod(name, cpu, rules, **spec)
    if "priority" not in spec:
        del given["spec"]["priority"]
    metadata = {"labels": {"app": name}, "annotations": given["metadata"]["annotations"]}
    spec = {
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": metadata, "spec": given["spec"]},
    }
    spec |= {"replicas": replicas} if kind != "DaemonSet" else {}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def reasons(objections):
    return {name: x["reason"] for x in objections for name in x["nodes"]}
