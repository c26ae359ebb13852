"""HTTP on the status socket and on the optional TCP port: one request a connection, all of it bounded."""

import asyncio
import errno
import os
import socket
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import h11
import structlog

from agent.status.metrics import Metrics
from agent.status.routes import Response, Routes, Table, dispatch, failure
from agent.status.source import StatusSource

MAX_CLIENTS = 16
"""For each listener. One more drops the oldest, so idle connections cannot lock a probe out."""
MAX_REQUEST_BYTES = 16384
CLIENT_SECONDS = 10.0
"""To send a request, and again to take the answer."""

log = structlog.get_logger()


class StatusServer:
    def __init__(
        self, source: StatusSource, metrics: Metrics, client_seconds: float = CLIENT_SECONDS
    ) -> None:
        self._routes = Routes(source, metrics)
        self._metrics = metrics
        self._client_seconds = client_seconds
        self._listeners: list[tuple[asyncio.Server, _Clients]] = []
        self._socket_file: tuple[Path, os.stat_result] | None = None

    async def listen_unix(self, path: Path) -> None:
        """Serve every route. A socket left at `path` is replaced, so hold the one-agent lock first."""
        clients = _Clients(self._routes.private, self._metrics, self._client_seconds)
        listening = _private_socket(path)
        self._socket_file = path, os.stat(path)
        server = await asyncio.start_unix_server(clients.accept, sock=listening, limit=MAX_REQUEST_BYTES)
        self._listeners.append((server, clients))

    async def listen_tcp(self, host: str | None, port: int) -> int:
        """Serve only metrics and probes, on every address if `host` is None. Return the port."""
        clients = _Clients(self._routes.public, self._metrics, self._client_seconds)
        server = await asyncio.start_server(clients.accept, host, port, limit=MAX_REQUEST_BYTES)
        self._listeners.append((server, clients))
        return int(server.sockets[0].getsockname()[1])

    async def close(self) -> None:
        self._remove_socket_file()
        while self._listeners:
            server, clients = self._listeners.pop()
            server.close()
            await clients.drop_all()
        await self._routes.stop()

    def _remove_socket_file(self) -> None:
        if self._socket_file:
            path, ours = self._socket_file
            self._socket_file = None
            with suppress(OSError):
                if os.path.samestat(path.stat(), ours):
                    path.unlink()


def _private_socket(path: Path) -> socket.socket:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_socket():
        path.unlink()
    elif os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, "it exists and is not a socket", str(path))
    listening = socket.socket(socket.AF_UNIX)
    try:
        # Linux makes the file with the socket's own mode, and a umask would affect other threads.
        os.fchmod(listening.fileno(), 0o600)
        listening.bind(str(path))
        # Other kernels ignore that. Nobody can connect yet, since it is not listening.
        path.chmod(0o600)
    except OSError:
        listening.close()
        raise
    return listening


class _Clients:
    """The open connections of one listener."""

    def __init__(self, table: Table, metrics: Metrics, seconds: float) -> None:
        self._table = table
        self._metrics = metrics
        self._seconds = seconds
        self._open: dict[asyncio.Task[None], asyncio.StreamWriter] = {}

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._open) >= MAX_CLIENTS:
            self._drop(next(iter(self._open)))
        task = asyncio.create_task(self._serve(reader, writer))
        self._open[task] = writer
        task.add_done_callback(self._drop)

    def _drop(self, task: asyncio.Task[None]) -> None:
        if writer := self._open.pop(task, None):
            task.cancel()
            # asyncio raises if a transport is aborted after it has drained and closed.
            if not writer.is_closing() or writer.transport.get_write_buffer_size():
                writer.transport.abort()

    async def drop_all(self) -> None:
        tasks = list(self._open)
        for task in tasks:
            self._drop(task)
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_REQUEST_BYTES)
        with suppress(OSError, EOFError):
            try:
                async with asyncio.timeout(self._seconds):
                    request = await _read_request(connection, reader)
            except h11.RemoteProtocolError as error:
                method = ""
                response = failure(HTTPStatus(error.error_status_hint), f"bad request: {str(error)[:100]}")
            else:
                method = request.method.decode()
                response = await self._answer(method, request.target.decode())
            if writer.is_closing():
                return
            writer.writelines(_encode(connection, response, with_body=method != "HEAD"))
            writer.close()
            async with asyncio.timeout(self._seconds):
                await writer.wait_closed()

    async def _answer(self, method: str, target: str) -> Response:
        try:
            return await dispatch(self._table, method, target)
        except Exception:
            self._metrics.count_fault()
            log.exception("status request failed", target=target[:200])
            return failure(HTTPStatus.INTERNAL_SERVER_ERROR, "the agent hit a fault; its log has the cause")


async def _read_request(connection: h11.Connection, reader: asyncio.StreamReader) -> h11.Request:
    """Read one request to its end. No route takes a body, so a small one is skipped."""
    request = None
    received = 0
    while True:
        event = connection.next_event()
        if event is h11.NEED_DATA:
            data = await reader.read(4096)
            received += len(data)
            if received > MAX_REQUEST_BYTES:
                raise h11.RemoteProtocolError(f"over {MAX_REQUEST_BYTES} bytes", error_status_hint=413)
            connection.receive_data(data)
        elif isinstance(event, h11.Request):
            request = event
        elif isinstance(event, h11.EndOfMessage) and request:
            return request
        elif not isinstance(event, h11.Data):
            raise EOFError


def _encode(connection: h11.Connection, response: Response, with_body: bool) -> list[bytes]:
    headers = [
        ("Content-Type", response.content_type),
        ("Content-Length", str(len(response.body))),
        ("Connection", "close"),
    ]
    if response.allow:
        headers.append(("Allow", response.allow))
    head = h11.Response(status_code=response.status, reason=response.status.phrase, headers=headers)
    return [connection.send(head), response.body] if with_body else [connection.send(head)]
