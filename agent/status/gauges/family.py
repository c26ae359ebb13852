"""Builds one gauge, with or without labels."""

from collections.abc import Mapping, Sequence

from prometheus_client.metrics_core import GaugeMetricFamily, Metric

Values = dict[tuple[str, ...], float]
"""By the values of the labels."""


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"nearfar_{name}", meaning, value=value)


def gauges(name: str, meaning: str, labels: Sequence[str], values: Mapping[tuple[str, ...], float]) -> Metric:
    family = GaugeMetricFamily(f"nearfar_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
