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

    def __init__(
        self, labels_changed: Callable[[Mapping[str, str]], None], uid_changed: Callable[[], None]
    ) -> None:
        self._labels_changed = labels_changed
        self._uid_changed = uid_changed
        self._labels: Mapping[str, str] | None = None
        self.uid = ""

    @property
    def deleted(self) -> bool:
        return self._labels is not None and not self.uid

    def put(self, item: msgspec.Raw) -> None:
        metadata = msgspec.json.decode(item, type=_Node).metadata
        if metadata.uid != self.uid:
            self.uid = metadata.uid
            self._uid_changed()
        if metadata.labels != self._labels:
            self._labels = metadata.labels
            self._labels_changed(metadata.labels)

    def drop(self, key: str) -> None:
        if key == self.uid:
            self.uid = ""
            self._uid_changed()

    def keys(self) -> set[str]:
        return {self.uid} - {""}

    def key_of(self, item: msgspec.Raw) -> str:
        return msgspec.json.decode(item, type=_Node).metadata.uid
