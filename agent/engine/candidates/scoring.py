"""Rank the places that can hold a container, and say what decided."""

from dataclasses import dataclass
from typing import NamedTuple

from agent.engine.candidates.fit import ExclusiveFit, Fit
from agent.engine.constraints.weights import UNIT, RuleWeights, missed
from agent.engine.state.container import ContainerState
from agent.engine.state.demand import MILLI
from agent.engine.state.placement import Placement
from agent.engine.state.selector_index import partners
from agent.engine.state.state import State
from agent.engine.state.zone_load import ZoneViews
from agent.engine.state.zones import Domains
from topology.cpuset import CpuSet

_MOST_COMPANIONS = 16
_TIERS = ("affinity", "devices", "fewestZones", "nearness", "room")


class Rank(NamedTuple):
    """Lower is better, and each field counts only among places equal in those before it."""

    own_loss: int
    """Without the rules of tenants that may only steer this container."""
    loss: int
    not_isolated: bool
    spread: int
    nearness: int
    crowding: int
    score: float
    containers: int


@dataclass(slots=True)
class Candidate:
    zone: CpuSet
    area: CpuSet
    footprint: CpuSet
    """The CPUs that it is ranked by: the area, unless the choice within it matters."""
    fit: Fit
    rank: Rank
    points: list[float]
    placement: Placement | None = None


def spread_of(state: State, cpus: CpuSet, home: Domains | None) -> int:
    """Count the zones beyond the first that a container lies in; `home` is a sharer's level."""
    if home:
        return max(len(home.split(cpus)) - 1, 0)
    return len(state.layout.sockets.split(cpus)) + len(state.layout.nodes.split(cpus)) - 2


class Scoring:
    def __init__(
        self, state: State, container: ContainerState, weights: RuleWeights, home: Domains | None
    ) -> None:
        self._state = state
        self._container = container
        self._weights = weights
        self._home = home
        self._views = ZoneViews(state, container)
        self._need = container.demand.total + _companions(container)
        uid = container.spec.pod.uid
        self._promised = [x for pod, rooms in state.lasting.promised.items() if pod != uid for x in rooms]
        self._crowdings: dict[CpuSet, int] = {}

    def candidate(self, zone: CpuSet, area: CpuSet, cpus: CpuSet, fit: Fit) -> Candidate:
        layout, container = self._state.layout, self._container.spec
        view = self._views.view(zone if zone == cpus else layout.cells.cover(cpus) & zone)
        if isinstance(fit, ExclusiveFit):
            view.caches = len(layout.caches.split(cpus))
            view.whole_cores = fit.whole_core_share(area)
        points = [weight * score(container, view) for _, weight, score in self._container.profile.scorers]
        loss = self._weights.loss(cpus)
        rank = Rank(
            loss - missed(self._weights.foreign, cpus),
            loss,
            not fit.isolated,
            spread_of(self._state, cpus, self._home),
            missed(self._weights.nearness, cpus),
            self._crowding(layout.near.cover(cpus)),
            -round(sum(points), 6),
            view.containers,
        )
        return Candidate(zone, area, cpus, fit, rank, points)

    def _crowding(self, around: CpuSet) -> int:
        """Count what would lack room: its memory, its partners to come, other pods' mates, sharers."""
        crowding = self._crowdings.get(around)
        if crowding is None:
            state, own = self._state, self._container.demand.total
            crowding = int(not state.memory.holds(state.memory.local(around), self._container.spec.resources))
            promised = sum(milli for cpus, milli in self._promised if cpus & around) if self._promised else 0
            if promised or self._need > own:
                room = state.capacity.room(around & state.layout.ordinary)
                crowding += (self._need > own and room < self._need) + (
                    promised > 0 and room < own + promised
                )
            if taken := self._container.demand.exclusive:
                left = ((around & state.capacity.pool).bit_count() - taken) * MILLI
                crowding += _cramps_a_sharer(state, around, left)
            self._crowdings[around] = crowding
        return crowding

    @property
    def columns(self) -> tuple[str, ...]:
        return _TIERS + tuple(name for name, _, _ in self._container.profile.scorers)

    def points(self, candidate: Candidate) -> tuple[float, ...]:
        weights, rank = self._weights, candidate.rank
        rule_loss = weights.rule_loss(candidate.footprint)
        return (
            (sum(weights.rules.values()) - rule_loss) / UNIT,
            (sum(weights.devices.values()) - rank.loss + rule_loss) / UNIT,
            -rank.spread,
            (sum(weights.nearness.values()) - rank.nearness) / UNIT,
            -rank.crowding,
            *candidate.points,
        )

    def decider(self, best: Candidate, runner_up: Candidate | None) -> str:
        if runner_up is None:
            return "no other zone fits"
        reasons = (
            "it meets the most weight of rules, devices and soft taints",
            "other namespaces' rules steer it there",
            "it has isolated CPUs",
            "it lies in the fewest zones",
            "it is nearest to what the container is drawn to and farthest from the rest",
            "it has room for the container's memory and for containers still to come",
            f"it scores best under the {self._container.profile.name} profile",
            "it has the fewest containers among equal zones",
        )
        differing = (why for why, a, b in zip(reasons, best.rank, runner_up.rank, strict=True) if a != b)
        first_among_equals = "it is the first of equal zones"
        if self._weights.rules and best.rank.loss < sum(self._weights.rules.values()):
            first_among_equals += " that meet the most rule weight"
        return next(differing, first_among_equals)


def _cramps_a_sharer(state: State, home: CpuSet, left: int) -> bool:
    for sharer in state.by_span.get(home & state.layout.ordinary, ()):
        placement = sharer.placement
        if (
            sharer.spec.resources.cpu_limit > left
            and placement
            and not (placement.floats or placement.exclusive)
        ):
            return True
    return False


def _companions(container: ContainerState) -> int:
    """Sum the requests of the containers that are drawn to this one and have no home yet."""
    if not (container.own_rules or container.matched_by):
        return 0
    found = [container]
    for member in found:
        if len(found) > _MOST_COMPANIONS:
            break
        for other in partners(member, attracting=True):
            homeless = other.placement is None or (other.placement.floats and member.may_constrain(other))
            if homeless and len(found) <= _MOST_COMPANIONS and other not in found:
                found.append(other)
    return sum(other.demand.total for other in found[1:])
