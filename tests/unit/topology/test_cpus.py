import pytest

from tests.support.sysfs import CPU, NODE, Tree
from topology import sysfs
from topology.cpuset import format_list, parse_list
from topology.describe import describe, from_description
from topology.errors import TopologyError
from topology.sysfs import read_machine

SPEC = "sockets=2,nodes=2,cores=1,threads=2"
TOPOLOGY = f"{CPU}/cpu*/topology"
MASK_NAMES = {"cpulist": "cpumap", "shared_cpu_list": "shared_cpu_map"}


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path, SPEC)


def masks_for_lists(tree):
    for path in [*tree.matching("devices/system/cpu/**/*_list"), *tree.matching(f"{NODE}/*/cpulist")]:
        mask = path.with_name(MASK_NAMES.get(path.name, path.name.removesuffix("_list")))
        mask.write_text(f"0000,00000000,{parse_list(path.read_text()):08x}\n")
        path.unlink()


def nul_after_every_newline(tree):
    for path in tree.matching("devices/**/*"):
        if path.is_file():
            path.write_bytes(path.read_bytes() + b"\0")


def absent_cpus_in_every_list(tree):
    for path in [*tree.matching("devices/system/cpu/**/*_list"), tree.root / CPU / "online"]:
        path.write_text(f"{path.read_text().strip()},100-103\n")


@pytest.mark.parametrize(
    "bend",
    [
        masks_for_lists,
        nul_after_every_newline,
        absent_cpus_in_every_list,
        pytest.param(lambda tree: tree.overwrite(f"{TOPOLOGY}/*_id", -1), id="every id is -1"),
        pytest.param(lambda tree: tree.overwrite(f"{TOPOLOGY}/core_id", 0), id="core ids repeat"),
        pytest.param(
            lambda tree: tree.remove(f"{TOPOLOGY}/[pt]*_list", f"{TOPOLOGY}/core*_list"), id="ids only"
        ),
        pytest.param(lambda tree: tree.remove(f"{TOPOLOGY}/[pc][ao]*_cpus_list"), id="old file names"),
        pytest.param(lambda tree: tree.remove(f"{TOPOLOGY}/die*"), id="no dies"),
        pytest.param(lambda tree: tree.remove(f"{CPU}/online", f"{NODE}/online"), id="no online lists"),
        pytest.param(lambda tree: tree.remove(f"{NODE}/*/cpulist"), id="node links only"),
        pytest.param(lambda tree: tree.write(f"{CPU}/isolated", "(null)"), id="null for an empty list"),
    ],
)
def test_quirks_that_change_nothing(tree, bend):
    expected = tree.read()
    bend(tree)
    assert tree.read() == expected


@pytest.mark.parametrize("unknown", [-1, 0])
def test_a_die_for_each_thread_means_one_die_a_socket(tree, unknown):
    tree.overwrite(f"{TOPOLOGY}/die_id", unknown)
    for cpu in range(8):
        tree.write(f"{CPU}/cpu{cpu}/topology/die_cpus_list", cpu)
    assert describe(tree.read())["dies"] == ["0-3", "4-7"]


def test_without_an_online_list_the_offline_one_counts(tree):
    tree.remove(f"{CPU}/online")
    tree.write(f"{CPU}/offline", "0,8-127")
    assert describe(tree.read())["cpus"] == "1-7"


def test_a_cpu_is_offline_if_either_file_says_so(tree):
    tree.write(f"{CPU}/online", "1-7")
    tree.write(f"{CPU}/cpu5/online", 0)
    machine = describe(tree.read())
    assert (machine["cpus"], machine["cores"]) == ("1-4,6-7", ["1", "2-3", "4", "6-7"])


def test_zones_need_not_nest(tree):
    for node, cpus in enumerate(["0-1,4-5", "2-3", "6", ""]):
        tree.write(f"{NODE}/node{node}/cpulist", cpus)
    tree.overwrite(f"{CPU}/cpu[0-3]/cache/index3/shared_cpu_list", "0-3")
    machine = describe(tree.read())
    assert machine["numa"] == {"0": "0-1,4-5", "1": "2-3", "2": "6", "3": ""}
    assert (machine["sockets"], machine["l3"]) == (["0-3", "4-7"], ["0-3", "4-5", "6-7"])


def test_overlapping_sets_are_joined(tree):
    tree.overwrite(f"{CPU}/cpu[23]/cache/index3/shared_cpu_list", "1-3")
    assert describe(tree.read())["l3"] == ["0-3", "4-5", "6-7"]


def test_a_kernel_that_says_nothing_but_which_cpus_exist(tree):
    tree.remove(NODE, f"{CPU}/cpu*/*")
    machine = describe(tree.read())
    assert (machine["sockets"], machine["dies"], machine["l3"], machine["numa"]) == (["0-7"], ["0-7"], [], {})
    assert machine["cores"] == list("01234567")


@pytest.mark.parametrize(
    ("capacities", "small"),
    [
        pytest.param([446] * 4 + [1024] * 4, "0-3", id="two designs"),
        pytest.param([280] * 2 + [870] * 4 + [1024] * 2, "0-1", id="three designs"),
        pytest.param([718, 718, 997, 997, 731, 731, 1017, 1024], "0-1,4-5", id="two designs, binned"),
        pytest.param([1024] * 6 + [980] * 2, "", id="favoured cores"),
    ],
)
def test_efficiency_cores_by_capacity(tree, capacities, small):
    for cpu, capacity in enumerate(capacities):
        tree.write(f"{CPU}/cpu{cpu}/cpu_capacity", capacity)
    assert format_list(tree.read().efficiency) == small


def test_cpus_that_come_online_join_their_own_socket(tree):
    tree.become(f"{SPEC},offline=0-1,4-7")
    before = tree.read()
    tree.become(SPEC)
    after = describe(tree.read(before))
    assert after["sockets"] == ["0-3", "4-7"]
    assert [after["zones"][f"core/{index}"] for index in range(4)] == ["2-3", "0-1", "4-5", "6-7"]


def test_zone_names_survive_hotplug_and_a_restart(tree):
    whole = tree.read()
    tree.become(f"{SPEC},offline=0-3")
    halved = tree.read(whole)
    assert (format_list(halved.zone("socket/1").cpus), halved.zone("socket/0")) == ("4-7", None)
    tree.become(f"{SPEC},offline=0-2,4-5")
    restarted = tree.read(from_description(describe(halved)))
    assert format_list(restarted.zone("core/1").cpus) == "3"
    tree.become(SPEC)
    restored = tree.read(restarted)
    assert (restored, restored.offline) == (whole, ())


def test_a_cpu_that_leaves_during_the_scan_invents_no_zone(tree, monkeypatch):
    read_nodes = sysfs.read_nodes

    def unplug_first(*arguments):
        tree.become(f"{SPEC},offline=0")
        return read_nodes(*arguments)

    monkeypatch.setattr(sysfs, "read_nodes", unplug_first)
    assert describe(tree.read())["sockets"] == ["1-3", "4-7"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        pytest.param("absent", "no sysfs at .*absent: it does not exist", id="absent"),
        pytest.param(f"sys/{CPU}/online", "it is not a directory", id="a file"),
        pytest.param("sys/devices", "it has no devices/system/cpu$", id="another directory"),
        pytest.param(".", r"did you mean .*/sys\?", id="the folder above"),
        pytest.param("sys", "shows no online CPU", id="no CPUs"),
    ],
)
def test_an_unusable_tree_names_the_cause(tree, tmp_path, path, cause):
    tree.write(f"{CPU}/online", "")
    with pytest.raises(TopologyError, match=cause):
        read_machine(tmp_path / path)
