"""Each test has a fresh interpreter, since other tests import all of pyroute2."""

import subprocess
import sys
import textwrap

from pyroute2.netlink.rtnl import RTM_NEWLINK
from pyroute2.netlink.rtnl.ifinfmsg import ifinfmsg

LOADED = """
import sys
def loaded():
    return {name.split(".")[1] for name in sys.modules if name.startswith("pyroute2.")}
"""
BULK = {"ndb", "iproute", "ethtool", "ipdb"}


def run(script):
    command = [sys.executable, "-c", LOADED + textwrap.dedent(script)]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.split()


def test_messages_are_decoded_and_encoded_without_the_bulk_of_pyroute2():
    message = ifinfmsg()
    message["header"]["type"] = RTM_NEWLINK
    details = [("IFLA_INFO_KIND", "vlan"), ("IFLA_INFO_DATA", {"attrs": [("IFLA_VLAN_ID", 7)]})]
    message["attrs"] = [("IFLA_IFNAME", "eth0.7"), ("IFLA_LINKINFO", {"attrs": details})]
    message.encode()
    name, kind, size, *parts = run(f"""
        from topology import netlink
        (message,) = netlink.MarshalRtnl().parse({bytes(message.data)!r})
        link = netlink.link_of(message)
        query = netlink.nsidmsg()
        query["attrs"] = [("NETNSA_FD", 3)]
        query.encode()
        print(link.name, link.kind, len(query.data), *loaded())
    """)
    assert (name, kind, size) == ("eth0.7", "vlan", "28")
    assert "netlink" in parts
    assert set(parts) & BULK == set()


def test_the_rest_is_loaded_for_whoever_asks():
    name, *parts = run("""
        import topology.netlink
        from pyroute2 import IPRoute
        print(IPRoute.__name__, *loaded())
    """)
    assert name == "IPRoute"
    assert set(parts) >= BULK


def test_deferring_is_still_needed():
    """Once pyroute2 loads its parts only on demand, topology.netlink need not defer it."""
    assert set(run("import pyroute2.netlink; print(*loaded())")) >= BULK
