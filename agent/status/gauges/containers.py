"""Series for each container, with cAdvisor's labels. Past a bound, only for those that are worst off."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import TypeVar

from prometheus_client.metrics_core import Metric

from agent.engine.report import ContainerReport, Measured, Neighbour, RefusalReport
from agent.status.gauges.family import Values, gauge, gauges
from agent.status.gauges.measured import MEASURES
from agent.status.source import Status
from agent.text import shortened
from topology.cpuset import parse_list

LABELS = ("namespace", "pod", "container")
_LONGEST_NAME = 253
"""Kubernetes allows no more, so its names stay whole and still join."""

Name = tuple[str, ...]
Subject = TypeVar("Subject")


def _name(container: ContainerReport | RefusalReport | Neighbour) -> Name:
    return tuple(shortened(x, _LONGEST_NAME) for x in (container.namespace, container.pod, container.name))


def _count(cpus: str) -> int | None:
    return parse_list(cpus).bit_count() or None


def _trouble(container: ContainerReport) -> tuple[float, ...]:
    """The greater is worse off. Figures count only with a cause, or noise would change the choice."""
    measured = container.measured or Measured()
    unmet = {rule.hard for rule in container.rules if not rule.met}
    return (
        True in unmet,
        container.mode == "waiting",
        measured.cpu_lost if measured.cause in ("cpus", "neighbours", "host") else 0,
        False in unmet,
        measured.cpu_lost if measured.cause in ("quota", "threads") else 0,
        (measured.remote_memory or 0) if measured.cause == "memory" else 0,
        bool(container.exclusive),
    )


class ContainerGauges:
    def __init__(self, status: Status, most: int) -> None:
        # After a restart, two containers can have one name for a while. The newer stands for both.
        placed = {_name(container): container for container in status.containers}
        refused = dict.fromkeys(map(_name, status.refused))
        self._total = len(placed.keys() | refused.keys())
        # The sort is stable, so among equals the older stay, and short jobs do not push them out.
        ranked = sorted(placed, key=lambda name: _trouble(placed[name]), reverse=True)
        self._kept = list(islice(refused | dict.fromkeys(ranked), most))
        self._refused = [name for name in self._kept if name in refused]
        self._placed = {name: placed[name] for name in self._kept if name in placed}

    def left_out(self) -> Metric:
        meaning = "Containers that have no series of their own, because of metrics.maxContainers."
        return gauge("left_out_containers", meaning, self._total - len(self._kept))

    def decided(self) -> Iterator[Metric]:
        refused = dict.fromkeys(self._refused, 1)
        yield gauges(
            "container_refused", "1 for a container whose last creation was refused.", LABELS, refused
        )
        facts = {(*name, x.mode, x.qos, x.home): 1 for name, x in self._placed.items()}
        yield gauges("container_info", "How a container is placed.", [*LABELS, "mode", "qos", "home"], facts)
        placed = self._placed
        yield _each("cpus", "CPUs that a container may run on.", placed, lambda x: _count(x.cpus))
        yield _each("exclusive_cpus", "CPUs that it has to itself.", placed, lambda x: _count(x.exclusive))
        unmet: Values = {}
        for name, container in self._placed.items():
            for rule in container.rules:
                key = (*name, "required" if rule.hard else "preferred")
                unmet[key] = unmet.get(key, 0) + (not rule.met)
        meaning = "A container's rules that are not met."
        yield gauges("container_unmet_rules", meaning, [*LABELS, "strength"], unmet)

    def measured(self) -> Iterator[Metric]:
        known = {name: x.measured for name, x in self._placed.items() if x.measured}
        for measure in MEASURES:
            yield _each(measure.name, f"For one container: {measure.meaning}.", known, measure.read)
        causes = {(*name, x.cause): 1 for name, x in known.items() if x.cause}
        yield gauges("container_affected", "1 for a container that is held back.", [*LABELS, "cause"], causes)
        # Only the first, and only where it matters: each new pair of names is a new series.
        busiest = {
            (*name, *_name(neighbour)): neighbour.cpu_use / 1000
            for name, x in known.items()
            if x.cause == "neighbours"
            for neighbour in x.neighbours[:1]
        }
        yield gauges(
            "container_neighbour_cpu_use",
            "CPUs used by the busiest neighbour of a container that waits for its neighbours.",
            [*LABELS, *(f"neighbour_{label}" for label in LABELS)],
            busiest,
        )


def _each(
    name: str, meaning: str, subjects: Mapping[Name, Subject], read: Callable[[Subject], float | None]
) -> Metric:
    values = {key: value for key, subject in subjects.items() if (value := read(subject)) is not None}
    return gauges(f"container_{name}", meaning, LABELS, values)
