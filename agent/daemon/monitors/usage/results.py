"""What one pass found. It is turned into reports only when somebody asks."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.monitors.usage.causes import likely_cause
from agent.daemon.monitors.usage.container_meter import Sample
from agent.daemon.monitors.usage.neighbours import Neighbours
from agent.engine.report import Measured
from agent.workload.model import Qos
from topology.cpuset import CpuSet, format_list, members
from topology.machine import Machine


@dataclass
class Results:
    machine: Machine
    at: float
    samples: dict[TrackedContainer, Sample] = field(default_factory=dict)
    busy: Mapping[int, float] = field(default_factory=dict)
    interrupts: Mapping[int, float] | None = None
    _reports: dict[TrackedContainer, Measured] = field(default_factory=dict)

    def measured(self, container: TrackedContainer) -> Measured | None:
        if container not in self._reports and (sample := self.samples.get(container)):
            self._reports[container] = self._report(container, sample)
        return self._reports.get(container)

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self.samples, self.machine)

    def _report(self, container: TrackedContainer, sample: Sample) -> Measured:
        return Measured(
            cpu_use=sample.cpu_use,
            cpu_wait=sample.cpu_wait,
            throttled=sample.throttled,
            remote_memory=sample.remote_memory,
            foreign_cpu=self._foreign_cpu(sample, container.desired.lent),
            interrupts=self._interrupts(sample),
            neighbours=self._neighbours.of(container, sample.cpus),
            cpus=format_list(sample.cpus),
            memory_use=sample.memory_use,
            cause=likely_cause(sample, self._neighbours.sharers(container, sample), container.own),
            cpu_queued=sample.cpu_queued,
        )

    def _foreign_cpu(self, sample: Sample, lent: CpuSet) -> int | None:
        """The kernel does not say how much of a mixed container's use was on its exclusive CPUs."""
        if sample.exclusive != sample.cpus or not all(cpu in self.busy for cpu in members(sample.cpus)):
            return None
        busy = round(1000 * sum(self.busy[cpu] for cpu in members(sample.cpus)))
        # Nor does it say where a borrower ran, so only what no borrower can have used is foreign.
        borrowed = sum(use for cpus, use in self._best_effort_use.items() if cpus & lent) if lent else 0
        return max(busy - sample.cpu_use - borrowed, 0)

    @cached_property
    def _best_effort_use(self) -> Counter[CpuSet]:
        use: Counter[CpuSet] = Counter()
        for container, sample in self.samples.items():
            if container.spec.pod.qos is Qos.BEST_EFFORT:
                use[sample.cpus] += sample.cpu_use
        return use

    def _interrupts(self, sample: Sample) -> float | None:
        if not sample.exclusive or self.interrupts is None:
            return None
        return round(sum(self.interrupts.get(cpu, 0.0) for cpu in members(sample.exclusive)), 1)
