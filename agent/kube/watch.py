"""List a collection, then follow its changes, for as long as the agent runs."""

import asyncio
import random
from collections.abc import Callable, Mapping
from typing import Protocol

import msgspec

from agent.kube.api import REQUEST_SECONDS, Api, ApiError, failure
from agent.kube.retry import Trouble

_WATCH_SECONDS = (300, 600)
# A watch that ends sooner than this is not reopened at once.
_STEADY_SECONDS = 5.0
_GONE = 410


class Store(Protocol):
    """Keeps what it needs of each object. Objects arrive as JSON, so that it decodes no more than that."""

    def put(self, item: msgspec.Raw) -> None: ...

    def drop(self, key: str) -> None: ...

    def keys(self) -> set[str]: ...

    def key_of(self, item: msgspec.Raw) -> str: ...


class _Metadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""


class _Versioned(msgspec.Struct):
    metadata: _Metadata


class _List(_Versioned):
    items: list[msgspec.Raw] | None = None


class _Change(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Watch:
    def __init__(self, api: Api, what: str, path: str, query: Mapping[str, str], store: Store) -> None:
        self._api = api
        self._path = path
        self._query = query
        self._store = store
        self._version: str | None = None
        self._listed_before = False
        self.trouble = Trouble(f"watch {what}")
        self.tried = asyncio.Event()
        """Set once the first list has arrived or failed."""
        self.on_failure: Callable[[], None] = lambda: None

    async def run(self) -> None:
        clock = asyncio.get_running_loop().time
        while True:
            began = clock()
            try:
                if self._version is None:
                    await self._list()
                await self._follow()
            except Exception as error:
                self._failed(error)
            steady = clock() - began >= _STEADY_SECONDS
            if steady:
                self.trouble.hurry()
            if self.trouble.warning is not None or not steady:
                await self.trouble.back_off()

    def _failed(self, error: Exception) -> None:
        if isinstance(error, msgspec.DecodeError):
            error = ApiError(f"the answer cannot be read: {error}")
            self._version = None
        elif not isinstance(error, ApiError) or error.status in (_GONE, 504):
            # Our version is too old, or too new for a restored server.
            self._version = None
        if not (isinstance(error, ApiError) and error.status == _GONE):
            self.trouble.note(error)
            self.tried.set()
            self.on_failure()

    async def _list(self) -> None:
        # Version 0 is served from the server's cache; a later list must not go back in time.
        query = self._query if self._listed_before else {**self._query, "resourceVersion": "0"}
        listing = msgspec.json.decode(await self._api.request("GET", self._path, query=query), type=_List)
        gone = self._store.keys()
        for item in listing.items or ():
            gone.discard(self._store.key_of(item))
            self._store.put(item)
            await asyncio.sleep(0)  # Replies to the runtime go first.
        for key in gone:
            self._store.drop(key)
        self._version = listing.metadata.resource_version
        self._listed_before = True
        self.tried.set()

    async def _follow(self) -> None:
        seconds = random.randint(*_WATCH_SECONDS)
        query = {
            **self._query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version or "",
            "timeoutSeconds": str(seconds),
        }
        async with self._api.lines(self._path, query, seconds + REQUEST_SECONDS) as lines:
            self.trouble.clear()
            async for line in lines:
                self._apply(msgspec.json.decode(line, type=_Change))
                await asyncio.sleep(0)

    def _apply(self, change: _Change) -> None:
        if change.type == "ERROR":
            raise failure(change.object)
        if change.type == "DELETED":
            self._store.drop(self._store.key_of(change.object))
        elif change.type != "BOOKMARK":
            self._store.put(change.object)
        self._version = msgspec.json.decode(change.object, type=_Versioned).metadata.resource_version
