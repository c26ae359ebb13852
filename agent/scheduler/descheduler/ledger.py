"""Each owner's last eviction, kept in a Lease so that restarts and other extenders know of it.

An eviction is written before it is made, and only over the version that was read before it was planned. So
of two extenders that plan one at the same time, one fails. That needs no leader and no common clock.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from agent.kube.api import Api, ApiError

ANNOTATION = "nearfar.internal/evictions"
MOST_BYTES = 200 << 10
"""An object's annotations may take 256 KiB."""


class Entry(msgspec.Struct, frozen=True):
    at: float
    """In seconds since 1970."""
    pod: str
    """Its uid."""
    promised: str
    """The node that would take its replacement. Empty once the replacement is bound."""
    bound: int
    """How many of the owner's pods were bound, and how many stranded, just before."""
    stranded: int
    retries: int


class Overtaken(Exception):
    """Somebody else has written since the ledger was read."""


class Ledger:
    def __init__(self, api: Api, lease: str) -> None:
        self._api = api
        self._namespace, _, self._name = lease.partition("/")
        self._folder = f"/apis/coordination.k8s.io/v1/namespaces/{self._namespace}/leases"
        self._lease: dict[str, Any] | None = None
        self.entries: Mapping[str, Entry] = {}
        """By namespace/kind/name of the owner."""

    async def read(self) -> None:
        try:
            self._take(await self._api.request("GET", f"{self._folder}/{self._name}"))
        except ApiError as error:
            if error.status != 404:
                raise
            self._lease, self.entries = None, {}

    async def write(self, entries: Mapping[str, Entry]) -> None:
        text = msgspec.json.encode(entries)
        if len(text) > MOST_BYTES and not entries.keys() <= self.entries.keys():
            raise ApiError(
                f"the Lease {self._namespace}/{self._name} is full, with {len(self.entries)} owners"
            )
        lease = self._lease or {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
        metadata = {"namespace": self._namespace, "name": self._name} | lease.get("metadata", {})
        metadata["annotations"] = metadata.get("annotations", {}) | {ANNOTATION: text.decode()}
        method, path = ("PUT", f"{self._folder}/{self._name}") if self._lease else ("POST", self._folder)
        try:
            self._take(await self._api.request(method, path, lease | {"metadata": metadata}))
        except ApiError as error:
            if error.status == 409:
                raise Overtaken from None
            raise

    def _take(self, body: bytes) -> None:
        try:
            lease = msgspec.json.decode(body, type=dict[str, Any])
            text = lease["metadata"].get("annotations", {}).get(ANNOTATION, "{}")
            self._lease, self.entries = lease, msgspec.json.decode(text, type=dict[str, Entry])
        except msgspec.DecodeError as error:
            place = f"the annotation {ANNOTATION} of the Lease {self._namespace}/{self._name}"
            raise ApiError(f"{place} cannot be read, so remove it: {error}") from None
