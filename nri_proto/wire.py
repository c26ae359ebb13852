"""The plugin's end of the byte stream, without I/O.

Registration is the only request that can be encoded here. The runtime's other method, UpdateContainers,
deadlocks containerd 1.7 to 2.3 when it overlaps an event, so there is no general way to make a call.
"""

from typing import NamedTuple

from google.protobuf.message import DecodeError
from grpclib.const import Status

from nri_proto.framing import REQUEST, RESPONSE, MuxDecoder, PeerError, TtrpcDecoder, encode_message
from nri_proto.generated import ttrpc_pb2
from nri_proto.generated.nri_pb2 import RegisterPluginRequest

PLUGIN_CONNECTION, RUNTIME_CONNECTION = 1, 2
PLUGIN_SERVICE = "nri.pkg.api.v1alpha1.Plugin"
RUNTIME_SERVICE = "nri.pkg.api.v1alpha1.Runtime"


class Call(NamedTuple):
    """A request from the runtime."""

    stream: int
    service: str
    method: str
    payload: bytes
    timeout: float | None
    """Seconds until the runtime gives up and drops the plugin."""


class CallDecoder:
    """Turns what the runtime sends into calls. Raises PeerError on nonsense, or a refused registration."""

    def __init__(self) -> None:
        self._mux = MuxDecoder()
        self._calls = TtrpcDecoder()
        self._responses = TtrpcDecoder()

    def feed(self, data: bytes) -> list[Call]:
        calls = []
        try:
            for connection, payload in self._mux.feed(data):
                if connection == PLUGIN_CONNECTION:
                    for stream, kind, body in self._calls.feed(payload):
                        if kind == REQUEST:
                            calls.append(_decode_call(stream, body))
                elif connection == RUNTIME_CONNECTION:
                    for _, kind, body in self._responses.feed(payload):
                        if kind == RESPONSE:
                            _check_registration(body)
        except DecodeError as error:
            raise PeerError(f"unreadable ttrpc envelope: {error}") from error
        return calls

    def eof(self) -> None:
        """Raise PeerError if the stream stopped inside a message."""
        for decoder in (self._mux, self._calls, self._responses):
            decoder.eof()


def _decode_call(stream: int, body: bytes) -> Call:
    request = ttrpc_pb2.Request.FromString(body)
    timeout = request.timeout_nano / 1e9 if request.timeout_nano > 0 else None
    return Call(stream, request.service, request.method, request.payload, timeout)


def _check_registration(body: bytes) -> None:
    # The runtime leaves the socket open after refusing, so only this error ends the wait.
    status = ttrpc_pb2.Response.FromString(body).status
    if status.code != Status.OK.value:
        raise PeerError(f"registration was refused: {status.message!r}")


def encode_registration(name: str, index: str) -> bytes:
    payload = RegisterPluginRequest(plugin_name=name, plugin_idx=index).SerializeToString()
    request = ttrpc_pb2.Request(service=RUNTIME_SERVICE, method="RegisterPlugin", payload=payload)
    return encode_message(RUNTIME_CONNECTION, 1, REQUEST, request.SerializeToString())


def encode_answer(stream: int, payload: bytes = b"") -> bytes:
    body = ttrpc_pb2.Response(payload=payload).SerializeToString() if payload else b""
    return encode_message(PLUGIN_CONNECTION, stream, RESPONSE, body)


def encode_failure(stream: int, status: Status, message: str) -> bytes:
    readable = message.encode(errors="backslashreplace").decode()  # protobuf rejects lone surrogates
    response = ttrpc_pb2.Response(status=ttrpc_pb2.Status(code=status.value, message=readable))
    return encode_message(PLUGIN_CONNECTION, stream, RESPONSE, response.SerializeToString())
