"""What an agent that no longer places has left on its node."""

from collections.abc import Collection, Iterable, Sequence

from agent.daemon.containers.container import EVERY, TrackedContainer
from agent.daemon.containers.found import nodes_with_memory
from agent.engine.engine import Engine
from agent.text import listed


def count_pins(containers: Iterable[TrackedContainer], engine: Engine, lifted: Collection[str]) -> int:
    """Count those that a release would change. `lifted` has the paths of the cgroups without their quota."""
    cpus, mems = engine.machine.cpus, nodes_with_memory(engine.machine)

    def is_narrowed(container: TrackedContainer) -> bool:
        if container.id not in engine:
            return False
        # The engine gives no set where `cpu.preserve` or `memory.preserve` applies.
        given, stored = engine.assignment(container.id), container.stored
        return bool(
            (given.cpus and cpus & ~(container.cpus.held & (stored.cpus or EVERY)))
            or (given.mems and mems & ~(container.mems.held & (stored.mems or EVERY)))
        )

    def is_lifted(container: TrackedContainer) -> bool:
        cgroups = filter(None, (container.cgroup, container.pod_cgroup()))
        return any("/" + "/".join(cgroup.parts) in lifted for cgroup in cgroups)

    return sum(is_narrowed(each) or is_lifted(each) for each in containers)


def leftover_warning(pins: int, settings: Sequence[str], *, can_release: bool) -> str:
    """`settings` names those of the node that are not back. Return nothing if nothing is left."""
    left = list(settings)
    if pins:
        left.insert(0, f"the pins or lifted quotas of {pins} container{'s' * (pins > 1)}")
    if not left:
        return ""
    remedy = "Set `apply: release`, or run `nearfar release`" if can_release else "Drain and reboot the node"
    return f"the agent places nothing, but what it set earlier stays: {listed(left, 'and')}. {remedy}"
