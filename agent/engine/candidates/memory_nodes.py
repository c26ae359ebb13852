"""Which memory nodes go with a container's CPUs."""

from dataclasses import replace

from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.state import State
from topology.cpuset import NodeSet, union
from topology.machine import MemoryKind


def cold_until(container: ContainerState) -> float | None:
    """Return when its cold start ends: never while it has not started, None if it has none."""
    duration, started = container.rules.preferences.cold_start, container.history.started_at
    if not duration:
        return None
    return float("inf") if started is None else started + duration


def wanted_nodes(state: State, container: ContainerState) -> list[NodeSet]:
    """Return the nodes of each kind of memory that the container may use now."""
    memory, ends = state.memory, cold_until(container)
    usual = state.settings.memory.default_types if ends is None else (MemoryKind.DRAM, MemoryKind.PMEM)
    kinds = container.rules.preferences.memory_kinds or usual
    if kinds == (MemoryKind.DRAM,):
        return [memory.default]
    found = {kind: nodes for kind in MemoryKind if kind in kinds and (nodes := memory.of_kind(kind))}
    if ends is not None and state.now < ends and len(found) > 1:
        found.pop(MemoryKind.DRAM, None)
    return list(found.values()) or [memory.default]


def with_memory(state: State, container: ContainerState, placement: Placement) -> Placement:
    """Complete a placement. The container's own memory must not be charged at the time."""
    memory, resources, cpus = state.memory, container.spec.resources, placement.footprint
    kinds = wanted_nodes(state, container)
    allowed = union(kinds)
    nodes = allowed
    if not placement.floats:
        nodes = memory.widen(union(memory.nearest(cpus, kind) for kind in kinds), cpus, allowed, resources)
    if not allowed & memory.default:
        # If the kind that it asked for is too small or running out, another is better than an OOM kill.
        nodes = memory.widen(nodes, cpus, memory.default, resources)
    if placement.floats:
        return placement.with_mems(nodes if nodes == allowed else nodes | memory.default, ())
    charges = memory.spread_charge(nodes, cpus, resources)

    pin = container.rules.preferences.pin_memory
    if pin is None:
        pin = bool(resources.memory_limit) or state.settings.memory.pin_unlimited
    if not pin:
        nodes |= allowed
    old = container.committed
    if old and not old.floats and memory.local(old.footprint & state.layout.cpus) == memory.local(cpus):
        # Its pages are where they should be, and narrowing would only migrate them.
        nodes |= old.mems & (allowed | memory.default)
    return placement.with_mems(nodes, charges)


def refresh_memory(state: State, container: ContainerState) -> bool:
    """Add the nodes that a container should have by now, and say whether there were any."""
    old = container.placement
    assert old
    with state.trial():
        state.place(container, None)
        new = with_memory(state, container, old)
    if not new.mems & ~old.mems:
        return False
    state.place(container, replace(new, mems=new.mems | old.mems))
    return True
