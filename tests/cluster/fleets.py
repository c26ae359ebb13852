"""The nodes of the two clusters."""

from typing import NamedTuple

STANDARD = "sockets=2,nodes=2,cores=8,threads=2,memory=64Gi"
CPUS, NUMA_NODES = 64, 4
"""Of a standard machine."""
_OTHERS = (
    "sockets=1,cores=8,threads=2,memory=32Gi",
    "sockets=2,cores=16,threads=1,memory=64Gi",
    "sockets=2,cores=12,threads=2,memory=128Gi",
    "sockets=1,l3=4,cores=8,threads=2,memory=256Gi",
    "sockets=2,nodes=4,cores=6,threads=2,memory=32Gi",
)
ZONES = ("a", "b", "c")


class NodeSpec(NamedTuple):
    name: str
    machine: str
    zone: str


def _fleet(machines):
    return [NodeSpec(f"node-{n + 1}", x, ZONES[n % len(ZONES)]) for n, x in enumerate(machines)]


SMALL = _fleet([STANDARD] * 6)
LARGE = _fleet([*[STANDARD] * 20, *_OTHERS, *_OTHERS])
STANDARD_NODES = [x.name for x in LARGE if x.machine == STANDARD]
OTHER_NODES = [x.name for x in LARGE if x.machine != STANDARD]
