"""Bounds on a node's room. They settle most nodes for most pods, at a hundredth of the cost of a trial."""

from collections.abc import Iterator
from functools import partial
from math import inf
from typing import NamedTuple

from agent.demand.cpus import MILLI
from agent.engine.candidates.cpu_picker import least_useful
from agent.engine.forecast.names import UNLISTED_FACTS, rules_read_names
from agent.engine.state.container import OWN_FACTS, ContainerState, Fact
from agent.engine.state.pools import sparable
from agent.engine.state.selector_index import hard_peer_rules
from agent.engine.state.state import State
from agent.engine.zones.domains import Domains
from agent.sharing import shared
from agent.workload.kubelet_labels import own_labels
from topology.cpuset import CpuSet, members, union
from topology.machine import Level

LEVELS = (Level.MACHINE, Level.SOCKET, Level.DIE, Level.NUMA, Level.L3)
DEVICE = "device"
"""The key of the facts that list the machine's devices."""


class Room(NamedTuple):
    """Counts of CPUs, for the zones of one level."""

    free: tuple[int, ...]
    """For each zone, what can be granted while nobody moves. The smallest comes first."""
    sure: int
    """Any container can have this many in one zone, whatever its neighbours' rules say of it."""
    sure_in_cores: int
    most: int
    """No zone can give more, unless a lower priority is preempted."""
    size: int


class Outline:
    __slots__ = (
        "facts",
        "free",
        "has_open_cpu",
        "least_memory",
        "local_memory",
        "lowest_priority",
        "reads_names",
        "rooms",
    )

    def __init__(self, state: State) -> None:
        layout, containers = state.layout, state.containers.values()
        closed = union(_closed_by(state, x) for x in containers if x.has_hard_rules)
        open_cpus = state.pools.shared.cpus_in(layout.untainted & ~closed)
        self.has_open_cpu = bool(open_cpus)
        """A container without hard rules can run here, whatever its labels and tolerations."""
        fixed = [x for x in containers if x.exclusive and not x.movable]
        known = (x.priority for x in fixed if x.priority is not None and not x.demand.immune)
        self.lowest_priority = min(known, default=inf) if state.settings.preemption else inf
        """Among the exclusive containers that only preemption moves."""
        attainable = layout.unreserved(~union(x.exclusive for x in fixed))
        # Those who wait are served first, and a required affinity may need any of the shared CPUs.
        sure_cpus = 0 if state.waiting or state.with_required_affinity else open_cpus
        self.rooms = _rooms(state, sure_cpus, attainable)
        self.free = self.rooms[Level.MACHINE].free[0]
        self.facts = frozenset(map(shared, set(_facts(state))))
        """What selectors could find here."""
        self.reads_names = rules_read_names(x.rules for x in containers if x.rules.peers or x.rules.spread)
        """A rule here could tell two replicas apart."""
        self.local_memory = max(state.memory.free_on(state.memory.local(x)) for x in layout.near.domains)
        """The most bytes that are free beside one zone's CPUs."""
        self.least_memory = min(map(state.memory.uncharged, members(state.memory.default)))
        """Every memory node of the usual kind has this many bytes for a hard rule."""


def _closed_by(state: State, owner: ContainerState) -> CpuSet:
    keys = (rule.topology_key for rule, _ in hard_peer_rules(owner) if not rule.attracts)
    return union(state.layout.domains_for(key).cover(owner.footprint) for key in keys)


def _rooms(state: State, sure_cpus: CpuSet, attainable: CpuSet) -> dict[str, Room]:
    """Levels with the same zones share one room."""
    levels = {key.value: state.layout.domains_for(key) for key in LEVELS}
    by_zones = {level.domains: level for level in levels.values() if level.domains}
    rooms = {zones: _room(state, level, sure_cpus, attainable) for zones, level in by_zones.items()}
    return {key: rooms[level.domains] for key, level in levels.items() if level.domains}


def _room(state: State, level: Domains, sure_cpus: CpuSet, attainable: CpuSet) -> Room:
    return Room(
        free=tuple(sorted(_grantable(state, zone, whole=False) for zone in level.domains)),
        sure=max(_grantable(state, zone & sure_cpus, whole=False) for zone in level.domains),
        sure_in_cores=max(_grantable(state, zone & sure_cpus, whole=True) for zone in level.domains),
        most=max((zone & attainable).bit_count() for zone in level.domains),
        size=level.largest,
    )


def _grantable(state: State, area: CpuSet, *, whole: bool) -> int:
    """Count the CPUs that can go while every set of shared containers keeps what it must."""
    layout, capacity = state.layout, state.capacity
    free = state.pools.grantable_in(area)
    free = sparable(
        layout.whole_cores(free) if whole else free,
        capacity.margins(),
        partial(least_useful, layout),
        in_whole_cores=layout.whole_cores if whole else None,
    )
    return max(min(free.bit_count(), capacity.headroom(None) // MILLI), 0)


def _facts(state: State) -> Iterator[Fact]:
    containers = state.containers.values()
    for key in OWN_FACTS.keys() - UNLISTED_FACTS:
        yield from ((key, value) for value in {OWN_FACTS[key](x.spec) for x in containers})
    # The containers of a pod share its labels, which may be thousands.
    tables = {(prefix, id(table)): table for x in containers for prefix, table in x.labelled_by()}
    for (prefix, _), table in tables.items():
        yield from ((prefix + key, value) for key, value in own_labels(table).items())
    for device in state.layout.machine.devices:
        yield from ((DEVICE, name) for name in (device.address, *device.names))
