"""Measures what containers use, for the rebalancer's strategy that goes by use."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from agent.config.model import Settings
from agent.daemon.containers.container import TrackedContainer
from agent.daemon.system.clock import Alarm, Clock
from agent.daemon.system.workers import WorkQueue
from agent.engine.outcomes import Use
from cgroups.cgroup import Cgroup
from topology.machine import Machine

LONGEST_SECONDS = 10.0
_Counters = dict[str, tuple[int, int]]
"""Microseconds of CPU so far and bytes of memory, by container id."""


class UsageMonitor:
    def __init__(
        self,
        containers: Mapping[str, TrackedContainer],
        queue: WorkQueue,
        clock: Clock,
        measured: Callable[[Mapping[str, Use]], None],
    ) -> None:
        self._containers = containers
        self._queue = queue
        self._clock = clock
        self._measured = measured
        self._alarm = Alarm(clock, self._sample)
        self._interval: float | None = None
        self._last: _Counters = {}
        self._last_at = 0.0
        self._sampling = False

    def configure(self, machine: Machine, settings: Settings, active: bool) -> None:
        strategy = settings.rebalancer.strategies.utilization
        needed = active and strategy.enabled and strategy.by == "use"
        interval = min(settings.rebalancer.interval_seconds, LONGEST_SECONDS) if needed else None
        if interval != self._interval:
            self._interval, self._last = interval, {}
            self._alarm.soon()

    def container_changed(self, container: TrackedContainer) -> None:
        """Each sample covers the containers that exist at that time."""

    def _sample(self) -> None:
        if self._interval is None:
            return
        self._alarm.within(self._interval)
        if not self._sampling:
            self._sampling = True
            cgroups = {
                key: each.cgroup for key, each in self._containers.items() if each.started and each.cgroup
            }
            self._queue.submit(partial(_read_counters, cgroups), self._sampled)

    def _sampled(self, counters: _Counters | Exception) -> None:
        self._sampling = False
        if isinstance(counters, Exception):
            return
        now = self._clock.now()
        last, seconds = self._last, now - self._last_at
        self._last, self._last_at = counters, now
        use = {
            key: Use(max(round((cpu - last[key][0]) / seconds / 1000), 0), memory)
            for key, (cpu, memory) in counters.items()
            if key in last and key in self._containers and seconds > 0
        }
        if use:
            self._measured(use)


def _read_counters(cgroups: Mapping[str, Cgroup]) -> _Counters:
    counters = {}
    for key, cgroup in cgroups.items():
        with suppress(OSError):
            if (cpu := cgroup.cpu_used()) is not None:
                counters[key] = cpu, cgroup.memory_used() or 0
    return counters
