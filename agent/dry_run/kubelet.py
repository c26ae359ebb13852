"""Brings planned pods to one engine, as a kubelet would."""

from collections import Counter
from dataclasses import replace

from agent.config.model import Settings
from agent.demand.demand import demand_of
from agent.engine.engine import Engine
from agent.engine.outcomes import Refused
from agent.manifests.read import Manifests, PlannedPod
from agent.rebalancer.rebalancer import Rebalancer
from agent.rules.labels import platform_labels
from agent.rules.satisfiable import can_hold
from agent.workload.model import Container
from topology.arch import ARCHITECTURES
from topology.machine import Machine

_ARRIVAL_SECONDS = 0.001
# Longer than any cold start, so that the result is the lasting one.
_HORIZON_SECONDS = 86_400.0
_MOST_STEPS = 20_000


def with_arch(machine: Machine, manifests: Manifests, settings: Settings) -> Machine:
    """A machine with no architecture gets the one that suits the most hard rules, then the most weight."""
    if machine.arch is not None:
        return machine
    rules = Counter(
        rule
        for planned in manifests.pods
        for container in (*planned.init, *planned.containers)
        for rule in demand_of(container, settings).rules.cpus
    )

    def suited(arch: str) -> tuple[int, int]:
        labels = {key: (value,) for key, value in platform_labels(arch).items()}
        met = [(rule.weight, count) for rule, count in rules.items() if can_hold([rule], labels)]
        return sum(count for weight, count in met if not weight), sum(weight * count for weight, count in met)

    return replace(machine, arch=max(ARCHITECTURES, key=suited))


class Kubelet:
    def __init__(self, engine: Engine) -> None:
        self._rebalancer = Rebalancer(engine)
        self._engine = engine
        self._done: set[str] = set()
        self._refused: list[PlannedPod] = []
        self._now = 0.0

    def add(self, pod: PlannedPod) -> None:
        if not self._run(pod):
            self._refused.append(pod)

    def settle(self) -> None:
        """Let the rebalancer finish, and retry refused containers for as long as anything changes."""
        started = 0
        while True:
            version = self._engine.version
            self._now = self._rebalancer.settle(
                self._now, until=self._now + _HORIZON_SECONDS, most_steps=_MOST_STEPS
            )
            if not self._refused or (len(self._done) == started and self._engine.version == version):
                return
            started = len(self._done)
            self._refused = [pod for pod in self._refused if not self._run(pod)]

    def _run(self, pod: PlannedPod) -> bool:
        """Start what has not started yet, and say whether all of the pod has."""
        for container in pod.init:
            if not self._start(container):
                return False
            self._engine.remove(container.id)
        outcomes = [self._start(container) for container in pod.containers]
        self._give_homes(pod)
        return all(outcomes)

    def _start(self, container: Container) -> bool:
        if container.id not in self._done:
            self._now += _ARRIVAL_SECONDS
            try:
                self._engine.create(container, self._now)
            except Refused:
                return False
            self._engine.start(container.id, self._now)
            self._done.add(container.id)
        return True

    def _give_homes(self, pod: PlannedPod) -> None:
        """Give homes to the containers that this pod's rules match, as an agent does before the next pod."""
        if any(demand_of(x, self._engine.settings).rules.peers for x in pod.containers):
            self._rebalancer.run_maintenance()
