"""Byte streams for the parser tests, and the property that both fuzzers check."""

from nri_proto.framing import MUX_HEADER, REQUEST, TTRPC_HEADER, PeerError
from nri_proto.generated import ttrpc_pb2
from nri_proto.wire import PLUGIN_SERVICE, CallDecoder


def frame(payload, connection=1):
    return MUX_HEADER.pack(connection, len(payload)) + payload


def message(body, stream=1, kind=REQUEST):
    return TTRPC_HEADER.pack(len(body), stream, kind, 0) + body


def request(method="Configure", payload=b"", stream=1, timeout_nano=0):
    envelope = ttrpc_pb2.Request(
        service=PLUGIN_SERVICE, method=method, payload=payload, timeout_nano=timeout_nano
    )
    return message(envelope.SerializeToString(), stream)


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def decode(chunks):
    decoder = CallDecoder()
    calls = [call for chunk in chunks for call in decoder.feed(chunk)]
    decoder.eof()
    return calls


def check_chunking_does_not_matter(data, size):
    """Any bytes give calls or a PeerError, and the same however they are cut."""

    def outcome(chunks):
        try:
            return decode(chunks)
        except PeerError:
            return None

    assert outcome([data]) == outcome(pieces(data, size))
