"""`nearfar run` as a real process."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from agent.cli import client, daemons, main, run
from agent.status.source import Status
from tests.unit.daemon.rig import eventually

_OURS = ("NEARFAR_", "NRI_", "NODE_NAME", "KUBERNETES_")


def environment(rig, **more):
    paths = {f"NEARFAR_{name.upper()}": str(path) for name, path in rig.options().items()}
    return {name: value for name, value in os.environ.items() if not name.startswith(_OURS)} | paths | more


@contextmanager
def agent(rig, *arguments, env=None, **options):
    with open(rig.folder / "log", "ab") as log:
        command = [sys.executable, "-m", "agent", *arguments]
        process = subprocess.Popen(command, env=env or environment(rig), stderr=log, **options)
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def logged(rig):
    return [json.loads(line) for line in (rig.folder / "log").read_text().split("\n")[:-1]]


async def test_it_waits_for_the_runtime_places_and_ends_on_sigterm(rig):
    await rig.runtime.shut_down()
    with agent(rig, "run") as process:
        await eventually(lambda: any("disable = false" in line.get("hint", "") for line in logged(rig)))
        await rig.runtime.listen()
        await rig.runtime.synchronized()
        sharer = await rig.sharer("web\x1b[31m")
        db = await rig.exclusive("db")
        assert rig.cpus(db).bit_count() == 2
        assert rig.cpus(sharer) == 0xFF & ~rig.cpus(db)
        status = await asyncio.to_thread(client.get, rig.state / "status.sock", "/v1/status", Status)
        assert (status.agent.ready, status.agent.runtime) == (True, "containerd 2.3.4")
        assert [each.exclusive for each in status.containers if each.pod == "db"] == [
            rig.runtime.cpuset(db)[0]
        ]

        process.send_signal(signal.SIGTERM)
        assert await asyncio.to_thread(process.wait) == 0
    assert rig.cpus(sharer) == 0xFF & ~rig.cpus(db)
    assert db.id in json.loads((rig.state / "record.json").read_text())["containers"]
    assert not (rig.state / "status.sock").exists()
    assert "\x1b" not in (rig.folder / "log").read_text()
    assert [line["event"] for line in logged(rig) if line["level"] == "error"] == []
    assert "has stopped" in logged(rig)[-1]["event"]


async def test_a_runtime_can_launch_it_with_no_arguments(rig):
    ours, theirs = socket.socketpair()
    rig.runtime.config = "reserved: {cpus: '0-3'}"
    env = environment(
        rig, NRI_PLUGIN_SOCKET=str(theirs.fileno()), NRI_PLUGIN_NAME="nearfar", NRI_PLUGIN_IDX="10"
    )
    del env["NEARFAR_CONFIG"]
    with theirs, agent(rig, env=env, pass_fds=[theirs.fileno()]) as process:
        rig.runtime.accept(*await asyncio.open_unix_connection(sock=ours))
        await rig.runtime.synchronized()
        assert rig.cpus(await rig.exclusive("db")) & 0x0F == 0
        await rig.runtime.drop_plugin()
        assert await asyncio.to_thread(process.wait) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        pytest.param(["--config", "{folder}/none.yaml"], "none.yaml: No such file", id="no configuration"),
        pytest.param(["--sysfs", "{folder}/none"], "/none", id="no sysfs"),
        pytest.param(["--status-socket", "{folder}/config.yaml/s"], "config.yaml: ", id="no state folder"),
        pytest.param(["--plugin-index", "7"], "two digits", id="bad index"),
        pytest.param(["--metrics-address", "9464"], "is not like 127.0.0.1:9464", id="bad address"),
        pytest.param(["--kubeconfig", "{folder}/none"], "needs this node's name", id="no node name"),
    ],
)
async def test_unusable_input_is_named(rig, monkeypatch, arguments, message):
    monkeypatch.setattr(daemons.LogWriter, "install", lambda self, level: None)
    monkeypatch.setattr(run, "_tune_process", lambda: None)
    arguments = [argument.format(folder=rig.folder) for argument in arguments]
    env = dict.fromkeys(os.environ) | environment(rig)
    # Only the main thread may handle signals.
    monkeypatch.setattr(daemons, "until_signal", lambda work: work)
    result = await asyncio.to_thread(CliRunner().invoke, main.nearfar, ["run", *arguments], env=env)
    assert (result.exit_code, message in result.output) == (2, True), result.output
