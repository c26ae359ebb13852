"""Real netlink sockets. Each scenario runs as a program, in a network namespace that only it sees."""

import socket
import struct
import subprocess
import sys

import pytest

PRIVATE = ["unshare", "--map-root-user", "--net"]
NETLINK_KOBJECT_UEVENT = 15


def links():
    from topology.netlink import LinkEvents, links_in

    def ip(words):
        subprocess.run(["ip", "link", *words.split()], check=True)
        return any([events.read() for _ in range(50)])  # noqa: C419

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; cat"], **pipes) as pod:
        pod.stdout.readline()
        path = f"/proc/{pod.pid}/ns/net"
        events = LinkEvents()
        before = links_in(path)
        assert not ip(f"add outer index 77 type veth peer name eth0 netns {pod.pid}")
        assert ip("set lo name renamed")
        (added,) = set(links_in(path)) - set(before)
        assert (added.name, added.kind, added.outer_index) == ("eth0", "veth", 77)
    with pytest.raises(OSError, match="Invalid argument"):
        links_in(__file__)


def uevents():
    from topology.events import DeviceEvents

    def announce(action, subsystem):
        """The kernel repeats this as its own, to this namespace alone."""
        path = f"/devices/{subsystem}0"
        body = f"{action}@{path}\0ACTION={action}\0DEVPATH={path}\0SUBSYSTEM={subsystem}\0".encode()
        kernel.send(struct.pack("IHHII", 16 + len(body), 16, 1, 0, 0) + body)

    events = DeviceEvents()
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_KOBJECT_UEVENT) as kernel:
        for event in ("offline cpu", "add input", "change block", "online memory", "add node", "bind pci"):
            announce(*event.split())
        assert [heard for _ in range(6) if (heard := events.read())] == ["cpu", "memory", "node", "pci"]
        for _ in range(20_000):
            announce("online", "memory")
        with pytest.raises(OSError):
            events.read()


@pytest.mark.parametrize(
    ("scenario", "probe"),
    [
        pytest.param("links", ["ip", "link", "add", "type", "veth"], id="links"),
        pytest.param("uevents", [sys.executable, "-c", "import pyudev; pyudev.Context()"], id="uevents"),
    ],
)
def test_against_the_kernel(scenario, probe):
    if subprocess.run(["env", *PRIVATE, *probe], capture_output=True).returncode:
        pytest.skip(f"cannot run {' '.join(probe)} in a new network namespace")
    subprocess.run([*PRIVATE, sys.executable, __file__, scenario], check=True)


if __name__ == "__main__":
    {"links": links, "uevents": uevents}[sys.argv[1]]()
