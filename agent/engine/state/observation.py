"""Take in one measuring interval, and derive all that placing and rebalancing will ask of it."""

from collections import Counter
from collections.abc import Mapping

from agent.demand.cpus import MILLI
from agent.engine.outcomes import Use
from agent.engine.state.container import ContainerState
from agent.engine.state.cpu_load import CpuLoad
from agent.engine.state.measurements import Measurements, Waits
from agent.engine.state.state import State
from topology.cpuset import CpuSet, members

_LONGEST_WAIT = 0.9
"""Beyond it, use says too little about what a container wants."""


def observe(state: State, use: Mapping[str, Use]) -> None:
    last = state.lasting.measurements
    measured = [(x, use[key]) for key, x in state.containers.items() if key in use]
    wants = {x.spec.id: _want(state, x, each, last.wants.get(x.spec.id)) for x, each in measured}
    waits = _waits(state, measured, last.waits)
    home_waits: dict[CpuSet, float] = {}
    for container, each in measured:
        if each.wait is not None and (home := home_of(state, container)):
            home_waits[home] = max(each.wait, home_waits.get(home, 0.0))
    busy = _busy(state, wants) if wants else {}
    by_zone = {
        zone: [wants[x.spec.id] for x in placed if x.spec.id in wants]
        for zone, placed in state.by_zone.items()
    }
    population = {zone: len(wants) for zone, wants in by_zone.items()}
    mean = sum(map(sum, by_zone.values())) / MILLI / (sum(population.values()) or 1)
    new = Measurements(
        last.count + 1, wants, waits, _waiters(state, waits), busy, home_waits, population, mean
    )
    if wants:
        # Each zone's load is added up now, so that no reply has to.
        for zone in (*state.layout.cells.domains, *state.layout.near.domains):
            new.of_zone(zone)
            new.of_zone(state.pools.cpus_in(zone))
    state.lasting.use, state.lasting.measurements = dict(use), new


def home_of(state: State, container: ContainerState) -> CpuSet:
    """Return the shared CPUs that a container is confined to, or none if it floats."""
    placement = container.placement
    return state.pools.cpus_in(placement.span) if placement and container.has_home else 0


def shared_want(container: ContainerState, wants: Mapping[str, int]) -> int:
    """Return what its exclusive CPUs do not cover. Its request stands in until it is measured."""
    own = container.placement.exclusive.bit_count() * MILLI if container.placement else 0
    return max(wants.get(container.spec.id, container.demand.total) - own, 0)


def shared_wants(state: State, wants: Mapping[str, int]) -> tuple[Counter[CpuSet], Counter[CpuSet]]:
    """Sum the wants for each set of shared CPUs: of the containers with a home, and of those that float."""
    homed: Counter[CpuSet] = Counter()
    floating: Counter[CpuSet] = Counter()
    for span, sharers in state.by_span.items():
        cpus = state.pools.cpus_in(span)
        for container in sharers:
            sums = floating if container.is_floating else homed
            sums[cpus] += shared_want(container, wants)
    return homed, floating


def _want(state: State, container: ContainerState, use: Use, before: int | None) -> int:
    """A container that waits half the time would use twice as much, if its CPUs and its limit allowed."""
    most = state.running_on(container.placement).bit_count() * MILLI if container.placement else 0
    most = min(most, container.spec.resources.cpu_limit or most)
    now = max(min(round(use.cpu / (1 - min(use.wait or 0.0, _LONGEST_WAIT))), most), use.cpu)
    return now if before is None else (now + before) // 2


def _waits(
    state: State, measured: list[tuple[ContainerState, Use]], last: Mapping[str, Waits]
) -> dict[str, Waits]:
    strategy = state.settings.rebalancer.strategies.contention
    if not strategy.enabled:
        return {}
    waits = {}
    for container, use in measured:
        if use.wait is not None:
            # The interval in which a container moved is dropped: it partly measures the old place.
            before, here = last.get(container.spec.id), container.footprint
            samples = (*before.samples, use.wait) if before and before.footprint == here else ()
            waits[container.spec.id] = Waits(here, samples[-strategy.samples :])
    return waits


def _waiters(state: State, waits: Mapping[str, Waits]) -> tuple[str, ...]:
    strategy = state.settings.rebalancer.strategies.contention
    return tuple(
        key
        for key, (_, samples) in waits.items()
        if len(samples) == strategy.samples
        and min(samples) >= strategy.wait_percent / 100
        and home_of(state, state.containers[key])
    )


def _busy(state: State, wants: Mapping[str, int]) -> dict[int, float]:
    homed, floating = shared_wants(state, wants)
    loads = [x for x in CpuLoad().plus(homed).plus(floating).groups if x[0]]
    for key, milli in wants.items():
        if milli and (placement := state.containers[key].placement) and (own := placement.exclusive):
            loads.append((milli / MILLI / own.bit_count(), own))
    return {cpu: min(load, 1.0) for load, cpus in loads for cpu in members(cpus)}
