"""Requests to the API server. Every way in which one can fail is an ApiError."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import urlencode

import httpcore2
import msgspec

from agent.kube.access import Access
from agent.text import shortened

REQUEST_SECONDS = 30.0

# A watch is silent for minutes, so only TCP can tell that its server has vanished.
_KEEP_ALIVE = (
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 20),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
)
_NO_ANSWER = (OSError, httpcore2.NetworkError, httpcore2.ProtocolError, httpcore2.TimeoutException)


class ApiError(Exception):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status; 0 if there was no usable answer."""

    @property
    def passing(self) -> bool:
        """Whether the same request may succeed later with nothing mended."""
        return self.status in (0, 401, 408, 429) or self.status >= 500


class _Status(msgspec.Struct):
    code: int = 0
    message: str = ""


def failure(body: bytes | msgspec.Raw, status: int = 0) -> ApiError:
    """Read the Status object with which the server explains a refusal."""
    try:
        said = msgspec.json.decode(body, type=_Status)
    except msgspec.DecodeError:
        said = _Status(message=bytes(body).decode(errors="replace").strip())
    status = status or said.code
    return ApiError(f"the API server answered {status}: {shortened(said.message, 300)}", status)


class Api:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._tls = _tls_context(access)
        self._credentials_loaded = False
        self._pool = httpcore2.AsyncConnectionPool(
            self._tls, max_connections=None, keepalive_expiry=30, socket_options=_KEEP_ALIVE
        )

    async def aclose(self) -> None:
        await self._pool.aclose()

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
            self._load_credentials()
            headers = list(self._headers(method).items())
            async with (
                asyncio.timeout(REQUEST_SECONDS) as deadline,
                self._pool.stream(
                    method, url, headers=headers, content=content, extensions=extensions
                ) as got,
            ):
                if got.status >= 300:
                    self._credentials_loaded = got.status != 401
                    raise failure(await got.aread(), got.status)
                deadline.reschedule(asyncio.get_running_loop().time() + seconds)
                yield got
        except _NO_ANSWER as error:
            self._credentials_loaded = False
            raise ApiError(f"no answer from {self._access.server}: {_cause(error)}") from None

    def _headers(self, method: str) -> dict[str, str]:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Accept": "application/json", "Content-Type": kind, "User-Agent": "nearfar"}
        if self._access.token is not None:
            token = _read(self._access.token).strip().decode("latin-1")
            # Checked here because the HTTP library would quote it in its complaint.
            if not (token and token.isascii() and token.isprintable()):
                raise ApiError("the token is not one line of ASCII")
            headers["Authorization"] = f"Bearer {token}"
        return headers

    def _load_credentials(self) -> None:
        """Certificates are rotated too, so they are read again after a failure."""
        access = self._access
        if self._credentials_loaded or not access.server.startswith("https"):
            return
        if access.authority is not None:
            # Only ASCII is accepted, and a bundle's comments need not be.
            self._tls.load_verify_locations(cadata=_read(access.authority).decode("ascii", "ignore") or " ")
        elif access.verify:
            self._tls.load_default_certs()
        if access.certificate is not None:
            # OpenSSL takes a key only from a file.
            with NamedTemporaryFile() as bundle:
                bundle.write(_read(access.certificate) + b"\n" + _read(access.key or b""))
                bundle.flush()
                self._tls.load_cert_chain(bundle.name, password="")
        self._credentials_loaded = True


def _tls_context(access: Access) -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 its strict mode rejects many clusters' authorities.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not access.verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _read(material: Path | bytes) -> bytes:
    return material if isinstance(material, bytes) else material.read_bytes()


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
