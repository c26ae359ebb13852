"""Notices bound containers whose page cache is evicted and read again, though they are within their limit.

Page cache counts as available memory, so such a container's nodes never look as if they were running out.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from agent.config.model import Settings
from agent.daemon.containers.container import TrackedContainer
from agent.daemon.containers.memory import dram_nodes
from agent.daemon.system.clock import Alarm, Clock
from agent.daemon.system.workers import WorkQueue
from topology.cpuset import NodeSet
from topology.machine import Machine

INTERVAL_SECONDS = 1.0
READS_A_SECOND = 25
"""memory.stat is dear to read, so with many bound containers the interval grows."""
THRASHING_RATE = 2 << 20
"""Bytes a second."""
NEAR_ITS_LIMIT = 0.95
"""Above this share of its limit, the limit evicts its pages, and more nodes would not help."""


class _Reading(NamedTuple):
    mems: NodeSet
    refaulted: int
    near_limit: bool


class ThrashingMonitor:
    def __init__(self, queue: WorkQueue, clock: Clock, thrashes: Callable[[TrackedContainer], None]) -> None:
        self._queue = queue
        self._clock = clock
        self._thrashes = thrashes
        self._alarm = Alarm(clock, self._sample)
        self._dram: NodeSet = 0
        self._bound: dict[TrackedContainer, _Reading | None] = {}
        self._read_at = 0.0
        self._sampling = False

    def configure(self, machine: Machine, settings: Settings, active: bool) -> None:
        self._dram = dram_nodes(machine)

    def container_changed(self, container: TrackedContainer) -> None:
        if not container.is_bound(self._dram):
            self._bound.pop(container, None)
        elif container not in self._bound:
            if not self._bound:
                self._alarm.within(INTERVAL_SECONDS)
            self._bound[container] = None

    def _sample(self) -> None:
        if self._bound and not self._sampling:
            self._sampling = True
            self._queue.submit(partial(_read_all, list(self._bound)), self._sampled)

    def _sampled(self, readings: dict[TrackedContainer, _Reading] | Exception) -> None:
        self._sampling = False
        self._alarm.within(max(INTERVAL_SECONDS, len(self._bound) / READS_A_SECOND))
        if isinstance(readings, Exception):
            raise readings
        now = self._clock.now()
        too_much, self._read_at = THRASHING_RATE * max(now - self._read_at, INTERVAL_SECONDS), now
        for container, new in readings.items():
            if container not in self._bound:
                continue
            old, self._bound[container] = self._bound[container], new
            # After a widening, what was evicted before is read once more. That says nothing of the new nodes.
            if (
                old
                and old.mems == new.mems
                and new.refaulted - old.refaulted >= too_much
                and not new.near_limit
            ):
                self._thrashes(container)


def _read_all(containers: list[TrackedContainer]) -> dict[TrackedContainer, _Reading]:
    readings = {}
    for container in containers:
        cgroup, limit = container.cgroup, container.spec.resources.memory_limit
        if not (cgroup and container.started):
            continue
        with suppress(OSError):
            if (refaulted := cgroup.refaulted()) is not None:
                near_limit = 0 < limit * NEAR_ITS_LIMIT <= (cgroup.memory_used() or 0)
                readings[container] = _Reading(container.mems.held, refaulted, near_limit)
    return readings
