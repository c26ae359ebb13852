"""Network interfaces as the kernel's routing netlink reports them. Importing this costs about 3 MB.

pyroute2 encodes and decodes the messages. The sockets are plain ones, because its own would fork to
reach another namespace, and would bring an event loop of their own.
"""

import errno
import os
import socket
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from topology.deferred import defer_package

# The rest of pyroute2, with its database and its test helpers, would take 7 MB more.
defer_package("pyroute2")

# ruff: noqa: E402
from pyroute2.netlink import NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR
from pyroute2.netlink.rtnl import RTM_DELLINK, RTM_GETLINK, RTM_GETNSID, RTM_NEWLINK, RTM_NEWNSID, RTMGRP_LINK
from pyroute2.netlink.rtnl.ifinfmsg import ifinfmsg
from pyroute2.netlink.rtnl.marshal import MarshalRtnl
from pyroute2.netlink.rtnl.nsidmsg import nsidmsg

_BUFFER = 1 << 16
_TIMEOUT_SECONDS = 10
_ANY_NSID = 0xFFFFFFFF
_SKIP_STATISTICS = 1 << 3
# One of these comes and goes with every pod, and none is built on hardware.
_UNBACKED_KINDS = frozenset({"veth", "netkit", "tun", "dummy", "ifb"})


@dataclass(frozen=True, slots=True)
class Link:
    name: str
    kind: str = ""
    """Such as veth or macvlan; empty for hardware."""
    outer_index: int | None = None
    """The index of the interface that it is tied to, if that is in another namespace."""
    bus_device: tuple[str, str] | None = None
    """The bus and the name of its hardware, such as pci and 0000:3b:02.1. Linux 5.14 and later say."""


def links_in(namespace_path: str) -> list[Link]:
    """List the interfaces of a network namespace without entering it. Needs CAP_NET_ADMIN; blocks."""
    with _route_socket() as route:
        route.settimeout(_TIMEOUT_SECONDS)
        descriptor = os.open(namespace_path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            namespace = _namespace_id(route, descriptor)
        finally:
            os.close(descriptor)
        request = ifinfmsg()
        request["attrs"] = [("IFLA_IF_NETNSID", namespace), ("IFLA_EXT_MASK", _SKIP_STATISTICS)]
        return [link_of(message) for message in _ask(route, request, RTM_GETLINK, NLM_F_DUMP)]


def link_of(message: Any) -> Link:
    bus, device = message.get_attr("IFLA_PARENT_DEV_BUS_NAME"), message.get_attr("IFLA_PARENT_DEV_NAME")
    elsewhere = message.get_attr("IFLA_LINK_NETNSID") is not None
    return Link(
        name=str(message.get_attr("IFLA_IFNAME")),
        kind=message.get_nested("IFLA_LINKINFO", "IFLA_INFO_KIND") or "",
        outer_index=message.get_attr("IFLA_LINK") if elsewhere else None,
        bus_device=(bus, device) if bus and device else None,
    )


class LinkEvents:
    """Tells when an interface that may be built on hardware comes, goes, is renamed or joins a bond."""

    def __init__(self, route: socket.socket | None = None) -> None:
        self._route = route or _route_socket(RTMGRP_LINK)
        self._route.setblocking(False)
        self._marshal = MarshalRtnl()
        self._seen: dict[int, tuple[str, int | None]] = {}

    def fileno(self) -> int:
        return self._route.fileno()

    def read(self) -> str | None:
        """Take one event, and return "net" if it matters. Raises OSError if events were lost."""
        try:
            data = self._route.recv(_BUFFER)
        except BlockingIOError:
            return None
        news = [self._is_news(message) for message in self._marshal.parse(data)]
        return "net" if any(news) else None

    def close(self) -> None:
        self._route.close()

    def _is_news(self, message: Any) -> bool:
        event = message["header"].get("type")
        if event not in (RTM_NEWLINK, RTM_DELLINK) or message["family"] != socket.AF_UNSPEC:
            return False
        link = link_of(message)
        if link.kind in _UNBACKED_KINDS:
            return False
        before = self._seen.pop(message["index"], None)
        if event == RTM_DELLINK:
            return True
        self._seen[message["index"]] = now = (link.name, message.get_attr("IFLA_MASTER"))
        return now != before


def _route_socket(groups: int = 0) -> socket.socket:
    route = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
    try:
        route.bind((0, groups))
    except OSError:
        route.close()
        raise
    return route


def _namespace_id(route: socket.socket, descriptor: int) -> int:
    """Return our number for another namespace, having the kernel pick one if there is none yet."""
    assign, query = nsidmsg(), nsidmsg()
    assign["attrs"] = [("NETNSA_FD", descriptor), ("NETNSA_NSID", _ANY_NSID)]
    query["attrs"] = [("NETNSA_FD", descriptor)]
    try:
        list(_ask(route, assign, RTM_NEWNSID, NLM_F_ACK))
    except OSError as error:
        if error.errno != errno.EEXIST:
            raise
    (answer,) = _ask(route, query, RTM_GETNSID, NLM_F_ACK)
    return int(answer.get_attr("NETNSA_NSID"))


def _ask(route: socket.socket, request: Any, kind: int, flags: int) -> Iterator[Any]:
    request["header"].update(type=kind, flags=NLM_F_REQUEST | flags)
    request.encode()
    route.send(request.data)
    marshal = MarshalRtnl()
    while True:
        data = route.recv(_BUFFER)
        for message in marshal.parse(data):
            if message["header"]["type"] not in (NLMSG_DONE, NLMSG_ERROR):
                yield message
                continue
            # Both an acknowledgement and the end of a dump begin with a negated errno.
            body = message.offset + 16
            if code := -int.from_bytes(data[body : body + 4], sys.byteorder, signed=True):
                raise OSError(code, os.strerror(code))
            return
