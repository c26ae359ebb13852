"""What the agent needs of its Node object: the labels, and the uid for an owner reference."""

from collections.abc import Callable, Mapping

import msgspec

from agent.kube.objects import WithMetadata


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

    def put(self, key: str, item: msgspec.Raw) -> None:
        metadata = msgspec.json.decode(item, type=WithMetadata).metadata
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
