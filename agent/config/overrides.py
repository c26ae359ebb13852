"""Settings that hold only on the nodes with certain labels."""

import copy
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from agent.documents.node import Node
from agent.rules.selectors import read_label_map

# Either of these replaces the other.
_RESERVATIONS = ("cpus", "count")


class Override(NamedTuple):
    selector: dict[str, str]
    settings: Node

    def applies_to(self, labels: Mapping[str, str]) -> bool:
        return self.selector.items() <= labels.items()


def split_overrides(document: Node) -> tuple[Node, list[Override]]:
    """Return the settings for every node, and the overrides."""
    overrides = []
    for item in document.at("overrides").items():
        if item.at("nodeSelector").is_null:
            raise item.error('an item of overrides lacks the field "nodeSelector"')
        if nested := item.entries().get("overrides"):
            raise nested.key_error("an override cannot hold overrides")
        overrides.append(Override(read_label_map(item.at("nodeSelector")), _without(item, "nodeSelector")))
    return _without(document, "overrides"), overrides


def apply_overrides(base: Node, overrides: Iterable[Override], labels: Mapping[str, str]) -> Node:
    for override in overrides:
        if override.applies_to(labels):
            base = _merge(base, override.settings)
    return base


def _merge(base: Node, over: Node) -> Node:
    """Mappings merge key by key; anything else, null included, replaces."""
    if not (isinstance(base.value, dict) and isinstance(over.value, dict)):
        return over
    if over.key == "reserved" and any(key in over.value for key in _RESERVATIONS):
        base = _without(base, *_RESERVATIONS)
    merged = copy.copy(over)
    merged.value = base.entries() | {key: _merge(base.at(key), child) for key, child in over.value.items()}
    return merged


def _without(node: Node, *keys: str) -> Node:
    rest = copy.copy(node)
    rest.value = {key: child for key, child in node.entries().items() if key not in keys}
    return rest
