"""Containers that are placed in one go. Until it is in force, each can give way to the next at no cost."""

from agent.engine.candidates.fit import Ask, ExclusiveFit
from agent.engine.constraints.allowed_cpus import limits_of
from agent.engine.constraints.violations import breaks_a_rule, is_in_breach
from agent.engine.placing.preemption import worth_shifting
from agent.engine.placing.single import loosen, place_directly
from agent.engine.state.container import Resident
from agent.engine.state.demand import Isolation
from agent.engine.state.selector_index import hard_aims, required_targets, targets
from agent.engine.state.state import State
from topology.cpuset import CpuSet, union

# The runtime waits for the whole batch, so it gets only so many second tries.
_MOST_PLACEMENTS = 300
_ROUNDS = 6
_MOST_FOLLOWERS = 8
_AGAIN = Ask(urgent=True)


class Batch:
    def __init__(self, state: State) -> None:
        self._state = state
        self._served: dict[Resident, CpuSet] = {}
        """Those that have all they need, each with the CPUs that it kept from before and is not to leave."""
        self._effort = _MOST_PLACEMENTS

    def add(self, resident: Resident, kept: CpuSet) -> None:
        placement = resident.placement
        if placement and not (placement.floats or placement.short or placement.relaxed):
            self._served[resident] = kept

    def may_help(self, resident: Resident) -> bool:
        """Only a container that is barred from somewhere cares where the others are."""
        if not self._served or self._effort <= 0:
            return False
        return bool(resident.has_hard_rules or resident.aimed or self._state.layout.taints)

    def mend(self, owner: Resident) -> None:
        """An affinity's owner that was placed ahead of its matches may be where they could not follow."""
        if owner in self._served and self._effort > 0 and is_in_breach(self._state, owner):
            self.fit_in(owner, self._served[owner], _AGAIN)

    def fit_in(self, resident: Resident, kept: CpuSet, ask: Ask) -> bool:
        """Place a container by choosing anew for those in its way, each of which gets all that it had."""
        state, mark = self._state, self._state.mark()
        loosen(state, resident, kept)
        loose = state.mark()
        order = self._least_choice_first(resident) if self._has_enough(resident, ask) else []
        for _ in range(_ROUNDS):
            state.rollback(loose)
            if not 1 < len(order) <= self._effort:
                break
            self._lift(order, but=resident)
            stuck = next((x for x in order if not self._place(x, ask if x is resident else _AGAIN)), None)
            before = order
            if stuck:
                order = list(dict.fromkeys([stuck, *order, *self._in_way_of(stuck)]))
            elif is_in_breach(state, resident) or breaks_a_rule(state, mark):
                # Their matches could not follow them, so let them follow their matches.
                order = sorted(order, key=lambda x: is_in_breach(state, x))
            else:
                return True
            if order == before:
                break
        state.rollback(mark)
        return False

    def _has_enough(self, resident: Resident, ask: Ask) -> bool:
        """Count before anyone is lifted, while the CPUs that the others will need again still show."""
        takes_shared_cpus = not ask.short and resident.demand.isolation is not Isolation.REQUIRE
        if takes_shared_cpus and ExclusiveFit(self._state, resident, ask, isolated=False).starves:
            return False
        return worth_shifting(self._state, resident, ask)

    def _least_choice_first(self, resident: Resident) -> list[Resident]:
        state = self._state
        movers = list(dict.fromkeys([resident, *self._in_way_of(resident)]))
        self._effort -= 1
        if len(movers) > self._effort:
            return []
        self._lift(movers, but=resident)
        return sorted(movers, key=lambda x: (limits_of(state, x).allowed & state.layout.cpus).bit_count())

    def _in_way_of(self, resident: Resident) -> list[Resident]:
        limits = limits_of(self._state, resident)
        reach = limits.allowed | ~limits.beside_peers
        needed = required_targets(resident, attracting=True)
        return [x for x in self._served if x.footprint & reach or x in needed]

    def _lift(self, movers: list[Resident], but: Resident) -> None:
        for mover in movers:
            if mover is not but:
                loosen(self._state, mover, self._served[mover])

    def _place(self, resident: Resident, ask: Ask) -> bool:
        self._effort -= 1
        return place_directly(self._state, resident, ask._replace(region=self._open_to_matches(resident)))

    def _open_to_matches(self, owner: Resident) -> CpuSet:
        """Return where the matches of its required affinities can follow it, if it goes ahead of them."""
        state, region = self._state, -1
        for rule, group in hard_aims(owner):
            others = targets(owner, rule, group) if rule.attracts else []
            if 0 < len(others) <= _MOST_FOLLOWERS and not any(x.placement for x in others):
                allowed = union(limits_of(state, x).allowed & state.layout.cpus for x in others)
                region &= state.layout.partition(rule.topology_key).cover(allowed)
        return region
