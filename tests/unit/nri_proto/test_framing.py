"""The parsers, without a socket."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nri_proto.framing import (
    MAX_RECEIVED,
    MUX_HEADER,
    RESPONSE,
    TTRPC_HEADER,
    MuxDecoder,
    PeerError,
    TtrpcDecoder,
    encode_message,
)
from nri_proto.wire import PLUGIN_SERVICE, Call, encode_registration
from tests.unit.nri_proto.frames import (
    check_chunking_does_not_matter,
    decode,
    frame,
    message,
    pieces,
    request,
)

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
CONFIGURE = Call(1, PLUGIN_SERVICE, "Configure", b"", None)


def test_the_registration_byte_for_byte():
    assert encode_registration("a", "07") == (
        b"\0\0\0\2\0\0\0\x41"
        b"\0\0\0\x37\0\0\0\1\1\0"
        b"\x0a\x1cnri.pkg.api.v1alpha1.Runtime\x12\x0eRegisterPlugin\x1a\x07\x0a\x01a\x12\x0207"
    )


@pytest.mark.parametrize(
    ("size", "frames"),
    [
        pytest.param(0, [10], id="empty"),
        pytest.param(4086, [4096], id="just fits"),
        pytest.param(4087, [10, 4087], id="one byte more"),
        pytest.param(3 << 20, [10, 3 << 20], id="megabytes"),
    ],
)
def test_a_first_frame_never_exceeds_4096_bytes(size, frames):
    payloads = [payload for _, payload in MuxDecoder().feed(encode_message(1, 5, RESPONSE, b"x" * size))]
    assert [len(payload) for payload in payloads] == frames
    assert TtrpcDecoder().feed(b"".join(payloads)) == [(5, RESPONSE, b"x" * size)]


@pytest.mark.parametrize(
    ("data", "calls"),
    [
        pytest.param(frame(request()), [CONFIGURE], id="one"),
        pytest.param(frame(request() + request()), [CONFIGURE] * 2, id="two in a frame"),
        pytest.param(frame(request()[:4]) + frame(request()[4:]), [CONFIGURE], id="one in two frames"),
        pytest.param(frame(b"") + frame(request()), [CONFIGURE], id="empty frame"),
        pytest.param(frame(b"noise", 9) + frame(request()), [CONFIGURE], id="unknown connection"),
        pytest.param(frame(message(b"\xff", kind=3)), [], id="stream data"),
        pytest.param(
            frame(request()[:4]) + frame(message(b"", kind=RESPONSE), 2) + frame(request()[4:]),
            [CONFIGURE],
            id="the registration's answer inside Configure",
        ),
        pytest.param(
            frame(request(timeout_nano=1_500_000_000)), [CONFIGURE._replace(timeout=1.5)], id="timeout"
        ),
        pytest.param(frame(request(timeout_nano=-1)), [CONFIGURE], id="negative timeout"),
    ],
)
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_calls_come_out_however_the_bytes_arrive(data, calls, size):
    assert decode(pieces(data, size)) == calls


def test_a_message_of_nearly_16_mib_is_accepted():
    payload = bytes(MAX_RECEIVED - 100)
    assert decode(pieces(frame(request(payload=payload)), 65536))[0].payload == payload


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param(MUX_HEADER.pack(1, MAX_RECEIVED + 1), "a mux frame of 16777217 bytes", id="long frame"),
        pytest.param(
            frame(TTRPC_HEADER.pack(2**32 - 1, 1, 1, 0)), "a ttrpc message of 4294967295", id="long body"
        ),
        pytest.param(frame(request())[:3], "ended 3 bytes into a mux frame", id="cut frame"),
        pytest.param(frame(request()[:12]), "ended 12 bytes into a ttrpc message", id="cut message"),
        pytest.param(frame(message(b"\xff")), "unreadable ttrpc envelope", id="bad request"),
        pytest.param(frame(message(b"\x12\x01\xff")), "unreadable ttrpc envelope", id="method not UTF-8"),
        pytest.param(
            frame(message(b"\xff", kind=RESPONSE), 2), "unreadable ttrpc envelope", id="bad response"
        ),
    ],
)
def test_a_broken_stream_is_the_peers_error(data, cause):
    with pytest.raises(PeerError, match=cause):
        decode([data])


@seeded
@given(st.lists(st.binary(max_size=60), max_size=5), st.integers(1, 90), st.integers(1, 90))
def test_fuzz_requests_survive_any_framing(payloads, frame_size, read_size):
    stream = b"".join(request(payload=payload) for payload in payloads)
    data = b"".join(frame(piece) for piece in pieces(stream, frame_size))
    assert [call.payload for call in decode(pieces(data, read_size))] == payloads


@seeded
@given(st.lists(st.tuples(st.integers(0, 171), st.integers(0, 255)), max_size=4), st.integers(1, 40))
def test_fuzz_damaged_streams_give_calls_or_a_peer_error(damage, size):
    data = bytearray(frame(request(payload=b"abc")) + frame(message(b"\x0a\0", kind=RESPONSE), 2)) * 2
    for position, value in damage:
        data[position % len(data)] = value
    check_chunking_does_not_matter(bytes(data), size)
