"""One Demand for all the containers that ask for the same, as replicas do."""

from collections.abc import Hashable
from weakref import WeakKeyDictionary

from agent.config.model import Settings
from agent.demand.demand import Demand, demand_of
from agent.demand.limits import MOST_CONTAINERS, container_count
from agent.rules.model import PodRules
from agent.workload.model import Container

_MOST_FOR_THE_SAME_RULES = 256


class SharedDemands:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._known: WeakKeyDictionary[PodRules, dict[Hashable, Demand]] = WeakKeyDictionary()
        """An entry lives only as long as a pod with those rules."""

    def of(self, container: Container, *, runs_shared: bool, under_crio: bool) -> Demand:
        if self._settings.policies:
            # A policy can select by anything in the pod.
            return demand_of(container, self._settings, runs_shared=runs_shared, under_crio=under_crio)
        known = self._known.setdefault(container.pod.rules, {})
        key = _all_that_counts(container), runs_shared, under_crio
        if (demand := known.get(key)) is None:
            if len(known) >= _MOST_FOR_THE_SAME_RULES:
                known.clear()
            demand = demand_of(container, self._settings, runs_shared=runs_shared, under_crio=under_crio)
            known[key] = demand
        return demand


def _all_that_counts(container: Container) -> Hashable:
    """Return everything that `demand_of` reads of a container, apart from its pod's rules."""
    pod, resources = container.pod, container.resources
    return (
        pod.namespace,
        pod.qos,
        container.name,
        resources.cpu_request,
        resources.cpu_limit,
        container.is_guaranteed,
        container.is_ephemeral,
        container.name in pod.info.init_containers,
        max(container_count(pod.info), MOST_CONTAINERS),
        pod.info.pending,
        pod.info.priority,
        container.warnings,
    )
