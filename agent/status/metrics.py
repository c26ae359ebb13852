"""Prometheus metrics. No label takes its value from a pod, so tenants cannot add series."""

import collections
from collections.abc import Iterator
from typing import Generic, TypeVar

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily, Metric

from agent.engine.outcomes import Notice, NoticeKind
from agent.engine.report import Amounts
from agent.status.source import AgentState, Status
from agent.text import shortened
from topology.cpuset import parse_list

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# The runtime drops a plugin whose reply takes 2 s.
REPLY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0)
MODES = ("exclusive", "mixed", "shared", "reserved", "preserved", "waiting")
MAX_LABEL_VALUES = 24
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

    def render(self, status: Status) -> bytes:
        """Return every metric in Prometheus' text format."""
        return generate_latest(_Scrape(self._registry, status))


class _Scrape:
    def __init__(self, counted: CollectorRegistry, status: Status) -> None:
        self._counted = counted
        self._status = status

    def collect(self) -> Iterator[Metric]:
        for metric in self._counted.collect():
            # The library adds a creation time to each series, which says nothing here.
            metric.samples = [sample for sample in metric.samples if not sample.name.endswith("_created")]
            yield self._as_decided(metric) if metric.name in _COUNTED_DECISIONS else metric
        if self._status.agent:
            yield from _agent_gauges(self._status.agent)
        yield from map(self._as_decided, _placement_gauges(self._status))
        yield from map(self._as_decided, _zone_gauges(self._status))

    def _as_decided(self, metric: Metric) -> Metric:
        if self._status.agent and _observes(self._status.agent):
            metric.documentation += " Only observing: this is what the agent would do."
        return metric


def _observes(agent: AgentState) -> bool:
    return agent.apply == "observe" and not agent.released


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"nearfar_{name}", meaning, value=value)


def _gauges(name: str, meaning: str, labels: list[str], values: dict[tuple[str, ...], float]) -> Metric:
    family = GaugeMetricFamily(f"nearfar_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family


def _agent_gauges(agent: AgentState) -> Iterator[Metric]:
    identity: dict[tuple[str, ...], float] = {(agent.version, shortened(agent.runtime), agent.apply): 1}
    yield _gauges("info", "Versions, and the apply mode in force.", ["version", "runtime", "apply"], identity)
    yield _gauge("ready", "1 while the agent is synchronized with the runtime.", agent.ready)
    yield _gauge("connected", "1 while the agent is connected to the runtime.", agent.connected)
    yield _gauge(
        "observing", "1 while the agent's decisions are reported, but not applied.", _observes(agent)
    )
    yield _gauge("released", "1 while the node is released, so that nothing is placed.", agent.released)
    yield _gauge("config_rejected", "1 while the configuration cannot be used.", agent.config_rejected)


def _placement_gauges(status: Status) -> Iterator[Metric]:
    modes = collections.Counter(container.mode for container in status.containers)
    unmet = collections.Counter(
        rule.hard for container in status.containers for rule in container.rules if not rule.met
    )
    yield _gauges("containers", "Containers placed now.", ["mode"], {(mode,): modes[mode] for mode in MODES})
    yield _gauge("refused_containers", "Containers whose last creation was refused.", len(status.refused))
    yield _gauge("rule_weight", "The weight of all preferred rules.", status.weight_total)
    yield _gauge("rule_weight_met", "The weight of the preferred rules that are met.", status.weight_met)
    yield _gauges(
        "unmet_rules",
        "Rules that are not met.",
        ["strength"],
        {("required",): unmet[True], ("preferred",): unmet[False]},
    )


def _zone_gauges(status: Status) -> Iterator[Metric]:
    cpus: dict[tuple[str, ...], float] = {}
    memory: dict[tuple[str, ...], float] = {}
    for zone in status.zones:
        for amount in Amounts.__struct_fields__:
            cpus[zone.name, amount] = getattr(zone.cpu, amount) / 1000
            if zone.memory:
                memory[zone.name, amount] = getattr(zone.memory, amount)
    yield _gauges("zone_cpus", "CPUs of a zone.", ["zone", "amount"], cpus)
    yield _gauges("zone_memory_bytes", "Memory of a zone.", ["zone", "amount"], memory)
    yield _gauges(
        "zone_free_cpus",
        "CPUs of a zone that are neither exclusive, parked nor reserved.",
        ["zone"],
        {(zone.name,): parse_list(zone.free).bit_count() for zone in status.zones},
    )
