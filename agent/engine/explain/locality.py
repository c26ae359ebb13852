"""Warnings about a place that is not what an empty machine would give: memory, core type, shape."""

from collections.abc import Iterator

from agent.engine.constraints.weights import other_core_type
from agent.engine.nearness.devices import device_distance
from agent.engine.nearness.memory import wanted_nodes
from agent.engine.nearness.partners import fewest_domains
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import MemoryCharge, Placement
from agent.engine.state.state import State
from agent.engine.state.wording import byte_amount, count_of
from topology.cpuset import format_list, mask_of, union
from topology.machine import MemoryKind

_NOTABLE_REMOTE = 0.25


def locality_warnings(state: State, container: ContainerState) -> Iterator[str]:
    placement = container.placement
    assert placement
    if not container.rules.preferences.preserve_memory:
        yield from _missing_huge_pages(state, container, placement)
        if not placement.is_floating:
            yield from _remote_memory(state, container, placement)
    if placement.exclusive:
        yield from _wrong_core_type(state, container, placement)
        asks_for_it = container.demand.shape.distribute or (
            container.rules.local_memory and placement.mems.bit_count() > 1
        )
        if placement.exclusive.bit_count() > 1 and not asks_for_it:
            yield from _needless_split(state, container, placement)


def _missing_huge_pages(state: State, container: ContainerState, placement: Placement) -> Iterator[str]:
    for page, size in container.spec.resources.hugepages:
        if lacking := min(state.memory.lacking(placement.mems, page), size):
            nodes = format_list(placement.mems)
            yield (
                f"up to {byte_amount(lacking)} of its {byte_amount(page)} huge pages cannot be had: "
                f"the pools of memory nodes {nodes} are too small for all that ask"
            )


def _remote_memory(state: State, container: ContainerState, placement: Placement) -> Iterator[str]:
    """Go by the kernel's word. Only where there is none, as in a plan, do the charges stand in."""
    memory, cpus, pages = state.memory, placement.footprint, container.history.pages
    parts = placement.memory if pages is None else pages
    remote = [x for x in parts if memory.extra_distance(cpus, x.node)]
    if not remote:
        return
    # A kind of memory that it asked for has no CPUs of its own.
    asked = union(memory.nearest(cpus, x) for x in wanted_nodes(state, container) if x != memory.default)
    asked |= memory.of_kind(MemoryKind.HBM) if pages and container.spec.holds_gpu else 0
    for page in dict.fromkeys(x.page for x in remote):
        if far := [x for x in remote if x.page == page and not asked >> x.node & 1]:
            total = sum(x.size for x in parts if x.page == page)
            yield from _describe_remote(far, total, page, measured=pages is not None)


def _describe_remote(far: list[MemoryCharge], total: int, page: int, *, measured: bool) -> Iterator[str]:
    size = sum(x.size for x in far)
    nodes = f"memory node{'s' * (len(far) > 1)} {format_list(mask_of(x.node for x in far))}"
    if not measured:
        what = f"{byte_amount(page)} huge pages" if page else "memory"
        yield f"{byte_amount(size)} of its {byte_amount(total)} of {what} is remote, on {nodes}"
    elif size >= total * _NOTABLE_REMOTE:
        # Each new text is a new Event, so it must not follow every small change.
        yield f"about {round(4 * size / total) * 25}% of its memory is remote, on {nodes}"


def _wrong_core_type(state: State, container: ContainerState, placement: Placement) -> Iterator[str]:
    if wrong := placement.exclusive & other_core_type(state.layout, container):
        has, wants = "efficiency", "performance"
        if not wrong & state.layout.machine.efficiency:
            has, wants = wants, has
        total = count_of(placement.exclusive.bit_count(), "exclusive CPU")
        yield f"it has {has} cores, not {wants} cores, for {wrong.bit_count()} of its {total}"


def _needless_split(state: State, container: ContainerState, placement: Placement) -> Iterator[str]:
    layout, cpus = state.layout, placement.exclusive
    devices = device_distance(layout, container)
    # Devices in several places call for a split, so each place's part is judged alone.
    areas = layout.nodes.split(cpus) if devices and devices.is_met(cpus) else (layout.cpus,)
    usable = layout.grantable(isolated=bool(cpus & layout.isolated))
    usable &= ~container.blocked_by_reserved(layout) if container.demand.shape.own else -1
    if container.demand.shape.one_thread_per_core:
        usable = layout.one_thread_per_core(usable & ~layout.with_siblings(cpus))
    levels = (
        ("sockets", layout.sockets),
        ("NUMA nodes", layout.nodes),
        ("L3 caches", layout.caches),
        ("cores", layout.cores),
    )
    for noun, level in levels:
        if level is layout.cores and cpus & layout.machine.efficiency:
            # Efficiency cores have no second thread.
            continue
        has = sum(len(level.split(cpus & area)) for area in areas)
        needs = sum(
            fewest_domains(layout, level, (cpus & x).bit_count(), usable & x | cpus & x) for x in areas
        )
        if has > needs:
            yield f"its exclusive CPUs are split over {has} {noun}, where {needs} would hold them"
            return
