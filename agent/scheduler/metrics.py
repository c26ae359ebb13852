"""The extender's Prometheus metrics. None names a pod or a node."""

from collections import Counter as Tally
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from agent.scheduler.cluster import ClusterModel
from agent.scheduler.waiting import WaitingPods

PREFIX = "nearfar_scheduler"
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)


class Metrics:
    def __init__(self, cluster: ClusterModel, waiting: WaitingPods) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.seconds = Histogram(
            f"{PREFIX}_request_seconds", "Time to answer", ["verb"], buckets=_BUCKETS, registry=registry
        )
        self.errors = Counter(
            f"{PREFIX}_request_errors", "Calls that got no verdict", ["verb"], registry=registry
        )
        self.requeues = Counter(
            f"{PREFIX}_requeues", "Pods sent back to the scheduler because room appeared", registry=registry
        )
        pods = Gauge(f"{PREFIX}_waiting_pods", "Pods that no node took", registry=registry)
        pods.set_function(waiting.__len__)
        self.watch_failing = Gauge(
            f"{PREFIX}_watch_failing", "1 while a watch fails", ["resource"], registry=registry
        )
        registry.register(_Nodes(cluster))


class _Nodes(Collector):
    def __init__(self, cluster: ClusterModel) -> None:
        self._cluster = cluster

    def collect(self) -> Iterator[Metric]:
        nodes = [node for node in self._cluster.nodes.values() if node.placement]
        counts = Tally("unusable" if self._cluster.why_unknown(node) else "usable" for node in nodes)
        family = GaugeMetricFamily(f"{PREFIX}_nodes", "Nodes that have a NodePlacement", labels=["state"])
        for state in ("usable", "unusable"):
            family.add_metric([state], counts[state])
        yield family
