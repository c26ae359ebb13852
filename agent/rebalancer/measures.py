"""How good a state is. An optional move must lower these, in order, unless measured waits call for it."""

from collections.abc import Collection
from typing import NamedTuple

from agent.config.model import Thresholds
from agent.demand.cpus import MILLI
from agent.engine.candidates.crowding import narrowed_floaters
from agent.engine.outcomes import Use
from agent.engine.placing.joint_search import Cost, total_cost
from agent.engine.placing.maintenance import home_deficit
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from agent.engine.state.zone_load import replica_counts, requested
from topology.cpuset import CpuSet


class Measures(NamedTuple):
    cramped: int
    """What the shared containers in the region lack for their requests and limits."""
    rules: Cost
    duplicates: int
    overload: float
    fragments: int

    @property
    def untidiness(self) -> tuple[int, float, int]:
        return self.duplicates, self.overload, self.fragments

    def keeps_rules_of(self, other: "Measures") -> bool:
        return (
            self.cramped <= other.cramped
            and self.rules.overall <= other.rules.overall
            and self.rules.own <= other.rules.own
        )

    def better_than(self, other: "Measures") -> bool:
        """It must be better for all rules together, and for those with a right to move these containers."""
        if self.cramped > other.cramped:
            return False
        overall = (self.rules.overall, self.untidiness) < (other.rules.overall, other.untidiness)
        return overall and (self.rules.own, self.untidiness) < (other.rules.own, other.untidiness)


def measure(state: State, movers: Collection[ContainerState], region: CpuSet) -> Measures:
    """`region` holds the movers' CPUs from both before and after the change."""
    # All zones count, because zones can share memory nodes.
    zones = state.layout.near.domains
    keys = {container.replica_of for container in movers if container.replica_of}
    return Measures(
        sum(home_deficit(state, container) for container in state.placed_in(region))
        + sum(max(-spare, 0) * MILLI for _, spare in narrowed_floaters(state)),
        total_cost(state, movers),
        sum(count * count for key in keys for count in replica_counts(state, key).values()),
        round(
            sum(
                excess(zone_load(state, zone), state.settings.rebalancer.strategies.utilization.high)
                for zone in zones
            ),
            6,
        ),
        sum(fragments(state, node) for node in state.layout.nodes.split(region)),
    )


def zone_load(state: State, zone: CpuSet) -> tuple[float, float, float]:
    """Return a near domain's CPU and memory in percent, and its number of containers."""
    containers = state.by_zone.get(zone, ())
    size, charged = state.memory.totals(state.memory.local(zone)) or (0, 0)
    cpu: float = requested(state, zone)
    memory: float = charged
    if state.settings.rebalancer.strategies.utilization.by == "use":
        shares = [
            (state.lasting.use.get(x.spec.id, Use()), len(state.layout.near.split(x.footprint)))
            for x in containers
        ]
        cpu = sum(use.cpu / zones for use, zones in shares)
        memory = sum(use.memory / zones for use, zones in shares)
    return (
        100 * cpu / (zone.bit_count() * MILLI),
        100 * memory / size if size else 0.0,
        len(containers),
    )


def _against(load: tuple[float, float, float], limits: Thresholds) -> list[float]:
    pairs = zip(load, (limits.cpu, limits.memory, limits.containers), strict=True)
    return [value - limit for value, limit in pairs if limit is not None]


def excess(load: tuple[float, float, float], high: Thresholds) -> float:
    return sum(max(over, 0) for over in _against(load, high))


def is_below(load: tuple[float, float, float], low: Thresholds) -> bool:
    return all(over < 0 for over in _against(load, low))


def fragments(state: State, node: CpuSet) -> int:
    """Count the whole cores and caches that a NUMA node should have free and has not."""
    layout, wanted = state.layout, state.settings.rebalancer.strategies.defragment
    cores = len(layout.cores.split(layout.whole_cores(state.capacity.free_in(node))))
    caches = layout.caches.split(node)
    missing = max(wanted.free_cores - cores, 0)
    if len(caches) > 1:
        missing += max(wanted.free_caches - sum(not cache & state.capacity.held for cache in caches), 0)
    return missing
