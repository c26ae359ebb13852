"""How much memory one container has, and on which nodes. It blocks."""

from collections.abc import Mapping

from agent.daemon.containers.container import TrackedContainer
from cgroups.cgroup import Cgroup
from topology.cpuset import CpuSet, NodeSet, mask_of
from topology.machine import Machine

NOTABLE_CHANGE = 0.05
"""A share of what it used when its pages were last read."""
NOTABLE_CHANGE_BYTES = 4 << 20


class MemoryMeter:
    """Its use is cheap to read and its pages are dear, so the use tells when to read the pages."""

    def __init__(self, container: TrackedContainer, cgroup: Cgroup, machine: Machine) -> None:
        self.used: int | None = None
        self.pages: Mapping[int, int] | None = None
        """Bytes by node. None on a machine with one node, and if the kernel does not say."""
        self.remote_bytes = 0
        self.remote_share: float | None = 0.0
        self._container = container
        self._cgroup = cgroup
        self._machine = machine
        self._cpus: CpuSet = 0
        self._nodes: NodeSet = 0
        self._place: tuple[NodeSet, int] | None = None
        """Its CPUs' nodes and its cpuset.mems, when the pages were last read."""
        self._used_then = 0

    def read(self, cpus: CpuSet, in_detail: bool, always_use: bool) -> None:
        """Raise OSError."""
        nodes = self._machine.nodes
        several = len(nodes) > 1
        if several or in_detail or always_use:
            self.used = self._cgroup.memory_used()
        if not several:
            return
        if cpus != self._cpus:
            self._cpus, self._nodes = cpus, mask_of(node.id for node in nodes.values() if node.cpus & cpus)
        place = self._nodes, self._container.mems.held
        if in_detail or place != self._place or self._may_have_grown_or_shrunk():
            self._read_pages()
            self._place, self._used_then = place, self.used or 0

    def _may_have_grown_or_shrunk(self) -> bool:
        if self._container.spec.resources.hugepages:
            return True  # Its use leaves them out.
        change = abs((self.used or 0) - self._used_then)
        return change >= NOTABLE_CHANGE_BYTES and change >= NOTABLE_CHANGE * self._used_then

    def _read_pages(self) -> None:
        nodes = self._machine.nodes.values()
        page_sizes = {size for node in nodes for size, pool in node.hugepages.items() if pool}
        self.pages = pages = self._cgroup.memory_by_node(page_sizes)
        if pages is None:
            everywhere = all(self._nodes >> node.id & 1 for node in nodes if node.size != 0)
            self.remote_bytes, self.remote_share = 0, 0.0 if everywhere else None
            return
        self.remote_bytes = remote = sum(size for node, size in pages.items() if not self._nodes >> node & 1)
        self.remote_share = round(remote / sum(pages.values()), 4) if remote else 0.0
