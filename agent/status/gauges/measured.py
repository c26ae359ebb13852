"""What containers experience, in Prometheus' units, and summed up so that no pod is named."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from prometheus_client.metrics_core import Metric

from agent.engine.report import Measured
from agent.status.gauges.family import Values, gauges
from agent.status.source import Status
from topology.cpuset import parse_list

CAUSES = ("quota", "cpus", "neighbours", "host", "threads", "memory")
_CAUSES_WITHOUT_PSI = ("quota", "memory")
_STATISTICS: dict[str, Callable[[Sequence[float]], float]] = {"max": max, "mean": fmean, "sum": sum}


class Measure(NamedTuple):
    name: str
    meaning: str
    read: Callable[[Measured], float | None]

    @property
    def statistics(self) -> tuple[str, str]:
        return "max", "mean" if self.name.endswith("_ratio") else "sum"


def _foreign_share(measured: Measured) -> float | None:
    """A share, so that one threshold suits containers of every size."""
    if measured.foreign_cpu is None or not measured.cpus:
        return None
    return measured.foreign_cpu / 1000 / parse_list(measured.cpus).bit_count()


def _lost_share(measured: Measured) -> float | None:
    """Without PSI only the throttling is known, and lifting a quota would always look like a cure."""
    return None if measured.cpu_queued is None else measured.cpu_lost


MEASURES = (
    Measure("cpu_use", "CPUs used", lambda x: None if x.cpu_use is None else x.cpu_use / 1000),
    Measure("cpu_wait_ratio", "the share of time ready while a stranger had the CPU", lambda x: x.cpu_wait),
    Measure("throttled_ratio", "the share of time stopped by its own quota", lambda x: x.throttled),
    Measure("cpu_queued_ratio", "the share of time waiting behind its own threads", lambda x: x.cpu_queued),
    Measure("cpu_lost_ratio", "the share of time with work that did not run, for any reason", _lost_share),
    Measure("remote_memory_ratio", "the share of pages not on its CPUs' nodes", lambda x: x.remote_memory),
    Measure("foreign_cpu_ratio", "the share of its exclusive CPUs that others used", _foreign_share),
    Measure("interrupts_per_second", "device interrupts on its exclusive CPUs", lambda x: x.interrupts),
)


def measured_gauges(status: Status) -> Iterator[Metric]:
    """What the kernel does not offer has no series, since 0 would say that all is well."""
    groups: dict[tuple[str, ...], list[Measured]] = defaultdict(list)
    for container in status.containers:
        if container.measured:
            groups[container.mode, container.qos].append(container.measured)
    counts = {key: len(group) for key, group in groups.items()}
    yield gauges("measured_containers", "Containers that have measurements.", ["mode", "qos"], counts)
    found = [measured for group in groups.values() for measured in group]
    causes = Counter(measured.cause for measured in found)
    knowable = CAUSES if any(measured.cpu_wait is not None for measured in found) else _CAUSES_WITHOUT_PSI
    affected: Values = {(cause,): causes[cause] for cause in knowable if found}
    yield gauges("affected_containers", "Containers held back, by the likely cause.", ["cause"], affected)
    for measure in MEASURES:
        values: Values = {}
        for key, group in groups.items():
            if known := [value for value in map(measure.read, group) if value is not None]:
                values |= {(*key, name): _STATISTICS[name](known) for name in measure.statistics}
        meaning = f"For the containers of one mode and QoS class: {measure.meaning}."
        yield gauges(f"measured_{measure.name}", meaning, ["mode", "qos", "statistic"], values)
