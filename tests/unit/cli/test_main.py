import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from agent.cli import main

NEARFAR = [sys.executable, "-m", "agent"]


def test_version(nearfar):
    assert nearfar("--version").stdout == f"nearfar {version('nearfar')}\n"


@pytest.mark.parametrize("name", main.COMMANDS)
def test_each_listed_command_has_help(nearfar, name):
    assert f"\n  {name} " in nearfar("--help").stdout
    assert nearfar(name, "-h").stdout.startswith(f"Usage: nearfar {name} ")


@pytest.mark.parametrize(
    ("word", "hint"), [("staus", " Did you mean 'status'?"), ("main", ""), ("errors", ""), ("\x1b[2J", "")]
)
def test_an_unknown_command(nearfar, word, hint):
    result = nearfar(word)
    assert result.exit_code == 2
    assert result.stderr.endswith(f"No such command {word!r}.{hint}\n")


@pytest.mark.parametrize(
    ("given", "launched", "run"),
    [
        pytest.param([], True, ["run"], id="launched by the runtime"),
        pytest.param([], False, [], id="bare"),
        pytest.param(["status"], True, ["status"], id="a command wins"),
    ],
)
def test_a_bare_start(monkeypatch, given, launched, run):
    calls = []
    monkeypatch.setattr(main, "nearfar", lambda arguments, **_: calls.append(arguments))
    monkeypatch.setattr(sys, "argv", ["90-nearfar", *given])
    monkeypatch.setenv("NRI_PLUGIN_SOCKET", "3" if launched else "")
    main.main()
    assert calls == [run]


def test_the_agent_loads_no_drawing_code():
    script = (
        "import sys, click, agent.cli.main as main\n"
        "main.nearfar.get_command(click.Context(main.nearfar), 'run')\n"
        "import agent.status.server\n"
        "print([name for name in ('rich', 'agent.cli.views') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_structlog_and_rich_both_work_after_rich_was_hidden():
    script = (
        "import sys, click, agent.cli.main as main\n"
        "main.nearfar.get_command(click.Context(main.nearfar), 'run')\n"
        "import structlog\n"
        "structlog.get_logger().error('it failed', exc_info=KeyError('zone'))\n"
        "print('loaded:', [name for name in sys.modules if name.partition('.')[0] == 'rich'])\n"
        "main.nearfar(['topology', '--machine', 'cores=2'])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    for expected in ("it failed", "KeyError: 'zone'", "loaded: []", "core/0-1"):
        assert expected in output


def test_hiding_rich_is_still_needed():
    """Once structlog loads rich only on demand, delete _import_structlog_without_rich."""
    script = "import sys, structlog; print('rich' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"


@pytest.mark.parametrize("options", [[], ["--json"]], ids=["text", "json"])
def test_a_broken_pipe_ends_quietly(options):
    reading, writing = os.pipe()
    os.close(reading)
    ended = subprocess.run(
        [*NEARFAR, "topology", "--machine", "cores=2", *options], stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (ended.returncode, ended.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("topology --machine 2x2 >/dev/full", 2, "cannot write the output: "),
        ("topology --machine 2x2 >&-", 0, ""),
        ("lint - <&-", 2, "standard input: no Kubernetes objects found"),
    ],
)
def test_a_stream_that_is_full_or_closed(words, status, message):
    ended = subprocess.run(["sh", "-c", f'"$@" {words}', "sh", *NEARFAR], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.count("\n")) == (status, bool(message))
    assert message in ended.stderr


def test_an_interrupt_is_not_a_refusal(nearfar, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("agent.cli.plan.read_manifests", interrupt)
    assert nearfar("plan", "--machine", "2x2", "-").exit_code == 130


def test_the_c_locale_gets_ascii():
    command = [*NEARFAR, "topology", "--machine", "cores=2"]
    assert b"`- core/0-1  2 x 1 thread" in subprocess.check_output(command, env=os.environ | {"LC_ALL": "C"})
