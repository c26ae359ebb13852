"""Notices memory nodes that are running out, while some container is confined to only a few."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeAlias

from agent.config.model import Settings
from agent.daemon.containers.container import TrackedContainer
from agent.daemon.system.clock import Alarm, Clock
from agent.daemon.system.workers import WorkQueue
from topology.cpuset import NodeSet, mask_of
from topology.machine import Machine, MemoryKind

ReadAvailable: TypeAlias = Callable[[Iterable[int]], Mapping[int, int]]
"""Returns the bytes available on these nodes. It may block."""

FASTEST_FILL = 4 << 30
"""Bytes a second. The next sample comes before a node filling this fast could be running out."""
SHORTEST_SECONDS = 0.1
LONGEST_SECONDS = 2.0
WHILE_LOW_SECONDS = 1.0


class MemoryPressureMonitor:
    def __init__(
        self,
        read_available: ReadAvailable,
        queue: WorkQueue,
        clock: Clock,
        relieve: Callable[[NodeSet], None],
    ) -> None:
        self._read_available = read_available
        self._queue = queue
        self._relieve = relieve
        self._alarm = Alarm(clock, self._sample)
        self._floors: dict[int, int] = {}
        self._dram: NodeSet = 0
        self._confined: set[TrackedContainer] = set()
        self._low: NodeSet = 0
        self._sampling = False

    def configure(self, machine: Machine, settings: Settings, active: bool) -> None:
        percent = settings.memory.pressure_percent
        nodes = [node for node in machine.nodes.values() if node.size != 0]
        self._dram = mask_of(node.id for node in nodes if node.kind is MemoryKind.DRAM)
        self._floors = {
            node.id: (node.size - sum(node.hugepages.values())) * percent // 100
            for node in nodes
            if node.size
        }

    def container_changed(self, container: TrackedContainer) -> None:
        mems = container.desired.mems
        if container.gone or not mems or not self._dram & ~mems:
            self._confined.discard(container)
        elif container not in self._confined:
            if not self._confined:
                self._alarm.within(SHORTEST_SECONDS)
            self._confined.add(container)

    def _sample(self) -> None:
        if (self._confined or self._low) and not self._sampling:
            self._sampling = True
            self._queue.submit(partial(self._read_available, list(self._floors)), self._sampled)

    def _sampled(self, available: Mapping[int, int] | Exception) -> None:
        self._sampling = False
        if isinstance(available, Exception):
            self._alarm.within(LONGEST_SECONDS)
            return
        room = {node: available[node] - floor for node, floor in self._floors.items() if node in available}
        low = mask_of(node for node, left in room.items() if left < 0)
        waits = (WHILE_LOW_SECONDS if left < 0 else left / FASTEST_FILL for left in room.values())
        self._alarm.within(max(SHORTEST_SECONDS, min([LONGEST_SECONDS, *waits])))
        if low or self._low:
            self._low = low
            self._relieve(low)
