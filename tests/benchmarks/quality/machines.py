"""The machines that are measured, and what the judges need to know of one."""

import os
import subprocess
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from tests.benchmarks.quality.model import GIB
from topology.cpuset import lowest, union
from topology.machine import Level
from topology.synthetic import synthetic_machine
from topology.sysfs import read_machine

CAPTURES = Path(os.environ.get("NEARFAR_MACHINES") or Path(__file__).parents[4] / "shared/machines")
SYNTHETIC = {
    "epyc-2s-nps4-256": "sockets=2,nodes=4,l3=2,cores=8,threads=2,memory=96Gi",
    "epyc-2s-nps4-128": "sockets=2,nodes=4,cores=8,threads=2,memory=64Gi",
    "epyc-1s-nps1-96": "l3=6,cores=8,threads=2,memory=384Gi",
    "xeon-2s-snc3-240": "sockets=2,nodes=3,cores=20,threads=2,memory=128Gi",
    "xeon-2s-snc4-224": "sockets=2,nodes=4,cores=14,threads=2,memory=64Gi",
}
_FEWEST_CPUS = 16
_LEAST_MEMORY = 32 * GIB


class Hardware:
    """A machine under the default configuration, which reserves the lowest CPU."""

    def __init__(self, name, machine):
        self.name = name
        self.machine = machine
        self.nodes = {node.id: node.cpus for node in machine.nodes.values() if node.cpus}
        self.shareable = machine.cpus & ~machine.isolated
        self.grantable = self.shareable & ~(1 << lowest(machine.cpus))
        self.sockets, self.caches, self.cores = (
            [zone.cpus for zone in machine.zones[level]] for level in (Level.SOCKET, Level.L3, Level.CORE)
        )
        self.domains = self.nodes if len(self.nodes) > 1 else dict(enumerate(self.caches))
        """What affinities are about."""

    def by_node(self, cpus):
        """How many of these CPUs each NUMA node has, leaving out those with none."""
        return {node: (own & cpus).bit_count() for node, own in self.nodes.items() if own & cpus}

    def distance(self, one, other):
        return self.machine.nodes[one].distances[other]

    def share_socket(self, one, other):
        return any(socket & self.nodes[one] and socket & self.nodes[other] for socket in self.sockets)

    def with_nodes(self, change):
        nodes = {number: change(node) for number, node in self.machine.nodes.items()}
        return Hardware(self.name, replace(self.machine, nodes=nodes))


def synthetic(name, spec):
    machine = synthetic_machine(spec)
    if "snc" in name:
        # The kernel shows one L3 for a whole socket under sub-NUMA clustering.
        caches = tuple(replace(zone, level=Level.L3) for zone in machine.zones[Level.SOCKET])
        machine = replace(machine, zones={**machine.zones, Level.L3: caches})
    return Hardware(name, machine)


@cache
def all_hardware():
    captured = [each for path in sorted(CAPTURES.glob("*.tar.xz")) if _offers_a_choice(each := _read(path))]
    return [*(synthetic(*item) for item in SYNTHETIC.items()), *captured]


def _read(archive):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
        machine = read_machine(Path(folder, "sys"))
    return Hardware(archive.name.removesuffix(".tar.xz"), machine).with_nodes(_with_enough_memory)


def _with_enough_memory(node):
    """Some captures give no size, or that of a tiny virtual machine, and memory would decide for the CPUs."""
    return replace(node, size=max(node.size or 0, _LEAST_MEMORY)) if node.cpus and node.size != 0 else node


def _offers_a_choice(hardware):
    cpus = hardware.machine.cpus
    return (
        len(hardware.nodes) > 1
        and cpus.bit_count() >= _FEWEST_CPUS
        and union(hardware.nodes.values()) == cpus
    )
