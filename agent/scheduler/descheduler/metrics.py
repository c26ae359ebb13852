"""The metrics of descheduling. They exist only while it is on."""

from collections import Counter as Tally
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge

from agent.scheduler.descheduler.stranded import State, Stranded
from agent.scheduler.metrics import PREFIX

_RESULTS = (State.EVICTED, State.DRY_RUN, State.BUDGET, State.FAILED)


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._pods = Gauge(
            f"{PREFIX}_stranded_pods", "Pods that are refused or violate a rule", ["state"], registry=registry
        )
        self._evictions = Counter(
            f"{PREFIX}_evictions", "Tries to evict a pod", ["result"], registry=registry
        )
        self.failing = Gauge(
            f"{PREFIX}_descheduling_failing", "1 while a failure stops all evictions", registry=registry
        )
        for result in _RESULTS:
            self._evictions.labels(result)
        self.show(())

    def show(self, pods: Iterable[Stranded]) -> None:
        counts = Tally(x.state for x in pods)
        for state in State:
            self._pods.labels(state).set(counts[state])

    def count(self, result: State) -> None:
        if result in _RESULTS:
            self._evictions.labels(result).inc()
