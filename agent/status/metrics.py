"""Prometheus metrics: the counters, and the text of a scrape."""

from collections.abc import Iterator
from copy import copy
from typing import Generic, NamedTuple, TypeVar

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.metrics_core import Metric

from agent.engine.outcomes import Notice, NoticeKind
from agent.status.gauges.containers import ContainerGauges
from agent.status.gauges.measured import measured_gauges
from agent.status.gauges.node import agent_gauges, observes, placement_gauges, zone_gauges
from agent.status.source import Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# The runtime drops a plugin whose reply takes 2 s.
REPLY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0)
MAX_LABEL_VALUES = 24
SAMPLES_A_PART = 32
_COUNTED_DECISIONS = {
    f"nearfar_{x}" for x in ("placements", "refusals", "moves", "preemptions", "promotions")
}

Series = TypeVar("Series", Counter, Histogram)


class _ByLabel(Generic[Series]):
    """The series of a metric with one label. Values past a fixed number are counted as "other"."""

    def __init__(self, metric: Series, *known: str) -> None:
        self._metric: Series = metric
        self._series: dict[str, Series] = {value: metric.labels(value) for value in (*known, "other")}

    def __getitem__(self, value: str) -> Series:
        if value not in self._series:
            if len(self._series) >= MAX_LABEL_VALUES:
                return self._series["other"]
            self._series[value] = self._metric.labels(value)
        return self._series[value]


class Metrics:
    """Counts events as they happen; the gauges are read from a status at each scrape."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        replies = Histogram(
            "nearfar_reply_seconds",
            "Time taken to answer the runtime.",
            ["method"],
            buckets=REPLY_BUCKETS,
            registry=self._registry,
        )
        self._replies = _ByLabel(replies)
        self._moves = _ByLabel(self._counter("moves", "Running containers moved.", "strategy"))
        self._faults = self._counter("faults", "Bugs caught in the agent, an extension or a library.")
        self._repairs = self._counter("drift_repairs", "Cpusets put back after something else changed them.")
        self._write_failures = self._counter("write_failures", "Cgroup writes that failed.")
        self._late_starts = self._counter("late_starts", "Starts let go before their CPUs were clear.")
        self._connections = self._counter("runtime_connections", "Connections made to the runtime.")
        self._bad_reloads = self._counter("config_reload_failures", "Configurations rejected on reload.")
        preemptions = self._counter("preemptions", "Containers that yielded their CPUs.", "outcome")
        self._by_notice = {
            NoticeKind.PLACED: self._counter("placements", "Containers placed."),
            NoticeKind.REFUSED: self._counter("refusals", "Containers refused because of a hard rule."),
            NoticeKind.BAD_ANNOTATION: self._counter("bad_annotations", "Faults found in annotations."),
            NoticeKind.PREEMPTED: preemptions.labels("moved"),
            NoticeKind.DEMOTED: preemptions.labels("demoted"),
            NoticeKind.PROMOTED: self._counter("promotions", "Waiting containers given exclusive CPUs."),
            NoticeKind.FAULT: self._faults,
        }

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"nearfar_{name}", meaning, labels, registry=self._registry)

    def observe_reply(self, method: str, seconds: float) -> None:
        self._replies[method].observe(seconds)

    def count_notice(self, notice: Notice) -> None:
        """Count one of the engine's notices, whatever its kind."""
        if notice.kind is NoticeKind.MOVED:
            self._moves[notice.strategy or "other"].inc()
        elif counter := self._by_notice.get(notice.kind):
            counter.inc()

    def count_fault(self) -> None:
        """Count a fault that did not come as a notice."""
        self._faults.inc()

    def count_drift_repairs(self, count: int = 1) -> None:
        self._repairs.inc(count)

    def count_write_failures(self, count: int = 1) -> None:
        self._write_failures.inc(count)

    def count_late_start(self) -> None:
        self._late_starts.inc()

    def count_connection(self) -> None:
        self._connections.inc()

    def count_bad_reload(self) -> None:
        self._bad_reloads.inc()

    def render_in_parts(self, status: Status, most_containers: int) -> Iterator[bytes]:
        """Yield every metric in Prometheus' text format. The caller can do other work between the parts.

        With `most_containers` at 0, no metric names a pod.
        """
        for metric in self._collect(status, most_containers):
            yield from _encode(metric)

    def _collect(self, status: Status, most_containers: int) -> Iterator[Metric]:
        def as_decided(metric: Metric) -> Metric:
            if status.agent and observes(status.agent):
                metric.documentation += " Only observing: this is what the agent would do."
            return metric

        for metric in self._registry.collect():
            # The library adds a creation time to each series, which says nothing here.
            metric.samples = [sample for sample in metric.samples if not sample.name.endswith("_created")]
            yield as_decided(metric) if metric.name in _COUNTED_DECISIONS else metric
        if status.agent:
            yield from agent_gauges(status.agent)
        yield from map(as_decided, placement_gauges(status))
        yield from map(as_decided, zone_gauges(status))
        yield from measured_gauges(status)
        if most_containers:
            containers = ContainerGauges(status, most_containers)
            yield containers.left_out()
            yield from map(as_decided, containers.decided())
            yield from containers.measured()


class _Collected(NamedTuple):
    metric: Metric

    def collect(self) -> Iterator[Metric]:
        yield self.metric


def _encode(metric: Metric) -> Iterator[bytes]:
    part = copy(metric)
    for start in range(0, max(len(metric.samples), 1), SAMPLES_A_PART):
        part.samples = metric.samples[start : start + SAMPLES_A_PART]
        text = generate_latest(_Collected(part))
        # The lines HELP and TYPE may stand only once.
        yield text.split(b"\n", 2)[2] if start else text
