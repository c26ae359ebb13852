import json
from functools import partial

import pytest
from click.testing import CliRunner

from agent.cli import doctor
from agent.cli.main import nearfar


@pytest.fixture
def run(host, monkeypatch):
    monkeypatch.setattr(
        doctor, "Node", partial(doctor.Node, proc=host.node.proc, plugin_dir=host.node.plugin_dir)
    )
    return lambda *flags: CliRunner().invoke(nearfar, ["doctor", *host.flags, *flags], catch_exceptions=False)


def test_a_healthy_node_exits_with_0(run):
    result = run()
    assert (result.exit_code, "skipped  agent    none is running" in result.output) == (0, True)


def test_a_failure_exits_with_1_and_stays_text(run, host):
    result = run(f"--nri-socket={host.folder}/\x1b[2J")
    assert result.exit_code == 1
    assert f"failure  nri      {host.folder}/\\x1b[2J: No such file" in result.output
    assert "fix: Enable NRI" in result.output


def test_json(run, host):
    host.runtime.close()
    report = json.loads(run("--json").output)
    (nri,) = (check for check in report["checks"] if check["name"] == "nri")
    assert (report["ok"], nri["result"], set(nri)) == (
        False,
        "failure",
        {"name", "result", "message", "remedy"},
    )


def test_a_status_socket_that_cannot_be_used_is_a_failure(run, host):
    result = run(f"--status-socket={host.folder}/config.yaml/status.sock")
    assert (result.exit_code, "failure  agent" in result.output) == (1, True)
