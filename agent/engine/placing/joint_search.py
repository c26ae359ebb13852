"""Place several containers together, trying the likeliest combinations first."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from agent.demand.cpus import MILLI
from agent.engine.candidates.finder import CandidateFinder
from agent.engine.candidates.fit import SearchOptions
from agent.engine.candidates.home_level import home_level
from agent.engine.candidates.scoring import Candidate, spread_of
from agent.engine.constraints.violations import breaks_a_rule
from agent.engine.constraints.weights import BINDING, RuleWeights, missed, weights_of
from agent.engine.nearness.memory import memory_distance
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.selector_index import partners
from agent.engine.state.state import State
from topology.cpuset import union

Arrangement: TypeAlias = dict[ContainerState, Placement | None]
_MOST_CANDIDATES = 10


class Cost(NamedTuple):
    """What some placements lack, each pair of containers counted once. Lower is better."""

    loss: int = 0
    spread: int = 0
    nearness: int = 0
    foreign: int = 0
    """The part of `loss` that comes from rules with no right to move these containers."""
    foreign_nearness: int = 0

    @property
    def overall(self) -> tuple[int, int, int]:
        return self.loss, self.spread, self.nearness

    @property
    def own(self) -> tuple[int, int, int]:
        return self.loss - self.foreign, self.spread, self.nearness - self.foreign_nearness


def _cost_at(state: State, container: ContainerState, placement: Placement, weights: RuleWeights) -> Cost:
    cpus = placement.footprint
    home = (
        None
        if container.demand.exclusive
        else home_level(state, container) or state.layout.domains_for("machine")
    )
    spread = spread_of(state, cpus, home)
    pages = container.history.pages or placement.memory
    nearness = _with_memory(weights.remoteness(cpus), memory_distance(state, cpus, pages))
    return Cost(
        weights.loss(cpus),
        spread,
        nearness,
        missed(weights.foreign, cpus),
        missed(weights.foreign_nearness, cpus),
    )


def _with_memory(nearness: int, memory: int) -> int:
    """Near memory counts for more than any other nearness."""
    return nearness + memory * BINDING


def cost_of(state: State, container: ContainerState) -> Cost:
    assert container.placement
    return _cost_at(state, container, container.placement, weights_of(state, container))


def total_cost(state: State, containers: Iterable[ContainerState]) -> Cost:
    parts = [Cost()]
    with state.trial():
        for container in containers:
            if container.placement:
                parts.append(cost_of(state, container))
                state.place(container, None)
    return Cost(*map(sum, zip(*parts, strict=True)))


def can_stay(state: State, placement: Placement, finder: CandidateFinder) -> bool:
    """Whether a lifted container could go back exactly where it was."""
    capacity, allowed = state.capacity, finder.allowed
    if placement.held & capacity.held or placement.footprint & ~allowed.beside_peers:
        return False
    if any(level.cover(placement.footprint) & other.footprint for level, other in allowed.yielding):
        return False
    taken = state.pools.cpus_in(placement.held)
    if not capacity.can_spare(taken):
        return False
    if not placement.span:
        return True
    enough = (
        not placement.charge or capacity.room(placement.span) >= placement.charge + MILLI * taken.bit_count()
    )
    return enough and bool(state.running_on(placement) & ~placement.held)


class _Choice(NamedTuple):
    cost: tuple[int, ...]
    candidate: Candidate | None
    """None to stay, or for a placeholder that fits nowhere, to be left out."""


class JointSearch:
    """Limited-discrepancy search: the greedy answer, then those that differ in one choice, two, three."""

    def __init__(
        self, state: State, movers: Sequence[ContainerState], *, effort: int, fewest_moves: bool = False
    ) -> None:
        """`effort` caps the searches for candidates. With `fewest_moves`, moves count before nearness."""
        self._state = state
        self._movers = movers
        self._effort = effort
        self._fewest_moves = fewest_moves
        self._before: Mapping[ContainerState, Placement | None] = {x: x.placement for x in movers}
        self._choices: dict[tuple[int, ...], tuple[CandidateFinder, list[_Choice]]] = {}
        self._mark = 0
        self._floors: list[int] = []
        """For each mover, the least that those after it must lose."""
        self._bound: tuple[int, ...] = ()
        self._best: Arrangement | None = None

    def best(self, below: tuple[int, ...] = (BINDING**2,)) -> Arrangement | None:
        """Return the best arrangement whose (loss, spread, ...) is under `below`, without applying it."""
        self._bound = below
        with self._state.trial() as self._mark:
            self._state.lift(self._movers)
            least = [_least_loss(self._state, x) if below[0] < BINDING else 0 for x in self._movers[1:]]
            self._floors = [sum(least[index:]) for index in range(len(self._movers))]
            for discrepancies in range(min(len(self._movers), 3) + 1):
                self._descend((), (0, 0, 0, 0), discrepancies)
        return self._best

    def _descend(self, path: tuple[int, ...], cost: tuple[int, ...], discrepancies: int) -> None:
        state = self._state
        if len(path) == len(self._movers):
            if not breaks_a_rule(state, self._mark):
                self._bound, self._best = cost, state.changed_since(self._mark)
            return
        mover = self._movers[len(path)]
        floor = self._floors[len(path)]
        if path not in self._choices:
            self._choices[path] = self._choices_for(mover, self._worst_loss(cost[0] + floor))
        finder, choices = self._choices[path]
        for index, choice in enumerate(choices if discrepancies else choices[:1]):
            total = tuple(a + b for a, b in zip(cost, choice.cost, strict=True))
            loss, *tie_breakers = total
            if (loss + floor, *tie_breakers) >= self._bound:
                break
            if not self._can_afford((*path, index)):
                continue
            with state.trial():
                if choice.candidate:
                    finder.take(choice.candidate)
                else:
                    state.place(mover, self._before[mover])
                self._descend((*path, index), total, discrepancies - (index > 0))

    def _can_afford(self, path: tuple[int, ...]) -> bool:
        may_go_on = len(self._choices) < self._effort and not self._state.steps.spent
        return may_go_on or len(path) == len(self._movers) or path in self._choices

    def _worst_loss(self, spent: int) -> int | None:
        """Return the most that one mover may lose if the arrangement is still to win."""
        if self._bound[0] >= BINDING:
            return None
        return self._bound[0] - spent - (len(self._bound) == 1)

    def _choices_for(
        self, mover: ContainerState, worst_loss: int | None
    ) -> tuple[CandidateFinder, list[_Choice]]:
        state, before = self._state, self._before[mover]
        vacated = union(old.held for x, old in self._before.items() if old and x is not mover)
        options = SearchOptions(avoid=vacated, urgent=bool(before and before.exclusive))
        finder = CandidateFinder(state, mover, options, worst_loss=worst_loss)
        moves = int(bool(before and not before.is_floating))
        choices = []
        if before and can_stay(state, before, finder):
            stay = _cost_at(state, mover, before, finder.weights)
            choices.append(_Choice(self._cost(stay.loss, stay.spread, stay.nearness, 0), None))
        for candidate in _varied(state, finder.candidates):
            rank = candidate.rank
            nearness = _with_memory(rank.nearness, rank.memory_distance)
            choices.append(_Choice(self._cost(rank.loss, rank.spread, nearness, moves), candidate))
        if mover.placeholder and not choices:
            choices.append(_Choice((BINDING, 0, 0, 0), None))
        return finder, sorted(choices, key=lambda choice: choice.cost)

    def _cost(self, loss: int, spread: int, nearness: int, moves: int) -> tuple[int, ...]:
        return (loss, spread, moves, nearness) if self._fewest_moves else (loss, spread, nearness, moves)


def _least_loss(state: State, mover: ContainerState) -> int:
    """Return what a mover loses to those that stay, wherever it and the other movers go."""
    weights = weights_of(state, mover)
    if mover.placeholder or weights.touch:
        return 0
    return min(map(weights.least_rule_loss, state.layout.near.domains))


def _varied(state: State, candidates: list[Candidate]) -> list[Candidate]:
    """Put the best candidate of each near domain ahead of the others, which are much like it."""
    leaders: dict[int, Candidate] = {}
    others = []
    for candidate in candidates:
        if leaders.setdefault(state.layout.near.cover(candidate.footprint), candidate) is not candidate:
            others.append(candidate)
    return [*leaders.values(), *others][:_MOST_CANDIDATES]


def tied_order(first: ContainerState, others: Iterable[ContainerState]) -> list[ContainerState]:
    """Order containers so that each follows one that it is drawn to, or failing that, repelled by."""
    order, rest = [first], dict.fromkeys(others)
    rest.pop(first, None)
    while rest:
        tied = (
            x
            for attracting in (True, False)
            for done in order
            for x in partners(done, attracting)
            if x in rest
        )
        following = next(tied, next(iter(rest)))
        del rest[following]
        order.append(following)
    return order
