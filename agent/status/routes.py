"""What each path of the status socket and of the TCP port answers."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

import msgspec

from agent.status.metrics import CONTENT_TYPE, Metrics
from agent.status.source import Rebalanced, Status, StatusSource, Unavailable

# After building an answer, rest this many times as long: clients get at most a tenth of the loop's time.
REST_RATIO = 9
MAX_REST_SECONDS = 2.0
EXPLAIN = "/v1/explain/"

Result = TypeVar("Result")


class Response(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "application/json"
    allow: str = ""


def failure(status: HTTPStatus, message: str, allow: str = "") -> Response:
    return Response(status, msgspec.json.encode({"error": message}) + b"\n", allow=allow)


def _json(value: object) -> Response:
    return Response(HTTPStatus.OK, msgspec.json.encode(value) + b"\n")


def _text(status: HTTPStatus, line: str) -> Response:
    return Response(status, f"{line}\n".encode(), "text/plain; charset=utf-8")


Handler = Callable[[str, str], Coroutine[Any, Any, Response]]
"""Takes the path and the query."""
Table = Mapping[str, tuple[str, Handler]]
"""The method and the handler, by path."""


async def dispatch(table: Table, method: str, target: str) -> Response:
    path, _, query = target.partition("?")
    route = table.get(EXPLAIN if path.startswith(EXPLAIN) else path)
    if route is None:
        return failure(HTTPStatus.NOT_FOUND, f"no such path; there are {', '.join(table)}")
    wanted, handler = route
    allowed = ("GET", "HEAD") if wanted == "GET" else (wanted,)
    if method not in allowed:
        return failure(HTTPStatus.METHOD_NOT_ALLOWED, f"this path takes {wanted}", ", ".join(allowed))
    try:
        return await handler(path, query)
    except Unavailable as error:
        return failure(HTTPStatus.CONFLICT, str(error))


class Routes:
    def __init__(self, source: StatusSource, metrics: Metrics) -> None:
        self._source = source
        self._metrics = metrics
        self._building = asyncio.Lock()
        self._acting = asyncio.Lock()
        self._action: asyncio.Task[Any] | None = None
        self.public: Table = {
            "/metrics": ("GET", self._scrape),
            "/healthz": ("GET", self._healthz),
            "/readyz": ("GET", self._readyz),
        }
        self.private: Table = {
            "/v1/status": ("GET", self._status),
            EXPLAIN: ("GET", self._explain),
            "/v1/topology": ("GET", self._topology),
            "/v1/rebalance": ("POST", self._rebalance),
            "/v1/release": ("POST", self._release),
            "/v1/resume": ("POST", self._resume),
            **self.public,
        }

    async def _healthz(self, path: str, query: str) -> Response:
        return _text(HTTPStatus.OK, "ok")

    async def _readyz(self, path: str, query: str) -> Response:
        if self._source.ready():
            return _text(HTTPStatus.OK, "ok")
        return _text(
            HTTPStatus.SERVICE_UNAVAILABLE, "not synchronized with the runtime, or no valid configuration"
        )

    async def _scrape(self, path: str, query: str) -> Response:
        parts = []
        async with self._paced():
            status = await self._source.rolling_status()
            for part in self._metrics.render_in_parts(status, self._source.most_containers_in_metrics()):
                parts.append(part)
                await self._source.give_way()
        return Response(HTTPStatus.OK, b"".join(parts), CONTENT_TYPE)

    async def _status(self, path: str, query: str) -> Response:
        return await self._from_status(_json)

    async def _topology(self, path: str, query: str) -> Response:
        return await self._from_status(lambda status: _json(status.machine))

    async def _explain(self, path: str, query: str) -> Response:
        names = [unquote(part) for part in path.removeprefix(EXPLAIN).split("/")]
        if len(names) != 3 or not all(names):
            return failure(HTTPStatus.BAD_REQUEST, f"the path is {EXPLAIN}NAMESPACE/POD/CONTAINER")
        async with self._paced():
            explanation = self._source.explain(*names)
        if explanation is None:
            return failure(HTTPStatus.NOT_FOUND, f"no container {'/'.join(names)} on this node")
        return _json(explanation)

    async def _rebalance(self, path: str, query: str) -> Response:
        # A mistyped dry run must not move anything.
        if query not in ("", "dry_run=true", "dry_run=false"):
            return failure(HTTPStatus.BAD_REQUEST, "the only parameter is dry_run, which is true or false")
        dry_run = query == "dry_run=true"
        moves = await self._act(lambda: self._source.rebalance(dry_run))
        return _json(Rebalanced(dry_run, tuple(moves)))

    async def _release(self, path: str, query: str) -> Response:
        if query:
            return failure(HTTPStatus.BAD_REQUEST, "release takes no parameters")
        return _json(await self._act(self._source.release))

    async def _resume(self, path: str, query: str) -> Response:
        if query:
            return failure(HTTPStatus.BAD_REQUEST, "resume takes no parameters")
        await self._act(self._source.resume)
        return _json({})

    async def _from_status(self, build: Callable[[Status], Result]) -> Result:
        async with self._paced():
            await self._source.prepare_status()
            return build(self._source.status())

    @asynccontextmanager
    async def _paced(self) -> AsyncIterator[None]:
        """Build one answer at a time, with a rest after each in which the runtime is served."""
        await self._building.acquire()
        began = time.thread_time()
        try:
            yield
        finally:
            rest = min((time.thread_time() - began) * REST_RATIO, MAX_REST_SECONDS)
            asyncio.get_running_loop().call_later(rest, self._building.release)

    async def _act(self, action: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        """Run one action at a time, and to its end even if its client is dropped."""
        await self._acting.acquire()
        task = asyncio.create_task(action())
        self._action = task
        task.add_done_callback(lambda _: self._acting.release())
        return await asyncio.shield(task)

    async def stop(self) -> None:
        if self._action:
            self._action.cancel()
            await asyncio.gather(self._action, return_exceptions=True)
