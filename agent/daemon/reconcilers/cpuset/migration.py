"""Whether a running container can safely lose memory nodes, and by which writes. It blocks.

The kernel moves the pages of a dropped node by position: those of the old list's first node go to the new
list's first node, and so on. So a single write can send them to a far node of the new list.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise

from cgroups.cgroup import Cgroup
from topology.cpuset import NodeSet, mask_of, members


@dataclass(frozen=True, slots=True)
class Migration:
    wanted: NodeSet
    nearest: NodeSet
    """Those of `wanted` on which its pages should arrive."""
    memory_limit: int
    """0 if it has none."""
    most_moved: int
    """Bytes."""
    floors: Mapping[int, int]
    read_available: Callable[[Iterable[int]], Mapping[int, int]]

    def route(self, cgroup: Cgroup, held: NodeSet) -> list[NodeSet]:
        """Return the values to write in turn; none if it must keep the nodes that it has."""
        pages = cgroup.memory_by_node()
        if pages is None:
            # They may be on any of its nodes.
            leaving, moved = held & ~self.wanted, cgroup.memory_used() or 0
        else:
            leaving = mask_of(node for node, size in pages.items() if size) & held & ~self.wanted
            moved = sum(pages[node] for node in members(leaving))
        if moved > self.most_moved:
            return []
        available = self.read_available(members(self.wanted))
        for route in self._routes(held):
            narrowest = min(route, key=int.bit_count)
            if self._has_room(narrowest, available, pages or {}, moved) and not (
                _arrivals(leaving, [held, *route]) & ~self.nearest
            ):
                return route
        return []

    def _routes(self, held: NodeSet) -> Iterator[list[NodeSet]]:
        yield [self.wanted]
        # The pages of a single dropped node go to the next higher one.
        dropped = members(held & ~self.wanted)
        yield list(accumulate(dropped, lambda nodes, x: nodes & ~(1 << x), initial=held | self.wanted))
        yield [self.nearest, self.wanted]

    def _has_room(
        self, nodes: NodeSet, available: Mapping[int, int], pages: Mapping[int, int], moved: int
    ) -> bool:
        """It may allocate up to its limit at any moment, and the kernel kills if these nodes run out."""
        if any(node not in available for node in members(nodes)):
            return True
        needed = max(self.memory_limit - sum(pages.get(node, 0) for node in members(nodes)), moved)
        return needed <= sum(available[node] - self.floors.get(node, 0) for node in members(nodes))


def _arrivals(sources: NodeSet, values: list[NodeSet]) -> NodeSet:
    """Return where the pages of these nodes are after the cpuset has gone through these values."""
    for before, after in pairwise(values):
        old, new = list(members(before)), list(members(after))
        # Unless the lists are equally long, pages on a node that stays are left alone.
        staying = sources & after if len(old) != len(new) else 0
        sources = staying | mask_of(new[old.index(x) % len(new)] for x in members(sources & ~staying))
    return sources
