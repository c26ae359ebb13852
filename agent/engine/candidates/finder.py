"""Filter, then score: every place that one container could have, best first."""

from collections.abc import Iterator
from functools import cached_property
from itertools import product

from agent.demand.cpus import MILLI, Isolation
from agent.engine.candidates.by_load import beside_idle_siblings, best_by_load
from agent.engine.candidates.fit import ExclusiveFit, Fit, SearchOptions, SharedFit, Yielding
from agent.engine.candidates.home_level import avoided_cpus, home_level, shown_home
from agent.engine.candidates.memory_nodes import with_memory
from agent.engine.candidates.narrowing import Narrowing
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
from agent.engine.state.placement import MACHINE, CandidateRow, Placement, Reason
from agent.engine.state.state import State
from agent.engine.state.wording import count_of, singular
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
        self._state = state
        self._container = container
        self._options = options
        ignores_rules = options.relaxed or container.demand.preserved
        self.allowed = AllowedCpus() if ignores_rules else allowed_cpus(state, container, narrowing=narrowing)
        self._rivals = Rivals(state, container, self.allowed.yielding) if self.allowed.yielding else None
        self._kept = container.held
        self._allowed = (self.allowed.cpus & options.region | self._kept) & state.layout.cpus
        self._exclusive = bool(container.demand.exclusive) and not options.waiting
        self._bound = container.has_hard_rules and not options.relaxed
        self.home = None if self._exclusive or options.float_for_now else home_level(state, container)
        self._unfit: dict[CpuSet, str | None] = {}
        """Each with the reason, where that is not simply a lack of CPUs."""
        self._shortage = "have no shared CPU"
        self._worst_loss = worst_loss
        self._outweighed: dict[CpuSet, None] = {}
        self._least_loaded: Candidate | None = None

    @cached_property
    def weights(self) -> RuleWeights:
        return weights_of(self._state, self._container)

    @cached_property
    def _room(self) -> SharedRoom:
        return SharedRoom(self._state, self._container, self.home)

    @cached_property
    def _scoring(self) -> Scoring:
        return Scoring(self._state, self._container, self.weights, self.home, self.allowed.within)

    @cached_property
    def candidates(self) -> list[Candidate]:
        if self._exclusive:
            found = [
                candidate for fit in self._exclusive_fits() if fit.possible for candidate in self._scan(fit)
            ]
        elif self._reserved_candidate:
            found = [self._reserved_candidate]
        elif self.home is None or (self._options.waiting and not self._bound):
            found = self._floating()
        else:
            found = next((x for x in map(self._scan, self._shared_fits()) if x or self._outweighed), [])
            if not (found or self._outweighed or self._bound):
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
            self._least_loaded = first = best_by_load(
                self._state, self._container, self._scoring, found, most
            )
            return [first, *(x for x in found[:count] if x is not first)]
        return found[:count]

    def fits(self) -> bool:
        """Whether there is any candidate, found without ranking them."""
        fits = self._exclusive_fits() if self._exclusive else self._shared_fits()
        areas = self.allowed.within.split(self._allowed) if self.allowed.within else (self._allowed,)
        tests = (self._narrowing(fit).holds if self.allowed.requirements else fit.holds for fit in fits)
        return any(holds(area & self._allowed) for holds in tests for area in areas)

    def _narrowing(self, fit: Fit) -> Narrowing:
        return Narrowing(
            self._state,
            self._container,
            fit,
            self.weights,
            self.allowed.requirements,
            exclusive=self._exclusive,
            around=self._options.around,
        )

    def _exclusive_fits(self) -> list[ExclusiveFit]:
        layout, container = self._state.layout, self._container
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
            else affinity_floors(self._state, container, binding_only=tenants_yield)
        )
        # Only these change which CPUs are picked, and `fits` is quicker without the weights.
        weights = self.weights if container.spec.devices or layout.machine.efficiency else None
        fits = [
            fit_for(container, self._options)(
                self._state, container, self._options, isolated=kind, floors=floors, weights=weights
            )
            for kind in kinds
        ]
        self._shortage = fits[-1].shortage
        return fits

    def _shared_fits(self) -> Iterator[SharedFit]:
        """Yield ever less demanding ways to hold the shared part."""
        state, container, pool = self._state, self._container, self._state.pools.shared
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
        # A hard rule may leave it nothing roomier. Without one, the whole machine always is.
        roomy = [True, False] if self._bound else [True]
        for (charge, width), roomy_only in product(
            dict.fromkeys(ways), [False] if container.demand.exclusive else roomy
        ):
            fit = SharedFit(state, container, pool, charge, width, room=self._room if roomy_only else None)
            self._shortage = fit.shortage
            yield fit

    @cached_property
    def _reserved_candidate(self) -> Candidate | None:
        if not self._container.demand.reserved:
            return None
        pool = self._state.pools.reserved
        reserved = pool.span_in()
        fit = SharedFit(self._state, self._container, pool, self._container.demand.shared, 0)
        areas = self.allowed.within.split(reserved) if self.allowed.within else (reserved,)
        for area in (x & reserved & self._allowed for x in areas):
            if fit.holds(area) and self._spares_rivals(area, 0):
                return Candidate(area, area, area, fit, _ONLY_CHOICE, [])
        return None

    def _floating(self) -> list[Candidate]:
        state = self._state
        fit = SharedFit(state, self._container, state.pools.shared, 0, 0)
        for whole in (self._allowed & ~avoided_cpus(state, self._container) | self._kept, self._allowed):
            area = self._fair_part(fit, whole)
            if fit.holds(area) and self._spares_rivals(area, 0):
                cpus = fit.shape(area).footprint
                if self.home and not self._options.waiting:
                    return [self._scoring.candidate(state.layout.cpus, area, cpus, fit)]
                return [Candidate(state.layout.cpus, area, cpus, fit, _ONLY_CHOICE, [])]
        return []

    def _fair_part(self, fit: Fit, area: CpuSet) -> CpuSet:
        if self._rivals and isinstance(fit, SharedFit):
            return self._rivals.fair_part(area, fit.holds_request)
        return area

    def _spares_rivals(self, cpus: CpuSet, held: CpuSet) -> bool:
        return not self._rivals or self._rivals.can_spare(cpus, held)

    def _zones(self) -> Iterator[tuple[CpuSet, bool]]:
        """Yield the candidate zones from narrow to wide, and whether each is of the narrowest level."""
        layout, within = self._state.layout, self.allowed.within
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
            self._state.steps.taken += 1
            area = zone & self._allowed
            if area and area in seen:
                continue
            seen.add(area)
            if not narrowest and candidates and not self._may_do_better(zone, candidates):
                continue
            area = self._fair_part(fit, area)
            if not fit.holds(area):
                self._unfit[zone] = None
            elif self.allowed.requirements and (failed := narrowing.failed_requirement(area)):
                self._unfit[zone] = failed.reason
            elif self._is_outweighed(zone, area):
                self._outweighed[zone] = None
            elif (candidate := self._candidate(fit, zone, narrowing.best_part(area), narrowest)) is None:
                self._unfit[zone] = None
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
        return all(x.rank.shared_cores for x in inside) and not self._state.layout.spread(zone)

    @cached_property
    def _least_losses(self) -> list[tuple[CpuSet, int]]:
        parts = (self.home or self._state.layout.cells).domains
        rest = self._state.layout.cpus & ~union(parts)
        self._state.steps.taken += len(parts) * len(self.weights.rules) // 64
        return [(x, self.weights.least_rule_loss(x)) for x in (*parts, rest) if x & self._allowed]

    def _is_outweighed(self, zone: CpuSet, area: CpuSet) -> bool:
        if self._worst_loss is None or self.weights.touch:
            return False
        if self.weights.least_loss(area) > self._worst_loss:
            return True
        return self.weights.narrower_is_no_worse and not zone & ~union(self._outweighed)

    def _candidate(self, fit: Fit, zone: CpuSet, area: CpuSet, narrowest: bool) -> Candidate | None:
        self._state.steps.taken += _STEPS_TO_SCORE + len(self.weights.rules) // 8
        if self._exclusive and narrowest and not self._pick_matters(fit, area):
            return self._scoring.candidate(zone, area, area, fit)
        shape = fit.shape(area)
        if not self._spares_rivals(shape.footprint, shape.held):
            return None
        return self._scoring.candidate(zone, area, shape.footprint, fit)

    def _pick_matters(self, fit: Fit, area: CpuSet) -> bool:
        weights = self.weights
        if isinstance(fit, ExclusiveFit) and fit.may_share_a_core(area):
            return True
        if self.allowed.yielding or weights.touch or weights.enclosures or weights.other_core_type:
            return True
        return bool(weights.devices and not weights.devices.is_uniform(area))

    def why_not(self, zone: CpuSet) -> str:
        """Complete "these zones ..." for a zone that does not hold the container."""
        layout = self._state.layout
        if reason := self._unfit.get(zone):
            return reason
        # An exclusive container cannot use reserved CPUs, so the cause need not cover them.
        usable = layout.unreserved(zone) or zone if self._exclusive else zone
        left = usable
        for exclusion in self.allowed.exclusions:
            left &= ~exclusion.cpus
            if not left:
                return max(self.allowed.exclusions, key=lambda x: (x.cpus & usable).bit_count()).reason
        if self._exclusive and zone.bit_count() < (wanted := self._container.demand.exclusive):
            return f"have fewer than {wanted} CPUs in all"
        if not self._spares_rivals(zone, 0):
            return "hold the last shared CPUs of a container that the anti-affinity keeps away"
        if not self._exclusive and self._room.is_squeezed(self._state.pools.shared.span_in(left)):
            return "have only a few shared CPUs left, while other zones are idle"
        if left != usable:
            widest = max(self.allowed.exclusions, key=lambda x: (x.cpus & usable).bit_count())
            return f"{self._shortage} once CPUs that {widest.reason} are left out"
        return self._shortage

    def placement(self, candidate: Candidate) -> Placement:
        if candidate.placement is None:
            state, container = self._state, self._container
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
            shape.why = self._why(candidate, shape)
            candidate.placement = with_memory(state, container, shape)
        return candidate.placement

    def _avoid_busy_siblings(self, candidate: Candidate, shape: Placement) -> None:
        fit, old = candidate.fit, shape.exclusive
        wanted = self._container.profile.weights.get(LEAST_LOADED) and not self._bound
        if not (wanted and isinstance(fit, ExclusiveFit)):
            return
        new, weights = beside_idle_siblings(self._state, fit, candidate.area, old), self.weights
        if new != old and all(cost(new) <= cost(old) for cost in (weights.loss, weights.remoteness)):
            shape.exclusive = new

    def _floats(self, candidate: Candidate) -> bool:
        """Whether nothing but others' rules and taints keeps the candidate from the whole machine."""
        if self._bound or candidate.zone != self._state.layout.cpus or candidate is self._reserved_candidate:
            return False
        left_out = self._allowed & ~candidate.area & ~(self._rivals.contested if self._rivals else 0)
        return not left_out & ~avoided_cpus(self._state, self._container)

    def take(self, candidate: Candidate) -> None:
        placement, rivals = self.placement(candidate), self._rivals
        self._state.place(self._container, placement)
        if rivals:
            rivals.narrow(placement.footprint)

    def _why(self, candidate: Candidate, shape: Placement) -> Reason:
        if candidate.rank is _ONLY_CHOICE:
            if self._container.demand.preserved:
                return Reason("cpu.preserve leaves its CPUs alone")
            if shape.waiting:
                return Reason("it runs on shared CPUs until there is room for its exclusive ones")
            if shape.is_floating:
                barred = [
                    f", except those that {exclusion.reason}"
                    for exclusion in self.allowed.exclusions
                    if exclusion.cpus
                ]
                barred += [", except those that a required anti-affinity closes to it"] * bool(self._rivals)
                return Reason(
                    f"no rule gives it a home, so it floats over the shared CPUs{''.join(barred[:1])}"
                )
            return Reason("it runs on the reserved CPUs")
        layout, scoring = self._state.layout, self._scoring
        rows = [
            CandidateRow(
                layout.describe(x.zone)[0], None, scoring.points(x), x is candidate, x.lacks, x.shared_cores
            )
            for x in self.candidates
        ]
        fitting = {x.zone for x in self.candidates}
        rows += [
            CandidateRow(layout.describe(x)[0], singular(self.why_not(x)))
            for x in self._unfit
            if x not in fitting
        ]
        rows += [CandidateRow(layout.describe(x)[0], "meets less rule weight") for x in self._outweighed]
        if shape.is_floating:
            reason = "it floats over the shared CPUs, because no narrower zone suits it"
        else:
            what = count_of(shape.exclusive.bit_count(), "exclusive CPU") if self._exclusive else "a home"
            cause = "it is the best place together with the containers that its rules tie it to"
            if self._outweighed and len(self.candidates) == 1:
                cause = "it meets the most weight of rules and devices"
            elif candidate is self.candidates[0]:
                cause = scoring.decider(candidate, self.candidates[1] if len(self.candidates) > 1 else None)
            elif candidate is self._least_loaded:
                profile = self._container.profile.name
                cause = f"it scores best under the {profile} profile, given the measured load"
            zone = shown_home(layout, shape)
            reason = f"{what} in {'the machine' if zone == MACHINE else zone}, because {cause}"
        return Reason(reason, scoring.columns, tuple(rows), self._container.profile.weights)


def _ties(container: ContainerState) -> int:
    return sum(len(x.members) for _, x in container.own_rules) + sum(
        len(x.owners) for x in container.matched_by
    )


def _repeats(wide: Candidate, narrow: Candidate) -> bool:
    """Whether a wider zone has come down to CPUs that a narrower one offers already."""
    return not wide.footprint & ~narrow.footprint and wide.rank[:6] >= narrow.rank[:6]
