"""List a collection, then follow its changes, for as long as the agent runs."""

import asyncio
import random
from collections.abc import AsyncIterable, Callable, Mapping
from typing import Protocol

import msgspec

from agent.kube.api import REQUEST_SECONDS, Api, ApiError, failure
from agent.kube.objects import AnyObject, Identity, ObjectList
from agent.kube.retry import RetryState

_WATCH_SECONDS = (300, 600)
# A watch that ends sooner than this is not reopened at once.
_STEADY_SECONDS = 5.0
_GONE = 410
PAGE_SIZE = 500
# Two versions have a meaning of their own in a list: whatever the server's cache holds, and what etcd holds.
_CACHED, _LATEST = "0", ""
_OBJECT = msgspec.json.Decoder(AnyObject)


class Store(Protocol):
    """Keeps what it needs of each object. Objects arrive as JSON, so that it decodes no more than that."""

    def put(self, key: str, item: msgspec.Raw) -> None: ...

    def drop(self, key: str) -> None:
        """The store may never have kept anything under this key."""


def by_uid(identity: Identity) -> str:
    return identity.uid


def by_name(identity: Identity) -> str:
    return identity.name


def by_namespace_and_name(identity: Identity) -> str:
    return f"{identity.namespace}/{identity.name}"


class _Change(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Watch:
    def __init__(
        self,
        api: Api,
        what: str,
        path: str,
        query: Mapping[str, str],
        store: Store,
        *,
        key_of: Callable[[Identity], str] = by_uid,
        large: bool = False,
    ) -> None:
        """A `large` collection is always listed in pages, since the server's cache would send it whole."""
        self._large = large
        self._api = api
        self._path = path
        self._query = query
        self._store = store
        self._key_of = key_of
        self._keys: set[str] = set()
        """Those that were put and not dropped. A new list shows which of them were deleted meanwhile."""
        self._version = _CACHED
        """The store is at least as new as this."""
        self._must_list = True
        self._heard_at = 0.0
        self._stream: asyncio.Timeout | None = None
        self.retry = RetryState(f"watch {what}")
        self.tried = asyncio.Event()
        """Set once the first list has arrived or failed."""
        self.listed = asyncio.Event()
        """Set once a list has arrived."""
        self.on_failure: Callable[[], None] = lambda: None
        self.on_open: Callable[[], None] = lambda: None

    @property
    def is_current(self) -> bool:
        return not self._must_list and self.retry.warning is None

    def wake(self) -> None:
        """It seems to have missed a change. A connection can die in silence, so a quiet one is made anew."""
        self.retry.wake()
        now = asyncio.get_running_loop().time()
        if self._stream and now - self._heard_at >= _STEADY_SECONDS:
            self._stream.reschedule(now)
            self._stream = None

    async def run(self) -> None:
        clock = asyncio.get_running_loop().time
        while True:
            began = clock()
            try:
                if self._must_list:
                    await self._list()
                await self._follow()
            except Exception as error:
                self._failed(error)
            steady = clock() - began >= _STEADY_SECONDS
            if steady:
                self.retry.hurry()
            # A version expires on every node at once, so a new list waits too.
            if self.retry.warning is not None or self._must_list or not steady:
                await self.retry.back_off()

    def _failed(self, error: Exception) -> None:
        if not isinstance(error, ApiError) or _lacks_version(error):
            self._must_list = True
        if isinstance(error, msgspec.DecodeError):
            error = ApiError(f"the answer cannot be read: {error}")
        if not (isinstance(error, ApiError) and error.status == _GONE):
            self.retry.note(error)
            self.tried.set()
            self.on_failure()

    async def _list(self) -> None:
        """Ask for a list that the server's cache can give, and turn to etcd only if it cannot."""
        try:
            await self._list_from(_LATEST if self._large else self._version)
        except ApiError as error:
            if not _lacks_version(error):
                raise
            await self._list_from(_LATEST)
        self._must_list = False
        self.listed.set()
        self.tried.set()

    async def _list_from(self, version: str) -> None:
        paged = {"limit": str(PAGE_SIZE)}
        options = {"resourceVersion": version} if version else {}
        # With any other version, a limit would send the request to etcd.
        options |= paged if version in (_CACHED, _LATEST) else {}
        gone = set(self._keys)
        while True:
            body = await self._api.request("GET", self._path, query={**self._query, **options})
            page = msgspec.json.decode(body, type=ObjectList)
            if page.metadata is None:
                raise msgspec.ValidationError("the list has no metadata")
            for item in page.items or ():
                key = self._key_of(_OBJECT.decode(item).metadata)
                gone.discard(key)
                self._put(key, item)
                await asyncio.sleep(0)  # Replies to the runtime go first.
            if not page.metadata.next_page:
                break
            options = paged | {"continue": page.metadata.next_page}
        for key in gone:
            self._drop(key)
        self._version = page.metadata.resource_version

    async def _follow(self) -> None:
        seconds = random.randint(*_WATCH_SECONDS)
        query = {
            **self._query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(seconds),
        }
        async with self._api.lines(self._path, query, seconds + REQUEST_SECONDS) as lines:
            self.retry.clear()
            self.on_open()
            await self._read(lines)

    async def _read(self, lines: AsyncIterable[bytes]) -> None:
        """Return when the stream ends, or `wake` ends it."""
        clock = asyncio.get_running_loop().time
        self._heard_at, stream = clock(), asyncio.timeout(None)
        try:
            async with stream as self._stream:
                async for line in lines:
                    self._heard_at = clock()
                    self._apply(msgspec.json.decode(line, type=_Change))
                    await asyncio.sleep(0)
        except TimeoutError:
            if not stream.expired():
                raise
        finally:
            self._stream = None

    def _apply(self, change: _Change) -> None:
        if change.type == "ERROR":
            raise failure(change.object)
        identity = _OBJECT.decode(change.object).metadata
        if change.type == "DELETED":
            self._drop(self._key_of(identity))
        elif change.type != "BOOKMARK":
            self._put(self._key_of(identity), change.object)
        self._version = identity.resource_version

    def _put(self, key: str, item: msgspec.Raw) -> None:
        self._keys.add(key)
        self._store.put(key, item)

    def _drop(self, key: str) -> None:
        self._store.drop(key)
        self._keys.discard(key)


def _lacks_version(error: ApiError) -> bool:
    """Whether our version is too old, or too new for a restored server. A proxy's 504 says neither."""
    return error.status == _GONE or "Too large resource version" in str(error)
