"""Which memory nodes go with a container's CPUs."""

from dataclasses import replace

from agent.engine.constraints.hard.local_memory import own_nodes
from agent.engine.nearness.devices import leading_hints
from agent.engine.nearness.memory import wanted_nodes
from agent.engine.state.container import ContainerState
from agent.engine.state.memory_accounts import ANY_NODE, charged_size
from agent.engine.state.placement import MemoryCharge, Placement
from agent.engine.state.state import State
from agent.rules.model import HintSource
from topology.cpuset import NodeSet, union
from topology.machine import MemoryKind


def with_memory(state: State, container: ContainerState, placement: Placement) -> Placement:
    """Complete a placement. The container's own memory must not be charged at the time."""
    memory, resources, cpus = state.memory, container.spec.resources, placement.footprint
    if container.rules.local_memory and (local := _with_local_memory(state, container, placement)):
        return local
    allowed = union(wanted_nodes(state, container))
    chosen = nodes_with_room(state, container, placement)
    if placement.is_floating:
        chosen |= _must_stay_open(state, container) | (0 if chosen == allowed else memory.default)
        return placement.with_mems(chosen, tuple(MemoryCharge(ANY_NODE, *x) for x in resources.hugepages))
    charges = memory.spread_charge(chosen, cpus, resources)
    chosen |= _must_stay_open(state, container) | _nodes_of_devices(state, container, allowed)
    mems = chosen if _is_bound(state, container) else chosen | allowed

    old = container.committed
    if old and not old.is_floating and memory.local(old.footprint & state.layout.cpus) == memory.local(cpus):
        # Its pages are where they should be. Narrowing would only migrate them, and widening would
        # renumber the bindings that its processes gave themselves.
        kept = old.mems & (allowed | memory.default)
        chosen |= old.local_mems & kept
        mems = chosen | kept if old.mems == old.local_mems == chosen else mems | kept
        if _is_current(old, container, chosen):
            # Pages that had to go to a remote node stay there when a local one has room again.
            charges = old.memory
    return placement.with_mems(mems, charges, chosen)


def nodes_with_room(state: State, container: ContainerState, placement: Placement) -> NodeSet:
    """Return the nearest nodes that hold its limit and its huge pages; all of its kinds if it floats."""
    memory, resources, cpus = state.memory, container.spec.resources, placement.footprint
    kinds = wanted_nodes(state, container)
    nodes = allowed = union(kinds)
    if not placement.is_floating:
        nodes = memory.widen(union(memory.nearest(cpus, kind) for kind in kinds), cpus, allowed, resources)
    if not allowed & memory.default:
        # If the kind that it asked for is too small or running out, another is better than an OOM kill.
        nodes = memory.widen(nodes, cpus, memory.default, resources)
    return nodes


def _is_bound(state: State, container: ContainerState) -> bool:
    """Unbound, the kernel takes the nearest memory anyway, and keeps the other nodes as a last resort."""
    asked, settings = container.rules.preferences.pin_memory, state.settings.memory
    if asked is not None:
        return asked
    by_default = settings.pin_unlimited or (settings.pin and container.spec.resources.memory_limit > 0)
    return by_default or container.rules.local_memory


def _with_local_memory(state: State, container: ContainerState, placement: Placement) -> Placement | None:
    """Return None if it runs already and has outgrown its nodes: a broken rule is better than an OOM kill."""
    memory, resources, cpus = state.memory, container.spec.resources, placement.footprint
    nodes, old = own_nodes(state, container, cpus), container.committed
    unchanged = (
        old
        and not old.mems & ~(nodes | memory.of_kind(MemoryKind.HBM))
        and _is_current(old, container, nodes)
    )
    if placement.is_floating or not (unchanged or memory.holds(nodes, resources, by_charges=True)):
        return None
    of_gpus = memory.of_kind(MemoryKind.HBM) if container.spec.holds_gpu else 0
    return placement.with_mems(nodes | of_gpus, memory.spread_charge(nodes, cpus, resources))


def _is_current(old: Placement, container: ContainerState, nodes: NodeSet) -> bool:
    """Whether the charges still add up to what the container asks for, on nodes that it may use."""
    resources = container.spec.resources
    asked = charged_size(resources) + sum(size for _, size in resources.hugepages)
    return asked == sum(x.size for x in old.memory) and all(nodes >> x.node & 1 for x in old.memory)


def _must_stay_open(state: State, container: ContainerState) -> NodeSet:
    """Return the nodes without which it may fail, wherever its CPUs are."""
    spec, memory = container.spec, state.memory
    # A container that already runs without a pool's node has shown that it does not need it.
    had = container.committed.mems if container.committed and container.committed.mems else -1
    nodes = 0 if spec.hugepages_known else memory.with_pools & had
    return nodes | memory.of_kind(MemoryKind.HBM) if spec.holds_gpu else nodes


def _nodes_of_devices(state: State, container: ContainerState, allowed: NodeSet) -> NodeSet:
    """A driver puts its buffers next to its device."""
    hints = leading_hints(state.layout, container) if container.spec.devices else ()
    cpus = union(hint.cpus for hint in hints if hint.source is not HintSource.MOUNTS)
    return state.memory.local(cpus) & allowed if cpus else 0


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


def add_nearest_node(state: State, container: ContainerState) -> bool:
    """Give a bound container one more node that has room, unless a hard rule forbids it."""
    old, memory = container.placement, state.memory
    assert old
    others = (union(wanted_nodes(state, container)) | memory.default) & ~old.mems & ~memory.low
    if not others or container.rules.local_memory:
        return False
    # Adding a lower number shifts the bindings that its processes gave themselves.
    node = 1 << memory.by_distance(old.footprint, others, above=old.mems.bit_length())[0]
    state.place(container, old.with_mems(old.mems | node, old.memory, old.local_mems | node))
    return True


def low_on_memory(state: State) -> list[ContainerState]:
    """Return the containers whose memory nodes are all running out, and that could have more."""
    memory = state.memory
    return [
        container
        for container in (state.containers.values() if memory.low else ())
        if (placement := container.placement)
        and not placement.mems & ~memory.low
        and not (placement.is_floating and placement.mems & memory.default)
    ]
