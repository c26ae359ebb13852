"""Containers that are placed in one go. Until it is in force, each can give way to the next at no cost."""

from agent.demand.cpus import Isolation
from agent.engine.candidates.fit import ExclusiveFit, SearchOptions
from agent.engine.constraints.allowed_cpus import allowed_cpus
from agent.engine.constraints.violations import breaks_a_rule, is_in_violation
from agent.engine.placing.make_room import worth_shifting
from agent.engine.placing.single import loosen, place_directly
from agent.engine.state.container import ContainerState
from agent.engine.state.selector_index import hard_peer_rules, required_targets, targets
from agent.engine.state.state import State
from topology.cpuset import CpuSet, union

# The runtime waits for the whole batch, so it gets only so many second tries.
_MOST_PLACEMENTS = 300
_ROUNDS = 6
_MOST_FOLLOWERS = 8
_AGAIN = SearchOptions(urgent=True)


class Batch:
    def __init__(self, state: State) -> None:
        self._state = state
        self._served: dict[ContainerState, CpuSet] = {}
        """Those that have all they need, each with the CPUs that it kept from before and is not to leave."""
        self._effort = _MOST_PLACEMENTS

    def add(self, container: ContainerState, kept: CpuSet) -> None:
        placement = container.placement
        if placement and container.has_home and not (placement.waiting or placement.relaxed):
            self._served[container] = kept

    def may_help(self, container: ContainerState) -> bool:
        """Only a container that is excluded from somewhere cares where the others are."""
        if not self._served or self._effort <= 0 or self._state.steps.spent:
            return False
        return bool(container.has_hard_rules or container.matched_by or self._state.layout.taints)

    def mend(self, owner: ContainerState) -> None:
        """An affinity's owner that was placed ahead of its matches may be where they could not follow."""
        if owner in self._served and self._effort > 0 and is_in_violation(self._state, owner):
            self.fit_in(owner, self._served[owner], _AGAIN)

    def fit_in(self, container: ContainerState, kept: CpuSet, options: SearchOptions) -> bool:
        """Place a container by choosing anew for those in its way, each of which gets all that it had."""
        with self._state.attempt() as attempt:
            loosen(self._state, container, kept)
            return attempt.succeed(self._try_orders(container, options, attempt.mark))

    def _try_orders(self, container: ContainerState, options: SearchOptions, mark: int) -> bool:
        state, loose = self._state, self._state.mark()
        order = self._least_choice_first(container) if self._has_enough(container, options) else []
        for _ in range(_ROUNDS):
            state.rollback(loose)
            if not 1 < len(order) <= self._effort or state.steps.spent:
                break
            self._lift(order, but=container)
            stuck = next(
                (x for x in order if not self._place(x, options if x is container else _AGAIN)), None
            )
            before = order
            if stuck:
                order = list(dict.fromkeys([stuck, *order, *self._in_way_of(stuck)]))
            elif is_in_violation(state, container) or breaks_a_rule(state, mark):
                # An affinity is unmet because its owner went first. Next time, place such owners last.
                order = sorted(order, key=lambda x: is_in_violation(state, x))
            else:
                return True
            if order == before:
                break
        return False

    def _has_enough(self, container: ContainerState, options: SearchOptions) -> bool:
        """Count before anyone is lifted, while the CPUs that the others will need again still show."""
        takes_shared_cpus = not options.waiting and container.demand.isolation is not Isolation.REQUIRE
        if takes_shared_cpus and ExclusiveFit(self._state, container, options, isolated=False).starves:
            return False
        return worth_shifting(self._state, container, options)

    def _least_choice_first(self, container: ContainerState) -> list[ContainerState]:
        state = self._state
        movers = list(dict.fromkeys([container, *self._in_way_of(container)]))
        self._effort -= 1
        if len(movers) > self._effort or state.steps.spent:
            return []
        self._lift(movers, but=container)
        return sorted(movers, key=lambda x: (allowed_cpus(state, x).cpus & state.layout.cpus).bit_count())

    def _in_way_of(self, container: ContainerState) -> list[ContainerState]:
        allowed = allowed_cpus(self._state, container)
        reach = allowed.cpus | ~allowed.beside_peers
        needed = required_targets(container, attracting=True)
        return [x for x in self._served if x.footprint & reach or x in needed]

    def _lift(self, movers: list[ContainerState], but: ContainerState) -> None:
        for mover in movers:
            if mover is not but:
                loosen(self._state, mover, self._served[mover])

    def _place(self, container: ContainerState, options: SearchOptions) -> bool:
        self._effort -= 1
        return not self._state.steps.spent and place_directly(
            self._state, container, options._replace(region=self._open_to_matches(container))
        )

    def _open_to_matches(self, owner: ContainerState) -> CpuSet:
        """Return where the matches of its required affinities can follow it, if it goes ahead of them."""
        state, region = self._state, -1
        for rule, group in hard_peer_rules(owner):
            others = targets(owner, rule, group) if rule.attracts else []
            if 0 < len(others) <= _MOST_FOLLOWERS and not any(x.placement for x in others):
                allowed = union(allowed_cpus(state, x).cpus & state.layout.cpus for x in others)
                region &= state.layout.domains_for(rule.topology_key).cover(allowed)
        return region
