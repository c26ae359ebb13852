"""What the agent needs of its Node object: the labels, and the uid for an owner reference."""

from collections.abc import Callable, Mapping

import msgspec


class _Metadata(msgspec.Struct):
    name: str
    uid: str = ""
    labels: dict[str, str] = {}


class _Node(msgspec.Struct):
    metadata: _Metadata


class NodeStore:
    """Keeps the last labels when the Node is deleted, since its pods may still be running."""

    def __init__(self, changed: Callable[[Mapping[str, str]], None]) -> None:
        self._changed = changed
        self.labels: Mapping[str, str] | None = None
        self.uid = ""

    def put(self, item: msgspec.Raw) -> None:
        metadata = msgspec.json.decode(item, type=_Node).metadata
        self.uid = metadata.uid
        if metadata.labels != self.labels:
            self.labels = metadata.labels
            self._changed(metadata.labels)

    def drop(self, key: str) -> None:
        if key == self.uid:
            self.uid = ""

    def keys(self) -> set[str]:
        return {self.uid} - {""}

    def key_of(self, item: msgspec.Raw) -> str:
        return msgspec.json.decode(item, type=_Node).metadata.uid
