"""Manifests for the lab's cluster."""

import json

from tests.lab import huge_pages
from tests.lab.images import BUSYBOX_IMAGE


def container(name: str, exclusive: int = 0) -> dict:
    resources = (
        {"limits": {"cpu": str(exclusive), "memory": "64Mi"}} if exclusive else {"requests": {"cpu": "100m"}}
    )
    return {"name": name, "image": BUSYBOX_IMAGE, "resources": resources}


def guaranteed_sharer(name: str) -> dict:
    return container(name) | {"resources": {"limits": {"cpu": "900m", "memory": "64Mi"}}}


def placement(**by_container: dict) -> dict:
    return {"nearfar/placement": json.dumps(by_container)}


def pod(app: str, *containers: dict, annotations: dict | None = None, **spec) -> dict:
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": app, "labels": {"app": app}, "annotations": annotations or {}},
        "spec": {
            "containers": containers,
            "dnsPolicy": "Default",
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 0,
            **spec,
        },
    }


def huge_page_pod(app: str, annotations: dict) -> dict:
    """Its container `db` maps and touches huge pages. Its container `logs` has none."""
    mounts = list(enumerate(huge_pages.MOUNTS.items()))
    db = container("db", exclusive=1) | {
        "command": ["sh", "-c", huge_pages.SCRIPT],
        "volumeMounts": [{"name": f"host-{n}", "mountPath": at, "readOnly": True} for n, (at, _) in mounts],
    }
    db["resources"]["limits"]["hugepages-2Mi"] = f"{huge_pages.USED_MIB}Mi"
    volumes = [{"name": f"host-{n}", "hostPath": {"path": source}} for n, (_, source) in mounts]
    return pod(app, db, container("logs", exclusive=1), annotations=annotations, volumes=volumes)


def deployment(template: dict) -> dict:
    metadata = template["metadata"]
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": metadata["name"]},
        "spec": {
            "selector": {"matchLabels": metadata["labels"]},
            "template": {"metadata": metadata, "spec": template["spec"]},
        },
    }


def priority_class(name: str, value: int) -> dict:
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
    }
