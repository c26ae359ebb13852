"""Trace a container's device files and mounts to the hardware behind them."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from agent.devices.found import Sighting
from agent.devices.mount_table import MountTable
from agent.devices.query import Mount, Query
from agent.rules.model import HintSource
from topology.backing import pci_behind
from topology.files import link_target

_NVIDIA_MAJOR = 195
# null, zero and random; tty and ptmx; terminals; nothing that sits on a bus.
_PSEUDO_MAJORS = frozenset({1, 4, 5, 136})
# A privileged container gets every device file of the host, which says nothing of what it uses.
_PRIVILEGED_SIGN, _PRIVILEGED_COUNT = "/dev/kmsg", 20

_BOILERPLATE_DESTINATIONS = (
    "/dev/shm/",
    "/dev/termination-log/",
    "/etc/",
    "/lib/",
    "/lib64/",
    "/usr/lib/",
    "/usr/lib64/",
    "/run/secrets/",
    "/var/run/secrets/",
)
_NOT_ON_DISK = ("/proc/", "/sys/")
_KUBELET_FILES = re.compile(
    r"/pods/[^/]+/(containers/|etc-hosts$|volumes/kubernetes\.io~(configmap|secret|projected|downward-api)/)"
)
_EMPTY_DIR = "/volumes/kubernetes.io~empty-dir/"


@dataclass(frozen=True, slots=True)
class Files:
    """Those of a container's files that may lead to hardware."""

    nodes: tuple[tuple[str, str, int, int], ...]
    """Path, block or char, major and minor."""
    mounts: tuple[tuple[str, str], ...]
    """Source and destination."""


def files_of(query: Query) -> Files | None:
    """Pick the files worth tracing, without I/O. An ordinary container has none."""
    sources = query.policy.sources
    nodes = tuple(_nodes(query)) if query.devices and HintSource.DEVICES in sources else ()
    mounts = tuple(
        (mount.source, mount.destination)
        for mount in query.mounts
        if HintSource.MOUNTS in sources and _holds_data(mount, query.policy.requested)
    )
    return Files(nodes, mounts) if nodes or mounts else None


def trace_files(root: str, mount_table: MountTable, files: Files) -> list[Sighting]:
    """Look the files up in sysfs and the mount table. This blocks, but never touches a volume."""
    return [
        *(_trace_node(root, *node) for node in files.nodes),
        *(_trace_mount(root, mount_table, *mount) for mount in files.mounts),
    ]


def _nodes(query: Query) -> Iterator[tuple[str, str, int, int]]:
    if len(query.devices) >= _PRIVILEGED_COUNT and any(n.path == _PRIVILEGED_SIGN for n in query.devices):
        return
    for node in query.devices:
        if node.type == "b":
            yield node.path, "block", node.major, node.minor
        elif node.type != "p" and node.major not in _PSEUDO_MAJORS:
            yield node.path, "char", node.major, node.minor


def _holds_data(mount: Mount, requested: bool) -> bool:
    source = mount.source
    if not source.startswith("/") or f"{mount.destination}/".startswith(_BOILERPLATE_DESTINATIONS):
        return False
    if "ro" in mount.options or f"{source}/".startswith(_NOT_ON_DISK) or _KUBELET_FILES.search(source):
        return False
    # Most pods have scratch space, and drawing them all to the system disk would crowd its node.
    return requested or _EMPTY_DIR not in source


def _trace_node(root: str, path: str, family: str, major: int, minor: int) -> Sighting:
    link = f"{root}/dev/{family}/{major}:{minor}"
    if (family, major) == ("char", _NVIDIA_MAJOR):  # its driver registers nothing in sysfs
        return Sighting(path, HintSource.DEVICES, frozenset({f"/dev/nvidia{minor}"}))
    if not os.path.islink(link):
        return Sighting(path, HintSource.DEVICES, frozenset({path}))
    return Sighting(path, HintSource.DEVICES, pci_behind(root, link), paths=(_as_on_host(root, link),))


def _trace_mount(root: str, table: MountTable, source: str, destination: str) -> Sighting:
    if source.startswith("/dev/"):
        return Sighting(destination, HintSource.MOUNTS, frozenset({source}), paths=(source,))
    number, device = table.device_of(source)
    link = f"{root}/dev/block/{number}"
    if not os.path.islink(link):  # btrfs gives each subvolume a number of its own
        names = frozenset({device} if device.startswith("/dev/") else ())
        return Sighting(destination, HintSource.MOUNTS, names, paths=(source, device))
    paths = (source, device, _as_on_host(root, link))
    return Sighting(destination, HintSource.MOUNTS, pci_behind(root, link), paths=paths)


def _as_on_host(root: str, link: str) -> str:
    return "/sys" + link_target(link).removeprefix(root)
