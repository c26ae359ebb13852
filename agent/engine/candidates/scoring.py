"""Rank the places that can hold a container, and say what decided."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from agent.engine.candidates.crowding import Crowding
from agent.engine.candidates.fit import ExclusiveFit, Fit
from agent.engine.constraints.weights import UNIT, RuleWeights, missed
from agent.engine.nearness.memory import expected_memory_distance, wanted_nodes
from agent.engine.profiles import SPARE_CACHES, ZoneView
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.state import State
from agent.engine.state.zone_facts import ZoneFacts
from agent.engine.state.zone_load import ZoneViews, spare_caches
from agent.engine.zones.domains import Domains
from topology.cpuset import CpuSet


class Rank(NamedTuple):
    """Lower is better, and each field counts only among places equal in those before it."""

    own_loss: int
    """Without the rules of tenants that may only steer this container."""
    loss: int
    not_isolated: bool
    spread: int
    memory_distance: int
    nearness: int
    crowding: int
    shared_cores: int
    """Its threads that would lie beside another container's exclusive CPU, where it should avoid that."""
    score: float
    containers: int

    @property
    def before_room(self) -> tuple[int, ...]:
        return self.own_loss, self.loss, self.not_isolated, self.spread, self.memory_distance, self.nearness

    @property
    def before_scorers(self) -> tuple[int, ...]:
        return *self.before_room, self.crowding, self.shared_cores


@dataclass(slots=True)
class Candidate:
    zone: CpuSet
    area: CpuSet
    footprint: CpuSet
    """The CPUs that it is ranked by: the area, unless the choice within it matters."""
    fit: Fit
    rank: Rank
    points: list[float]
    lacks: tuple[str, ...] = ()
    view: ZoneView | None = None
    placement: Placement | None = None

    @property
    def shared_cores(self) -> int | None:
        return self.fit.on_shared_cores(self.footprint) if isinstance(self.fit, ExclusiveFit) else None

    def add_lack(self, lack: str) -> None:
        self.lacks += (lack,)
        self.rank = self.rank._replace(crowding=len(self.lacks))


class _Step(NamedTuple):
    why: str
    """Completes "because ...", where this step decides."""
    columns: tuple[str, ...] = ()
    """Its scores in explain."""


_STEPS = {
    "own_loss": _Step("it meets the most weight of rules, devices and soft taints", ("affinity", "devices")),
    "loss": _Step("other namespaces' rules steer it there"),
    "not_isolated": _Step("it has isolated CPUs"),
    "spread": _Step("it lies in the fewest zones", ("fewestZones",)),
    "memory_distance": _Step("its memory is nearest there", ("memory",)),
    "nearness": _Step(
        "it is nearest to what the container should be near and farthest from the rest", ("nearness",)
    ),
    "crowding": _Step("it leaves the most room for the container and for others", ("room",)),
    "shared_cores": _Step("it shares the fewest cores with other exclusive containers"),
    "score": _Step("it scores best under the {profile} profile"),
    "containers": _Step("it has the fewest containers among equal zones"),
}
_COLUMNS = tuple(column for name in Rank._fields for column in _STEPS[name].columns)


def spread_of(state: State, cpus: CpuSet, home: Domains | None) -> int:
    """Count the zones beyond the first that a container lies in; `home` is a shared container's level."""
    return max(len(home.split(cpus)) - 1, 0) if home else state.layout.spread(cpus)


class Scoring:
    def __init__(
        self,
        state: State,
        container: ContainerState,
        weights: RuleWeights,
        home: Domains | None,
        within: Domains | None,
    ) -> None:
        self._state = state
        self._container = container
        self._weights = weights
        self._home = home
        self._views = ZoneViews(state, container)
        self._crowding = Crowding(state, container)
        resources = container.spec.resources
        self._memory_wanted = resources.memory_limit or resources.memory_request
        self._has_plain_memory = not (resources.hugepages or container.history.pages) and wanted_nodes(
            state, container
        ) == [state.memory.default]
        self._memory_distances: dict[CpuSet, int] = {}
        confined = within if within and len(within.domains) > 1 and container.demand.exclusive else None
        self._within = confined
        self._scorers = container.profile.confined_scorers if confined else container.profile.scorers
        is_small = 0 < container.demand.exclusive < state.layout.cells.largest
        self._spare_caches = spare_caches(state) if is_small else 0
        if not self._spare_caches:
            self._scorers = tuple(x for x in self._scorers if x[0] != SPARE_CACHES)
        self.scorer_names = tuple(name for name, _, _ in self._scorers)
        """One for each of a candidate's points."""

    def candidate(self, zone: CpuSet, area: CpuSet, cpus: CpuSet, fit: Fit) -> Candidate:
        layout, weights = self._state.layout, self._weights
        view = self._views.view(zone if zone == cpus else layout.cells.cover(cpus) & zone)
        around = layout.near.cover(cpus)
        lacks = self._crowding.of(around, self._holds_memory(self._views.facts(around)))
        shared_cores = 0
        if isinstance(fit, ExclusiveFit):
            self._add_shape(view, cpus, fit)
            shared_cores = max(fit.on_shared_cores(cpus) - fit.may_share, 0)
            if (
                cpus & layout.beside_reserved
                and (cpus & fit.free & ~layout.beside_reserved).bit_count() < fit.need
            ):
                lacks += ("the container, except beside a reserved CPU",)
        elif not self._state.pools.grantable_in(cpus & ~layout.beside_reserved):
            lacks += ("the container, except beside a reserved CPU",)
        points = [weight * score(self._container.spec, view) for _, weight, score in self._scorers]
        loss = weights.loss(cpus)
        rank = Rank(
            loss - missed(weights.foreign, cpus) if weights.foreign else loss,
            loss,
            not fit.isolated,
            spread_of(self._state, cpus, self._home),
            self._memory_distance(layout.nodes.cover(cpus)),
            weights.remoteness(cpus),
            len(lacks),
            shared_cores,
            -round(sum(points), 6),
            view.containers,
        )
        return Candidate(zone, area, cpus, fit, rank, points, lacks, view)

    def _add_shape(self, view: ZoneView, cpus: CpuSet, fit: ExclusiveFit) -> None:
        layout = self._state.layout
        view.caches = len(layout.caches.split(cpus))
        view.whole_cores = fit.whole_core_share(cpus)
        if layout.cells.largest < min(layout.nodes.largest, layout.sockets.largest):
            view.cache_fill = fit.fill(layout.cells.cover(cpus), layout.cells.largest)
        if spare := self._spare_caches and self._spare_caches & layout.sockets.cover(cpus):
            view.spares_caches = not spare & cpus
        if self._within:
            view.zone_fill = fit.fill(self._within.cover(cpus), self._within.largest)

    def _holds_memory(self, facts: ZoneFacts) -> bool:
        resources = self._container.spec.resources
        if resources.hugepages:
            return self._state.memory.holds(facts.nodes, resources)
        return facts.memory_free >= self._memory_wanted

    def _memory_distance(self, nodes: CpuSet) -> int:
        facts = self._views.facts(nodes)
        if self._has_plain_memory and facts.has_own_memory and facts.memory_free >= self._memory_wanted:
            return 0
        if nodes not in self._memory_distances:
            self._memory_distances[nodes] = expected_memory_distance(self._state, self._container, nodes)
        return self._memory_distances[nodes]

    @property
    def columns(self) -> tuple[str, ...]:
        return _COLUMNS + self.scorer_names

    @cached_property
    def _most_points(self) -> tuple[int, int]:
        weights = self._weights
        return (
            sum(weights.rules.values()) + sum(weights.enclosures.values()),
            sum(weights.nearness.values()) + weights.core_type_weight,
        )

    def points(self, candidate: Candidate) -> tuple[float, ...]:
        """Return a number for each of `columns`; more is better."""
        weights, rank = self._weights, candidate.rank
        rule_weight, nearness = self._most_points
        rule_loss = weights.rule_loss(candidate.footprint) if weights.devices else rank.loss
        return (
            (rule_weight - rule_loss) / UNIT,
            (weights.device_weight - rank.loss + rule_loss) / UNIT,
            -rank.spread,
            -rank.memory_distance,
            (nearness - rank.nearness) / UNIT,
            -rank.crowding,
            *candidate.points,
        )

    def decider(self, best: Candidate, runner_up: Candidate | None) -> str:
        if runner_up is None:
            return "no other zone fits"
        weights = self._weights
        if best.rank.own_loss != runner_up.rank.own_loss and weights.rule_loss(
            best.footprint
        ) == weights.rule_loss(runner_up.footprint):
            return "it is nearest to the container's devices"
        for name, a, b in zip(Rank._fields, best.rank, runner_up.rank, strict=True):
            if a != b:
                return _STEPS[name].why.replace("{profile}", self._container.profile.name)
        if weights.devices:
            return "it is the first of equal zones that are nearest to the container's devices"
        if weights.rules and best.rank.loss < sum(weights.rules.values()):
            return "it is the first of equal zones that meet the most rule weight"
        return "it is the first of equal zones"
