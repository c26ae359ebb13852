"""`strict.topologyhints`: the container runs next to its devices."""

from agent.engine.constraints.base import AllowedCpus, Constraint
from agent.engine.state.container import ContainerState
from agent.engine.state.layout import Layout
from agent.engine.state.state import State
from topology.cpuset import CpuSet, union


class DeviceLocality(Constraint):
    name = source = "strict.topologyhints"

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        return bool(container.rules.preferences.hints.strict and container.spec.devices)

    def restrict(self, state: State, container: ContainerState, allowed: AllowedCpus) -> None:
        if cpus := _hinted_cpus(container):
            allowed.exclude(
                ~cpus, f"are not local to {', '.join(hint.name for hint in container.spec.devices)}"
            )

    def holds(self, state: State, container: ContainerState, cpus: CpuSet) -> bool:
        return not cpus & ~(_hinted_cpus(container) or -1)


def _hinted_cpus(container: ContainerState) -> CpuSet:
    return union(hint.cpus for hint in container.spec.devices)
