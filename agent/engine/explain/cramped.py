"""What is said to a shared container that has too few CPUs."""

from agent.demand.cpus import MILLI
from agent.engine.candidates.home_level import avoided_cpus
from agent.engine.constraints.hard.taints import closing_taints
from agent.engine.placing.maintenance import home_deficit, is_crowded_out
from agent.engine.state.container import ContainerState
from agent.engine.state.lending import borrowed
from agent.engine.state.selector_index import hard_rules_matching
from agent.engine.state.state import State
from agent.engine.state.wording import count_of, some
from agent.engine.zones.layout import taint_text
from agent.workload.quantity import format_cpu
from topology.cpuset import CpuSet, format_list, union


def is_below_limit(state: State, container: ContainerState) -> bool:
    """Whether it has fewer CPUs than its limit, and would have more without nearfar."""
    placement, limit = container.placement, container.spec.resources.cpu_limit
    # A container that waits for exclusive CPUs has a warning for that.
    if not (limit and placement and placement.span) or placement.waiting or container.demand.preserved:
        return False
    # It also runs on CPUs that are held for a container without a process.
    has = (state.running_on(placement) | borrowed(state, container, placement)).bit_count()
    return has * MILLI < limit and has < (state.layout.cpus & ~state.layout.isolated).bit_count()


def cramped_warning(state: State, container: ContainerState) -> str | None:
    placement = container.placement
    assert placement
    own = state.running_on(placement)
    if home_deficit(state, container):
        for_request = state.capacity.room(placement.span) < 0 or container.width > own.bit_count()
        lack = "too few for its request or limit" if for_request else "while other zones are idle"
        held = _held_by_others(state, container, placement.span) if for_request else ""
        return f"{_what_confines_it(state, container, own)}, {lack}{f'; {held}' if held else ''}"
    if is_below_limit(state, container):
        lack = f"fewer than its limit of {format_cpu(container.spec.resources.cpu_limit)}"
    elif is_crowded_out(state, container):
        lack = "while other zones are idle"
    else:
        return None
    has = f"{count_of(own.bit_count(), 'CPU')} ({format_list(own)})"
    return f"it has only {has}, {lack}: {_causes(state, container)}"


def closed_by_taints(state: State, container: ContainerState, cpus: CpuSet) -> tuple[CpuSet, str]:
    """Return those of these CPUs that taints keep the container from, and a name for the taints."""
    closed = {
        taint_text(taint): x & cpus for taint, x in closing_taints(state, container).items() if x & cpus
    }
    return union(closed.values()), f"the taint{'s' * (len(closed) > 1)} {some(list(closed))}"


def _what_confines_it(state: State, container: ContainerState, own: CpuSet) -> str:
    cpus, elsewhere = format_list(own), state.pools.shared.cpus_in(~own)
    if not elsewhere:
        return f"with all the shared CPUs it has only {cpus}"
    closed, taints = closed_by_taints(state, container, elsewhere)
    if closed == elsewhere:
        return f"it does not tolerate {taints}, and so has only CPUs {cpus}"
    return f"its rules{f' or {taints}' if closed else ''} confine it to CPUs {cpus}"


def _held_by_others(state: State, container: ContainerState, span: CpuSet) -> str:
    """They are not named, since the pod's owner may have no right to see other namespaces."""
    assert container.placement
    held = span & state.capacity.held & ~container.placement.held
    return f"exclusive containers hold {count_of(held.bit_count(), 'CPU')} that it could use" if held else ""


def _causes(state: State, container: ContainerState) -> str:
    placement = container.placement
    assert placement
    if placement.is_reserved:
        return "it runs on the reserved CPUs"
    outside = state.pools.shared.span_in(~placement.footprint)
    tainted, taints = closed_by_taints(state, container, outside)
    avoided = outside & ~tainted & avoided_cpus(state, container) if placement.is_floating else 0
    rest = count_of((outside & ~tainted & ~avoided).bit_count(), "CPU")
    repelled = any(not rule.attracts for _, rule, _ in hard_rules_matching(container))
    barrier = "a required anti-affinity keeps it off" if repelled else "its place leaves out"
    reserved = state.pools.reserved.count_in(~state.pools.shared.span_in())
    causes = (
        _held_by_others(state, container, placement.span),
        tainted and f"it does not tolerate {taints} on {count_of(tainted.bit_count(), 'CPU')}",
        avoided and f"it avoids a PreferNoSchedule taint on {count_of(avoided.bit_count(), 'CPU')}",
        outside & ~tainted & ~avoided and f"{barrier} {rest}",
        reserved and f"reserved.strict closes {count_of(reserved, 'CPU')} to it",
        placement.parked and f"it holds {count_of(placement.parked.bit_count(), 'CPU')} idle itself",
    )
    return ", and ".join(x for x in causes if isinstance(x, str) and x)
