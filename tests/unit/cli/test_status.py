import json
import locale
import re
import socket
import threading
from itertools import count

import msgspec
import pytest

from agent.cli import client, watch
from agent.engine.outcomes import NoticeKind
from agent.engine.report import Amounts, Measured, RefusalReport
from agent.status.source import AgentState, Status, Unavailable
from tests.unit.cli.reading import marks_on, page_of
from tests.unit.cli.reports import (
    GIB,
    HOSTILE,
    LARGE,
    SMALL,
    container,
    crowded,
    notice,
    owner,
    rule,
    status,
    zone,
)
from topology.cpuset import members, parse_list
from topology.synthetic import synthetic_machine

TERMINAL = {"FORCE_COLOR": "1", "TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"}
TROUBLED = status(
    owner("shop/db/postgres", "2-4", parked="5", rules=(rule("far from app=batch", met=False, hard=True),)),
    container("shop/api/server", "0-1,6-9", "8-9", mode="mixed", rules=(rule("near db"),)),
    container("shop/web-0/nginx", "16-23", home="numa/2", mems="2", warnings=("line 3: no such key",)),
    container("shop/web-1/nginx", "16-23", home="numa/2", mems="2", warnings=("line 3: no such key",)),
    container("etl/load/job", "0-1,6-7", mode="waiting"),
    container("kube-system/tuned/tuned", "", mode="preserved", mems=""),
    refused=(RefusalReport("etl", "big", "job", "0 of 4 NUMA nodes fit"),),
    zones=(
        zone(
            "numa/0", "0-7", cpu=Amounts(8000, 7000, 0), memory=Amounts(9, 16 * GIB, GIB, GIB), taints=("a",)
        ),
    ),
    moves=(notice(NoticeKind.DEMOTED),),
    warnings=("zone numa/9 does not exist",),
    weight_met=5,
    weight_total=5,
)


def test_the_map_of_a_small_machine():
    machine = synthetic_machine("nodes=2,cores=4,threads=2,memory=16Gi,isolated=14-15")
    containers = owner("a/b/db", "2-4", parked="5"), container("a/c/web", "8-13", home="numa/1")
    assert page_of(status(*containers, machine=machine)).split("\n\n")[1] == (
        "╭─ socket/0 ───────────────────────────────────────────────────────────────────╮\n"
        "│ ╭─ numa/0 = l3/0 ─────────── 16 GiB ─╮ ╭─ numa/1 = l3/1 ────────── 16 GiB ─╮ │\n"
        "│ │  0  1   2  3   4  5   6  7         │ │  8  9  10 11  12 13  14 15        │ │\n"
        "│ │  #  ·   A  A   A  -   ·  ·         │ │  ·  ·   ·  ·   ·  ·   _  _        │ │\n"
        "│ │  A  db                             │ │  ·  web                           │ │\n"
        "│ ╰────────────────────────────────────╯ ╰───────────────────────────────────╯ │\n"
        "╰──────────────────────────────────────────────────────────────────────────────╯\n"
        "  A exclusive   - held idle   # reserved   _ isolated   · shared"
    )


@pytest.mark.parametrize("width", [60, 80, 160])
@pytest.mark.parametrize(
    ("machine", "owners", "total"),
    [
        pytest.param(SMALL, 15, 40, id="32 CPUs"),
        pytest.param(LARGE, 50, 500, id="256 CPUs"),
        pytest.param(LARGE, 127, 130, id="more owners than letters"),
        pytest.param(synthetic_machine("cores=64"), 63, 63, id="wide marks on a small machine"),
        pytest.param(synthetic_machine("sockets=2,cores=12,threads=8"), 20, 20, id="eight threads"),
    ],
)
def test_every_cpu_leads_to_its_owner(machine, owners, total, width):
    current = crowded(machine, owners, total)
    page = page_of(current, width)
    legend = dict(re.findall(r"^   (\w+)  .* (trading/\S+)$", page, re.M))
    marks = marks_on(page, machine)
    assert sorted(marks) == list(members(machine.cpus))
    assert {cpu: legend[mark] for cpu, mark in marks.items() if mark.isalpha()} == {
        cpu: each.id for each in current.containers for cpu in members(parse_list(each.exclusive))
    }
    assert max(map(len, page.splitlines())) <= width


def test_the_key_keeps_each_mark_beside_its_meaning():
    current = status(owner("a/b/db", "2-3"), machine=synthetic_machine("cores=8,isolated=7"))
    assert "  A exclusive   # reserved   _ isolated\n  · shared\n" in page_of(current, 44)


def test_only_a_container_on_every_shared_cpu_runs_anywhere():
    page = page_of(status(container("a/b/free", "0-31"), container("a/b/kept-off", "0-15")))
    assert "  Anywhere: CPUs 0-31; memory node 0\n    a/b/free\n" in page
    assert "  Wherever allowed: CPUs 0-15; memory node 0\n    a/b/kept-off\n" in page


def test_256_cpus_fit_on_one_screen():
    assert len(page_of(crowded()).split("\n\n")[1].splitlines()) <= 21


@pytest.mark.parametrize(
    "expected",
    [
        "nearfar 0.1.0 on containerd 2.1.4, writing cgroups\n",
        "6 containers placed, 1 refused, rule weight met: 5 of 5\n",
        "shop/db/postgres (holds 5 idle)\n",
        "shop/api/server (shares too)\n",
        "  In numa/2: CPUs 16-23; bound to memory node 2\n    shop/web-0/nginx\n    shop/web-1/nginx\n",
        "  Wherever allowed, waiting for exclusive CPUs: CPUs 0-1,6-7; memory node 0\n    etl/load/job\n",
        "CPUs left alone; memory left alone\n    kube-system/tuned/tuned\n",
        "Rules\n  VIOLATED  shop/db/postgres: far from app=batch\n  met       shop/api/server: near db\n",
        "does not exist\n  shop/web-0/nginx\n  shop/web-1/nginx\n    line 3: no such key\n",
        "Refused\n  etl/big/job\n    0 of 4 NUMA nodes fit\n",
        "  numa/0  0 of 7  1 of 16 GiB           0  1 GiB\n  taint a on numa/0\n",
        "shop/cache/redis demoted, CPUs 2-3 -> 8-9\n    nearer to db [ruleWeight]",
    ],
)
def test_the_page_tells(expected):
    assert expected in page_of(TROUBLED)


@pytest.mark.parametrize(
    ("fields", "caveat"),
    [
        ({}, "Not connected to the runtime"),
        ({"connected": True}, "Not yet synchronized"),
        ({"released": True}, "Released"),
        (
            {"connected": True, "ready": True, "apply": "observe", "apply_reason": "static"},
            "observing: static\nOnly",
        ),
    ],
)
def test_the_page_says_when_it_is_not_what_runs(fields, caveat):
    assert caveat in page_of(status(agent=AgentState(version="1", **fields)))


def test_json_is_the_whole_status(nearfar, agent):
    agent.current = TROUBLED
    result = nearfar("status", "--json")
    assert (result.exit_code, msgspec.json.decode(result.stdout, type=Status)) == (0, TROUBLED)


def test_a_pipe_gets_every_name_and_a_terminal_a_digest(nearfar, agent):
    agent.current = crowded(SMALL, 3, 60)
    names = [each.id for each in agent.current.containers]
    piped = nearfar("status").stdout
    assert "\x1b" not in piped
    assert all(name in piped for name in names)
    digest = nearfar("status", env=TERMINAL).stdout
    assert "\x1b[" in digest
    assert "more; --all lists them" in digest
    assert not all(name in digest for name in names)
    whole = nearfar("status", "--all", env=TERMINAL | {"NO_COLOR": "1"}).stdout
    assert ";5;" not in whole
    assert re.sub(r"\x1b\[[\d;]*m", "", whole) == piped


def test_an_ascii_locale(nearfar, agent, monkeypatch):
    monkeypatch.setattr(locale, "getencoding", lambda: "ANSI_X3.4-1968")
    agent.current = status(owner("a/b/c", "2-3", warnings=("café",)))
    printed = nearfar("status").stdout
    assert printed.isascii()
    assert "| |  #  .   A  A   .  ." in printed
    assert r"caf\xe9" in printed


@pytest.mark.parametrize(
    "arguments",
    [
        ["status"],
        ["status", "--json"],
        ["status", "--svg", "-"],
        ["explain", "pod"],
        ["explain", "x"],
        ["rebalance"],
    ],
    ids=" ".join,
)
def test_users_text_stays_text(nearfar, agent, arguments):
    agent.moves = [notice(reason=HOSTILE, strategy=HOSTILE)]
    agent.current = status(
        owner(f"ns/pod/{HOSTILE}", "2", warnings=(HOSTILE,), reason=HOSTILE, rules=(rule(HOSTILE),)),
        container(f"{HOSTILE}/{HOSTILE}/c", "8-15", home="numa/1"),
        refused=(RefusalReport(HOSTILE, "p", "c", HOSTILE),),
        zones=(zone("numa/0", "0-7", labels={HOSTILE: HOSTILE}, taints=(HOSTILE,)),),
        moves=tuple(agent.moves),
        warnings=(HOSTILE,),
        agent=AgentState(version=HOSTILE, runtime=HOSTILE, apply_reason=HOSTILE),
    )
    printed = nearfar(*arguments, color=True).output
    assert printed.replace("\n", "").isprintable()
    assert "[bold]" in printed


def script(monkeypatch, agent, *steps):
    """Between looks, give the agent its next status; then interrupt."""
    turns = count()

    def sleep(seconds):
        step = [*steps, KeyboardInterrupt][next(turns)]
        if step is KeyboardInterrupt:
            raise step

        def answer():
            if isinstance(step, Exception):
                raise step
            return step

        agent.status = answer

    monkeypatch.setattr(watch, "sleep", sleep)


def test_watch_prints_each_change_and_outlives_the_agent(nearfar, agent, monkeypatch):
    script(monkeypatch, agent, status(), Unavailable("away"), Unavailable("away"), TROUBLED, TROUBLED)
    result = nearfar("status", "--watch", "--json")
    assert [len(json.loads(row)["containers"]) for row in result.stdout.splitlines()] == [0, 6]
    assert (result.exit_code, result.stderr) == (0, "nearfar: warning: waiting for the agent: away\n")


def test_new_measurements_are_no_change_to_watch(nearfar, agent, monkeypatch):
    agent.current, later = (status(container("a/b/c", "1", measured=Measured(use))) for use in (1, 2))
    script(monkeypatch, agent, later)
    assert len(nearfar("status", "--watch", "--json").stdout.splitlines()) == 1


def test_watch_on_a_terminal_fits_it_and_restores_it(nearfar, agent, monkeypatch):
    script(monkeypatch, agent, TROUBLED)
    printed = nearfar("status", "--watch", env=TERMINAL).stdout
    last = printed.split("\x1b[H")[-1]
    assert "6 containers placed" in last
    assert "more lines" in last
    assert last.count("\n") == 23
    assert "\x1b[?1049l" in last


@pytest.mark.parametrize(
    "command", [["status"], ["status", "-w"], ["explain", "a/b/c"], ["rebalance"], ["release"]]
)
def test_no_agent(nearfar, socket_path, command):
    result = nearfar(*command, "--status-socket", socket_path)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith(f"nearfar: {socket_path}: no agent is listening here.")


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        pytest.param(None, "did not answer within", id="silent"),
        pytest.param(b"", "closed before the answer", id="hangs up"),
        pytest.param(b"\x00\x1b\xff\r\n", "cannot read the answer", id="not HTTP"),
        pytest.param(b"HTTP/1.0 200 OK\r\n\r\n{}", "missing required field", id="other JSON"),
        pytest.param(
            b"HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\n{", "cannot read the answer", id="cut off"
        ),
    ],
)
def test_something_else_on_the_socket(nearfar, socket_path, monkeypatch, reply, message):
    def serve():
        with listening.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(reply)

    with socket.create_server(str(socket_path), family=socket.AF_UNIX) as listening:
        if reply is None:
            monkeypatch.setattr(client, "READ_SECONDS", 0.01)
        else:
            threading.Thread(target=serve, daemon=True).start()
        result = nearfar("status", "--status-socket", socket_path)
    assert result.exit_code == 2
    assert message in result.stderr


def test_an_interval_that_is_no_number_is_named(nearfar, tmp_path):
    result = nearfar("status", "--status-socket", tmp_path / "none", "--watch", "--interval", "nan")
    assert (result.exit_code, "--interval" in result.stderr) == (2, True)
