"""Reads every container at each interval, in batches on a worker thread."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Protocol

from agent.config.model import Settings
from agent.daemon.containers.container import TrackedContainer
from agent.daemon.monitors.usage.container_meter import DETAIL_EVERY, ContainerMeter
from agent.daemon.monitors.usage.cpu_meters import BusyMeter, InterruptMeter
from agent.daemon.monitors.usage.results import Results
from agent.daemon.system.clock import Alarm, Clock
from agent.daemon.system.host_files import HostFiles
from agent.daemon.system.workers import WorkQueue
from agent.engine.outcomes import Use
from agent.engine.report import Measured, NodeMeasured
from topology.machine import Machine

BATCH = 128
"""Containers or interrupts. A start may need the same queue, and a reply the interpreter."""
BATCH_GAP_SECONDS = 0.005
START_POLL_SECONDS = 0.1


class RuntimeActivity(Protocol):
    """A pass gives way to events and to starting containers, for up to a quarter of the interval."""

    event_at: float
    """When the last event was answered. The worker thread reads it too."""

    def is_quiet(self) -> bool: ...


class _Meters:
    """The counters as they were at the last pass. Only the pass that is under way touches them."""

    def __init__(self, machine: Machine, host: HostFiles, now: Callable[[], float]) -> None:
        self._machine = machine
        self._now = now
        self._busy = BusyMeter(host)
        self._interrupts = InterruptMeter(host)
        self._containers: dict[TrackedContainer, ContainerMeter] = {}
        self._passes_with_exclusive = 0

    def read(
        self, containers: list[TrackedContainer], always_memory: bool, results: Results, use: dict[str, Use]
    ) -> Iterator[None]:
        """Fill `results` and `use`, and yield after each piece of work."""
        known, self._containers = self._containers, {}
        results.busy = self._busy.read(self._now())
        # Foreign time is a difference from the CPUs' own counters, so the two are read close together.
        for turn, container in enumerate(sorted(containers, key=lambda each: not each.desired.exclusive)):
            if container.started and container.cgroup:
                meter = known.get(container) or ContainerMeter(
                    container, container.cgroup, self._machine, turn
                )
                self._containers[container] = meter
                try:
                    sample = meter.read(self._now(), always_memory)
                except OSError:
                    sample = None
                if sample:
                    results.samples[container] = sample
                    use[container.id] = Use(
                        sample.cpu_use, sample.memory_use or 0, sample.cpu_wait, sample.pages
                    )
                yield
        yield from self._read_interrupts()
        results.interrupts = self._interrupts.rates

    def _read_interrupts(self) -> Iterator[None]:
        if not any(meter.exclusive for meter in self._containers.values()):
            self._passes_with_exclusive = 0
            self._interrupts.forget()
            return
        passes = self._passes_with_exclusive
        self._passes_with_exclusive += 1
        if passes == 0 or passes % DETAIL_EVERY == 1:
            yield from self._interrupts.read(self._now())


class UsageMonitor:
    def __init__(
        self,
        containers: Mapping[str, TrackedContainer],
        host: HostFiles,
        queue: WorkQueue,
        clock: Clock,
        runtime: RuntimeActivity,
        measured: Callable[[Mapping[str, Use]], None],
    ) -> None:
        self._containers = containers
        self._host = host
        self._queue = queue
        self._clock = clock
        self._runtime = runtime
        self._measured = measured
        self._alarm = Alarm(clock, self._begin_pass)
        self._machine: Machine | None = None
        self._interval = 0.0
        self._always_memory = False
        self._meters: _Meters | None = None
        """None while nothing is measured."""
        self._results: Results | None = None

    def configure(self, machine: Machine, settings: Settings, active: bool) -> None:
        interval, strategy = settings.measure.interval_seconds, settings.rebalancer.strategies.utilization
        self._always_memory = strategy.enabled and strategy.by == "use"
        if self._always_memory:
            interval = min(interval, settings.rebalancer.interval_seconds)
        wanted = active and interval > 0
        if (machine, interval, wanted) == (self._machine, self._interval, self._meters is not None):
            return
        self._machine, self._interval, self._results = machine, interval, None
        self._meters = _Meters(machine, self._host, self._clock.now) if wanted else None
        self._alarm.cancel()
        if wanted:
            # Not at once: the reply to Synchronize is still being written.
            self._alarm.within(min(interval, 1.0))
        elif not interval:
            # Otherwise the engine would go by the last measurements for ever.
            self._clock.call_later(0, lambda: self._measured({}))

    def container_changed(self, container: TrackedContainer) -> None:
        """Each pass covers the containers that exist at that time."""

    def of_container(self, container: TrackedContainer) -> Measured | None:
        return self._results.measured(container) if self._results else None

    def of_node(self) -> NodeMeasured:
        if self._results is None:
            return NodeMeasured(self._interval)
        return NodeMeasured(self._interval, self._results.at, dict(self._results.busy))

    def prepare_reports(self) -> Iterator[None]:
        """Do the work of `of_container` for all of them, in steps."""
        if results := self._results:
            for container in results.samples:
                results.measured(container)
                yield

    def _pause(self) -> float:
        """Return how long a pass should wait before it asks again; 0 if it may go on."""
        if not self._runtime.is_quiet():
            return BATCH_GAP_SECONDS
        return 0 if all(x.running for x in self._containers.values()) else START_POLL_SECONDS

    def _begin_pass(self) -> None:
        assert self._meters
        assert self._machine
        meters, results = self._meters, Results(self._machine, self._clock.now())
        use: dict[str, Use] = {}
        steps = meters.read(list(self._containers.values()), self._always_memory, results, use)

        patient_until = results.at + self._interval / 4

        def when_quiet(action: Callable[[], None]) -> None:
            if meters is not self._meters:
                return
            if self._clock.now() < patient_until and (pause := self._pause()):
                self._clock.call_later(pause, partial(when_quiet, action))
            else:
                action()

        def begin_batch() -> None:
            event_at, patient = self._runtime.event_at, self._clock.now() < patient_until
            work = partial(_advance, steps, lambda: patient and self._runtime.event_at != event_at)
            self._queue.submit(work, batch_done)

        def batch_done(more: bool | Exception) -> None:
            if meters is not self._meters:
                return
            if more is True:
                self._clock.call_later(BATCH_GAP_SECONDS, partial(when_quiet, begin_batch))
                return
            self._alarm.within(max(results.at + self._interval - self._clock.now(), self._interval / 2))
            if isinstance(more, Exception):
                raise more
            self._results = results
            if use:
                when_quiet(
                    lambda: self._measured({key: x for key, x in use.items() if key in self._containers})
                )

        when_quiet(begin_batch)


def _advance(steps: Iterator[None], must_stop: Callable[[], bool]) -> bool:
    """Take one batch of steps, and tell whether there may be more."""
    return any(count == BATCH or must_stop() for count, _ in enumerate(steps, 1))
