import asyncio
import gc
import json
import os
import re
import shutil
import socket
import stat
import time
from contextlib import suppress
from pathlib import Path

import pytest
import uvloop

from agent.status import routes
from agent.status.metrics import Metrics
from agent.status.server import MAX_CLIENTS, StatusServer
from agent.status.source import DEFAULT_SOCKET, AgentState, Released, Unavailable
from tests.unit.cli.reports import Source, container, notice, owner, status


class Served:
    """A server on a socket and on a loopback port, and raw clients of it."""

    def __init__(self, path, **options):
        self.path = path
        self.source = Source(status(owner("shop/db/postgres", "2-3")))
        self.server = StatusServer(self.source, Metrics(), **options)
        self.writers = []

    async def __aenter__(self):
        await self.server.listen_unix(self.path)
        self.port = await self.server.listen_tcp("127.0.0.1", 0)
        return self

    async def __aexit__(self, *_):
        for writer in self.writers:
            writer.transport.abort()
        await self.server.close()

    async def send(self, data, tcp=False):
        opening = (
            asyncio.open_connection("127.0.0.1", self.port)
            if tcp
            else asyncio.open_unix_connection(self.path)
        )
        reader, writer = await opening
        self.writers.append(writer)
        writer.write(data)
        return reader

    async def ask(self, line, tcp=False):
        return await answer(await self.send(request(line), tcp))


def request(line):
    return f"{line} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


async def answer(reader):
    head, _, body = (await reader.read()).partition(b"\r\n\r\n")
    return int(head.split()[1]), body


async def until_closed(reader):
    received = b""
    with suppress(ConnectionError):
        while data := await reader.read(1 << 16):
            received += data
    return received


@pytest.fixture
async def served(tmp_path):
    async with Served(tmp_path / "run/s.sock") as running:
        yield running


@pytest.mark.parametrize(
    ("line", "code", "part"),
    [
        ("GET /v1/status", 200, b'"pod":"db","name":"postgres"'),
        ("GET /v1/topology", 200, b'{"cpus":"0-31"'),
        ("GET /v1/explain/shop/db/postgres", 200, b'"profile":"spread"'),
        ("GET /v1/explain/shop/d%62/postgres", 200, b'"profile":"spread"'),
        ("GET /v1/explain/shop/db/nobody", 404, b"no container shop/db/nobody"),
        ("GET /v1/explain/shop/db/%ff%00", 404, b"no container"),
        ("GET /v1/explain/shop/db", 400, b"NAMESPACE/POD/CONTAINER"),
        ("GET /metrics", 200, b"nearfar_ready 1.0"),
        ("GET /healthz", 200, b"ok"),
        ("GET /readyz?verbose", 200, b"ok"),
        ("GET /", 404, b"/v1/status"),
        ("GET /v1/release", 405, b"takes POST"),
        ("DELETE /v1/status", 405, b"takes GET"),
        ("POST /v1/rebalance?dryrun=true", 400, b"dry_run"),
        ("POST /v1/release?dry_run=true", 400, b"no parameters"),
    ],
)
async def test_routes_that_change_nothing(served, line, code, part):
    status_code, body = await served.ask(line)
    assert (status_code, served.source.calls) == (code, [])
    assert part in body


@pytest.mark.parametrize(
    ("line", "call", "part"),
    [
        ("POST /v1/rebalance", ("rebalance", False), b'{"dry_run":false,"moves":[{"kind":"moved"'),
        ("POST /v1/rebalance?dry_run=true", ("rebalance", True), b'{"dry_run":true'),
        ("POST /v1/release", ("release",), b'{"containers":0,"warnings":[]}'),
        ("POST /v1/resume", ("resume",), b"{}"),
    ],
)
async def test_actions(served, line, call, part):
    served.source.moves = [notice()]
    code, body = await served.ask(line)
    assert (code, served.source.calls) == (200, [call])
    assert body.startswith(part)


async def test_head_has_no_body(served):
    assert await served.ask("HEAD /v1/status") == (200, b"")


async def test_alive_is_not_ready(served):
    served.source.current = status(agent=AgentState(version="1"))
    assert [(await served.ask(f"GET {path}"))[0] for path in ("/healthz", "/readyz")] == [200, 503]


async def test_the_tcp_port_serves_only_metrics_and_probes(served):
    for path in ("/metrics", "/healthz", "/readyz"):
        assert (await served.ask(f"GET {path}", tcp=True))[0] == 200
    for line in (
        "GET /v1/status",
        "GET /v1/topology",
        "GET /v1/explain/shop/db/postgres",
        "GET /metrics/../v1/status",
        "POST /v1/rebalance",
        "POST /v1/release",
        "POST /v1/resume",
    ):
        assert (await served.ask(line, tcp=True))[0] == 404
    assert served.source.calls == []


async def test_the_socket_is_private_before_it_listens(tmp_path, monkeypatch):
    modes = []
    listen = socket.socket.listen

    def spy(self, *args):
        if self.family == socket.AF_UNIX:
            modes.append(stat.S_IMODE(os.stat(self.getsockname()).st_mode))
        listen(self, *args)

    monkeypatch.setattr(socket.socket, "listen", spy)
    umask = os.umask(0)
    try:
        async with Served(tmp_path / "s.sock"):
            assert modes == [0o600]
    finally:
        os.umask(umask)
    assert not (tmp_path / "s.sock").exists()


async def test_a_successor_takes_the_path_and_keeps_it(served):
    async with Served(served.path) as successor:
        await served.server.close()
        assert (await successor.ask("GET /healthz"))[0] == 200


async def test_another_kind_of_file_is_not_replaced(tmp_path):
    (tmp_path / "notes").write_text("keep")
    with pytest.raises(OSError, match="not a socket"):
        await StatusServer(Source(), Metrics()).listen_unix(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "keep"


@pytest.mark.parametrize(
    ("data", "code"),
    [
        pytest.param(b"\x16\x03\x01 hello\r\n\r\n", 400, id="not HTTP"),
        pytest.param(b"GET /healthz HTTP/1.1\r\n\r\n", 400, id="no host"),
        pytest.param(b"GET /healthz HTTP/1.0\r\n\r\n", 200, id="HTTP 1.0"),
        pytest.param(b"GET /healthz HTTP/1.0\r\nContent-Length: 2\r\n\r\n{}", 200, id="small body"),
        pytest.param(b"GET /" + b"a" * 20000, 413, id="endless line"),
        pytest.param(
            b"POST /v1/release HTTP/1.0\r\nContent-Length: 99999999\r\n\r\n" + b"a" * 20000, 413, id="body"
        ),
    ],
)
async def test_odd_requests(served, data, code):
    assert (await until_closed(await served.send(data))).startswith(b"HTTP/1.1 %d" % code)
    assert served.source.calls == []


async def test_a_client_that_never_finishes_its_request_is_dropped(tmp_path):
    async with Served(tmp_path / "s.sock", client_seconds=0.02) as served:
        assert await until_closed(await served.send(b"GET /v1/sta")) == b""


async def test_a_client_that_never_reads_delays_nobody_and_is_dropped(served):
    served.source.current = status(container("a/b/c", "0", reason="x" * 4_000_000))
    stalled = await served.send(request("GET /v1/status"))
    await stalled.readline()
    assert (await served.ask("GET /v1/topology"))[0] == 200
    for _ in range(MAX_CLIENTS):
        await served.send(b"")
    assert (await served.ask("GET /healthz"))[0] == 200
    assert len(await until_closed(stalled)) < 2_000_000


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_a_long_answer_ends_cleanly_whether_it_is_read_or_not(tmp_path, run):
    errors = []

    async def scenario():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
        async with Served(tmp_path / "s.sock") as served:
            served.source.current = status(container("a/b/c", "0", reason="x" * 2_000_000))
            assert len((await served.ask("GET /v1/status"))[1]) > 2_000_000
            for _ in range(2):
                await (await served.send(request("GET /v1/status"))).readline()
            served.writers[-1].transport.abort()
            assert (await served.ask("GET /healthz"))[0] == 200

    run(scenario())
    gc.collect()
    assert errors == []


async def test_idle_connections_cannot_lock_a_probe_out(tmp_path):
    async with Served(tmp_path / "s.sock", client_seconds=1000) as served:
        idle = [await served.send(b"", tcp=True) for _ in range(3 * MAX_CLIENTS)]
        assert (await served.ask("GET /readyz", tcp=True))[0] == 200
        assert [await until_closed(reader) for reader in idle[: 2 * MAX_CLIENTS]] == [b""] * 2 * MAX_CLIENTS


async def test_costly_answers_are_spaced_out_but_probes_are_not(served, monkeypatch):
    monkeypatch.setattr(routes, "MAX_REST_SECONDS", 1000)
    built = []
    monkeypatch.setattr(time, "thread_time", lambda: 50.0 * len(built))
    monkeypatch.setattr(served.source, "status", lambda: built.append(1) or status())
    await served.ask("GET /v1/status")
    await served.send(request("GET /metrics"))
    for _ in range(3):
        assert (await served.ask("GET /healthz"))[0] == 200
    assert len(built) == 1


async def test_a_release_runs_to_its_end_when_its_client_is_dropped(served):
    begun, go_on, done = asyncio.Event(), asyncio.Event(), []

    async def release():
        begun.set()
        await go_on.wait()
        done.append(list(served.source.calls))
        return Released(1)

    served.source.release = release
    impatient = await served.send(request("POST /v1/release"))
    await begun.wait()
    for _ in range(MAX_CLIENTS):
        await served.send(b"")
    assert await until_closed(impatient) == b""
    waiting = await served.send(request("POST /v1/resume"))
    await served.ask("GET /healthz")
    go_on.set()
    assert (await answer(waiting))[0] == 200
    assert done == [[]], "the next action must wait its turn"


@pytest.mark.parametrize(
    ("error", "code", "message", "faults"),
    [
        pytest.param(Unavailable("released"), 409, "released", 0, id="not now"),
        pytest.param(KeyError("secret"), 500, "the agent hit a fault; its log has the cause", 1, id="bug"),
    ],
)
async def test_a_failing_source(served, error, code, message, faults):
    async def rebalance(dry_run):
        raise error

    served.source.rebalance = rebalance
    for _ in range(2):
        status_code, body = await served.ask("POST /v1/rebalance")
        assert (status_code, json.loads(body)) == (code, {"error": message})
    assert b"nearfar_faults_total %d.0" % (2 * faults) in (await served.ask("GET /metrics"))[1]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
async def test_the_manuals_curl_examples_work(served):
    manual = (Path(__file__).parents[3] / "docs/status-api.md").read_text(encoding="utf-8")
    script = re.search(r"```sh\n(.*?)```", manual, re.S)[1].replace(str(DEFAULT_SOCKET), str(served.path))
    shell = await asyncio.create_subprocess_exec("sh", "-ec", script, env={"PATH": os.environ["PATH"]})
    assert await shell.wait() == 0
    assert served.source.calls == [("rebalance", True), ("release",), ("resume",)]
