"""The shared containers that a required anti-affinity would narrow for a newcomer, and a fair split."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from agent.demand.cpus import MILLI
from agent.engine.candidates.scoring import Candidate
from agent.engine.candidates.shared_room import SMALL_PART
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Reason
from agent.engine.state.state import State
from agent.engine.zones.domains import Domains
from topology.cpuset import CpuSet, union


@dataclass(slots=True)
class _Side:
    """Rivals with the same span. They lose the same CPUs."""

    level: Domains
    span: CpuSet
    least: int = 1
    """The CPUs that it must keep: those that its homes were chosen for."""
    widest: int = 1
    """The largest request or limit, in CPUs."""
    requests: int = 0
    charges: int = 0
    has_floaters: bool = False


class Rivals:
    """Valid for the state as it is when made."""

    def __init__(
        self, state: State, container: ContainerState, yielding: Iterable[tuple[Domains, ContainerState]]
    ) -> None:
        self._state, self._container = state, container
        self._yielding = dict.fromkeys(yielding)
        sides: dict[tuple[Domains, CpuSet], _Side] = {}
        for level, other in self._yielding:
            placement = other.placement
            assert placement
            side = sides.setdefault((level, placement.span), _Side(level, placement.span))
            side.widest = max(side.widest, other.width)
            side.requests += other.demand.shared
            side.charges += placement.charge
            side.has_floaters |= placement.is_floating
            if not placement.is_floating:
                side.least = max(side.least, other.width, -(-side.charges // MILLI))
        self._sides = list(sides.values())
        self._by_core = [x for x in self._sides if x.level in state.layout.below_caches]
        self.contested = union(x.level.cover(x.span) for x in self._by_core)
        """The CPUs that are split core by core. A larger zone goes to one side or the other."""
        self._levels = list(dict.fromkeys(x.level for x in self._sides))

    def _left(self, cpus: CpuSet, held: CpuSet) -> CpuSet:
        return self._state.pools.cpus_in(~held & ~union(level.cover(cpus) for level in self._levels))

    def can_spare(self, cpus: CpuSet, held: CpuSet) -> bool:
        """Whether each of them would keep what it must, if the newcomer ran on `cpus`."""
        left, capacity = self._left(cpus, held), self._state.capacity
        narrowed = [x for x in self._sides if capacity.pools.cpus_in(x.span & ~left) or not x.span & left]
        for side in narrowed:
            count = (side.span & left).bit_count()
            if count < side.least:
                return False
            if side.charges:
                rest = side.span & ~side.level.cover(cpus)
                charges = sum(x.charges for x in narrowed if x.span & rest)
                if capacity.load(rest) + charges > count * MILLI:
                    return False
        return True

    def note_lacks(self, candidates: list[Candidate]) -> None:
        """Rank lower the places that are hard on one side, where others are not."""
        if len(candidates) < 2:
            return
        pools = self._state.pools
        most = max(pools.count_in(x.footprint) for x in candidates)
        for candidate in candidates:
            if self._would_suffer(candidate.footprint):
                candidate.add_lack("the containers that an anti-affinity keeps away")
            share = pools.count_in(candidate.footprint)
            if self.contested and not self._container.demand.exclusive and 3 * share <= 2 * most:
                candidate.add_lack("as many CPUs as it can have elsewhere")

    def _would_suffer(self, cpus: CpuSet) -> bool:
        """Whether one would be left with less than it asks for, or with a small part of the shared CPUs."""
        pool, left = self._state.pools.shared, self._left(cpus, 0)
        for side in (x for x in self._sides if pool.cpus_in(x.span & ~left)):
            count = (side.span & left).bit_count()
            if count < side.widest or count * MILLI < side.requests:
                return True
            if count * SMALL_PART <= (pool.count_in() if side.has_floaters else side.span.bit_count()):
                return True
        return False

    def fair_part(self, area: CpuSet, is_enough: Callable[[CpuSet], bool] | None = None) -> CpuSet:
        """Return the CPUs of an area that a shared newcomer takes.

        It takes cores from the others while they keep as many CPUs as it gets, and then until `is_enough`.
        """
        if not area & self.contested:
            return area
        part = self._take(area, area & ~self.contested, self._is_fair, lambda _: False)
        if is_enough and not is_enough(part) and is_enough(area):
            return self._take(area, part, self._is_bearable, is_enough)
        return part

    def _take(
        self,
        area: CpuSet,
        part: CpuSet,
        accepts: Callable[[_Side, CpuSet, CpuSet], bool],
        is_done: Callable[[CpuSet], bool],
    ) -> CpuSet:
        pools = self._state.pools
        sides = [x for x in self._by_core if x.level.cover(x.span) & area]
        for side in sorted(sides, key=lambda x: -pools.count_in(x.span)):
            reach = side.level.cover(side.span)
            losers = [x for x in sides if x.level.cover(x.span) & reach]
            self._state.steps.taken += 1 + len(sides) // 16
            for core in reversed(side.level.split(pools.cpus_in(side.span & area & ~part))):
                more = part | core & area
                left = self._left(more, 0)
                self._state.steps.taken += len(losers) // 4
                if all(accepts(x, x.span & left, more) for x in losers if x.level.cover(x.span) & core):
                    part = more
                    if is_done(part):
                        return part
                elif len(losers) == 1:
                    break
        return part

    def _is_fair(self, side: _Side, kept: CpuSet, taken: CpuSet) -> bool:
        # The system runs on the reserved CPUs, so they are nobody's share.
        usable = self._state.pools.grantable_in()
        keeps, gets = (kept & usable).bit_count(), (taken & usable).bit_count()
        core, own = side.level.largest, self._container
        if keeps + core <= gets or keeps * MILLI < side.requests or not self._is_bearable(side, kept, taken):
            return False
        # Beyond its own limit, the newcomer takes no CPU that its rivals' limits could use.
        return keeps >= side.widest or not own.spec.resources.cpu_limit or gets < own.width + core

    def _is_bearable(self, side: _Side, kept: CpuSet, taken: CpuSet) -> bool:
        return kept.bit_count() >= side.least

    def narrow(self, cpus: CpuSet) -> None:
        """Take them out of the domains of the newcomer's CPUs."""
        path = self._container.spec.path
        for level, other in self._yielding:
            old, barred = other.placement, level.cover(cpus)
            if old and old.span & barred:
                where = "floats outside the zones" if old.is_floating else "keeps off the cores"
                why = Reason(f"it {where} of {path}, because of a required anti-affinity")
                self._state.place(other, replace(old, span=old.span & ~barred, why=why))
