"""How busy each zone would be with one more container in it."""

from collections import Counter
from collections.abc import Iterable

from agent.demand.cpus import MILLI
from agent.engine.profiles import ZoneView
from agent.engine.state.container import ContainerState
from agent.engine.state.memory_accounts import charged_size
from agent.engine.state.state import State
from agent.engine.state.zone_facts import ZoneFacts
from topology.cpuset import CpuSet

# A zone's load is mostly its NUMA node's. Its socket's and its own decide among nodes and caches alike.
_SMALL_SHARE = 0.05


def requested(state: State, cpus: CpuSet) -> int:
    """Return the thousandths of a CPU that are granted or homed here."""
    return (cpus & state.capacity.held).bit_count() * MILLI + state.capacity.load(cpus)


def allocatable(state: State, cpus: CpuSet) -> int:
    return state.layout.unreserved(cpus).bit_count() * MILLI


def replica_counts(
    state: State, key: tuple[str, str, str] | None, but: ContainerState | None = None
) -> Counter[CpuSet]:
    """Count one owner's replicas in each near domain, leaving out those that float."""
    replicas = state.replicas.get(key, ()) if key else ()
    anchored = (x for x in replicas if x is not but and x.has_home)
    return Counter(zone for container in anchored for zone in state.layout.near.split(container.footprint))


def spare_caches(state: State) -> CpuSet:
    """Return the free L3 caches that are each socket's best place for a grant that needs several.

    While half the machine is free there are enough of them, and an even load matters more.
    """
    layout, spare = state.layout, 0
    if 2 * state.pools.shared.count_in() > state.pools.shared.span_in().bit_count():
        return 0
    free = layout.cpus & ~layout.cells.cover(layout.cpus & ~state.pools.grantable_in())
    for socket in layout.sockets.domains:
        *others, best = sorted((free & socket & x for x in layout.nodes.split(socket)), key=int.bit_count)
        if others and best.bit_count() > max(others[-1].bit_count(), layout.cells.largest):
            spare |= best
    return spare


def add_measurements(state: State, container: ContainerState, views: Iterable[ZoneView]) -> None:
    measurements, near = state.lasting.measurements, state.layout.near
    usable = -1 if container.demand.exclusive else state.pools.cpus_in()
    unmeasured: dict[CpuSet, float] = {}
    for view in views:
        around = near.cover(view.cpus)
        if around not in unmeasured:
            # Otherwise all that arrive within one interval would go to the same zone.
            known = sum(measurements.population.get(zone, 0) for zone in near.split(around))
            unmeasured[around] = max(view.containers - known, 0) * measurements.mean_want / around.bit_count()
        load, view.measured_wait = measurements.of_zone(view.cpus & usable)
        view.measured_load = min(load + unmeasured[around], 1.0)


class ZoneViews:
    """Valid for the state as it is when made."""

    def __init__(self, state: State, container: ContainerState) -> None:
        self._state = state
        self._resources = container.spec.resources
        self._request = container.demand.total
        exclusive = container.demand.exclusive
        self._usable = state.layout.unreserved() if exclusive else state.pools.shared.span_in()
        self._replicas = (
            replica_counts(state, container.replica_of, but=container) if container.replica_of else None
        )
        self._known = state.known_zones.under(state.memory.figures)

    def facts(self, cpus: CpuSet) -> ZoneFacts:
        facts = self._known.get(cpus)
        if facts is None:
            facts = self._known[cpus] = _facts_of(self._state, cpus)
        return facts

    def view(self, cpus: CpuSet) -> ZoneView:
        layout, resources = self._state.layout, self._resources
        around = layout.near.cover(cpus)
        facts = self.facts(around)
        load, socket = self._cpu_load(around, facts.requested), layout.sockets.cover(around)
        load += _SMALL_SHARE * (self._cpu_load(socket, requested(self._state, socket)) - load)
        if cpus != around:
            load += _SMALL_SHARE * (self._cpu_load(cpus, requested(self._state, cpus)) - load)
        charged = facts.memory_charged + charged_size(resources)
        memory_load = charged / facts.memory_size if facts.memory_size else 0.0
        replicas = sum(self._replicas[x] for x in layout.near.split(around)) if self._replicas else 0
        name, labels = layout.describe(cpus)
        view = ZoneView(name, cpus, labels, load, memory_load, facts.containers, replicas)
        if resources.hugepages:
            memory = self._state.memory
            view.huge_page_load = max(memory.pool_load(facts.nodes, *x) for x in resources.hugepages)
        return view

    def _cpu_load(self, cpus: CpuSet, requested: int) -> float:
        load = (requested + self._request) / ((cpus & self._usable).bit_count() * MILLI or 1)
        return load if load < 1 else 1.0


def _facts_of(state: State, cpus: CpuSet) -> ZoneFacts:
    memory, nodes = state.memory, state.memory.local(cpus)
    size, charged = memory.totals(nodes) or (0, 0)
    containers = sum(len(state.by_zone.get(zone, ())) for zone in state.layout.near.split(cpus))
    return ZoneFacts(
        requested(state, cpus),
        containers,
        nodes,
        memory.are_own(nodes, cpus),
        size,
        charged,
        memory.free_on(nodes),
    )
