"""Samples what each memory node could hand out, and notices those that are running out."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeAlias

from agent.config.model import Settings
from agent.daemon.containers.container import TrackedContainer
from agent.daemon.containers.memory import dram_nodes, memory_floors
from agent.daemon.system.clock import Alarm, Clock
from agent.daemon.system.workers import WorkQueue
from topology.cpuset import NodeSet, mask_of
from topology.machine import Machine

ReadAvailable: TypeAlias = Callable[[Iterable[int]], Mapping[int, int]]
"""Returns the bytes available on these nodes. It may block."""

FASTEST_FILL = 4 << 30
"""Bytes a second. The next sample comes before a node filling this fast could be running out."""
SHORTEST_SECONDS = 0.5
SHORTEST_SECONDS_WHILE_BOUND = 0.1
"""A late sample costs an unbound container only locality. A bound one could be killed."""
LONGEST_SECONDS = 2.0
WHILE_LOW_SECONDS = 1.0


class NodeMemoryMonitor:
    def __init__(
        self,
        read_available: ReadAvailable,
        queue: WorkQueue,
        clock: Clock,
        sampled: Callable[[Mapping[int, int], NodeSet], None],
    ) -> None:
        """`sampled` gets the bytes available on each node, and the nodes that are running out."""
        self._read_available = read_available
        self._queue = queue
        self._report = sampled
        self._alarm = Alarm(clock, self._sample)
        self._floors: dict[int, int] = {}
        self._dram: NodeSet = 0
        self._bound: set[TrackedContainer] = set()
        self._sampling = False

    def configure(self, machine: Machine, settings: Settings, active: bool) -> None:
        self._dram = dram_nodes(machine)
        floors, self._floors = self._floors, memory_floors(machine, settings)
        if floors != self._floors:
            self._alarm.soon()

    def container_changed(self, container: TrackedContainer) -> None:
        if not container.is_bound(self._dram):
            self._bound.discard(container)
        elif container not in self._bound:
            if not self._bound:
                self._alarm.within(SHORTEST_SECONDS_WHILE_BOUND)
            self._bound.add(container)

    def _sample(self) -> None:
        # With one node there is nothing to choose, and none to add.
        if len(self._floors) > 1 and not self._sampling:
            self._sampling = True
            self._queue.submit(partial(self._read_available, list(self._floors)), self._sampled)

    def _sampled(self, available: Mapping[int, int] | Exception) -> None:
        self._sampling = False
        if isinstance(available, Exception):
            self._alarm.within(LONGEST_SECONDS)
            return
        room = {node: available[node] - floor for node, floor in self._floors.items() if node in available}
        waits = (WHILE_LOW_SECONDS if left < 0 else left / FASTEST_FILL for left in room.values())
        shortest = SHORTEST_SECONDS_WHILE_BOUND if self._bound else SHORTEST_SECONDS
        self._alarm.within(max(shortest, min([LONGEST_SECONDS, *waits])))
        self._report(available, mask_of(node for node, left in room.items() if left < 0))
