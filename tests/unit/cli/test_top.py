import json
import locale
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from agent.cli import watch
from agent.cli.views.experience import experience
from agent.cli.views.page import Page
from agent.cli.views.top import top_lines
from agent.engine.report import Measured, Neighbour, NodeMeasured
from tests.unit.cli.reports import HOSTILE, LARGE, READY, container, crowded, status
from tests.unit.cli.top_example import ENCODER, SEARCH, example, measured, with_load
from topology.cpuset import members
from topology.synthetic import synthetic_machine

ROOT = Path(__file__).parents[3]
TERMINAL = {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
WORST = ["queue-0", "api-84c7-m5wqz", "cart-6f4d-x2k9p", "search-0", "cache-2", "encode-7", "db-0"]


def drawn(report, width=80, height=None):
    return [text.plain for text in top_lines(report, Page(width), height)]


def test_a_pipe_gets_every_container_once_worst_first(nearfar, agent):
    agent.current = example()
    rows = nearfar("top").stdout.splitlines()
    assert rows[1] == "Held back: 1 by too few CPUs, 2 by neighbours, 1 by quota and 1 by far memory"
    table = [row.split() for row in rows if row.startswith("  ")][1:]
    assert len(table) == len(agent.current.containers)
    assert [cells[7].split("/")[1] for cells in table[:7]] == WORST
    assert " ".join(table[2]) == "1.24 31% 0% 0% - - 32-63 shop/cart-6f4d-x2k9p/nginx batch/encode-7/ffmpeg"


def test_waiting_behind_its_own_threads_counts_as_much_as_throttling():
    containers = (
        measured("a/poller/c", "4-7", 4000, cpu_queued=0.001),
        measured("a/bursts/c", "3", 400, cause="threads", cpu_queued=0.3),
        measured("a/capped/c", "0-1", 1000, 0, 0.66, cause="quota", cpu_queued=0.0),
        measured("a/starved/c", "2", 1000, cause="cpus", cpu_queued=0.98),
    )
    rows = [" ".join(row.split()) for row in drawn(with_load(status(*containers), {}))]
    assert rows[1] == "Held back: 1 by too few CPUs, 1 by quota and 1 by own threads"
    assert rows[-4:] == [
        "1.00 98% 0% 0% - - 2 a/starved/c too few CPUs",
        "1.00 0% 66% 0% - - 0-1 a/capped/c its quota",
        "0.40 30% 0% 0% - - 3 a/bursts/c its own threads",
        "4.00 0% 0% 0% - - 4-7 a/poller/c",
    ]


def test_nothing_is_called_well_before_it_is_measured():
    unmeasured = with_load(status(container("a/new/c", "1")), {1: 1.0})
    assert "No container is held back" not in drawn(unmeasured)
    assert "No container is held back" in drawn(with_load(status(measured("a/b/c", "1", 5)), {1: 1.0}))


def test_json_is_in_the_same_order(nearfar, agent):
    agent.current = example()
    printed = json.loads(nearfar("top", "--json").stdout)
    assert [each["pod"] for each in printed["containers"][:7]] == WORST
    assert printed["containers"][2]["measured"]["neighbours"][0]["pod"] == "encode-7"
    assert printed["measured"]["busy"]["4"] == 1


def test_a_terminal_is_redrawn_and_given_back(nearfar, agent, monkeypatch):
    def sleep(seconds):
        if len(agent.current.containers) > 1:
            raise KeyboardInterrupt
        agent.current = example()

    monkeypatch.setattr(watch, "sleep", sleep)
    agent.current = with_load(status(container("a/b/c", "1")), {})
    result = nearfar("top", env=TERMINAL)
    *_, first, last = result.stdout.split("\x1b[H")
    assert (result.exit_code, "No figures yet" in first, "far memory" in last) == (0, True, True)
    assert "\x1b[?1049l" in last


@pytest.mark.parametrize("size", [(80, 24), (64, 12), (126, 30), (160, 60)], ids=str)
@pytest.mark.parametrize(
    "machine",
    [LARGE, synthetic_machine("sockets=2,nodes=4,l3=6,cores=8,threads=2"), synthetic_machine("cores=3")],
    ids=["256 CPUs", "768 CPUs", "3 CPUs"],
)
def test_a_crowded_node_fits_the_terminal(machine, size):
    report = crowded(machine, owners=1)
    culprit = Neighbour("storefront", "checkout-5d9c7b6f4d-00077", "nginx", "cpus", 900)
    waiting = Measured(123456, 1.0, 1.0, 1.0, 15, 1e5, (culprit,) * 3, "1,3,5,7-9,11", cause="neighbours")
    containers = tuple(replace(each, measured=waiting) for each in report.containers)
    rows = drawn(
        with_load(replace(report, containers=containers), dict.fromkeys(members(machine.cpus), 1)), *size
    )
    assert (max(map(len, rows)) <= size[0], len(rows)) == (True, size[1])
    listed = sum("123.46" in row for row in rows)
    assert listed >= size[1] // 4
    assert f"and {500 - listed} more" in rows[-1]


def test_each_cpu_is_shaded_in_its_cache(nearfar, agent, monkeypatch):
    machine = synthetic_machine("sockets=2,l3=2,cores=2,threads=2")
    busy = dict.fromkeys(range(16), 0.0) | {1: 0.1, 2: 0.5, 4: 0.7, 15: 1.0}
    agent.current = with_load(status(machine=machine), busy)
    assert "numa/0  16% ·░▒· ▓···   numa/1  12% ···· ···█" in drawn(agent.current)
    monkeypatch.setattr(locale, "getencoding", lambda: "ascii")
    assert "numa/0  16% .:+. *...   numa/1  12% .... ...#" in nearfar("top").stdout


@pytest.mark.parametrize(("node", "cause"), [(None, "too old"), (NodeMeasured(0), "intervalSeconds is 0")])
def test_an_agent_that_does_not_measure_is_an_error(nearfar, agent, node, cause):
    agent.current = replace(status(), measured=node)
    result = nearfar("top")
    assert (result.exit_code, result.stdout, cause in result.stderr) == (2, "", True)


def test_missing_figures_are_explained():
    assert "Released" in drawn(with_load(status(agent=replace(READY, released=True)), {}))[0]
    without_psi = with_load(status(measured("a/b/c", "1", 5, None), container("a/new/c", "1")), {})
    assert "does not report waiting" in drawn(without_psi)[1]


def test_users_text_stays_text(nearfar, agent):
    culprit = Neighbour(HOSTILE, HOSTILE, HOSTILE, "cpus", 900)
    victim = measured(f"ns/pod/{HOSTILE}", "1", 5, 0.5, cause="neighbours", neighbours=(culprit,))
    agent.current = with_load(status(victim), {})
    short = "".join(drawn(agent.current, 160, 24))
    for printed in (nearfar("top", color=True).output, nearfar("explain", "pod", color=True).output, short):
        assert printed.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("found", "sentence"),
    [
        (Measured(1000, 0.001, 0, 0), "It uses 1 CPU; nothing seems to hold it back."),
        (
            Measured(500, 0, 0.44, cause="quota", neighbours=(ENCODER,)),
            "It uses 0.5 CPUs and is throttled 44% of the time; the likely cause is its own CPU limit, not a "
            "neighbour.",
        ),
        (
            Measured(20, 0.3, cause="neighbours", neighbours=(ENCODER, SEARCH, replace(SEARCH, cpu_use=90))),
            "It uses 0.02 CPUs and waits for a CPU 30% of the time; the likely cause is that it shares its "
            "CPUs with batch/encode-7/ffmpeg (22.4 CPUs) and shop/search-0/solr (5.1 CPUs).",
        ),
        (
            Measured(1500, 0.25, foreign_cpu=500, cause="host"),
            "It uses 1.5 CPUs, waits for a CPU 25% of the time and loses 0.5 of its exclusive CPUs to other "
            "work; no container on its CPUs is busy enough, so the likely cause is a process of the host.",
        ),
        (
            Measured(1000, 0.01, 0, cpus="8", cause="cpus", cpu_queued=0.97, neighbours=(ENCODER,)),
            "It uses 1 CPU and waits for a CPU 98% of the time; the likely cause is too few CPUs: it keeps "
            "its 1 CPU busy and still has work waiting.",
        ),
        (
            Measured(400, 0, 0, cpus="8", cause="threads", cpu_queued=0.3),
            "It uses 0.4 CPUs and waits for a CPU 30% of the time; its own threads wait for each other, as "
            "when its work comes in bursts.",
        ),
        (
            Measured(2000, 0, 0, 0.78, cause="memory"),
            "It uses 2 CPUs and has 78% of its memory on other NUMA nodes; "
            "that far memory is likely to slow it.",
        ),
        (
            Measured(0),
            "It uses 0 CPUs; this kernel does not say whether it waits for a CPU (see `nearfar doctor`).",
        ),
    ],
)
def test_the_experience_is_one_sentence(found, sentence):
    assert experience(found) == sentence


def test_explain_ends_with_the_experience(nearfar, agent):
    agent.current = example()
    assert " ".join(nearfar("explain", "redis").stdout.split()).endswith("far memory is likely to slow it.")


def test_the_picture_in_the_manual_is_current():
    command = [sys.executable, "-m", "tests.unit.cli.top_example"]
    made = subprocess.check_output(command, cwd=ROOT, text=True)
    assert made == (ROOT / "docs/images/top.svg").read_text(), "run `make pictures`"
