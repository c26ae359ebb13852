"""Play manifests through the engine, as a kubelet would bring their pods to one node."""

from agent.config.model import Settings
from agent.dry_run.kubelet import Kubelet, with_arch
from agent.engine.engine import Engine
from agent.engine.profiles import Extensions
from agent.manifests.read import Manifests
from topology.machine import Machine


def plan(
    manifests: Manifests, machine: Machine, settings: Settings, extensions: Extensions | None = None
) -> Engine:
    """The pods arrive in order and the rebalancer settles; refused containers retry while any gets in."""
    engine = Engine(with_arch(machine, manifests, settings), settings, extensions)
    engine.set_budgets(manifests.budgets)
    kubelet = Kubelet(engine)
    for pod in manifests.pods:
        kubelet.add(pod)
    kubelet.settle()
    return engine
