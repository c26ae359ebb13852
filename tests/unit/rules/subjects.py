"""Containers as rules see them, and short ways to compile annotations."""

import json

from agent.rules.compile import compile_pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
ENFORCED = "requiredDuringSchedulingRequiredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Subject(dict):
    lookup = dict.get


CACHE = Subject(
    {
        "name": "cache",
        "namespace": "shop",
        "id": "c1",
        "qosclass": "Burstable",
        "labels/io.kubernetes.container.name": "cache",
        "tags/tier": "hot",
        "pod/name": "web-0",
        "pod/namespace": "shop",
        "pod/uid": "u1",
        "pod/id": "s1",
        "pod/qosclass": "Burstable",
        "pod/labels/app": "web",
        "pod/labels/empty": "",
        "pod/labels/app.kubernetes.io/name": "store",
    }
)


def rules_of(annotations, container="a", labels=None):
    texts = {
        key: value if isinstance(value, str) else json.dumps(value) for key, value in annotations.items()
    }
    return compile_pod(texts, labels).for_container(container)


def matches(rule, subject=CACHE):
    return all(condition.matches(subject) for condition in rule.conditions)
