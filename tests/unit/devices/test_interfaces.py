import pytest
from structlog.testing import capture_logs

from agent.rules.model import HintSource
from tests.support.sysfs import pci
from tests.unit.devices.support import at_once, places, query
from topology import netlink
from topology.netlink import Link

NETNS = "/var/run/netns/cni-1"
ETH0, ETH1, BOND, VLAN = 2, 3, 4, 5


@pytest.fixture
def pod_links(node, monkeypatch):
    """What each look into the pod's namespace finds, in turn."""
    tree = node.tree
    eth0, eth1 = f"{pci(1)}/net/eth0", f"{pci(2)}/net/eth1"
    bond, vlan = (tree.member("net", f"devices/virtual/net/{name}") for name in ("bond0", "eth1.7"))
    for index, folder in {ETH0: eth0, ETH1: eth1, BOND: bond, VLAN: vlan}.items():
        tree.write(f"{folder}/ifindex", index)
    tree.link(f"{bond}/lower_eth0", eth0)
    tree.link(f"{bond}/lower_eth1", eth1)
    tree.link(f"{vlan}/lower_eth1", eth1)
    tree.link("bus/virtio/devices/virtio3", f"{pci(2)}/virtio3")
    answers = []

    def links_in(path):
        assert path == NETNS
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    monkeypatch.setattr(netlink, "links_in", links_in)
    return answers


@pytest.mark.parametrize(
    ("link", "cpus"),
    [
        pytest.param(Link("net1", bus_device=("pci", "0000:01:00.0")), "4-5", id="SR-IOV function"),
        pytest.param(Link("net1", bus_device=("virtio", "virtio3")), "6-7", id="virtio"),
        pytest.param(Link("net1", "macvlan", ETH0), "4-5", id="macvlan"),
        pytest.param(Link("net1", "vlan", ETH1), "6-7", id="VLAN"),
        pytest.param(Link("net1", "ipvlan", VLAN), "6-7", id="ipvlan on a VLAN"),
        pytest.param(Link("net1", "macvlan", BOND), "4-7", id="macvlan on a bond"),
        pytest.param(Link("net1", "macvlan", 99), None, id="its parent has gone"),
        pytest.param(Link("net1", "vlan"), None, id="built inside the pod"),
        pytest.param(Link("net1", "veth", ETH0), None, id="veth"),
    ],
)
async def test_an_interface_leads_to_the_hosts_nic(node, pod_links, link, cpus):
    pod_links.append([Link("lo"), link])
    hints = await node.start().resolve(query(netns=NETNS, requested=True))
    assert (places(hints), hints.warnings) == ([("net1", cpus)] if cpus else [], ())


async def test_a_pod_is_looked_into_once_for_all_its_containers(node, pod_links):
    pod_links.append([Link("net1", "macvlan", ETH0)])
    resolver = node.start()
    assert places(await resolver.resolve(query("first", netns=NETNS))) == [("net1", "4-5")]
    assert places(at_once(resolver.resolve(query("second", netns=NETNS)))) == [("net1", "4-5")]


async def test_near_devices_may_name_the_pods_own_interface(node, pod_links):
    pod_links.append([Link("net1", "macvlan", ETH1)])
    hints = await node.start().resolve(query(netns=NETNS, near=["net1"]))
    assert (places(hints), hints.devices[0].source, hints.warnings) == (
        [("net1", "6-7")],
        HintSource.NAMED,
        (),
    )


async def test_a_missing_capability_is_logged_once_and_warns_only_who_asked(node, pod_links):
    pod_links += [PermissionError(1, "Operation not permitted")] * 2
    resolver = node.start()
    with capture_logs() as logs:
        indifferent = await resolver.resolve(query(pod="one", netns=NETNS))
        keen = await resolver.resolve(query(pod="two", netns=NETNS, requested=True))
    assert (indifferent.warnings, len(logs)) == ((), 1)
    assert "needs CAP_NET_ADMIN" in keen.warnings[0]


async def test_a_namespace_that_is_not_mounted_says_so(node, tmp_path):
    hints = await node.start().resolve(query(netns=f"{tmp_path}/netns/cni-1", requested=True))
    assert f"not in {tmp_path}/netns, which the agent needs mounted" in hints.warnings[0]
