"""Catches what the API server would reject, and what would otherwise change a plan in silence."""

import re
from collections.abc import Collection

from agent.caches import MEGABYTE, cached
from agent.documents.node import Node
from agent.text import closest, quoted

_OBJECT = ("apiVersion", "kind", "metadata", "spec")
_WORKLOAD_SPEC = ("replicas", "template", "parallelism", "completions", "jobTemplate")
_METADATA = ("name", "namespace", "labels", "annotations")
_POD_SPEC = ("containers", "initContainers", "priority", "priorityClassName", "preemptionPolicy", "resources")
_CONTAINER = ("name", "resources", "restartPolicy")
_MISPLACED = {
    **dict.fromkeys(("annotations", "labels"), "metadata"),
    **dict.fromkeys(("requests", "limits", "cpu", "memory"), "a container's resources"),
}
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")


@cached(MEGABYTE)
def _slip_for(key: str, fields: Collection[str]) -> str | None:
    return None if key in fields else closest(key, fields, cutoff=0.86)


def _check_fields(node: Node, fields: tuple[str, ...]) -> None:
    """Kubernetes keeps gaining fields, so only near misses of those that we read are errors."""
    for key, child in node.entries().items():
        if guess := _slip_for(key, fields):
            raise child.key_error(f"unknown field {quoted(key)}; did you mean {quoted(guess)}?")
        if key in _MISPLACED and key not in fields:
            raise child.key_error(f"{quoted(key)} belongs under {_MISPLACED[key]}; check the indentation")


def check_name(node: Node, *, required: bool = False) -> None:
    if (required or node.text_or("")) and not _NAME.fullmatch(node.text()):
        raise node.must_be('lower-case letters, digits, "-" and "."')


def check_workload(root: Node, template: Node) -> None:
    job = root.at("spec", "jobTemplate")
    for node in (root, job):
        _check_fields(node, _OBJECT)
        _check_fields(node.at("metadata"), _METADATA)
    check_name(root.at("metadata", "name"))
    check_name(root.at("metadata", "namespace"))
    if template is not root:
        for node in (root, job):
            _check_fields(node.at("spec"), _WORKLOAD_SPEC)
    check_template(template)


def check_template(template: Node) -> None:
    _check_fields(template, _OBJECT)
    _check_fields(template.at("metadata"), _METADATA)
    spec = template.at("spec")
    _check_fields(spec, _POD_SPEC)
    for container in spec.at("initContainers").items() + spec.at("containers").items():
        _check_fields(container, _CONTAINER)
        check_name(container.at("name"))
