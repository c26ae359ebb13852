"""Turns one container's cgroup counters into rates. It blocks."""

from collections.abc import Mapping
from typing import NamedTuple

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.monitors.usage.memory_meter import MemoryMeter
from agent.workload.model import Qos
from cgroups.cgroup import Cgroup
from topology.cpuset import CpuSet
from topology.machine import Machine

DETAIL_EVERY = 6
"""Passes. What is dear to read and slow to change is read this seldom, unless there is a sign of change."""
LEAST_STALL = 0.005
"""Throttling is a part of the stall, so below this share of the time it is not worth a read."""
MICRO = 1_000_000


class Sample(NamedTuple):
    """One container over one interval. Most fields are those of `Measured`."""

    cpus: CpuSet
    exclusive: CpuSet
    """Empty if they have changed during the interval."""
    cpu_use: int
    cpu_wait: float | None
    throttled: float | None
    cpu_queued: float | None
    memory_use: int | None
    remote_memory: float | None
    remote_bytes: int
    pages: Mapping[int, int] | None


class _Counters(NamedTuple):
    at: float
    used: int
    delayed: int | None
    """The `some` of its pressure, which includes `stalled`."""
    stalled: int | None
    throttled: int | None


class ContainerMeter:
    def __init__(self, container: TrackedContainer, cgroup: Cgroup, machine: Machine, turn: int) -> None:
        """`turn` spreads the dear reads of many containers over the passes."""
        self.container = container
        self.exclusive: CpuSet = 0
        self._cgroup = cgroup
        self._machine = machine
        self._turn = turn
        self._last: _Counters | None = None
        self._cpuset_version: object = None
        self._cpus: CpuSet = 0
        self._memory = MemoryMeter(container, cgroup, machine)

    def read(self, now: float, always_memory: bool) -> Sample | None:
        """Return None the first time, and if the kernel does not count its CPU time. Raise OSError."""
        last, self._last = self._last, None
        if (used := self._cgroup.cpu_used()) is None:
            return None
        self._turn += 1
        in_detail = last is None or self._turn % DETAIL_EVERY == 0
        counters = self._read_counters(now, used, None if in_detail else last)
        exclusive_before = self.exclusive
        self._read_place(in_detail)
        self._memory.read(self._cpus, in_detail, always_memory)
        self._last = counters
        if last is None or now <= last.at or used < last.used:
            return None
        return self._sample(last, counters, self.exclusive if self.exclusive == exclusive_before else 0)

    def _sample(self, before: _Counters, after: _Counters, exclusive: CpuSet) -> Sample:
        span, memory = (after.at - before.at) * MICRO, self._memory
        use = (after.used - before.used) / span
        stall = _rate(before.stalled, after.stalled, span)
        wait, throttled = split_stall(use, stall, _rate(before.throttled, after.throttled, span))
        queued = _queued(_rate(before.delayed, after.delayed, span), stall)
        return Sample(
            self._cpus,
            exclusive,
            round(use * 1000),
            wait,
            throttled,
            queued,
            memory.used,
            memory.remote_share,
            memory.remote_bytes,
            memory.pages,
        )

    def _read_counters(self, now: float, used: int, last: _Counters | None) -> _Counters:
        delayed, stalled = self._cgroup.cpu_pressure()
        grown = None if last is None or last.stalled is None or stalled is None else stalled - last.stalled
        if last and grown is not None and grown < LEAST_STALL * (now - last.at) * MICRO:
            return _Counters(now, used, delayed, stalled, last.throttled)
        return _Counters(now, used, delayed, stalled, self._cgroup.cpu_throttled())

    def _read_place(self, in_detail: bool) -> None:
        container = self.container
        version = container.cpus.epoch, container.desired
        if in_detail or version != self._cpuset_version:
            cpus = self._cgroup.effective_cpus() or container.cpus.held & self._machine.cpus
            self._cpuset_version, self._cpus = version, cpus
            self.exclusive = container.desired.exclusive & cpus or self._pinned_by_another()

    def _pinned_by_another(self) -> CpuSet:
        """While the agent only observes, the kubelet or a plugin may give out exclusive CPUs."""
        spec, cpus = self.container.spec, self._cpus
        fits = spec.pod.qos is Qos.GUARANTEED and spec.resources.cpu_request == cpus.bit_count() * 1000
        return cpus if fits and self.container.desired.cpus is None and cpus != self._machine.cpus else 0


def split_stall(
    use: float, stall: float | None, throttled: float | None
) -> tuple[float | None, float | None]:
    """Return the shares of time lost to strangers and to the quota. The arguments are seconds a second.

    The kernel averages the stall over the container's CPUs, but adds up their throttled time. It was active
    on at least `use + throttled` CPUs, so this errs towards the quota, and never blames a stranger for it.
    """
    share = None if throttled is None else throttled / max(1.0, use + throttled)
    if stall is None:
        return None, share and round(share, 4)
    stall = min(stall, 1.0)
    if share is None:
        return round(stall, 4), None
    share = min(share, stall)
    return round(stall - share, 4), round(share, 4)


def _queued(delay: float | None, stall: float | None) -> float | None:
    """While a thread waited and the container was not stalled, another of its threads had that CPU."""
    return None if delay is None or stall is None else round(max(min(delay, 1.0) - stall, 0.0), 4)


def _rate(before: int | None, after: int | None, span: float) -> float | None:
    return None if before is None or after is None else max(after - before, 0) / span
