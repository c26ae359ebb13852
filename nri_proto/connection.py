"""One connection to the runtime: register, then answer every call in time, whatever the handler does."""

import asyncio
import contextlib
import select
import socket
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import structlog
from grpclib.const import Status

from nri_proto import wire
from nri_proto.deadline import NOT_EVENTS, Deadline, WaitLimit
from nri_proto.dispatch import METHODS, Dispatcher
from nri_proto.framing import MAX_SENT, PeerError
from nri_proto.plugin import Plugin, Refusal
from nri_proto.watchdog import Overrun

log = structlog.get_logger()

SYNCHRONIZE_PATIENCE = 30.0
_MAX_REFUSAL = 16_384
_MAX_PAYLOAD = MAX_SENT - 16  # leaves room for the envelope


class _Request(NamedTuple):
    call: wire.Call
    received: float
    answered: float | None
    """When it got an empty answer ahead of its handler, if it did."""
    unsent: bytes = b""
    """The rest of that answer, if the socket did not take it all."""


class Connection:
    def __init__(self, sock: socket.socket, plugin: Plugin) -> None:
        self._sock = sock
        self._plugin = plugin
        self._loop = asyncio.get_running_loop()
        self._decoder = wire.CallDecoder()
        self._dispatcher = Dispatcher(plugin)
        self._inbox: asyncio.Queue[_Request | Exception] = asyncio.Queue()
        self._unserved = 0
        self._wait_limit = WaitLimit(self._loop)
        self._poller = select.poll()
        self._poller.register(sock, select.POLLIN)
        self._connected = False
        self._synchronized = False

    async def run(self, name: str, index: str) -> str:
        """Serve until the connection ends, close the socket, and return why it ended."""
        reason = "the plugin is stopping"
        # Only a warning: dialling again would stall the node's container operations once more.
        reminder = self._loop.call_later(SYNCHRONIZE_PATIENCE, self._warn_if_unsynchronized)
        self._sock.setblocking(False)
        self._loop.add_reader(self._sock.fileno(), self._read)
        try:
            await self._send(wire.encode_registration(name, index))
            while not isinstance(item := await self._inbox.get(), Exception):
                await self._serve(item)
                self._unserved -= 1
                del item  # a Synchronize is megabytes, and the next event may be hours away
            reason = str(item)
        except OSError as error:
            reason = str(error)
        finally:
            reminder.cancel()
            self._wait_limit.close()
            self._loop.remove_reader(self._sock.fileno())
            self._sock.close()
            if self._connected:
                self._run_hook("disconnected", self._plugin.disconnected, reason)
        return reason

    def _read(self) -> None:
        try:
            data = self._sock.recv(65536)
            if not data:
                self._decoder.eof()
                raise EOFError("the runtime closed the connection")
            now = time.monotonic()
            for call in self._decoder.feed(data):
                self._inbox.put_nowait(self._receive(call, now))
                self._unserved += 1
        except BlockingIOError:
            pass
        except (OSError, EOFError, PeerError) as error:
            self._loop.remove_reader(self._sock.fileno())
            self._inbox.put_nowait(error)

    def _receive(self, call: wire.Call, now: float) -> _Request:
        """Answer at once if the runtime need not wait for the handler."""
        if self._may_answer_first(call):
            unsent = self._send_some(wire.encode_answer(call.stream))
            return _Request(call, now, time.monotonic(), unsent)
        return _Request(call, now, None)

    def _may_answer_first(self, call: wire.Call) -> bool:
        if self._unserved or not self._synchronized or call.service != wire.PLUGIN_SERVICE:
            return False
        try:
            return self._dispatcher.may_answer_first(call.method, call.payload)
        except Exception:
            # An unreadable request is reported when it is served.
            return False

    def _send_some(self, data: bytes) -> bytes:
        """Return what the socket did not take."""
        # Not a transport, which may hold data back until `replied` has done its slow work.
        try:
            return data[self._sock.send(data) :]
        except BlockingIOError:
            return data

    async def _send(self, data: bytes) -> None:
        if unsent := self._send_some(data):
            await self._loop.sock_sendall(self._sock, unsent)

    async def _serve(self, request: _Request) -> None:
        call = request.call
        if call.service != wire.PLUGIN_SERVICE or call.method not in METHODS:
            unknown = f"{call.service}/{call.method}"[:200]
            await self._send(wire.encode_failure(call.stream, Status.UNIMPLEMENTED, f"no method {unknown}"))
            return
        if request.unsent:
            await self._send(request.unsent)
        deadline = Deadline(self._sock, call, request.received, request.answered, self._wait_limit)
        answer, fault = await self._answer(call, deadline)
        if deadline.answered is None:
            await self._send(answer)
        elif fault is None and request.answered is None:
            fault = Overrun("finished too late, so the runtime got an empty answer")
        seconds = (deadline.answered or time.monotonic()) - request.received
        if fault is not None:
            self._report_fault(self._dispatcher.event or call.method, fault)
        self._after_answer(seconds)

    async def _answer(self, call: wire.Call, deadline: Deadline) -> tuple[bytes, Exception | None]:
        """The bytes to send, and what went wrong if they are only an empty answer."""
        try:
            if not self._synchronized and call.method not in NOT_EVENTS:
                await self._assume_an_empty_node(deadline)
            payload = await deadline.run(self._dispatcher, call.method, call.payload)
            if len(payload) > _MAX_PAYLOAD:
                raise ValueError(f"an answer of {len(payload)} bytes is over ttrpc's limit of {MAX_SENT}")
            return wire.encode_answer(call.stream, payload), None
        except Exception as error:
            if isinstance(error, Refusal) and call.method == "CreateContainer":
                return wire.encode_failure(call.stream, Status.UNKNOWN, str(error)[:_MAX_REFUSAL]), None
            return wire.encode_answer(call.stream), error

    async def _assume_an_empty_node(self, deadline: Deadline) -> None:
        """NRI 0.6 sends events, but no Synchronize, to the plugins that it launches."""
        self._synchronized = True
        log.warning(
            "the runtime skipped Synchronize, so containers that were already running stay unknown",
            hint="use containerd 1.7.26 or later, or let the plugin dial the NRI socket",
        )
        await deadline.run(self._dispatcher, "Synchronize", b"")
        self._after_answer(0.0)

    def _after_answer(self, seconds: float) -> None:
        if (event := self._dispatcher.event) is not None:
            self._synchronized = self._synchronized or event == "Synchronize"
            self._run_hook("replied", self._plugin.replied, event, seconds)
        elif not self._connected and (runtime := self._dispatcher.runtime) is not None:
            self._connected = True
            log.info("connected to the runtime", runtime=runtime.name, version=runtime.version)
            runtime = replace(runtime, is_calling=self._is_calling, pid=self._peer_pid())
            self._run_hook("connected", self._plugin.connected, runtime)

    def _peer_pid(self) -> int:
        with contextlib.suppress(OSError, AttributeError):  # only Linux has SO_PEERCRED
            return self._sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)
        return 0

    def _is_calling(self) -> bool:
        return self._sock.fileno() >= 0 and (not self._inbox.empty() or bool(self._poller.poll(0)))

    def _run_hook(self, name: str, hook: Callable[..., None], *arguments: object) -> None:
        try:
            hook(*arguments)
        except Exception as error:
            self._report_fault(name, error)

    def _report_fault(self, method: str, error: Exception) -> None:
        with contextlib.suppress(Exception):
            log.error("an NRI handler failed, and the runtime carries on", method=method, exc_info=error)
        with contextlib.suppress(Exception):
            self._plugin.faulted(method, error)

    def _warn_if_unsynchronized(self) -> None:
        if not self._synchronized:
            log.warning(
                "the runtime has not sent Synchronize yet",
                hint="it first waits for containers that are stopping. containerd before 1.7.26 never sends "
                "a node's state that is too large for one message: look in its log, and upgrade it",
            )
