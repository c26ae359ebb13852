"""Requests to the API server. Every way in which one can fail is an ApiError."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from urllib.parse import urlencode, urlsplit

import httpcore2
import msgspec

from agent.kube.access import Access
from agent.kube.connections import Connections, read
from agent.text import shortened

REQUEST_SECONDS = 30.0

_NO_ANSWER = (OSError, httpcore2.NetworkError, httpcore2.ProtocolError, httpcore2.TimeoutException)


class ApiError(Exception):
    def __init__(self, message: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status; 0 if there was no usable answer."""
        self.retry_after = retry_after
        """The seconds for which the server asks to be left alone."""

    @property
    def passing(self) -> bool:
        """Whether the same request may succeed later with nothing mended."""
        return self.status in (0, 401, 408, 429) or self.status >= 500


class _Details(msgspec.Struct, rename="camel"):
    retry_after_seconds: int = 0


class _Status(msgspec.Struct):
    code: int = 0
    message: str = ""
    details: _Details | None = None


def failure(body: bytes | msgspec.Raw, status: int = 0, retry_after: int = 0) -> ApiError:
    """Read the Status object with which the server explains a refusal."""
    try:
        said = msgspec.json.decode(body, type=_Status)
    except msgspec.DecodeError:
        said = _Status(message=bytes(body).decode(errors="replace").strip())
    status = status or said.code
    # Inside a watch there are no headers, and only the object can ask for a pause.
    pause = max(retry_after, said.details.retry_after_seconds if said.details else 0)
    return ApiError(f"the API server answered {status}: {shortened(said.message, 300)}", status, pause)


class Api:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._host = host_header(access.server)
        self._connections = Connections(access)

    async def aclose(self) -> None:
        await self._connections.aclose()

    async def request(
        self, method: str, path: str, body: object = None, query: Mapping[str, str] | None = None
    ) -> bytes:
        async with self._exchange(method, path, query, body, REQUEST_SECONDS) as response:
            return await response.aread()

    @asynccontextmanager
    async def lines(
        self, path: str, query: Mapping[str, str], seconds: float
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """Open a stream of lines, which the server must end within `seconds`."""
        async with self._exchange("GET", path, query, None, seconds) as response:
            yield _split_lines(response.aiter_stream())

    @asynccontextmanager
    async def _exchange(
        self, method: str, path: str, query: Mapping[str, str] | None, body: object, seconds: float
    ) -> AsyncIterator[httpcore2.Response]:
        url = self._access.server + path + (f"?{urlencode(query)}" if query else "")
        content = None if body is None else msgspec.json.encode(body)
        extensions = {"sni_hostname": self._access.server_name}
        try:
            headers = list(self._headers(method).items())
            async with (
                asyncio.timeout(REQUEST_SECONDS) as deadline,
                self._connections.pool() as pool,
                pool.stream(method, url, headers=headers, content=content, extensions=extensions) as got,
            ):
                if got.status >= 300:
                    raise failure(await got.aread(), got.status, _retry_after(got))
                deadline.reschedule(asyncio.get_running_loop().time() + seconds)
                yield got
        except _NO_ANSWER as error:
            raise ApiError(f"no answer from {self._access.server}: {_cause(error)}") from None

    def _headers(self, method: str) -> dict[str, str]:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {
            "Host": self._host,
            "Accept": "application/json",
            "Content-Type": kind,
            "User-Agent": "nearfar",
        }
        if self._access.token is not None:
            token = read(self._access.token).strip().decode("latin-1")
            # Checked here because the HTTP library would quote it in its complaint.
            if not (token and token.isascii() and token.isprintable()):
                raise ApiError("the token is not one line of ASCII")
            headers["Authorization"] = f"Bearer {token}"
        return headers


def host_header(server: str) -> str:
    """The HTTP library would leave out an IPv6 address's brackets. Its zone means nothing to the server."""
    return re.sub(r"%.*\]", "]", urlsplit(server).netloc.rpartition("@")[2])


def _retry_after(response: httpcore2.Response) -> int:
    """As in client-go, a date is not understood."""
    values = (value for name, value in response.headers if name.lower() == b"retry-after")
    return next((int(value[:9]) for value in values if value.isdigit()), 0)


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError | httpcore2.TimeoutException):
        return "timed out"
    return shortened(str(error), 300) or "the connection broke"


async def _split_lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    unfinished = bytearray()
    async for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            unfinished += end
            if unfinished:
                yield bytes(unfinished)
                unfinished.clear()
        unfinished += rest
