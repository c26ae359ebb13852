"""Search for the containers that could be moved or preempted, at the least cost, to make room for one."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from math import inf
from typing import NamedTuple

from agent.demand.cpus import MILLI
from agent.engine.candidates.finder import CandidateFinder
from agent.engine.candidates.fit import SearchOptions, Yielding, is_tenant_to, moves_for
from agent.engine.constraints.allowed_cpus import allowed_cpus
from agent.engine.constraints.violations import breaks_a_rule
from agent.engine.placing.disruption_budgets import Harm, cheaper_sets, over_budget
from agent.engine.placing.joint_search import Arrangement, can_stay, cost_of
from agent.engine.placing.make_way import make_way
from agent.engine.placing.single import loosen, place_directly
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.selector_index import hard_rules_matching, repelled_by, required_targets
from agent.engine.state.state import State
from topology.cpuset import CpuSet

# A second-best choice of movable containers costs little, so only the likeliest zones are compared.
_ZONES_TRIED_WITHOUT_PREEMPTION = 6
_TRIES_IN_A_ZONE = 6
_CHEAPER_SETS_TRIED = 2
_NOBODY = -(1 << 62)


class PreemptionCost(NamedTuple):
    budgets_broken: int
    top_priority: int
    victims: int
    demotions: int
    loss: int
    spread: int


class VictimSearch:
    """The ways in which one unplaced container could be given room. Nothing changes until one is applied."""

    def __init__(
        self,
        state: State,
        container: ContainerState,
        options: SearchOptions,
        *,
        preempt: bool = False,
        willing: Callable[[ContainerState], bool] = lambda _: True,
    ) -> None:
        """Shared containers that `options` lets yield are no victims: they make way afterwards."""
        self._state = state
        self._container = container
        self._options = options
        self._preempt = preempt
        self._willing = willing
        self._has_no_cpu = (
            container.has_hard_rules and not allowed_cpus(state, container).cpus & state.layout.cpus
        )
        self._needed = required_targets(container, attracting=True)
        self._repelled = required_targets(container, attracting=False)
        self._repelling = dict.fromkeys(repelled_by(container))

    def _preemptible(self, other: ContainerState) -> bool:
        container = self._container
        pays = container.demand.total >= MILLI or container.may_constrain(other) or not other.demand.exclusive
        return self._preempt and pays and container.outranks(other)

    def _may_shift(self, other: ContainerState) -> bool:
        container = self._container
        if other is container or other in self._needed or not other.placement or other.placement.is_floating:
            return False
        if other in self._repelled and not container.may_constrain(other):
            return False
        if (
            self._yields(other, other.placement)
            and other not in self._repelled
            and other not in self._repelling
        ):
            return False
        # Moving a container that is just like the newcomer would only pass the problem on.
        if (
            container.has_same_rules(other)
            if self._has_no_cpu
            else not other.demand.exclusive and container.is_like(other)
        ):
            return False
        if self._preemptible(other):
            return True
        # Without the right of priority, a rule reaches only as far as the container's trust does.
        by_rule = container.has_hard_rules or other in self._repelling
        if by_rule and not container.may_constrain(other):
            return False
        shares = bool(other.placement.span) and other.rules.preferences.movable is not False
        return (other.movable or shares) and self._willing(other)

    def _yields(self, other: ContainerState, placement: Placement) -> bool:
        container, yielding = self._container, self._options.yielding
        if Yielding.SOFT in yielding and moves_for(container, other.sharer_kind):
            return True
        tenant = Yielding.TENANTS in yielding and is_tenant_to(container, other.sharer_kind)
        return tenant and not placement.exclusive and self._state.capacity.load(placement.span) < MILLI

    def suspects(self, region: CpuSet) -> list[ContainerState]:
        nearby = dict.fromkeys(self._state.placed_in(region)) | self._repelled | self._repelling
        self._state.steps.taken += len(nearby) // 8
        return [other for other in nearby if self._may_shift(other)]

    def _lift(self, others: Iterable[ContainerState]) -> None:
        for other in others:
            loosen(self._state, other, 0 if other.movable or self._preemptible(other) else -1)

    def regions(self) -> list[CpuSet]:
        """Return the zones to try, likeliest first; none if it would not fit even with all out of the way."""
        state, layout = self._state, self._state.layout
        suspects = self.suspects(layout.cpus)
        if not (
            any(map(self._preemptible, suspects)) if self._preempt else suspects or self._options.yielding
        ):
            return []
        with state.trial():
            self._lift(suspects)
            likely = [
                candidate.zone
                for candidate in CandidateFinder(state, self._container, self._options).candidates
            ]
        if not likely:
            return []
        if not self._preempt:
            return list(dict.fromkeys([*likely[:_ZONES_TRIED_WITHOUT_PREEMPTION], layout.cpus]))
        regions = dict.fromkeys([*likely, *layout.zones_upwards(layout.cells)])
        # Steps may run out, so the zones with the cheapest victims come first.
        holders = sorted((x for x in suspects if x.placement and x.placement.held), key=self._cost_of_taking)
        bounds = {region: self._least_priority(region, holders) for region in regions}
        return sorted((x for x in regions if bounds[x] != inf), key=bounds.__getitem__)

    def _cost_of_taking(self, other: ContainerState) -> int:
        return other.priority or 0 if self._preemptible(other) else _NOBODY

    def _least_priority(self, region: CpuSet, holders: list[ContainerState]) -> float:
        """Count CPUs to find how high the victims' priority must go. Infinity if all of them are too few."""
        state, container = self._state, self._container
        state.steps.taken += len(holders) // 32
        free = state.layout.unreserved(region & (~state.capacity.held | container.footprint))
        priority = _NOBODY
        for other in holders:
            if free.bit_count() >= container.demand.exclusive:
                break
            if other.placement and (cpus := other.placement.held & region):
                free, priority = free | cpus, self._cost_of_taking(other)
        return priority if free.bit_count() >= container.demand.exclusive else inf

    def trials(self, regions: Iterable[CpuSet]) -> Iterator[tuple[PreemptionCost, Arrangement]]:
        for region in regions:
            spared: list[ContainerState] = []
            for _ in range(_TRIES_IN_A_ZONE):
                if self._state.steps.spent:
                    return
                known = len(spared)
                with self._state.trial() as mark:
                    cost = self._clear(region, mark, spared)
                    found = self._state.changed_since(mark)
                if cost:
                    yield cost, found
                if cost or len(spared) == known:
                    break

    def cheapest(self) -> tuple[PreemptionCost, Arrangement] | None:
        trials = ((*found, region) for region in self.regions() for found in self.trials([region]))
        if (best := min(trials, key=lambda x: x[0], default=None)) is None:
            return None
        cost, found, region = best
        if cost.budgets_broken or cost.victims > 1:
            for zone in dict.fromkeys((region, self._state.layout.cpus)):
                cost, found = min([(cost, found), *self._cheaper_victims(zone, cost)], key=lambda x: x[0])
        return cost, found

    def _cheaper_victims(
        self, region: CpuSet, to_beat: PreemptionCost
    ) -> Iterator[tuple[PreemptionCost, Arrangement]]:
        """Victims are picked one at a time, which can miss a smaller set, or one that keeps a budget."""
        state, container = self._state, self._container
        area = state.layout.unreserved(region & self._options.region)
        sizes = {
            x: (x.placement.held & area).bit_count()
            for x in self.suspects(region)
            if x.placement and x.placement.exclusive and self._preemptible(x)
        }
        lacking = container.demand.exclusive - (state.pools.cpus_in(area) | container.footprint).bit_count()
        harm = Harm(to_beat.budgets_broken, to_beat.top_priority, to_beat.victims)
        for chosen in cheaper_sets(state, sizes, lacking, harm)[:_CHEAPER_SETS_TRIED]:
            if state.steps.spent:
                return
            with state.trial() as mark:
                cost = self._clear(region, mark, [x for x in sizes if x not in chosen])
                found = state.changed_since(mark)
            if cost:
                yield cost, found
                return

    def _clear(self, region: CpuSet, mark: int, spared: list[ContainerState]) -> PreemptionCost | None:
        """On failure, a victim that turned out to have nowhere to go is added to `spared`."""
        state, container = self._state, self._container
        options = self._options._replace(region=region & self._options.region)
        suspects = [x for x in self.suspects(region) if x not in spared]
        victims = self._fewest_victims(suspects, options)
        if (
            victims is None
            or not place_directly(state, container, options)
            or not make_way(state, container, options.yielding)
        ):
            return None
        for victim in sorted(victims, key=lambda victim: victim.seniority):
            if not self._place_again(victim, victims[victim]):
                spared += self._as_stuck_as(victim, suspects)
                return None
        if breaks_a_rule(state, mark):
            spared += islice((x for x in victims if x.has_hard_rules or hard_rules_matching(x)), 1)
            return None
        return self._cost_since(mark)

    def _as_stuck_as(self, victim: ContainerState, suspects: list[ContainerState]) -> list[ContainerState]:
        """If one exclusive container finds no spare CPUs to move to, no other will that must keep its own."""
        if not victim.demand.exclusive or self._preemptible(victim):
            return [victim]
        return [
            victim,
            *(x for x in suspects if x.movable and x.demand.exclusive and not self._preemptible(x)),
        ]

    def _cost_since(self, mark: int) -> PreemptionCost:
        state, container = self._state, self._container
        before = {x: old for x, old in state.placed_at(mark).items() if old and x is not container}
        moved = [
            x for x, old in before.items() if not old.is_floating or not x.placement or x.placement.relaxed
        ]
        demoted = [x for x in moved if x.is_waiting and not before[x].waiting]
        priority = max((x.priority or 0 for x in moved if self._preemptible(x)), default=_NOBODY)
        own = cost_of(state, container)
        return PreemptionCost(
            len(over_budget(state, demoted)), priority, len(moved), len(demoted), own.loss, own.spread
        )

    def _fewest_victims(
        self, suspects: list[ContainerState], options: SearchOptions
    ) -> dict[ContainerState, Placement] | None:
        """Lift everyone who may go, then put back as many as still let the container fit, dearest first."""
        state = self._state
        before = {x: x.placement for x in suspects if x.placement}
        self._lift(before)
        if not CandidateFinder(state, self._container, options).fits():
            return None
        order = sorted(before, key=lambda x: (not self._preemptible(x), x.seniority[0], x.demand.total))
        protected = over_budget(
            state, [x for x in order if self._preemptible(x) and before[x].exclusive][::-1]
        )
        order.sort(key=lambda x: (not (before[x].exclusive and self._preemptible(x)), x not in protected))
        victims, batches = {}, [order] if order else []
        while batches:
            batch = batches.pop()
            with state.attempt() as attempt:
                for other in batch:
                    state.place(other, before[other])
                if attempt.succeed(CandidateFinder(state, self._container, options).fits()):
                    continue
            if len(batch) > 1:
                # Halving finds the same victims as going one by one, with far fewer checks.
                batches += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
            else:
                victims[batch[0]] = before[batch[0]]
            if state.steps.spent:
                return None
        return victims

    def _place_again(self, victim: ContainerState, old: Placement) -> bool:
        state = self._state
        if not victim.placement and can_stay(state, old, CandidateFinder(state, victim, SearchOptions())):
            state.place(victim, old)
            return True
        if state.steps.spent and victim.has_hard_rules:
            return False
        options = SearchOptions(urgent=True, float_for_now=state.steps.spent)
        if not old.waiting and place_directly(state, victim, options):
            return True
        if not (old.waiting or self._preemptible(victim)):
            return False
        return place_directly(state, victim, SearchOptions(waiting=True))
