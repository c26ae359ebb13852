"""Which kinds of memory a container uses, and how far its pages are from its CPUs."""

from collections import Counter
from collections.abc import Iterable, Mapping

from agent.engine.state.container import ContainerState
from agent.engine.state.memory_accounts import charged_size
from agent.engine.state.placement import MemoryCharge
from agent.engine.state.state import State
from topology.cpuset import CpuSet, NodeSet, union
from topology.machine import MemoryKind

# Shares are rounded up to tenths, so that nothing moves for a few pages.
_STEPS = 10
_MANY_PAGES = 16 << 20
"""Bytes. A smaller container's pages are mostly its program's files, which lie where they were first read."""
_NOTABLE_SHARE = 0.05


def cold_until(container: ContainerState) -> float | None:
    """Return when its cold start ends: never while it has not started, None if it has none."""
    duration, started = container.rules.preferences.cold_start, container.history.started_at
    if not duration:
        return None
    return float("inf") if started is None else started + duration


def wanted_nodes(state: State, container: ContainerState) -> list[NodeSet]:
    """Return the nodes of each kind of memory that the container may use now."""
    memory, ends = state.memory, cold_until(container)
    usual = state.settings.memory.default_types if ends is None else (MemoryKind.DRAM, MemoryKind.PMEM)
    kinds = container.rules.preferences.memory_kinds or usual
    if kinds == (MemoryKind.DRAM,):
        return [memory.default]
    found = {kind: nodes for kind in MemoryKind if kind in kinds and (nodes := memory.of_kind(kind))}
    if ends is not None and state.now < ends and len(found) > 1:
        found.pop(MemoryKind.DRAM, None)
    return list(found.values()) or [memory.default]


def notable_pages(by_node: Mapping[int, int]) -> tuple[MemoryCharge, ...]:
    """Reduce what the kernel says of a container's pages to what is worth acting on."""
    total = sum(by_node.values())
    if total < _MANY_PAGES:
        return ()
    least = min(total * _NOTABLE_SHARE, max(by_node.values()))
    return tuple(MemoryCharge(node, 0, size) for node, size in sorted(by_node.items()) if size >= least)


def pages_distance(state: State, container: ContainerState, cpus: CpuSet) -> int:
    """Return how far the pages that a running container already has would be from these CPUs."""
    return memory_distance(state, cpus, container.history.pages or ())


def memory_distance(state: State, cpus: CpuSet, charges: Iterable[MemoryCharge]) -> int:
    """Sum, for each page size, the share on each node times that node's distance. 0 if all is local."""
    sizes: Counter[int] = Counter()
    weighted: Counter[int] = Counter()
    for node, page, size in charges:
        if node >= 0:
            sizes[page] += size
            weighted[page] += size * state.memory.extra_distance(cpus, node)
    return sum(-(-_STEPS * weighted[page] // size) for page, size in sizes.items())


def expected_memory_distance(state: State, container: ContainerState, cpus: CpuSet) -> int:
    """Return the distance that an unplaced container's memory would have from these CPUs."""
    if container.history.pages:
        return pages_distance(state, container, cpus)
    resources = container.spec.resources
    if not (charged_size(resources) or resources.hugepages):
        return 0
    nodes = union(wanted_nodes(state, container))
    if state.memory.is_local_for_sure(nodes, cpus, resources):
        return 0
    return memory_distance(state, cpus, state.memory.spread_charge(nodes, cpus, resources))
