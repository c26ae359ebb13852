"""Keeps an object that is named after this node equal to what it should hold."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from agent.kube.api import Api, ApiError
from agent.kube.retry import RetryState

MANAGER_LABEL = "app.kubernetes.io/managed-by"

SETTLE_SECONDS = 1.0
REST_SECONDS = 4.0
RECHECK_SECONDS = 300.0

Object = dict[str, Any]


class Kind(NamedTuple):
    group_version: str
    name: str
    plural: str
    setting: str
    """The key under `kubernetes` that switches it off."""
    wait_scale: float = 1.0
    """Multiplies the waits before and after a write."""

    @property
    def folder(self) -> str:
        return f"/apis/{self.group_version}/{self.plural}"


class Publisher:
    """Writes only a change, and leaves alone an object that another exporter made."""

    def __init__(
        self,
        api: Api,
        kind: Kind,
        node: str,
        node_uid: Callable[[], str],
        wanted: Callable[[], Awaitable[Object | None]],
    ) -> None:
        self._kind = kind
        self._api = api
        self._node = node
        self._path = f"{kind.folder}/{quote(node, safe='')}"
        self._node_uid = node_uid
        self._wanted = wanted
        self._body: Object | None = None
        self._stored: Object | None = None
        self._stored_is_known = False
        self._changed = asyncio.Event()
        self._writing = asyncio.Lock()
        self.retry = RetryState(f"publish the {kind.name} object")

    def changed(self) -> None:
        self._changed.set()

    async def run(self) -> None:
        # Until the first placement is known, the previous agent's object is left as it is.
        await self._changed.wait()
        clock = asyncio.get_running_loop().time
        recheck_at = clock() + RECHECK_SECONDS
        while True:
            await asyncio.sleep(SETTLE_SECONDS * self._kind.wait_scale)
            if not await self._refresh():
                await self.retry.back_off()
                continue
            await asyncio.sleep(REST_SECONDS * self._kind.wait_scale)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(recheck_at):
                    await self._changed.wait()
            # Most changes leave the object as it is, so they must not put this off.
            if not self._changed.is_set() or clock() >= recheck_at:
                self._stored_is_known = False
                recheck_at = clock() + RECHECK_SECONDS

    async def withdraw(self) -> None:
        self._body = None
        with suppress(ApiError):
            await self._reconcile()

    async def amend(self, fields: Object) -> None:
        """Write a change to the published object at once, if the server lets us."""
        if self._body is not None:
            self._body = self._body | fields
            with suppress(ApiError):
                await self._reconcile()

    async def _refresh(self) -> bool:
        try:
            if self._changed.is_set():
                await self._ask_for_body()
            await self._reconcile()
        except Exception as error:
            status = error.status if isinstance(error, ApiError) else 0
            if self._body is None and status == 403:
                # Switched off, and without the right to look: do not ask again at every change.
                self._stored, self._stored_is_known = None, True
                self.retry.succeeded()
                return True
            if status != 409:
                self.retry.note(error)
            return False
        self.retry.succeeded()
        return True

    async def _ask_for_body(self) -> None:
        # Cleared first, so that a change while the body is made is not lost.
        self._changed.clear()
        try:
            self._body = await self._wanted()
        except Exception:
            self._changed.set()
            raise

    async def _reconcile(self) -> None:
        async with self._writing:
            known, self._stored_is_known = self._stored_is_known, False
            self._stored = await self._converge(self._stored if known else await self._read())
            self._stored_is_known = True

    async def _read(self) -> Object | None:
        try:
            return await self._request("GET", self._path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def _converge(self, stored: Object | None) -> Object | None:
        ours = stored is not None and stored["metadata"].get("labels", {}).get(MANAGER_LABEL) == "nearfar"
        if self._body is None:
            if ours:
                await self._api.request("DELETE", self._path)
            return None if ours else stored
        if stored is None:
            return await self._create(self._object(self._body, {}))
        if not ours:
            raise ApiError("another exporter made it; stop that one and delete its object", 423)
        wanted = self._object(self._body, stored["metadata"])
        if all(stored.get(key) == value for key, value in wanted.items()):
            return stored
        return await self._request("PUT", self._path, wanted)

    async def _create(self, wanted: Object) -> Object:
        try:
            return await self._request("POST", self._kind.folder, wanted)
        except ApiError as error:
            if error.status != 404:
                raise
            advice = f"install it, or set kubernetes.{self._kind.setting} to false"
            lack = f"the cluster has no definition of {self._kind.group_version}"
            raise ApiError(f"{lack}; {advice}", 404) from None

    def _object(self, body: Object, metadata: Object) -> Object:
        metadata = {"name": self._node, "labels": {MANAGER_LABEL: "nearfar"}, **metadata}
        if uid := self._node_uid():
            # Kubernetes then deletes the object with its Node.
            metadata["ownerReferences"] = [
                {"apiVersion": "v1", "kind": "Node", "name": self._node, "uid": uid}
            ]
        return {"apiVersion": self._kind.group_version, "kind": self._kind.name, "metadata": metadata, **body}

    async def _request(self, method: str, path: str, body: Object | None = None) -> Object:
        try:
            return msgspec.json.decode(await self._api.request(method, path, body), type=Object)
        except msgspec.DecodeError as error:
            raise ApiError(f"the answer cannot be read: {error}") from None
