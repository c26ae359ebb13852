"""Pods that are on their way to one node."""

from collections.abc import Sequence
from typing import NamedTuple

from agent.engine.forecast.trial import Trial
from agent.engine.node_copy import NodeCopy
from agent.scheduler.pods import ClusterPod
from agent.workload.model import Container


class Arrival(NamedTuple):
    pod: ClusterPod
    containers: Sequence[Container]
    """Those that the node does not have yet."""
    is_hard: bool
    competes: bool
    """It can take room that another pod needs."""


def arrival_at(node_copy: NodeCopy, pod: ClusterPod) -> Arrival:
    """Raises DocumentError."""
    present = node_copy.names_in(pod.uid) & pod.lasting
    containers = [
        pod.as_seen_by_agent(x, node_copy.machine, node_copy.settings)
        for x in pod.containers()
        if x.name not in present
    ]
    if devices := {x.name: x.devices for x in containers if x.devices}:
        containers = [x.with_mates_devices(devices) for x in containers]
    return Arrival(pod, containers, *node_copy.stake_of(containers))


def admit_all(trial: Trial, arrivals: Sequence[Arrival]) -> list[Arrival]:
    """Return those that get in. The kubelet tries again, so one may wait for a partner that comes later."""
    refused = [x for x in arrivals if trial.add_pod(x.containers).refusal]
    refused = [x for x in refused if x is arrivals[-1] or trial.add_pod(x.containers).refusal]
    return [x for x in arrivals if x not in refused]
