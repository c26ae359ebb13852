"""How busy each zone would be with one more container in it."""

from collections import Counter
from collections.abc import Iterable

from agent.demand.cpus import MILLI
from agent.engine.profiles import ZoneView
from agent.engine.state.container import ContainerState
from agent.engine.state.memory_accounts import charged_size
from agent.engine.state.state import State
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
    def __init__(self, state: State, container: ContainerState) -> None:
        self._state = state
        self._container = container
        self._usable = (
            state.layout.unreserved() if container.demand.exclusive else state.pools.shared.span_in()
        )
        self._replicas = replica_counts(state, container.replica_of, but=container)
        self._surroundings: dict[CpuSet, tuple[float, float, int, int]] = {}
        self._socket_loads: dict[CpuSet, float] = {}

    def view(self, cpus: CpuSet) -> ZoneView:
        layout = self._state.layout
        around = layout.near.cover(cpus)
        if around not in self._surroundings:
            self._surroundings[around] = self._measure(around)
        cpu_load, memory_load, containers, replicas = self._surroundings[around]
        if cpus != around:
            cpu_load += _SMALL_SHARE * (self._cpu_load(cpus) - cpu_load)
        name, labels = layout.describe(cpus)
        view = ZoneView(name, cpus, labels, cpu_load, memory_load, containers, replicas)
        if hugepages := self._container.spec.resources.hugepages:
            memory = self._state.memory
            view.huge_page_load = max(memory.pool_load(memory.local(around), *x) for x in hugepages)
        return view

    def _cpu_load(self, cpus: CpuSet) -> float:
        wanted = requested(self._state, cpus) + self._container.demand.total
        return min(wanted / ((cpus & self._usable).bit_count() * MILLI or 1), 1.0)

    def _measure(self, around: CpuSet) -> tuple[float, float, int, int]:
        state = self._state
        totals = state.memory.totals(state.memory.local(around))
        size = charged_size(self._container.spec.resources)
        zones = state.layout.near.split(around)
        load = self._cpu_load(around)
        sockets = state.layout.sockets.cover(around)
        if sockets not in self._socket_loads:
            self._socket_loads[sockets] = self._cpu_load(sockets)
        containers = 0
        for zone in zones:
            containers += len(state.by_zone.get(zone, ()))
        return (
            load + _SMALL_SHARE * (self._socket_loads[sockets] - load),
            (totals[1] + size) / totals[0] if totals else 0.0,
            containers,
            sum(self._replicas[zone] for zone in zones) if self._replicas else 0,
        )
