"""Trace the interfaces in a pod's network namespace to the host's NICs."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from agent.devices.found import Sighting
from agent.rules.model import HintSource
from topology.backing import pci_behind
from topology.files import entries, read_number

if TYPE_CHECKING:
    from topology.netlink import Link

# Kinds whose traffic leaves by the interface that they are tied to. A veth's goes wherever it is routed.
_STACKED_KINDS = frozenset({"macvlan", "macvtap", "ipvlan", "ipvtap", "vlan", "macsec", "ipoib"})


def trace_namespace(root: str, path: str) -> list[Sighting]:
    """Return the interfaces of a namespace that lead to hardware. This blocks, and may raise OSError."""
    from topology.netlink import links_in

    return trace_links(root, links_in(path))


def trace_links(root: str, links: Iterable["Link"]) -> list[Sighting]:
    """A bond or VLAN built inside the pod adds nothing, since what it is built on is there too."""
    sightings = []
    for link in links:
        if link.bus_device:
            bus, name = link.bus_device
            path = f"{root}/bus/{bus}/devices/{name}"
        elif link.kind in _STACKED_KINDS and (host := _host_interface(root, link.outer_index)):
            path = f"{root}/class/net/{host}"
        else:
            continue
        sightings.append(Sighting(link.name, HintSource.INTERFACES, pci_behind(root, path)))
    return sightings


def _host_interface(root: str, index: int | None) -> str | None:
    folder = f"{root}/class/net"
    names = () if index is None else entries(folder)
    return next((name for name in names if read_number(f"{folder}/{name}/ifindex") == index), None)
