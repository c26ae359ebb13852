"""Place several containers together, trying the likeliest combinations first."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from agent.engine.candidates.finder import Survey
from agent.engine.candidates.fit import Ask
from agent.engine.candidates.home_level import home_level
from agent.engine.candidates.scoring import Option, spread_of
from agent.engine.constraints.violations import breaks_a_rule
from agent.engine.constraints.weights import BINDING, Wishes, missed, wishes_of
from agent.engine.state.container import Resident
from agent.engine.state.demand import MILLI
from agent.engine.state.placement import Placement
from agent.engine.state.selector_index import partners
from agent.engine.state.state import State
from topology.cpuset import union

Arrangement: TypeAlias = dict[Resident, Placement | None]
_MOST_OPTIONS = 10


class Tally(NamedTuple):
    """What some placements lack, each pair of containers counted once. Lower is better."""

    loss: int = 0
    spread: int = 0
    nearness: int = 0
    foreign: int = 0
    """The part of `loss` that comes from rules with no right to move these containers."""
    foreign_nearness: int = 0

    @property
    def own(self) -> tuple[int, int, int]:
        return self.loss - self.foreign, self.spread, self.nearness - self.foreign_nearness


def _tally_one(state: State, resident: Resident, placement: Placement, wishes: Wishes) -> Tally:
    cpus = placement.footprint
    home = (
        None
        if resident.demand.exclusive
        else home_level(state, resident) or state.layout.partition("machine")
    )
    spread = spread_of(state, cpus, home)
    return Tally(
        wishes.loss(cpus),
        spread,
        *(missed(x, cpus) for x in (wishes.nearness, wishes.foreign, wishes.foreign_nearness)),
    )


def tally_of(state: State, resident: Resident) -> Tally:
    assert resident.placement
    return _tally_one(state, resident, resident.placement, wishes_of(state, resident))


def tally(state: State, residents: Iterable[Resident]) -> Tally:
    parts = [Tally()]
    with state.trial():
        for resident in residents:
            if resident.placement:
                parts.append(tally_of(state, resident))
                state.place(resident, None)
    return Tally(*map(sum, zip(*parts, strict=True)))


def can_stay(state: State, placement: Placement, survey: Survey) -> bool:
    """Whether a lifted container could go back exactly where it was."""
    capacity, limits = state.capacity, survey.limits
    if placement.held & capacity.held or placement.footprint & ~limits.beside_peers:
        return False
    if any(partition.cover(placement.footprint) & other.footprint for partition, other in limits.yielding):
        return False
    taken = placement.held & capacity.pool
    if not capacity.can_spare(taken):
        return False
    if not placement.span:
        return True
    enough = (
        not placement.charge or capacity.room(placement.span) >= placement.charge + MILLI * taken.bit_count()
    )
    return enough and bool(placement.span & capacity.pool & ~taken)


class _Choice(NamedTuple):
    cost: tuple[int, ...]
    option: Option | None
    """None to stay, or for a phantom that fits nowhere, to be left out."""


class Search:
    """Limited-discrepancy search: the greedy answer, then those that differ in one choice, two, three."""

    def __init__(
        self, state: State, movers: Sequence[Resident], *, effort: int, thrifty: bool = False
    ) -> None:
        """`effort` caps the surveys made. `thrifty` ranks fewer moves above nearness."""
        self._state = state
        self._movers = movers
        self._effort = effort
        self._thrifty = thrifty
        self._before: Mapping[Resident, Placement | None] = {x: x.placement for x in movers}
        self._choices: dict[tuple[int, ...], tuple[Survey, list[_Choice]]] = {}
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
            for detours in range(min(len(self._movers), 3) + 1):
                self._descend((), (0, 0, 0, 0), detours)
        return self._best

    def _descend(self, path: tuple[int, ...], cost: tuple[int, ...], detours: int) -> None:
        state = self._state
        if len(path) == len(self._movers):
            if not breaks_a_rule(state, self._mark):
                self._bound, self._best = cost, state.changed_since(self._mark)
            return
        mover = self._movers[len(path)]
        floor = self._floors[len(path)]
        if path not in self._choices:
            self._choices[path] = self._survey(mover, self._worst_loss(cost[0] + floor))
        survey, choices = self._choices[path]
        for index, choice in enumerate(choices if detours else choices[:1]):
            total = tuple(a + b for a, b in zip(cost, choice.cost, strict=True))
            if (total[0] + floor, *total[1:]) >= self._bound:
                break
            if not self._can_afford((*path, index)):
                continue
            with state.trial():
                if choice.option:
                    survey.take(choice.option)
                else:
                    state.place(mover, self._before[mover])
                self._descend((*path, index), total, detours - (index > 0))

    def _can_afford(self, path: tuple[int, ...]) -> bool:
        return len(self._choices) < self._effort or len(path) == len(self._movers) or path in self._choices

    def _worst_loss(self, spent: int) -> int | None:
        """Return the most that one mover may lose if the arrangement is still to win."""
        if self._bound[0] >= BINDING:
            return None
        return self._bound[0] - spent - (len(self._bound) == 1)

    def _survey(self, mover: Resident, worst_loss: int | None) -> tuple[Survey, list[_Choice]]:
        state, before = self._state, self._before[mover]
        vacated = union(old.held for x, old in self._before.items() if old and x is not mover)
        ask = Ask(avoid=vacated, urgent=bool(before and before.exclusive))
        survey = Survey(state, mover, ask, worst_loss=worst_loss)
        moves = int(bool(before and not before.floats))
        choices = []
        if before and can_stay(state, before, survey):
            stay = _tally_one(state, mover, before, survey.wishes)
            choices.append(_Choice(self._cost(stay.loss, stay.spread, stay.nearness, 0), None))
        for option in _varied(state, survey.options):
            rank = option.rank
            choices.append(_Choice(self._cost(rank.loss, rank.spread, rank.nearness, moves), option))
        if mover.phantom and not choices:
            choices.append(_Choice((BINDING, 0, 0, 0), None))
        return survey, sorted(choices, key=lambda choice: choice.cost)

    def _cost(self, loss: int, spread: int, nearness: int, moves: int) -> tuple[int, ...]:
        return (loss, spread, moves, nearness) if self._thrifty else (loss, spread, nearness, moves)


def _least_loss(state: State, mover: Resident) -> int:
    """Return what a mover loses to those that stay, wherever it and the other movers go."""
    wishes = wishes_of(state, mover)
    if mover.phantom or wishes.touch:
        return 0
    return min(map(wishes.least_loss, state.layout.near.domains))


def _varied(state: State, options: list[Option]) -> list[Option]:
    """Put the best option of each near domain ahead of the others, which are much like it."""
    leaders: dict[int, Option] = {}
    others = []
    for option in options:
        if leaders.setdefault(state.layout.near.cover(option.footprint), option) is not option:
            others.append(option)
    return [*leaders.values(), *others][:_MOST_OPTIONS]


def tied_order(first: Resident, others: Iterable[Resident]) -> list[Resident]:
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
