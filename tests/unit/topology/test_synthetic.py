import pytest

from tests.support.sysfs import CPU, Tree
from topology.describe import describe, from_description
from topology.errors import TopologyError
from topology.synthetic import synthetic_machine

EVERYTHING = (
    "sockets=2,dies=2,l3=2,clusters=1,cores=1,threads=2,memory=4Gi,pmem=2Gi,hbm=8Gi,hugepages-1Gi=2Gi,"
    "isolated=2-3,5,efficiency=12-15,nic=0,ib0@3,gpu=1,disk=2"
)


def described(spec):
    return describe(synthetic_machine(spec))


def test_counts_are_per_parent_and_siblings_are_adjacent():
    machine = described("sockets=2,nodes=2,l3=2,threads=2")
    assert machine["sockets"] == ["0-7", "8-15"]
    assert machine["numa"] == {"0": "0-3", "1": "4-7", "2": "8-11", "3": "12-15"}
    assert machine["l3"] == machine["cores"] == [f"{cpu}-{cpu + 1}" for cpu in range(0, 16, 2)]


@pytest.mark.parametrize(
    ("spec", "meaning"),
    [
        pytest.param("2x3x4x2", "sockets=2,nodes=3,cores=4,threads=2", id="short"),
        pytest.param("2X4x2", "sockets=2,cores=4,threads=2", id="short without nodes"),
        pytest.param("2x4,mem=1G", "sockets=2,cores=4,memory=1000000000", id="short with a key"),
        pytest.param("socket=2,NUMA=3,core=4", "sockets=2,nodes=3,cores=4", id="singular"),
        pytest.param("package:2 core:4 pu:2", "sockets=2,cores=4,threads=2", id="colons and spaces"),
        pytest.param(" cores = 4, sockets = 2,\n", "sockets=2,cores=4", id="any order, padded"),
        pytest.param("memory=1.5GiB", "memory=1536Mi", id="fraction"),
        pytest.param("nodes=2,gpu=0-1", "nodes=2,gpu=0,gpu=nvidia1@1", id="device lists"),
    ],
)
def test_spellings(spec, meaning):
    assert synthetic_machine(spec) == synthetic_machine(meaning)


def test_extra_memory_nodes_are_nearest_to_their_own_cpus():
    machine = described("sockets=2,pmem=64Gi,hbm=1Gi")
    assert [node["kind"] for node in machine["memory"].values()] == ["dram"] * 2 + ["pmem"] * 2 + ["hbm"] * 2
    assert list(machine["numa"].values()) == ["0", "1", "", "", "", ""]
    assert list(machine["memory"]["1"]["distances"].values()) == [21, 10, 28, 17, 24, 13]
    assert machine["memory"]["2"]["bytes"] == 64 << 30


def test_cpu_lists_and_devices():
    machine = described(EVERYTHING)
    assert (machine["isolated"], machine["efficiency"]) == ("2-3,5", "12-15")
    assert [(device["names"], device["node"], device["cpus"]) for device in machine["devices"]] == [
        (["eth0"], 0, "0-3"),
        (["ib0"], 3, "12-15"),
        (["/dev/nvidia0"], 1, "4-7"),
        (["/dev/nvme0n1"], 2, "8-11"),
    ]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        pytest.param("", "it is empty", id="empty"),
        pytest.param("sockest=2", "did you mean 'sockets'", id="typo"),
        pytest.param("zzz=2", "the keys are sockets, dies", id="unknown key"),
        pytest.param("cpus=16", "follows from sockets", id="cpus"),
        pytest.param("sockets", "is not key=value", id="no value"),
        pytest.param("cores=0", "'cores=0', the count must be", id="zero"),
        pytest.param("cores=" + "9" * 100, "the count must be", id="huge count"),
        pytest.param("2x2,socket=4", "sockets is given twice", id="twice"),
        pytest.param("2x2x2x2x2", "too many parts", id="long short form"),
        pytest.param("sockets=100,cores=100", "10000 CPUs, and the most is 8192", id="too many CPUs"),
        pytest.param("nodes=200,pmem=1Gi", "400 NUMA nodes", id="too many nodes"),
        pytest.param("gpu=0-60000", "more than 256 devices", id="too many devices"),
        pytest.param("cores=2," * 1000, "longer than", id="too long"),
        pytest.param("memory=16", "with a unit", id="size without unit"),
        pytest.param("memory=1Gi,hugepages=2Gi", "exceed its memory", id="huge pages"),
        pytest.param("cores=4,isolated=4", "the machine has 0-3", id="absent CPU"),
        pytest.param("cores=2,offline=0-1", "leaves no CPU", id="all offline"),
        pytest.param("sockets=2,nic=2", "nodes with CPUs are 0-1", id="absent node"),
        pytest.param("nic=eth0", "like nic=1 or nic=NAME@1", id="name without node"),
        pytest.param("nic=../x@0", "like nic=1", id="name that is a path"),
        pytest.param("nic=0,eth0@0", "two devices are named eth0", id="namesakes"),
    ],
)
def test_a_bad_spec_names_the_cause(spec, cause):
    with pytest.raises(TopologyError, match=cause):
        synthetic_machine(spec)


def test_a_written_tree_reads_back_and_can_be_rewritten(tmp_path):
    tree = Tree(tmp_path)
    tree.write("fs/cgroup/cgroup.controllers", "cpuset")
    for spec in (EVERYTHING, "cores=3", "2x1x2x2,offline=7"):
        tree.become(spec)
        assert tree.read() == synthetic_machine(spec)
    assert (tree.root / "fs/cgroup/cgroup.controllers").exists()


def test_a_tree_that_is_not_synthetic_is_never_overwritten(tmp_path):
    tree = Tree(tmp_path)
    tree.write(f"{CPU}/online", "0-63")
    with pytest.raises(TopologyError, match="not synthetic"):
        tree.become("cores=2")
    assert (tree.root / CPU / "online").read_text() == "0-63\n"


def test_a_description_keeps_everything():
    machine = synthetic_machine(f"{EVERYTHING},offline=6-7")
    restored = from_description(describe(machine))
    assert (restored, restored.offline) == (machine, machine.offline)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        pytest.param({"memory": {}}, "the field '0' is missing", id="missing"),
        pytest.param({"cpus": 3}, "bad machine description", id="wrong type"),
        pytest.param({"cpus": ""}, "no CPUs", id="no CPUs"),
        pytest.param({"cpus": "0-7"}, "machine zones do not divide", id="stray CPUs"),
        pytest.param({"offline": {"core/-1": "9"}}, "out of range", id="negative index"),
        pytest.param({"zones": {"shelf/0": "0"}}, "shelf", id="unknown level"),
    ],
)
def test_a_damaged_description_is_refused(damage, cause):
    with pytest.raises(TopologyError, match=cause):
        from_description(described("cores=2") | damage)
