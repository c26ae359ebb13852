"""Play manifests through the engine, as a kubelet would bring their pods to one node."""

from collections import Counter
from dataclasses import replace

from agent.config.model import Settings
from agent.engine.engine import Engine, rules_under
from agent.engine.outcomes import Refused
from agent.engine.profiles import Extensions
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


def plan(
    manifests: Manifests, machine: Machine, settings: Settings, extensions: Extensions | None = None
) -> Engine:
    """The pods arrive in order and the rebalancer settles; refused containers retry while any gets in."""
    if machine.arch is None:
        machine = replace(machine, arch=_wanted_arch(manifests, settings))
    engine = Engine(machine, settings, extensions)
    engine.set_budgets(manifests.budgets)
    rebalancer = Rebalancer(engine)
    kubelet = _Kubelet(rebalancer)
    pending = manifests.pods
    while True:
        started = kubelet.started
        pending = [pod for pod in pending if not kubelet.run(pod)]
        version = engine.version
        kubelet.now = rebalancer.settle(
            kubelet.now, until=kubelet.now + _HORIZON_SECONDS, most_steps=_MOST_STEPS
        )
        if not pending or (kubelet.started == started and engine.version == version):
            return engine


def _wanted_arch(manifests: Manifests, settings: Settings) -> str:
    """Return the architecture that suits the most hard rules, and then the most weight of soft ones."""
    rules = Counter(
        rule
        for planned in manifests.pods
        for container in (*planned.init, *planned.containers)
        for rule in rules_under(container, settings)[0].cpus
    )

    def suited(arch: str) -> tuple[int, int]:
        labels = {key: (value,) for key, value in platform_labels(arch).items()}
        met = [(rule.weight, count) for rule, count in rules.items() if can_hold([rule], labels)]
        return sum(count for weight, count in met if not weight), sum(weight * count for weight, count in met)

    return max(ARCHITECTURES, key=suited)


class _Kubelet:
    def __init__(self, rebalancer: Rebalancer) -> None:
        self._rebalancer = rebalancer
        self._engine = rebalancer.engine
        self._done: set[str] = set()
        self.now = 0.0

    @property
    def started(self) -> int:
        return len(self._done)

    def run(self, pod: PlannedPod) -> bool:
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
            self.now += _ARRIVAL_SECONDS
            try:
                self._engine.create(container, self.now)
            except Refused:
                return False
            self._engine.start(container.id, self.now)
            self._done.add(container.id)
        return True

    def _give_homes(self, pod: PlannedPod) -> None:
        """On a node, the containers that a new rule matches have their homes before the next pod comes."""
        if any(rules_under(x, self._engine.settings)[0].peers for x in pod.containers):
            self._rebalancer.run_maintenance()
