import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.cli.views import words
from agent.cli.views.nesting import nest
from agent.cli.views.page import Page
from agent.cli.views.tree import topology_lines
from tests.unit.cli.reading import cells_of, marks_on, page_of
from tests.unit.cli.reports import HOSTILE, crowded
from tests.unit.topology.test_captures import FOLDER
from topology.cpuset import mask_of, members, parse_list, union
from topology.describe import describe, from_description
from topology.machine import Device, Level, Zone
from topology.synthetic import synthetic_machine
from topology.synthetic_sysfs import write_sysfs

CAPTURES = sorted(FOLDER.glob("*.tar.xz"))


def drawn(machine):
    return "\n".join(text.plain for text in topology_lines(machine, Page())).replace(
        "\N{MULTIPLICATION SIGN}", "x"
    )


def with_zones(machine, level, sets):
    zones = tuple(Zone(level, index, cpus) for index, cpus in enumerate(sets))
    return replace(machine, zones={**machine.zones, level: zones})


def test_repetition_is_folded_and_devices_stand_by_their_node():
    machine = synthetic_machine("sockets=2,l3=4,cores=16,threads=2,memory=64Gi,pmem=1Ti,nic=1,isolated=4-5")
    assert drawn(machine).partition("\n\nDistances")[0] == (
        "256 CPUs, 128 cores, 2 sockets, 4 NUMA nodes, 8 L3 caches, 2.1 TiB\n"
        "Isolated: CPUs 4-5\n"
        "\n"
        "machine  CPUs 0-255\n"
        "├─ socket/0 = numa/0  CPUs 0-127  64 GiB\n"
        "│  ├─ l3/0-3  4 x 32 CPUs\n"
        "│  │  └─ core/0-63  64 x 2 threads\n"
        "│  └─ numa/2  no CPUs, 1 TiB PMEM\n"
        "└─ socket/1 = numa/1  CPUs 128-255  64 GiB\n"
        "   ├─ l3/4-7  4 x 32 CPUs\n"
        "   │  └─ core/64-127  64 x 2 threads\n"
        "   ├─ numa/3  no CPUs, 1 TiB PMEM\n"
        "   └─ network  eth0  0000:01:00.0"
    )


def test_unlike_cores_are_not_folded_together():
    text = drawn(synthetic_machine("cores=6,efficiency=4-5"))
    assert (
        "core/0-3  4 x 1 thread  CPUs 0-3  performance\n└─ core/4-5  2 x 1 thread  CPUs 4-5  efficiency"
        in text
    )


def test_a_cache_that_straddles_nodes_is_shown_in_parts():
    machine = with_zones(
        synthetic_machine("nodes=2,cores=4"), Level.L3, map(parse_list, ("0-1", "2-5", "6-7"))
    )
    text = drawn(machine)
    assert "part of l3/1  CPUs 2-3" in text
    assert "part of l3/1  CPUs 4-5" in text


def test_devices_without_names_are_folded_and_names_stay_text():
    functions = [Device(f"0000:3b:{number:02x}.0", "network", 0, 0) for number in range(64)]
    others = [Device(f"0000:00:{number:02x}.0", "other", None, 0) for number in range(9)]
    named = Device("0000:af:00.0", "network", 1, 0, (HOSTILE,))
    text = drawn(replace(synthetic_machine("sockets=2,cores=2"), devices=(*functions, *others, named)))
    assert "│  └─ network  64 devices, 0000:3b:00.0 to 0000:3b:3f.0\n" in text
    assert "\n└─ 9 other PCI devices\n" in text
    assert r"\x1b[2J" in text
    assert text.replace("\n", "").isprintable()


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(st.lists(st.integers(0, 3), min_size=12, max_size=12), min_size=3, max_size=3))
def test_any_zones_become_a_tree_that_loses_nothing(divisions):
    machine = synthetic_machine("cores=12")
    levels = (Level.SOCKET, Level.DIE, Level.L3)
    for level, groups in zip(levels, divisions, strict=True):
        sets = [mask_of(cpu for cpu in range(12) if groups[cpu] == group) for group in range(3)]
        machine = with_zones(machine, level, filter(None, sets))
    branches = list(nest(machine, levels).walk())
    for branch in branches:
        inner = [child.cpus for child in branch.children]
        assert sum(inner) == union(inner) == union(inner) & branch.cpus
    for zone in (zone for level in levels for zone in machine.zones[level]):
        assert sum(branch.cpus for branch in branches if zone in branch.zones) == zone.cpus
    assert sorted(cpu for branch in branches for cpu in members(branch.loose)) == list(range(12))


@pytest.mark.parametrize(
    ("ids", "text"),
    [
        pytest.param([], "", id="empty"),
        pytest.param([0, 1, 2, 8], "0-2,8", id="ranges"),
        pytest.param(range(0, 10, 2), "0,2,4,6,8", id="short stride"),
        pytest.param(range(1, 110, 4), "1,5,9,...,109", id="stride"),
        pytest.param([0, *range(8, 40, 4), 50], "0,8,12,16,...,36,50", id="stride with holes"),
    ],
)
def test_id_lists(ids, text):
    assert words.id_list(mask_of(ids)) == text


@pytest.mark.parametrize("name", ["node.json", "./63"])
def test_json_names_a_machine_that_can_be_used_again(nearfar, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    machine = synthetic_machine("sockets=2,cores=2,threads=2")
    write_sysfs(machine, tmp_path / "sys")
    printed = nearfar("topology", "--json", env={"NEARFAR_SYSFS": str(tmp_path / "sys")}).stdout
    assert json.loads(printed) == describe(machine)
    Path(name).write_text(printed)
    assert nearfar("topology", "--json", "--machine", name).stdout == printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        pytest.param(["--sysfs", "absent"], "absent", id="no sysfs"),
        pytest.param(["--sysfs", "hollow"], "CPU", id="no CPUs"),
        pytest.param(["--machine", "sokets=2"], "sockets", id="bad spec"),
        pytest.param(["--machine", "absent.json"], "absent.json: No such file", id="no file"),
        pytest.param(["--machine", "list.json"], "list.json: not the output of", id="other JSON"),
        pytest.param(["--machine", "cores=2", "--sysfs", "hollow"], "not both", id="two machines"),
        pytest.param(
            ["--machine", "cores=2", "--svg", "absent/a.svg"], "cannot write the picture", id="no folder"
        ),
        pytest.param(["--machine", "cores=2", "--svg", "-", "--json"], "standard output", id="two outputs"),
    ],
)
def test_unusable_input(nearfar, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("hollow/devices/system/cpu").mkdir(parents=True)
    Path("list.json").write_text("[]")
    result = nearfar("topology", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def test_a_captured_machine_is_drawn_whole_and_small(nearfar, tmp_path, capture):
    subprocess.run(["tar", "xf", capture, "-C", tmp_path], check=True)
    printed = nearfar("topology", "--sysfs", tmp_path / "sys", "--json", "--svg", tmp_path / "a.svg").stdout
    machine = from_description(json.loads(printed))
    text = drawn(machine)
    assert len(text.splitlines()) <= 60
    assert max(map(len, text.splitlines())) <= 80
    assert all(f"numa/{node} " in text for node in machine.nodes)
    assert all(name in text for device in machine.devices for name in device.names)
    assert sorted(cells_of((tmp_path / "a.svg").read_text())) == list(members(machine.cpus))
    assert sorted(marks_on(page_of(crowded(machine, 9, 12)), machine)) == list(members(machine.cpus))
