import socket

import pytest
from pyroute2.netlink.rtnl import RTM_DELLINK, RTM_NEWLINK
from pyroute2.netlink.rtnl.ifinfmsg import ifinfmsg
from pyroute2.netlink.rtnl.marshal import MarshalRtnl

from topology.netlink import Link, LinkEvents, link_of


def encoded(name, kind=None, event=RTM_NEWLINK, **attributes):
    message = ifinfmsg()
    message["index"] = 5
    message["header"]["type"] = event
    message["attrs"] = [("IFLA_IFNAME", name), *((f"IFLA_{key}", v) for key, v in attributes.items())]
    if kind:
        message["attrs"].append(("IFLA_LINKINFO", {"attrs": [("IFLA_INFO_KIND", kind)]}))
    message.encode()
    return bytes(message.data)


@pytest.mark.parametrize(
    ("data", "link"),
    [
        pytest.param(
            encoded("m", "macvlan", LINK=3, LINK_NETNSID=0), Link("m", "macvlan", 3), id="tied outside"
        ),
        pytest.param(encoded("v", "vlan", LINK=3), Link("v", "vlan"), id="tied inside"),
        pytest.param(
            encoded("vf", PARENT_DEV_NAME="0000:3b:02.1", PARENT_DEV_BUS_NAME="pci"),
            Link("vf", bus_device=("pci", "0000:3b:02.1")),
            id="hardware",
        ),
    ],
)
def test_links_are_decoded(data, link):
    assert [link_of(message) for message in MarshalRtnl().parse(data)] == [link]


def test_only_events_that_may_change_a_name_matter():
    kernel, ours = socket.socketpair(type=socket.SOCK_DGRAM)
    with kernel, ours:
        events = LinkEvents(ours)
        for what, data, expected in [
            ("a new NIC", encoded("eth0"), "net"),
            ("its carrier", encoded("eth0", CARRIER=1), None),
            ("a new name", encoded("uplink"), "net"),
            ("joining a bond", encoded("uplink", MASTER=9), "net"),
            ("leaving", encoded("uplink", event=RTM_DELLINK), "net"),
            ("a pod's veth", encoded("veth1", "veth"), None),
        ]:
            kernel.send(data)
            assert events.read() == expected, what
        assert events.read() is None
