"""The fingerprint of a node's pods, by which the scheduler plugin tells that an object is up to date."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from xxhash import xxh64_hexdigest, xxh64_intdigest

_VERSION = "pfp0v001"


def fingerprint_of(pods: Iterable[tuple[str, str]]) -> str:
    """Each pod is a namespace and a name."""
    hashes = (xxh64_intdigest(name.encode(), xxh64_intdigest(namespace.encode())) for namespace, name in pods)
    return _VERSION + xxh64_hexdigest(b"".join(x.to_bytes(8, "little") for x in sorted(hashes)))


class BoundPod(NamedTuple):
    namespace: str
    name: str
    runtime_uid: str
    phase: str


class CountedPods:
    """The plugin counts each pod of a node that is not Pending, so finished ones too."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self.by_uid: dict[str, BoundPod] = {}

    def set(self, uid: str, pod: BoundPod | None) -> None:
        before = self.by_uid.pop(uid, None)
        if pod and pod.phase != "Pending":
            self.by_uid[uid] = pod
        if self.by_uid.get(uid) != before:
            self._changed()

    def running(self) -> list[str]:
        """Return the uids by which the runtime knows them."""
        return [x.runtime_uid for x in self.by_uid.values() if x.phase == "Running"]

    def fingerprint(self) -> str:
        return fingerprint_of((x.namespace, x.name) for x in self.by_uid.values())
