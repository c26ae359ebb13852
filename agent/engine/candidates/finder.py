"""Filter, then score: every place that one container could have, best first."""

from collections.abc import Iterator
from functools import cached_property
from itertools import product

from agent.demand.cpus import MILLI, Isolation
from agent.engine.candidates.by_load import beside_idle_siblings, best_by_load
from agent.engine.candidates.fit import ExclusiveFit, Fit, SearchOptions, SharedFit, Yielding
from agent.engine.candidates.home_level import avoided_cpus, home_level
from agent.engine.candidates.memory_nodes import with_memory
from agent.engine.candidates.narrowing import Narrowing
from agent.engine.candidates.reasons import why_chosen, why_the_only_choice
from agent.engine.candidates.rivals import Rivals
from agent.engine.candidates.scoring import Candidate, Rank, Scoring
from agent.engine.candidates.shaped_fit import fit_for
from agent.engine.candidates.shared_room import SharedRoom
from agent.engine.constraints.allowed_cpus import allowed_cpus
from agent.engine.constraints.base import AllowedCpus
from agent.engine.constraints.hard.node_affinity import selects_isolated
from agent.engine.constraints.hard.pod_affinity import affinity_floors
from agent.engine.constraints.weights import RuleWeights, weights_of
from agent.engine.profiles import LEAST_LOADED
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Placement
from agent.engine.state.state import State
from topology.cpuset import CpuSet, union

_STEPS_TO_BEGIN = 12
_STEPS_TO_SCORE = 6
_ONLY_CHOICE = Rank(0, 0, True, 0, 0, 0, 0, 0, 0.0, 0)


class CandidateFinder:
    """Valid for the state as it is when made. The container is unplaced, or holds only CPUs that it keeps."""

    def __init__(
        self,
        state: State,
        container: ContainerState,
        options: SearchOptions,
        *,
        narrowing: bool = True,
        worst_loss: int | None = None,
    ) -> None:
        """Places that lose more than `worst_loss` are left out unscored, which is most of the work."""
        if state.checkpoint:
            state.checkpoint()
        state.steps.taken += _STEPS_TO_BEGIN + _ties(container) // 2
        self.state = state
        self.container = container
        self._options = options
        ignores_rules = options.relaxed or container.demand.preserved
        self.allowed = AllowedCpus() if ignores_rules else allowed_cpus(state, container, narrowing=narrowing)
        self._rivals = Rivals(state, container, self.allowed.yielding) if self.allowed.yielding else None
        self._kept = container.held
        self._allowed = (self.allowed.cpus & options.region | self._kept) & state.layout.cpus
        self.takes_cpus = bool(container.demand.exclusive) and not options.waiting
        """Whether it is to be granted exclusive CPUs now."""
        self._bound = container.has_hard_rules and not options.relaxed
        self.home = None if self.takes_cpus or options.float_for_now else home_level(state, container)
        self.unfit: dict[CpuSet, str | None] = {}
        """Each with the reason, where that is not simply a lack of CPUs."""
        self.shortage = "have no shared CPU"
        self._worst_loss = worst_loss
        self.outweighed: dict[CpuSet, None] = {}
        self.least_loaded: Candidate | None = None

    @cached_property
    def weights(self) -> RuleWeights:
        return weights_of(self.state, self.container)

    @cached_property
    def room(self) -> SharedRoom:
        return SharedRoom(self.state, self.container, self.home)

    @cached_property
    def scoring(self) -> Scoring:
        return Scoring(self.state, self.container, self.weights, self.home, self.allowed.within)

    @cached_property
    def candidates(self) -> list[Candidate]:
        if self.takes_cpus:
            found = [
                candidate for fit in self._exclusive_fits() if fit.possible for candidate in self._scan(fit)
            ]
        elif self._reserved_candidate:
            found = [self._reserved_candidate]
        elif self.home is None or (self._options.waiting and not self._bound):
            found = self._floating()
        else:
            found = next((x for x in map(self._scan, self._shared_fits()) if x or self.outweighed), [])
            if not (found or self.outweighed or self._bound):
                found = self._floating()
        if self._rivals:
            self._rivals.note_lacks(found)
        return sorted(found, key=lambda candidate: candidate.rank)

    def best(self, count: int) -> list[Candidate]:
        """Return those to try, in order."""
        found = self.candidates
        if self._options.by_load and len(found) > 1:
            # A hard rule can still reject a place, so load must not change which ones are tried.
            most = count if self._bound else len(found)
            self.least_loaded = first = best_by_load(self.state, self.container, self.scoring, found, most)
            return [first, *(x for x in found[:count] if x is not first)]
        return found[:count]

    def fits(self) -> bool:
        """Whether there is any candidate, found without ranking them."""
        fits = self._exclusive_fits() if self.takes_cpus else self._shared_fits()
        areas = self.allowed.within.split(self._allowed) if self.allowed.within else (self._allowed,)
        tests = (self._narrowing(fit).holds if self.allowed.requirements else fit.holds for fit in fits)
        return any(holds(area & self._allowed) for holds in tests for area in areas)

    def _narrowing(self, fit: Fit) -> Narrowing:
        return Narrowing(
            self.state,
            self.container,
            fit,
            self.weights,
            self.allowed.requirements,
            exclusive=self.takes_cpus,
            around=self._options.around,
        )

    def _exclusive_fits(self) -> list[ExclusiveFit]:
        layout, container = self.state.layout, self.container
        isolation = container.demand.isolation
        if container.placement and container.placement.exclusive:
            kinds = [bool(container.placement.exclusive & layout.isolated)]
        elif isolation is Isolation.REQUIRE and not self._options.relaxed:
            kinds = [True]
        elif layout.isolated and (isolation is not Isolation.AVOID or selects_isolated(layout, container)):
            kinds = [True, False]
        else:
            kinds = [False]
        tenants_yield = Yielding.TENANTS in self._options.yielding
        floors = (
            []
            if self._options.relaxed
            else affinity_floors(self.state, container, binding_only=tenants_yield)
        )
        # Only devices and core types change which CPUs are picked, and `fits` is quicker without weights.
        weights = self.weights if container.spec.devices or layout.machine.efficiency else None
        fits = [
            fit_for(container, self._options)(
                self.state, container, self._options, isolated=kind, floors=floors, weights=weights
            )
            for kind in kinds
        ]
        self.shortage = fits[-1].shortage
        return fits

    def _shared_fits(self) -> Iterator[SharedFit]:
        """Yield ever less demanding ways to hold the shared part."""
        state, container, pool = self.state, self.container, self.state.pools.shared
        kept = container.placement.exclusive.bit_count() if container.placement else 0
        request = container.demand.total - kept * MILLI
        limit = max(container.spec.resources.cpu_limit - kept * MILLI, request)
        most = self._rivals.fair_part(self._allowed) if self._rivals else self._allowed
        widest = pool.count_in(most) * MILLI
        ways = [(request, min(limit, widest))]
        if self._bound:
            ways += (
                [(request, 0), (0, min(limit, widest)), (0, 0)] if self._options.waiting else [(request, 0)]
            )
        # A hard rule may allow only a squeezed zone. Without one, the container can always float.
        roomy = [True, False] if self._bound else [True]
        for (charge, width), roomy_only in product(
            dict.fromkeys(ways), [False] if container.demand.exclusive else roomy
        ):
            fit = SharedFit(state, container, pool, charge, width, room=self.room if roomy_only else None)
            self.shortage = fit.shortage
            yield fit

    @cached_property
    def _reserved_candidate(self) -> Candidate | None:
        if not self.container.demand.reserved:
            return None
        pool = self.state.pools.reserved
        reserved = pool.span_in()
        fit = SharedFit(self.state, self.container, pool, self.container.demand.shared, 0)
        areas = self.allowed.within.split(reserved) if self.allowed.within else (reserved,)
        for area in (x & reserved & self._allowed for x in areas):
            if fit.holds(area) and self.spares_rivals(area, 0):
                return Candidate(area, area, area, fit, _ONLY_CHOICE, [])
        return None

    def _floating(self) -> list[Candidate]:
        state = self.state
        fit = SharedFit(state, self.container, state.pools.shared, 0, 0)
        for whole in (self._allowed & ~avoided_cpus(state, self.container) | self._kept, self._allowed):
            area = self._fair_part(fit, whole)
            if fit.holds(area) and self.spares_rivals(area, 0):
                cpus = fit.shape(area).footprint
                if self.home and not self._options.waiting:
                    return [self.scoring.candidate(state.layout.cpus, area, cpus, fit)]
                return [Candidate(state.layout.cpus, area, cpus, fit, _ONLY_CHOICE, [])]
        return []

    def _fair_part(self, fit: Fit, area: CpuSet) -> CpuSet:
        if self._rivals and isinstance(fit, SharedFit):
            return self._rivals.fair_part(area, fit.holds_request)
        return area

    def spares_rivals(self, cpus: CpuSet, held: CpuSet) -> bool:
        return not self._rivals or self._rivals.can_spare(cpus, held)

    def _zones(self) -> Iterator[tuple[CpuSet, bool]]:
        """Yield the candidate zones from narrow to wide, and whether each is of the narrowest level."""
        layout, within = self.state.layout, self.allowed.within
        start = self.home or layout.cells
        for position, zone in enumerate(layout.zones_upwards(start)):
            if zone & self._options.region:
                for part in [zone & domain for domain in within.split(zone)] if within else (zone,):
                    if not self._options.around & ~part:
                        yield part, position < len(start.domains)

    def _scan(self, fit: Fit) -> list[Candidate]:
        candidates: list[Candidate] = []
        seen: set[CpuSet] = set()
        narrowing = self._narrowing(fit)
        for zone, narrowest in self._zones():
            self.state.steps.taken += 1
            area = zone & self._allowed
            if area and area in seen:
                continue
            seen.add(area)
            if not narrowest and candidates and not self._may_do_better(zone, candidates):
                continue
            area = self._fair_part(fit, area)
            if not fit.holds(area):
                self.unfit[zone] = None
            elif self.allowed.requirements and (failed := narrowing.failed_requirement(area)):
                self.unfit[zone] = failed.reason
            elif self._is_outweighed(zone, area):
                self.outweighed[zone] = None
            elif (candidate := self._candidate(fit, zone, narrowing.best_part(area), narrowest)) is None:
                self.unfit[zone] = None
            elif narrowest or not any(_repeats(candidate, other) for other in candidates):
                candidates.append(candidate)
        return candidates

    def _may_do_better(self, zone: CpuSet, found: list[Candidate]) -> bool:
        """A wider zone is worth a look only if it could give more than those inside it."""
        inside = [candidate for candidate in found if candidate.zone | zone == zone]
        if other_type := self.weights.other_core_type:
            inside = [candidate for candidate in inside if not candidate.footprint & other_type]
        if not inside or self._could_share_fewer_cores(zone, inside):
            return True
        best = min(x.rank.loss for x in inside)
        if best <= self.weights.least_loss(zone):
            return False
        # Wherever it goes in the zone, it loses at least what one of the narrowest zones would cost.
        return any(loss < best for part, loss in self._least_losses if part & zone)

    def _could_share_fewer_cores(self, zone: CpuSet, inside: list[Candidate]) -> bool:
        """That is worth one more cache, but not one more NUMA node."""
        return all(x.rank.shared_cores for x in inside) and not self.state.layout.spread(zone)

    @cached_property
    def _least_losses(self) -> list[tuple[CpuSet, int]]:
        parts = (self.home or self.state.layout.cells).domains
        rest = self.state.layout.cpus & ~union(parts)
        self.state.steps.taken += len(parts) * len(self.weights.rules) // 64
        return [(x, self.weights.least_rule_loss(x)) for x in (*parts, rest) if x & self._allowed]

    def _is_outweighed(self, zone: CpuSet, area: CpuSet) -> bool:
        if self._worst_loss is None or self.weights.touch:
            return False
        if self.weights.least_loss(area) > self._worst_loss:
            return True
        return self.weights.narrower_is_no_worse and not zone & ~union(self.outweighed)

    def _candidate(self, fit: Fit, zone: CpuSet, area: CpuSet, narrowest: bool) -> Candidate | None:
        self.state.steps.taken += _STEPS_TO_SCORE + len(self.weights.rules) // 8
        if self.takes_cpus and narrowest and not self._pick_matters(fit, area):
            return self.scoring.candidate(zone, area, area, fit)
        shape = fit.shape(area)
        if not self.spares_rivals(shape.footprint, shape.held):
            return None
        return self.scoring.candidate(zone, area, shape.footprint, fit)

    def _pick_matters(self, fit: Fit, area: CpuSet) -> bool:
        weights = self.weights
        if isinstance(fit, ExclusiveFit) and fit.may_share_a_core(area):
            return True
        if self.allowed.yielding or weights.touch or weights.enclosures or weights.other_core_type:
            return True
        return bool(weights.devices and not weights.devices.is_uniform(area))

    def placement(self, candidate: Candidate) -> Placement:
        if candidate.placement is None:
            state, container = self.state, self.container
            shape = candidate.fit.shape(candidate.area)
            if self._options.by_load:
                self._avoid_busy_siblings(candidate, shape)
            shape.home = state.layout.name(
                candidate.zone if shape.span else state.layout.cells.cover(shape.exclusive)
            )
            shape.waiting = self._options.waiting and bool(container.demand.exclusive)
            shape.charge = 0 if shape.waiting else container.demand.shared
            shape.relaxed = self._options.relaxed
            if self._floats(candidate) and not shape.exclusive:
                shape.home, shape.charge = None, 0
            is_only_choice = candidate.rank is _ONLY_CHOICE
            shape.why = (
                why_the_only_choice(self, shape) if is_only_choice else why_chosen(self, candidate, shape)
            )
            candidate.placement = with_memory(state, container, shape)
        return candidate.placement

    def _avoid_busy_siblings(self, candidate: Candidate, shape: Placement) -> None:
        fit, old = candidate.fit, shape.exclusive
        wanted = self.container.profile.weights.get(LEAST_LOADED) and not self._bound
        if not (wanted and isinstance(fit, ExclusiveFit)):
            return
        new, weights = beside_idle_siblings(self.state, fit, candidate.area, old), self.weights
        if new != old and all(cost(new) <= cost(old) for cost in (weights.loss, weights.remoteness)):
            shape.exclusive = new

    def _floats(self, candidate: Candidate) -> bool:
        """Whether nothing but others' rules and taints keeps the candidate from the whole machine."""
        if self._bound or candidate.zone != self.state.layout.cpus or candidate is self._reserved_candidate:
            return False
        left_out = self._allowed & ~candidate.area & ~(self._rivals.contested if self._rivals else 0)
        return not left_out & ~avoided_cpus(self.state, self.container)

    def take(self, candidate: Candidate) -> None:
        placement, rivals = self.placement(candidate), self._rivals
        self.state.place(self.container, placement)
        if rivals:
            rivals.narrow(placement.footprint)


def _ties(container: ContainerState) -> int:
    return sum(len(x.members) for _, x in container.own_rules) + sum(
        len(x.owners) for x in container.matched_by
    )


def _repeats(wide: Candidate, narrow: Candidate) -> bool:
    """Whether a wider zone has come down to CPUs that a narrower one offers already."""
    return not wide.footprint & ~narrow.footprint and wide.rank.before_room >= narrow.rank.before_room
