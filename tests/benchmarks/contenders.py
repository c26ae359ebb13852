"""The plugins under test, each as a process on a node of its own, behind the Go driver."""

import contextlib
import json
import os
from pathlib import Path

from tests.conformance.node import temporary_node
from tests.conformance.runtime import BUILD

TMPFS = "/dev/shm"
"""Holds the cgroup tree, sysfs, and the plugins' state, so that no one waits for a disk."""

# The peer applies no defaults to a file, so these repeat its Helm chart's. Its reservation is nearfar's.
_PEER_CONFIG = {
    "apiVersion": "config.nri/v1alpha1",
    "kind": "TopologyAwarePolicy",
    "metadata": {"name": "default"},
    "spec": {
        "pinCPU": True,
        "pinMemory": True,
        "preferIsolatedCPUs": True,
        "unlimitedBurstable": "package",
        "reservedResources": {"cpu": "cpuset:0"},
    },
}


class Idle:
    name = "do-nothing"
    writes_cgroups = False

    def command(self, node):
        return [BUILD / "idle-plugin", node.nri_socket]


class Nearfar:
    name = "nearfar"
    writes_cgroups = True

    def command(self, node):
        return node.nearfar()


class Peer:
    """The topology-aware policy of containers/nri-plugins."""

    name = "peer"
    writes_cgroups = False

    def __init__(self, binary):
        self._binary = Path(binary).resolve(strict=True)

    def command(self, node):
        # It cannot be told to log less, and logs a line for each neighbour, so give it the cheapest sink.
        node.log = Path(os.devnull)
        config = node.home / "config/policy.yaml"
        config.parent.mkdir(exist_ok=True)
        config.write_text(json.dumps(_PEER_CONFIG))
        return [
            *(self._binary, "--config-file", config, "--host-root", node.sysfs.parent),
            *("--state-dir", node.home / "state", "--pid-file", node.home / "peer.pid"),
            *("--nri-socket", node.nri_socket, "--nri-plugin-index", "90"),
        ]


@contextlib.asynccontextmanager
async def bare_node(contender, machine, **options):
    """A node and its runtime, with no plugin yet."""
    with temporary_node(machine, TMPFS) as node:
        cgroup_root = node.cgroup_root if contender.writes_cgroups else None
        async with node.runtime(cgroup_root=cgroup_root, **options) as runtime:
            yield node, runtime


@contextlib.asynccontextmanager
async def plugged_in(command, node, runtime):
    async with node.process(command) as process:
        await runtime.synchronized()
        yield process
    await runtime.disconnected()
