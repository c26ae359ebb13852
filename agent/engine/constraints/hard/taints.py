"""Taints close CPUs to the containers that do not tolerate them."""

from agent.config.model import Taint
from agent.engine.constraints.base import AllowedCpus, Constraint
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from agent.engine.zones.layout import Layout, taint_text
from agent.rules.model import TaintEffect
from topology.cpuset import CpuSet, union


class Taints(Constraint):
    name = "a NoExecute taint"
    own = False

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        # Taints come and go without the containers being read again.
        return True

    def restrict(self, state: State, container: ContainerState, allowed: AllowedCpus) -> None:
        if state.layout.taints:
            for taint, cpus in closing_taints(state, container).items():
                allowed.exclude(cpus, f"have the taint {taint_text(taint)}")

    def holds(self, state: State, container: ContainerState, cpus: CpuSet) -> bool:
        return not (state.layout.taints and cpus & evicting(state, container))


def closing_taints(state: State, container: ContainerState) -> dict[Taint, CpuSet]:
    return {
        taint: cpus
        for taint, cpus in state.layout.taints.items()
        if taint.effect != TaintEffect.PREFER_NO_SCHEDULE and not tolerates(state, container, taint)
    }


def toleration_ends(container: ContainerState, taint: Taint) -> float | None:
    """Return when a timed toleration runs out, once the container has run under its taint."""
    toleration = container.toleration(taint)
    since = container.history.tainted_at.get(taint_text(taint))
    if toleration is None or toleration.seconds is None or since is None:
        return None
    return since + toleration.seconds


def tolerates(state: State, container: ContainerState, taint: Taint) -> bool:
    ends = toleration_ends(container, taint)
    return container.toleration(taint) is not None and (ends is None or state.now < ends)


def evicting(state: State, container: ContainerState) -> CpuSet:
    """Return the CPUs that a NoExecute taint drives this container from."""
    return union(
        cpus
        for taint, cpus in state.layout.taints.items()
        if taint.effect == TaintEffect.NO_EXECUTE and not tolerates(state, container, taint)
    )
