"""Finding the runtime, losing it, and being launched by it."""

import asyncio
import socket

import pytest
from structlog.testing import capture_logs

from nri_proto import client, connection
from nri_proto.client import Backoff, LaunchError, serve
from nri_proto.framing import MUX_HEADER
from tests.support.kubelet import make_container, make_pod
from tests.support.runtime import PATIENCE, FakeRuntime, PluginLink
from tests.unit.nri_proto.support import Recorder, connected, serving, socket_path, until


@pytest.fixture
def waits(monkeypatch):
    """The waits that the client asks for, which are then cut short."""
    asked = []

    class Hasty(Backoff):
        def take(self):
            asked.append(super().take())
            return 0.001

    monkeypatch.setattr(client, "Backoff", Hasty)
    return asked


def events(logs, beginning):
    return [entry for entry in logs if entry["event"].startswith(beginning)]


async def test_without_a_socket_it_says_once_how_to_enable_nri_and_waits(waits):
    with socket_path() as path, capture_logs() as logs:
        async with serving(Recorder(), path):
            await until(lambda: len(waits) >= 8)
            async with FakeRuntime(path) as runtime:
                await runtime.synchronized()
    [advice] = events(logs, "waiting for the NRI socket")
    assert "disable = false" in advice["hint"]
    assert waits[:8] == [0.05, 0.1, 0.2, 0.4, 0.8, 1.0, 1.0, 1.0]


@pytest.mark.usefixtures("waits")
async def test_containers_started_while_away_come_with_the_next_synchronize():
    snapshots = []

    class Counting(Recorder):
        async def synchronize(self, pods, containers):
            snapshots.append([each.name for each in containers])

    async with connected(plugin := Counting()) as runtime:
        await runtime.shut_down()
        pod = make_pod("shop")
        await runtime.launch(pod, make_container(pod, "missed"))
        await runtime.listen()
        await runtime.synchronized()
        assert (len(plugin.runtimes), plugin.losses) == (2, ["the runtime closed the connection"])
    assert snapshots == [[], ["missed"]]


async def test_a_refused_registration_is_retried_ever_more_slowly(waits, monkeypatch):
    monkeypatch.setattr(client, "_STEADY_SECONDS", float("inf"))
    with socket_path() as path, capture_logs() as logs:
        async with FakeRuntime(path) as runtime:
            runtime.refuse_registration = "not you"
            async with serving(plugin := Recorder(), path):
                await until(lambda: len(waits) >= 4)
    assert events(logs, "lost")[0]["reason"] == "registration was refused: 'not you'"
    assert waits[:4] == [0.1, 0.2, 0.4, 0.8]
    assert plugin.runtimes == plugin.losses == []


async def test_a_connection_that_lasted_resets_the_wait(waits, monkeypatch):
    monkeypatch.setattr(client, "_STEADY_SECONDS", 0)
    async with connected(Recorder()) as runtime:
        for _ in range(3):
            await runtime.drop_plugin()
            await runtime.synchronized()
    assert waits == [0.1, 0.1, 0.1]


async def test_a_missing_synchronize_is_named_and_still_waited_for(monkeypatch):
    monkeypatch.setattr(connection, "SYNCHRONIZE_PATIENCE", 0.01)
    with socket_path() as path, capture_logs() as logs:
        async with FakeRuntime(path) as runtime, serving(Recorder(), path):
            async with runtime.lock:
                await until(lambda: events(logs, "the runtime has not sent Synchronize"))
            await runtime.synchronized()
            assert len(runtime.links) == 1
    assert "before 1.7.26" in events(logs, "the runtime has not sent")[0]["hint"]


@pytest.mark.parametrize(
    ("sent", "reason"),
    [
        pytest.param(MUX_HEADER.pack(1, 1 << 30), "a mux frame of 1073741824 bytes", id="oversized"),
        pytest.param(MUX_HEADER.pack(1, 9) + b"abc", "ended 11 bytes into a mux frame", id="cut short"),
    ],
)
async def test_a_broken_stream_ends_the_connection_with_its_cause(sent, reason):
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.sendall(sent)
        theirs.shutdown(socket.SHUT_WR)
        assert reason in await connection.Connection(ours, Recorder()).run("test", "42")
    assert ours.fileno() == -1


async def test_a_launched_plugin_uses_the_inherited_socket_and_ends_with_it(tmp_path):
    ours, theirs = socket.socketpair()
    environ = {"NRI_PLUGIN_SOCKET": str(ours.detach()), "NRI_PLUGIN_NAME": "given", "NRI_PLUGIN_IDX": "07"}
    runtime = FakeRuntime(tmp_path / "unused")
    runtime.config = "apply: observe\n"
    runtime.accept(*await asyncio.open_unix_connection(sock=theirs))
    task = asyncio.create_task(serve(plugin := Recorder(), name="test", index="42", environ=environ))
    await runtime.synchronized()
    await runtime.shut_down()
    await task
    registration = runtime.links[0].registration.result()
    assert (registration.plugin_name, registration.plugin_idx) == ("given", "07")
    assert plugin.runtimes[0].config == "apply: observe\n"


async def test_events_without_a_synchronize_follow_an_empty_one():
    heard = []

    class Launched(Recorder):
        async def synchronize(self, pods, containers):
            heard.append((pods, containers))

        async def run_pod(self, pod):
            heard.append("pod")

    ours, theirs = socket.socketpair()
    link = PluginLink(*await asyncio.open_unix_connection(sock=theirs), timeout=PATIENCE)
    task = asyncio.create_task(connection.Connection(ours, plugin := Launched()).run("test", "42"))
    with capture_logs() as logs:
        for method in ("Configure", "RunPodSandbox", "RunPodSandbox"):
            await link.call(method)
    link.close()
    await task
    assert heard == [([], []), "pod", "pod"]
    assert [method for method, _ in plugin.replies] == ["Synchronize", "RunPodSandbox", "RunPodSandbox"]
    assert len(events(logs, "the runtime skipped Synchronize")) == 1


@pytest.mark.parametrize(
    ("name", "index", "environ", "message"),
    [
        pytest.param("test", "7", {}, "index is two digits, not '7'", id="index"),
        pytest.param("a b", "07", {}, "name is letters, digits and", id="name"),
        pytest.param(
            "test", "07", {"NRI_PLUGIN_SOCKET": "x"}, "'x' is not an open socket", id="not a number"
        ),
        pytest.param("test", "07", {"NRI_PLUGIN_SOCKET": "99999"}, "Bad file descriptor", id="closed"),
    ],
)
async def test_what_cannot_work_is_said_at_once(name, index, environ, message, tmp_path):
    with pytest.raises(LaunchError, match=message):
        await serve(Recorder(), name=name, index=index, socket_path=tmp_path / "none", environ=environ)
