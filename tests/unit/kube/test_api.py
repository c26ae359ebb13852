import asyncio
import socket
import ssl
from contextlib import aclosing
from dataclasses import replace

import pytest
import trustme

from agent.kube import api as api_module
from agent.kube import retry
from agent.kube.access import Access
from agent.kube.api import Api, ApiError, failure, host_header
from agent.kube.retry import RetryState
from tests.support.apiserver import NODE, TOKEN, FakeApiServer, node_object

NODES = "/api/v1/nodes"


async def list_nodes(access):
    async with aclosing(Api(access)) as api:
        return await api.request("GET", NODES)


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


def tls_server(authority, name="127.0.0.1", asks_for_certificate=False):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    if asks_for_certificate:
        authority.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    return FakeApiServer(context)


def access_to(server, authority, **fields):
    return Access(server.url, NODE, authority.cert_pem.bytes(), token=TOKEN.encode(), **fields)


async def test_a_rotated_token_is_used_at_once(server, access, tmp_path):
    token = tmp_path / "token"
    token.write_text(TOKEN + "\n")
    async with aclosing(Api(replace(access, token=token))) as api:
        assert b"node-a" in await api.request("GET", NODES)
        server.token = "second-token"
        with pytest.raises(ApiError, match="answered 401: Unauthorized"):
            await api.request("GET", NODES)
        token.write_text("second-token")
        assert b"node-a" in await api.request("GET", NODES)


async def test_a_bad_token_is_not_quoted(access):
    with pytest.raises(ApiError, match=r"^the token is not one line of ASCII$"):
        await list_nodes(replace(access, token=b"secret\nsecret"))


async def test_the_server_is_verified(authority):
    async with tls_server(authority) as server:
        assert b"node-a" in await list_nodes(access_to(server, authority))
        with pytest.raises(ApiError, match="certificate verify failed"):
            await list_nodes(access_to(server, trustme.CA()))
        assert len(server.calls) == 1
        assert await list_nodes(access_to(server, trustme.CA(), verify=False))


async def test_the_servers_name_is_verified(authority):
    async with tls_server(authority, "api.test") as server:
        with pytest.raises(ApiError, match="mismatch"):
            await list_nodes(access_to(server, authority))
        assert await list_nodes(access_to(server, authority, server_name="api.test"))


async def test_an_authority_may_have_comments_in_any_language(authority):
    bundle = "# Hitelesítő\n".encode() + authority.cert_pem.bytes()
    async with tls_server(authority) as server:
        assert await list_nodes(replace(access_to(server, authority), authority=bundle))


async def test_a_client_certificate_is_shown(authority):
    client = authority.issue_cert("nearfar.test")
    pair = {"certificate": client.cert_chain_pems[0].bytes(), "key": client.private_key_pem.bytes()}
    async with tls_server(authority, asks_for_certificate=True) as server:
        with pytest.raises(ApiError, match="no answer"):
            await list_nodes(access_to(server, authority))
        assert await list_nodes(access_to(server, authority, **pair))


async def test_a_rotated_authority_is_read_after_a_failure(authority, tmp_path):
    file = tmp_path / "ca.crt"
    trustme.CA().cert_pem.write_to_path(file)
    async with (
        tls_server(authority) as server,
        aclosing(Api(Access(server.url, NODE, file, token=TOKEN.encode()))) as api,
    ):
        with pytest.raises(ApiError, match="certificate verify failed"):
            await api.request("GET", NODES)
        authority.cert_pem.write_to_path(file)
        assert await api.request("GET", NODES)


async def test_a_closed_port_is_a_passing_failure():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with pytest.raises(ApiError, match="no answer from") as caught:
            await list_nodes(Access(f"http://127.0.0.1:{held.getsockname()[1]}", NODE))
    assert caught.value.passing


async def test_a_stalled_server_times_out(server, api, monkeypatch):
    monkeypatch.setattr(api_module, "REQUEST_SECONDS", 0.01)
    server.stalled = True
    with pytest.raises(ApiError, match=f"no answer from {server.url}: timed out") as caught:
        await api.request("GET", NODES)
    assert caught.value.passing


@pytest.mark.parametrize(("status", "passing"), [(403, False), (422, False), (429, True), (503, True)])
async def test_a_refusal_carries_the_servers_words(server, api, status, passing):
    server.refusals["nodes"] = status
    with pytest.raises(ApiError, match=f"answered {status}: nodes is refused") as caught:
        await api.request("GET", NODES)
    assert caught.value.passing == passing


async def test_an_intermediate_authority_is_an_anchor(authority):
    intermediate = authority.create_child_ca()
    async with tls_server(intermediate) as server:
        assert b"node-a" in await list_nodes(access_to(server, intermediate))
        with pytest.raises(ApiError, match="certificate verify failed"):
            await list_nodes(access_to(server, authority.create_child_ca()))


async def test_a_replaced_authority_is_no_longer_trusted(authority, tmp_path):
    file = tmp_path / "ca.crt"
    authority.cert_pem.write_to_path(file)
    async with (
        tls_server(authority) as server,
        aclosing(Api(Access(server.url, NODE, file, token=TOKEN.encode()))) as api,
    ):
        assert await api.request("GET", NODES)
        trustme.CA().cert_pem.write_to_path(file)
        with pytest.raises(ApiError, match="certificate verify failed"):
            await api.request("GET", NODES)


async def test_a_rotated_client_certificate_is_shown_at_once_and_ends_no_watch(authority, tmp_path):
    old, new = authority.issue_cert("nearfar.test"), authority.issue_cert("nearfar.test")
    certificate, key = tmp_path / "client.crt", tmp_path / "client.key"
    old.cert_chain_pems[0].write_to_path(certificate)
    old.private_key_pem.write_to_path(key)
    async with (
        tls_server(authority, asks_for_certificate=True) as server,
        aclosing(Api(access_to(server, authority, certificate=certificate, key=key))) as api,
        api.lines(NODES, {"watch": "true", "resourceVersion": "1"}, 60) as lines,
    ):
        assert await api.request("GET", NODES)
        server.revoked.add(ssl.PEM_cert_to_DER_cert(certificate.read_text()))
        with pytest.raises(ApiError, match="answered 401"):
            await api.request("GET", NODES)
        new.cert_chain_pems[0].write_to_path(certificate)
        with pytest.raises(ApiError, match="key values mismatch") as halfway:
            await api.request("GET", NODES)
        assert halfway.value.passing
        new.private_key_pem.write_to_path(key)
        assert await api.request("GET", NODES)
        server.put(node_object("node-b"))
        assert b"node-b" in await anext(lines)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), (None, 0), ("Fri, 31 Dec 1999 23:59:59 GMT", 0), pytest.param("9" * 5000, 300, id="huge")],
)
async def test_the_next_try_waits_as_long_as_the_server_asks(server, api, monkeypatch, header, seconds):
    monkeypatch.setattr(retry, "LONGEST_DELAY_IF_REFUSED", 300)
    server.refusals["nodes"], server.retry_after = 429, header
    with pytest.raises(ApiError) as caught:
        await api.request("GET", NODES)
    state = RetryState("list nodes")
    state.note(caught.value)
    assert seconds < state.next_delay() < seconds + 1
    assert state.next_delay() < 1


def test_a_watch_asks_for_a_pause_in_its_last_object():
    assert failure(b'{"code": 429, "details": {"retryAfterSeconds": 4}}').retry_after == 4


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://[fd00::1]:443", "[fd00::1]:443"),
        ("https://[fd00::1]", "[fd00::1]"),
        ("https://[fe80::1%25eth0]:6443", "[fe80::1]:6443"),
        ("https://me:secret@api.example:6443/clusters/a", "api.example:6443"),
    ],
)
def test_the_host_header(url, host):
    assert host_header(url) == host


async def test_a_server_on_ipv6_is_named_with_brackets():
    heads = []

    async def answer(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    try:
        listener = await asyncio.start_server(answer, "::1", 0)
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    async with listener:
        host = f"[::1]:{listener.sockets[0].getsockname()[1]}"
        await list_nodes(Access(f"http://{host}", NODE))
    assert f"\r\nHost: {host}\r\n" in heads[0].decode()
