"""Finds pod specs, annotations and resources in an object of any kind, by their shape."""

from collections.abc import Iterator
from typing import NamedTuple

from agent.documents.node import Node
from agent.rules.annotation_keys import is_ours, might_be_ours, near_miss

Path = tuple[Node, ...]
"""The mappings that lead from an object down to one of its parts, with both ends."""

_IMAGE_FIELDS = frozenset({"image", "imageName"})


class Parts(NamedTuple):
    pod_specs: list[Path]
    annotations: list[Node]
    """The maps of annotations that hold one of ours."""
    signs: list[Node]
    """Images and CPU requests outside the pod specs, which show that the object makes pods."""


def parts_of(root: Node) -> Parts:
    parts = Parts([], [], [])
    for path in _mappings((root,)):
        node = path[-1]
        if _is_pod_spec(path):
            parts.pod_specs.append(path)
        elif node.key.lower().endswith("annotations") and is_meant_for_us(node):
            parts.annotations.append(node)
        elif not _IMAGE_FIELDS.isdisjoint(node.entries()) or _names_cpu(node):
            parts.signs.append(node)
    return parts


def our_keys(annotations: Node) -> list[str]:
    return [key for key in annotations.entries() if is_ours(key)]


def is_meant_for_us(annotations: Node) -> bool:
    keys = annotations.value if isinstance(annotations.value, dict) else ()
    return any(is_ours(key) or (might_be_ours(key) and near_miss(key)) for key in keys)


def peek(node: Node, *keys: str) -> Node:
    """Like Node.at, but null where a value on the way is no mapping: an unknown kind may hold anything."""
    for key in keys:
        node = node.at(key) if isinstance(node.value, dict) else Node("", node.line)
    return node


def dotted(path: Path) -> str:
    return ".".join(node.key + "[]" * node.listed for node in path[1:])


def _mappings(path: Path) -> Iterator[Path]:
    yield path
    for key, child in path[-1].entries().items():
        if isinstance(child.value, str) or (key == "status" and len(path) == 1):
            continue
        if key in ("containers", "initContainers") and _is_pod_spec(path):
            continue
        items = child.value if isinstance(child.value, list) else [child]
        for item in items:
            if isinstance(item.value, dict):
                yield from _mappings((*path, item))


def _is_pod_spec(path: Path) -> bool:
    containers = path[-1].entries().get("containers")
    return (
        containers is not None
        and len(path) > 1
        and isinstance(containers.value, list)
        and any(
            isinstance(each.value, dict) and {"name", "image"} & {*each.value} for each in containers.value
        )
    )


def _names_cpu(node: Node) -> bool:
    sides = ("requests", "limits")
    return "resources" in node.key.lower() and any(not peek(node, side, "cpu").is_null for side in sides)
