import pytest

from tests.support.sysfs import Tree, pci
from topology.cpuset import format_list


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path, "sockets=2,cores=2,pmem=1Gi,nic=0,1")


def names(tree):
    return [device.names for device in tree.read().devices]


@pytest.mark.parametrize(
    ("numa_node", "local", "node", "cpus"),
    [
        pytest.param(1, "2", 1, "2", id="nearer than its node"),
        pytest.param(1, "", 1, "2-3", id="node only"),
        pytest.param(1, "0-63", 1, "2-3", id="node, and every CPU"),
        pytest.param("", "2-3", 1, "2-3", id="CPUs only"),
        pytest.param(3, "", 3, "2-3", id="node without CPUs"),
        pytest.param(-1, "0-3", None, "", id="unknown"),
        pytest.param(9, "", None, "", id="absent node"),
    ],
)
def test_locality(tree, numa_node, local, node, cpus):
    tree.write(f"{pci(1)}/numa_node", numa_node)
    tree.write(f"{pci(1)}/local_cpulist", local)
    device = tree.read().devices[0]
    assert (device.node, format_list(device.cpus)) == (node, cpus)


@pytest.mark.parametrize(
    ("code", "kinds"),
    [
        pytest.param("0x020700", ["network"], id="InfiniBand"),
        pytest.param("0x030200", ["gpu"], id="3D controller"),
        pytest.param("0x0b4000", ["accelerator"], id="co-processor"),
        pytest.param("0x0c0330", ["other"], id="USB"),
        pytest.param("0x060400", [], id="bridge"),
    ],
)
def test_kinds(tree, code, kinds):
    tree.write(f"{pci(1)}/class", code)
    assert [device.kind for device in tree.read().devices[:-1]] == kinds


def test_stacked_interfaces_name_every_nic_under_them(tree):
    bond = tree.member("net", "devices/virtual/net/bond0")
    tree.link(f"{bond}/lower_eth0", f"{pci(1)}/net/eth0")
    tree.link(f"{bond}/lower_eth1", f"{pci(2)}/net/eth1")
    tree.link(f"{tree.member('net', 'devices/virtual/net/bond0.7')}/lower_bond0", bond)
    tree.link(f"{bond}/lower_loop", "devices/virtual/net/bond0.7")
    tree.link("class/net/gone", "devices/virtual/net/gone")
    assert names(tree) == [("bond0", "bond0.7", "eth0"), ("bond0", "bond0.7", "eth1")]


def test_names_in_dev(tree):
    disk = tree.member("block", f"{pci(1)}/virtio2/block/vda")
    tree.write(f"{tree.member('block', f'{disk}/vda1')}/partition", 1)
    volume = tree.member("block", "devices/virtual/block/dm-0")
    tree.write(f"{volume}/dm/name", "vg-data")
    tree.link(f"{volume}/slaves/vda1", f"{disk}/vda1")
    for card in ("card0", "card0/card0-DP-1", "renderD128"):
        tree.member("drm", f"{pci(2)}/drm/{card}")
    assert names(tree) == [
        ("eth0", "/dev/dm-0", "/dev/mapper/vg-data", "/dev/vda"),
        ("eth1", "/dev/dri/card0", "/dev/dri/renderD128"),
    ]


def test_a_device_behind_a_long_domain_is_the_innermost(tree):
    inner = f"{pci(2)}/pci10000:00/10000:01:00.0"
    tree.write(f"{inner}/class", "0x010802")
    tree.link("bus/pci/devices/10000:01:00.0", inner)
    tree.member("nvme", f"{inner}/nvme/nvme0")
    assert names(tree) == [("eth0",), ("eth1",), ("/dev/nvme0",)]


def test_nvidia_numbers_come_from_its_driver_or_else_follow_the_bus(tree, tmp_path):
    tree.remove("class/net")
    for bus in (1, 2):
        tree.write(f"{pci(bus)}/class", "0x030200")
        tree.link(f"{pci(bus)}/driver", "bus/pci/drivers/nvidia")
    assert names(tree) == [("/dev/nvidia0",), ("/dev/nvidia1",)]
    for bus, minor in ((1, 3), (2, 0)):
        tree.write(
            f"../proc/driver/nvidia/gpus/0000:0{bus}:00.0/information", f"IRQ: 9\nDevice Minor: \t {minor}"
        )
    assert names(tree) == [("/dev/nvidia3",), ("/dev/nvidia0",)]
