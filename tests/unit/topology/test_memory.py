import pytest

from tests.support.sysfs import NODE, Tree
from topology.memory import available_memory

GIB = 1 << 30


def machine_with(tmp_path, *nodes):
    """Two CPUs, and nodes given as (CPUs, GiB, distances), of which the kernel says nothing more."""
    tree = Tree(tmp_path, "sockets=2")
    tree.remove(NODE, "devices/virtual")
    for number, (cpus, size, distances) in enumerate(nodes):
        tree.write(f"{NODE}/node{number}/cpulist", cpus)
        tree.write(f"{NODE}/node{number}/meminfo", f"Node {number} MemTotal: {size << 20} kB")
        tree.write(f"{NODE}/node{number}/distance", distances)
    return tree


def kinds(machine):
    return " ".join(node.kind for node in machine.nodes.values())


def tier(number):
    def say(tree):
        folder = "devices/virtual/memory_tiering"
        tree.write(f"{folder}/memory_tier4/nodelist", "0")
        tree.write(f"{folder}/memory_tier{number}/nodelist", "0-1" if number == 4 else "1")

    return say


def figures(bandwidth, latency, access="access1"):
    def say(tree):
        for node, values in enumerate([(100_000, 100), (bandwidth, latency)]):
            for name, value in zip(("read_bandwidth", "read_latency"), values, strict=True):
                tree.write(f"{NODE}/node{node}/{access}/initiators/{name}", value)

    return say


def dax(parent):
    def say(tree):
        tree.write(f"devices/{parent}/dax0.0/target_node", 1)
        tree.link(f"devices/{parent}/dax0.0/driver", "bus/dax/drivers/kmem")
        tree.link("bus/dax/devices/dax0.0", f"devices/{parent}/dax0.0")

    return say


def movable(tree):
    tree.write(f"{NODE}/has_normal_memory", "0")


@pytest.mark.parametrize(
    ("size", "distance", "evidence", "kind"),
    [
        pytest.param(8, 14, [tier(22)], "pmem", id="slower tier"),
        pytest.param(128, 14, [tier(2)], "hbm", id="faster tier"),
        pytest.param(128, 14, [tier(4)], "pmem", id="the default tier says nothing"),
        pytest.param(8, 17, [dax("platform/e820_pmem/ndbus0/region0")], "pmem", id="NVDIMM"),
        pytest.param(
            8, 14, [dax("platform/ACPI0017:00/root0/decoder0.0"), figures(200_000, 300)], "pmem", id="CXL"
        ),
        pytest.param(
            64, 13, [dax("platform/hmem.0"), tier(22), figures(400_000, 130)], "hbm", id="HBM by dax"
        ),
        pytest.param(8, 14, [figures(30_000, 100, "access0")], "pmem", id="low bandwidth"),
        pytest.param(8, 14, [figures(0, 250)], "pmem", id="high latency"),
        pytest.param(8, 12, [figures(100_000, 110)], "dram", id="as fast as DRAM"),
        pytest.param(16, 80, [movable, tier(4)], "hbm", id="GPU"),
        pytest.param(96, 80, [movable, figures(90_000, 400)], "hbm", id="GPU larger than DRAM"),
        pytest.param(16, 31, [], "hbm", id="small and there from boot"),
        pytest.param(16, 17, [movable], "pmem", id="small and added later"),
        pytest.param(512, 17, [], "pmem", id="large"),
    ],
)
def test_the_kind_of_a_node_without_cpus(tmp_path, size, distance, evidence, kind):
    tree = machine_with(tmp_path, ("0-1", 64, f"10 {distance}"), ("", size, f"{distance} 10"))
    for say in evidence:
        say(tree)
    assert kinds(tree.read()) == f"dram {kind}"


def test_the_ordinary_memory_of_memoryless_cpus_is_dram(tmp_path):
    tree = machine_with(tmp_path, ("0-1", 0, "10 11 17"), ("", 8, "11 10 17"), ("", 64, "17 17 10"))
    machine = tree.read()
    assert (kinds(machine), machine.nodes[0].size) == ("dram dram pmem", 0)


def test_memoryless_cpus_do_not_adopt_nearer_slow_memory(tmp_path):
    tree = machine_with(tmp_path, ("0", 64, "10 28 21"), ("", 256, "28 10 17"), ("1", 0, "21 17 10"))
    movable(tree)
    assert kinds(tree.read()) == "dram pmem dram"


def test_a_node_whose_cpus_are_offline_stays_dram(tmp_path):
    tree = machine_with(tmp_path, ("0", 64, "10 21"), ("1", 64, "21 10"))
    before = tree.read()
    tree.write("devices/system/cpu/online", "0")
    assert kinds(tree.read(tree.read(before))) == "dram dram"
    tree.link(f"{NODE}/node1/cpu1", "devices/system/cpu/cpu1")
    assert kinds(tree.read()) == "dram dram"


@pytest.mark.parametrize(
    ("row", "distances"),
    [
        pytest.param("30 10", {0: 30, 2: 10}, id="a column for each online node"),
        pytest.param("30 40 10", {0: 30, 2: 10}, id="a column for each node"),
        pytest.param("30 40 10 50", {0: 30, 2: 10}, id="columns by id"),
        pytest.param("", {0: 20, 2: 10}, id="none"),
    ],
)
def test_distances_with_sparse_ids(tmp_path, row, distances):
    tree = machine_with(tmp_path, ("0", 1, ""), ("", 1, ""), ("1", 1, row))
    tree.write(f"{NODE}/online", "0,2")
    assert tree.read().nodes[2].distances == distances


def test_sizes_that_the_kernel_does_not_give(tmp_path):
    tree = Tree(tmp_path, "sockets=2")
    tree.remove(f"{NODE}/*/meminfo")
    tree.write(f"{NODE}/has_memory", "1")
    assert [node.size for node in tree.read().nodes.values()] == [0, None]


def test_a_cpu_listed_under_two_nodes_is_in_the_first_and_both_are_dram(tmp_path):
    machine = machine_with(tmp_path, ("0-1", 1, "10 20"), ("1", 1, "20 10")).read()
    assert [node.cpus for node in machine.nodes.values()] == [0b11, 0]
    assert kinds(machine) == "dram dram"


def test_surplus_huge_pages_are_not_in_the_pool(tmp_path):
    tree = Tree(tmp_path, "hugepages-2Mi=20Mi,hugepages-1Gi=2Gi")
    tree.write(f"{NODE}/node0/hugepages/hugepages-2048kB/surplus_hugepages", 4)
    assert tree.read().nodes[0].hugepages == {2 << 20: 12 << 20, GIB: 2 * GIB}


def test_available_memory_is_free_plus_reclaimable(tmp_path):
    tree = machine_with(tmp_path, ("0", 1, ""), ("1", 0, ""))
    kib = {"MemTotal": 9000, "MemFree": 1, "Active(file)": 20, "Inactive(file)": 300, "SReclaimable": 4000}
    kib |= {"FilePages": 820, "Shmem": 500, "Active(anon)": 700}
    tree.write(f"{NODE}/node0/meminfo", "\n".join(f"Node 0 {key}:  {n} kB" for key, n in kib.items()))
    assert available_memory(tree.root, [0, 1, 7]) == {0: 4321 << 10}


@pytest.mark.parametrize("lost", [f"{NODE}/node1", f"{NODE}/node1/meminfo", NODE])
def test_a_node_that_cannot_be_read_has_not_changed(tmp_path, lost):
    tree = Tree(tmp_path, "sockets=2,cores=2,memory=4Gi")
    before = tree.read()
    (tree.root / lost).rename(tmp_path / "away")
    assert tree.read(before) == before
