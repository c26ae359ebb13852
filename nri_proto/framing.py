"""NRI's two layers of framing, without I/O: ttrpc messages inside the frames of a multiplexer."""

import struct

MUX_HEADER = struct.Struct(">II")
"""Connection id and payload length."""
TTRPC_HEADER = struct.Struct(">IIBB")
"""Body length, stream id, type and flags."""
REQUEST, RESPONSE = 1, 2

MAX_RECEIVED = 16 << 20
"""ttrpc allows 4 MiB, but containerd up to 1.7.25 sends as much as its multiplexer takes."""
MAX_SENT = 4 << 20
FIRST_FRAME_LIMIT = 4096
"""The runtime reads a message's first frame into a buffer of this size, and hangs up if it does not fit."""


class PeerError(Exception):
    """The other side broke the protocol, so the stream cannot be followed any further."""


class _Decoder:
    """Cuts a byte stream into records, each a header followed by as many bytes as the header says."""

    def __init__(self, what: str, header: struct.Struct, length_field: int) -> None:
        self._what = what
        self._header = header
        self._length_field = length_field
        self._buffer = bytearray()

    def _records(self, data: bytes) -> list[tuple[tuple[int, ...], bytes]]:
        buffer, header = self._buffer, self._header
        if not buffer and len(data) >= header.size:
            # Nearly always, the data is exactly one record.
            fields = header.unpack_from(data)
            if fields[self._length_field] == len(data) - header.size <= MAX_RECEIVED:
                return [(fields, data[header.size :])]
        buffer += data
        records = []
        start = 0
        while (body := start + header.size) <= len(buffer):
            fields = header.unpack_from(buffer, start)
            length = fields[self._length_field]
            if length > MAX_RECEIVED:
                raise PeerError(f"a {self._what} of {length} bytes is over the limit of {MAX_RECEIVED}")
            if body + length > len(buffer):
                break
            start = body + length
            records.append((fields, bytes(memoryview(buffer)[body:start])))
        del buffer[:start]
        return records

    def eof(self) -> None:
        """Raise PeerError if the stream stopped inside a record."""
        if self._buffer:
            raise PeerError(f"the stream ended {len(self._buffer)} bytes into a {self._what}")


class MuxDecoder(_Decoder):
    def __init__(self) -> None:
        super().__init__("mux frame", MUX_HEADER, length_field=1)

    def feed(self, data: bytes) -> list[tuple[int, bytes]]:
        """The finished frames, as connection id and payload."""
        return [(fields[0], payload) for fields, payload in self._records(data)]


class TtrpcDecoder(_Decoder):
    def __init__(self) -> None:
        super().__init__("ttrpc message", TTRPC_HEADER, length_field=0)

    def feed(self, data: bytes) -> list[tuple[int, int, bytes]]:
        """The finished messages, as stream id, type and body."""
        return [(fields[1], fields[2], body) for fields, body in self._records(data)]


def encode_message(connection: int, stream: int, kind: int, body: bytes) -> bytes:
    """One ttrpc message as mux frames: a single frame if it may be, or else its header and then its body."""
    header = TTRPC_HEADER.pack(len(body), stream, kind, 0)
    if (size := len(header) + len(body)) <= FIRST_FRAME_LIMIT:
        return MUX_HEADER.pack(connection, size) + header + body
    return MUX_HEADER.pack(connection, len(header)) + header + MUX_HEADER.pack(connection, len(body)) + body
