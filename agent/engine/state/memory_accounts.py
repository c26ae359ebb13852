"""The account of memory, and the choice of memory nodes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

from agent.engine.state.placement import MemoryCharge
from agent.engine.zones.domains import LOCAL_DISTANCE, REMOTE_DISTANCE
from agent.workload.model import Resources
from topology.cpuset import CpuSet, NodeSet, mask_of, members
from topology.machine import Machine, MemoryKind, MemoryNode

_UNKNOWN_SIZE = 1 << 62
_CACHE_SIZE = 1024
_NOTABLE_PART = 200
"""A change of less than one part in so many of a node's size is noise."""
ANY_NODE = -1
"""Where the huge pages of floating containers are charged: the kernel may take them from any pool."""


def charged_size(resources: Resources) -> int:
    """Only the request is paid for. Kubernetes sets it to the limit unless the pod asks for less."""
    return resources.memory_request


class MemoryAccounts:
    def __init__(self, machine: Machine, reserved: int) -> None:
        self._all = dict(machine.nodes) or {0: MemoryNode(0, machine.cpus, None)}
        self._nodes = {id_: node for id_, node in self._all.items() if node.size != 0} or self._all
        self._sizes = {
            id_: _UNKNOWN_SIZE if x.size is None else max(x.size - sum(x.hugepages.values()) - reserved, 0)
            for id_, x in self._nodes.items()
        }
        self.nodes: NodeSet = mask_of(self._nodes)
        dram = mask_of(id_ for id_, node in self._nodes.items() if node.kind is MemoryKind.DRAM)
        self.default: NodeSet = dram or self.nodes
        """What a container gets unless it asks for another kind. DRAM counts even with no CPU online."""
        self.with_pools: NodeSet = mask_of(id_ for id_, x in self._nodes.items() if any(x.hugepages.values()))
        self.low: NodeSet = 0
        self._usable = self._sizes
        """Each node's size, less what the kernel says is used beyond the charges."""
        self._charged: Counter[tuple[int, int]] = Counter()
        self._nearest: dict[tuple[CpuSet, NodeSet], NodeSet] = {}

    def note_available(self, available: Mapping[int, int]) -> bool:
        """Take the kernel's figures, and tell whether any node's has changed notably."""
        before = self._usable
        usable = {
            x: min(size, available.get(x, size) + self._charged[x, 0]) for x, size in self._sizes.items()
        }
        if all(abs(usable[x] - before[x]) <= size // _NOTABLE_PART for x, size in self._sizes.items()):
            return False
        self._usable = usable
        return True

    @property
    def figures(self) -> object:
        """Another object whenever the kernel's figures change."""
        return self._usable

    def credit(self, pages: Iterable[MemoryCharge]) -> None:
        """These pages are about to be charged, so the kernel's figures must not count them a second time."""
        usable = dict(self._usable)
        for node, _, size in pages:
            if node in usable:
                usable[node] = min(usable[node] + size, self._sizes[node])
        self._usable = usable

    def take_figures(self, earlier: "MemoryAccounts") -> None:
        self.low = earlier.low
        self._usable = {
            x: earlier._usable[x] if earlier._sizes.get(x) == size else size
            for x, size in self._sizes.items()
        }

    def of_kind(self, kind: MemoryKind) -> NodeSet:
        if kind is MemoryKind.DRAM:
            return self.default
        return mask_of(node.id for node in self._nodes.values() if node.kind is kind)

    def charge(self, charges: Iterable[MemoryCharge], sign: int) -> None:
        for node, page, size in charges:
            self._charged[node, page] += sign * size

    def size(self, node: int, page: int = 0) -> int:
        return self._nodes[node].hugepages.get(page, 0) if page else self._sizes[node]

    def free(self, node: int, page: int = 0) -> int:
        """Return what is neither charged nor, by the kernel's last word, in use."""
        free = (self.size(node, page) if page else self._usable[node]) - self._charged.get((node, page), 0)
        return free if free > 0 else 0

    def uncharged(self, node: int, page: int = 0) -> int:
        """Hard rules go by this, since the scheduler must foresee them and knows only the charges."""
        return max(self.size(node, page) - self._charged.get((node, page), 0), 0)

    def pool_load(self, nodes: NodeSet, page: int, more: int) -> float:
        """Return the share of these nodes' pools that would be charged with `more` bytes on top."""
        size = sum(self.size(x, page) for x in _ids(nodes))
        return (size - sum(self.free(x, page) for x in _ids(nodes)) + more) / (size or more / 2 or 1)

    def lacking(self, nodes: NodeSet, page: int) -> int:
        """Return by how much the huge pages charged to these nodes pass their pools."""
        floating = 0 if self.with_pools & ~nodes else self._charged[ANY_NODE, page]
        return max(
            floating + sum(self._charged[x, page] - self.size(x, page) for x in _ids(nodes & self.nodes)), 0
        )

    def totals(self, nodes: NodeSet) -> tuple[int, int] | None:
        """Return the size of these nodes and what is charged to them, if their size is known."""
        size = charged = 0
        for node in _ids(nodes):
            size += self._sizes[node]
            charged += self._charged[node, 0]
        return (size, charged) if 0 < size < _UNKNOWN_SIZE else None

    def holds(self, nodes: NodeSet, resources: Resources, *, by_charges: bool = False) -> bool:
        room = self.uncharged if by_charges else self.free
        if sum(map(room, _ids(nodes))) < (resources.memory_limit or resources.memory_request):
            return False
        return not resources.hugepages or all(self._holds(nodes, *pool) for pool in resources.hugepages)

    def _holds(self, nodes: NodeSet, page: int, size: int) -> bool:
        if page and size and self.with_pools & ~nodes:
            size += self._charged[ANY_NODE, page]
        for node in _ids(nodes):
            size -= self.free(node, page)
        return size <= 0

    def is_local_for_sure(self, among: NodeSet, cpus: CpuSet, resources: Resources) -> bool:
        """A quick test for the usual case: the CPUs' own nodes hold it all."""
        nodes = self.nearest(cpus, among)
        return self.are_own(nodes, cpus) and self.holds(nodes, resources)

    def are_own(self, nodes: NodeSet, cpus: CpuSet) -> bool:
        return all(self._all[node].cpus & cpus for node in _ids(nodes))

    def free_on(self, nodes: NodeSet) -> int:
        return sum(map(self.free, _ids(nodes)))

    def extra_distance(self, cpus: CpuSet, node: int) -> int:
        """Return how much farther a node is from the nearest of these CPUs than their own memory is."""
        origins = self._origins(cpus)
        return min((max(_distance(x, node) - LOCAL_DISTANCE, x.id != node) for x in origins), default=0)

    def local(self, cpus: CpuSet) -> NodeSet:
        return self.nearest(cpus, self.default)

    def nearest(self, cpus: CpuSet, among: NodeSet) -> NodeSet:
        """Return, for each node of these CPUs, the closest of `among`, ties included."""
        if not among:
            return 0
        found = self._nearest.get((cpus, among))
        if found is None:
            found, rest = 0, cpus
            for origin in self._origins(cpus):
                distances = {node: _distance(origin, node) for node in members(among)}
                least = min(distances.values())
                found |= mask_of(node for node, distance in distances.items() if distance == least)
                rest &= ~origin.cpus
            # A CPU in no online node is equally far from all of them.
            found = among if rest else found
            if len(self._nearest) >= _CACHE_SIZE:
                self._nearest.clear()
            self._nearest[cpus, among] = found
        return found

    def has_pools_for(self, nodes: NodeSet, resources: Resources) -> bool:
        """Whether the pools of these nodes would hold its huge pages if no other container had any."""
        pools = resources.hugepages
        return not pools or all(sum(self.size(x, page) for x in _ids(nodes)) >= size for page, size in pools)

    def by_distance(self, cpus: CpuSet, among: NodeSet, above: int = 0) -> list[int]:
        """Among equally near nodes, those numbered from `above` come first, then the emptiest."""
        origins = self._origins(cpus)
        return sorted(
            members(among),
            key=lambda node: (
                min((_distance(x, node) for x in origins), default=0),
                node < above,
                -self.free(node),
                node,
            ),
        )

    def _origins(self, cpus: CpuSet) -> list[MemoryNode]:
        return [node for node in self._all.values() if node.cpus & cpus]

    def widen(self, nodes: NodeSet, cpus: CpuSet, among: NodeSet, resources: Resources) -> NodeSet:
        """Add the nearest of `among` until the limit fits and some node is not running out."""
        if nodes & ~self.low and self.holds(nodes, resources):
            return nodes
        # Adding a lower number shifts the bindings that a running container's processes gave themselves.
        order = self.by_distance(cpus, among & ~nodes, nodes.bit_length() if nodes & self.low else 0)
        for page, size in (*resources.hugepages, (0, resources.memory_limit or resources.memory_request)):
            for node in order:
                if self._holds(nodes, page, size) and (page or nodes & ~self.low):
                    break
                if not page or self.size(node, page):
                    nodes |= 1 << node
        return nodes

    def spread_charge(self, nodes: NodeSet, cpus: CpuSet, resources: Resources) -> tuple[MemoryCharge, ...]:
        """Charge the nearest nodes evenly, and what they cannot hold to the others, as the kernel would."""
        if nodes.bit_count() == 1:
            sizes = ((0, charged_size(resources)), *resources.hugepages)
            return tuple([MemoryCharge(nodes.bit_length() - 1, page, size) for page, size in sizes if size])
        order = self.by_distance(cpus, nodes)
        nearest = self.nearest(cpus, nodes)
        charges = []
        for page, size in ((0, charged_size(resources)), *resources.hugepages):
            share = size // nearest.bit_count()
            parts = {x: min(share, self.free(x, page)) if nearest >> x & 1 else 0 for x in order}
            for node in order:
                parts[node] += min(size - sum(parts.values()), self.free(node, page) - parts[node])
            parts[order[0]] += size - sum(parts.values())
            charges += [MemoryCharge(node, page, part) for node, part in parts.items() if part]
        return tuple(charges)


@lru_cache(maxsize=_CACHE_SIZE)
def _ids(nodes: NodeSet) -> tuple[int, ...]:
    return tuple(members(nodes))


def _distance(origin: MemoryNode, node: int) -> int:
    return origin.distances.get(node, LOCAL_DISTANCE if node == origin.id else REMOTE_DISTANCE)
