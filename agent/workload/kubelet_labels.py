"""The labels that the kubelet adds to what it asks the runtime to make."""

from collections.abc import Iterator, Mapping

CONTAINER_NAME = "io.kubernetes.container.name"
_FIELDS = {
    "io.kubernetes.pod.name": "_pod",
    "io.kubernetes.pod.namespace": "_namespace",
    "io.kubernetes.pod.uid": "_uid",
    CONTAINER_NAME: "_container",
}
KEYS = frozenset(_FIELDS)


class KubeletLabels(Mapping[str, str]):
    """Some labels, and the kubelet's on top. Replicas share the first, where a dictionary would be a copy."""

    __slots__ = ("_container", "_namespace", "_pod", "_uid", "own")

    def __init__(
        self, own: Mapping[str, str], namespace: str, pod: str, uid: str, container: str | None = None
    ) -> None:
        self.own, self._namespace, self._pod, self._uid, self._container = own, namespace, pod, uid, container

    def __getitem__(self, key: str) -> str:
        value: str | None = getattr(self, _FIELDS[key]) if key in _FIELDS else None
        return self.own[key] if value is None else value

    def __iter__(self) -> Iterator[str]:
        added = (key for key, name in _FIELDS.items() if getattr(self, name) is not None)
        return iter({**self.own, **dict.fromkeys(added)})

    def __len__(self) -> int:
        return sum(1 for _ in self)


def own_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """The result must not be changed."""
    own = labels.own if type(labels) is KubeletLabels else labels
    if type(own) is dict and KEYS.isdisjoint(own):
        return own
    return {key: value for key, value in own.items() if key not in KEYS}
