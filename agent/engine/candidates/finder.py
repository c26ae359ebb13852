"""Filter, then score: every place that one container could have, best first."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from agent.engine.candidates.fit import Ask, ExclusiveFit, Fit, SharedFit
from agent.engine.candidates.home_level import home_level, shown_home, shunned
from agent.engine.candidates.memory_nodes import with_memory
from agent.engine.candidates.scoring import Option, Rank, Scoring
from agent.engine.constraints.allowed_cpus import Limits, company_floors, limits_of
from agent.engine.constraints.weights import Wishes, wishes_of
from agent.engine.state.container import Resident
from agent.engine.state.demand import MILLI, Isolation
from agent.engine.state.placement import MACHINE, RESERVED, Placement, Row, Why
from agent.engine.state.state import State
from agent.engine.state.wording import count_of, singular
from agent.engine.state.zones import Partition
from topology.cpuset import CpuSet, union

_MOST_FIRST_WISHES = 8
_ONLY_CHOICE = Rank(0, 0, True, 0, 0, 0, 0.0, 0)


class Survey:
    """Valid for the state as it is when made. The container is unplaced, or holds only CPUs that it keeps."""

    def __init__(
        self,
        state: State,
        resident: Resident,
        ask: Ask,
        *,
        narrowing: bool = True,
        worst_loss: int | None = None,
    ) -> None:
        """Places that lose more than `worst_loss` are left out unscored, which is most of the work."""
        if state.checkpoint:
            state.checkpoint()
        self._state = state
        self._resident = resident
        self._ask = ask
        ignores_rules = ask.relaxed or resident.demand.preserved
        self.limits = Limits() if ignores_rules else limits_of(state, resident, narrowing=narrowing)
        self._kept = resident.placement.held if resident.placement else 0
        self._allowed = (self.limits.allowed & ask.region | self._kept) & state.layout.cpus
        self._exclusive = bool(resident.demand.exclusive) and not ask.short
        self._bound = resident.has_hard_rules and not ask.relaxed
        self.home = None if self._exclusive or ask.roam else home_level(state, resident)
        self._unfit: dict[CpuSet, None] = {}
        self._shortage = "have no shared CPU"
        self._worst_loss = worst_loss
        self._outweighed: dict[CpuSet, None] = {}

    @cached_property
    def wishes(self) -> Wishes:
        return wishes_of(self._state, self._resident)

    @cached_property
    def _scoring(self) -> Scoring:
        return Scoring(self._state, self._resident, self.wishes, self.home)

    @cached_property
    def options(self) -> list[Option]:
        if self._exclusive:
            found = [option for fit in self._exclusive_fits() if fit.possible for option in self._scan(fit)]
        elif self._reserved_option:
            found = [self._reserved_option]
        elif self.home is None or (self._ask.short and not self._bound):
            found = self._floating()
        else:
            found = next((x for x in map(self._scan, self._shared_fits()) if x or self._outweighed), [])
            if not (found or self._outweighed or self._bound):
                found = self._floating()
        return sorted(found, key=lambda option: option.rank)

    def fits(self) -> bool:
        """Whether there is any option, found without ranking them."""
        fits = self._exclusive_fits() if self._exclusive else self._shared_fits()
        areas = self.limits.within.split(self._allowed) if self.limits.within else (self._allowed,)
        return any(fit.holds(area & self._allowed) for fit in fits for area in areas)

    def _exclusive_fits(self) -> list[ExclusiveFit]:
        layout, resident = self._state.layout, self._resident
        isolation = resident.demand.isolation
        if resident.placement and resident.placement.exclusive:
            kinds = [bool(resident.placement.exclusive & layout.isolated)]
        elif isolation is Isolation.REQUIRE and not self._ask.relaxed:
            kinds = [True]
        elif layout.isolated and (isolation is not Isolation.AVOID or self._selects_isolated()):
            kinds = [True, False]
        else:
            kinds = [False]
        floors = [] if self._ask.relaxed else company_floors(self._state, resident)
        fits = [
            ExclusiveFit(self._state, resident, self._ask, isolated=kind, floors=floors) for kind in kinds
        ]
        self._shortage = fits[-1].shortage
        return fits

    def _selects_isolated(self) -> bool:
        layout = self._state.layout
        return any(not layout.select(rule) & ~layout.isolated for rule in self._resident.rules.cpus)

    def _shared_fits(self) -> Iterator[SharedFit]:
        """Yield ever less demanding ways to hold the shared part."""
        state, resident, usable = self._state, self._resident, self._state.layout.ordinary
        kept = resident.placement.exclusive.bit_count() if resident.placement else 0
        request = resident.demand.total - kept * MILLI
        limit = max(resident.container.resources.cpu_limit - kept * MILLI, request)
        widest = (self._allowed & usable & state.capacity.pool).bit_count() * MILLI
        ways = [(request, min(limit, widest))]
        if self._bound:
            ways += [(request, 0), (0, min(limit, widest)), (0, 0)] if self._ask.short else [(request, 0)]
        for charge, width in dict.fromkeys(ways):
            fit = SharedFit(state, resident, usable, charge, width)
            self._shortage = fit.shortage
            yield fit

    @cached_property
    def _reserved_option(self) -> Option | None:
        reserved = self._state.layout.reserved
        if not self._resident.demand.reserved:
            return None
        fit = SharedFit(self._state, self._resident, reserved, self._resident.demand.shared, 0)
        areas = self.limits.within.split(reserved) if self.limits.within else (reserved,)
        for area in (x & reserved & self._allowed for x in areas):
            if fit.holds(area) and self._spares_floaters(area, 0):
                return Option(area, area, area, fit, _ONLY_CHOICE, [])
        return None

    def _floating(self) -> list[Option]:
        state = self._state
        fit = SharedFit(state, self._resident, state.layout.ordinary, 0, 0)
        for area in (self._allowed & ~shunned(state, self._resident) | self._kept, self._allowed):
            if fit.holds(area):
                cpus = fit.shape(area).footprint
                if self.home and not self._ask.short:
                    return [self._scoring.option(state.layout.cpus, area, cpus, fit)]
                return [Option(state.layout.cpus, area, cpus, fit, _ONLY_CHOICE, [])]
        return []

    def _zones(self) -> Iterator[tuple[CpuSet, bool]]:
        """Yield the candidate zones from narrow to wide, and whether each is of the narrowest level."""
        layout, within = self._state.layout, self.limits.within
        start = self.home or layout.cells
        for position, zone in enumerate(layout.ladder(start)):
            if zone & self._ask.region:
                for part in [zone & domain for domain in within.split(zone)] if within else (zone,):
                    if not self._ask.around & ~part:
                        yield part, position < len(start.domains)

    def _scan(self, fit: Fit) -> list[Option]:
        options: list[Option] = []
        seen: set[CpuSet] = set()
        wanted = self.wishes.strongest_first(exclusive=self._exclusive)
        for zone, narrowest in self._zones():
            area = zone & self._allowed
            if area and area in seen:
                continue
            seen.add(area)
            if not narrowest and options:
                # A wider zone is worth a look only if it could meet more weight than those inside it.
                losses = [option.rank.loss for option in options if option.zone | zone == zone]
                if losses and min(losses) <= self.wishes.least_loss(zone):
                    continue
            if not fit.holds(area):
                self._unfit[zone] = None
            elif self._is_outweighed(zone, area):
                self._outweighed[zone] = None
            elif (option := self._option(fit, zone, self._narrowed(fit, area, wanted), narrowest)) is None:
                self._unfit[zone] = None
            elif narrowest or not any(_repeats(option, other) for other in options):
                options.append(option)
        return options

    def _is_outweighed(self, zone: CpuSet, area: CpuSet) -> bool:
        if self._worst_loss is None or self.wishes.touch:
            return False
        # A wide zone meets no more weight than the best of its parts.
        return self.wishes.least_loss(area) > self._worst_loss or not zone & ~union(self._outweighed)

    def _narrowed(self, fit: Fit, area: CpuSet, wanted: list[CpuSet]) -> CpuSet:
        """Return the part of an area that grants the most wishes and still holds the container."""
        cutting = [cpus for cpus in wanted if 0 != area & cpus != area]
        if self._ask.around and self._resident.rules.preferences.movable is False:
            cutting = [cpus for cpus in cutting if not self._ask.around & ~cpus]
        best = self._grant_in_turn(fit, area, cutting) if cutting else area
        if len(cutting) > 2 and not self._exclusive:
            # Lighter wishes may outweigh the heaviest together. Cells find that for the exclusive.
            for cpus in cutting[1:_MOST_FIRST_WISHES]:
                best = min(best, self._grant_in_turn(fit, area, [cpus, *cutting]), key=self.wishes.loss)
        return best

    def _grant_in_turn(self, fit: Fit, area: CpuSet, wanted: list[CpuSet]) -> CpuSet:
        for cpus in wanted:
            part = area & cpus
            if (
                part
                and part != area
                and fit.holds(part)
                and all(x & part or not x & area for x in self.wishes.touch)
            ):
                area = part
        return area

    def _option(self, fit: Fit, zone: CpuSet, area: CpuSet, narrowest: bool) -> Option | None:
        if self._exclusive and narrowest and not (self.limits.yielding or self.wishes.touch):
            return self._scoring.option(zone, area, area, fit)
        shape = fit.shape(area)
        if not self._spares_floaters(shape.footprint, shape.held):
            return None
        return self._scoring.option(zone, area, shape.footprint, fit)

    @cached_property
    def _floater_spans(self) -> tuple[set[CpuSet], list[Partition]]:
        yielding = self.limits.yielding
        return {x.footprint for _, x in yielding}, list({partition: None for partition, _ in yielding})

    def _spares_floaters(self, cpus: CpuSet, held: CpuSet) -> bool:
        """Whether each floating container that must give way would keep a CPU."""
        if not self.limits.yielding:
            return True
        spans, partitions = self._floater_spans
        left = self._state.capacity.pool & ~held & ~union(partition.cover(cpus) for partition in partitions)
        return all(span & left for span in spans)

    def why_not(self, zone: CpuSet) -> str:
        """Complete "these zones ..." for a zone that does not hold the container."""
        layout = self._state.layout
        # Reserved CPUs are of no use to an exclusive container, so a bar need not cover them to be the cause.
        usable = zone & ~layout.reserved or zone if self._exclusive else zone
        left = usable
        for bar in self.limits.bars:
            left &= ~bar.cpus
            if not left:
                return max(self.limits.bars, key=lambda x: (x.cpus & usable).bit_count()).reason
        if self._exclusive and zone.bit_count() < (wanted := self._resident.demand.exclusive):
            return f"have fewer than {wanted} CPUs in all"
        if self.limits.yielding and not self._spares_floaters(zone, 0):
            return "hold the last shared CPUs of a container that the anti-affinity keeps away"
        if left != usable:
            widest = max(self.limits.bars, key=lambda x: (x.cpus & usable).bit_count())
            return f"{self._shortage} once CPUs that {widest.reason} are left out"
        return self._shortage

    def placement(self, option: Option) -> Placement:
        if option.placement is None:
            state, resident = self._state, self._resident
            shape = option.fit.shape(option.area)
            shape.home = state.layout.name(
                option.zone if shape.span else state.layout.cells.cover(shape.exclusive)
            )
            if option is self._reserved_option:
                shape.home = RESERVED
            shape.short = self._ask.short and bool(resident.demand.exclusive)
            shape.charge = 0 if shape.short else resident.demand.shared
            shape.relaxed = self._ask.relaxed
            if self._roams(option) and not shape.exclusive:
                shape.floats, shape.charge = True, 0
            shape.why = self._why(option, shape)
            option.placement = with_memory(state, resident, shape)
        return option.placement

    def _roams(self, option: Option) -> bool:
        """Whether nothing but others' rules and taints keeps the option from the whole machine."""
        if self._bound or option.zone != self._state.layout.cpus or option is self._reserved_option:
            return False
        return not self._allowed & ~option.area & ~shunned(self._state, self._resident)

    def take(self, option: Option) -> None:
        state, path = self._state, self._resident.container.path
        placement = self.placement(option)
        state.place(self._resident, placement)
        for partition, other in self.limits.yielding:
            barred = partition.cover(placement.footprint)
            if other.placement and other.placement.span & barred:
                why = Why(f"it floats outside the zones of {path}, whose anti-affinity matches it")
                state.place(other, replace(other.placement, span=other.placement.span & ~barred, why=why))

    def _why(self, option: Option, shape: Placement) -> Why:
        if option.rank is _ONLY_CHOICE:
            if self._resident.demand.preserved:
                return Why("cpu.preserve leaves its CPUs alone")
            if shape.short:
                return Why("it runs on shared CPUs until there is room for its exclusive ones")
            if shape.floats:
                barred = [f", except those that {bar.reason}" for bar in self.limits.bars if bar.cpus]
                return Why(f"no rule gives it a home, so it floats over the shared CPUs{''.join(barred[:1])}")
            return Why("it runs on the reserved CPUs")
        layout, scoring = self._state.layout, self._scoring
        rows = [Row(layout.describe(x.zone)[0], None, scoring.points(x), x is option) for x in self.options]
        fitting = {x.zone for x in self.options}
        rows += [
            Row(layout.describe(x)[0], singular(self.why_not(x))) for x in self._unfit if x not in fitting
        ]
        rows += [Row(layout.describe(x)[0], "meets less rule weight") for x in self._outweighed]
        if shape.floats:
            reason = "it floats over the shared CPUs, because no narrower zone suits it"
        else:
            what = count_of(shape.exclusive.bit_count(), "exclusive CPU") if self._exclusive else "a home"
            cause = "it is the best place together with the containers that its rules tie it to"
            if self._outweighed and len(self.options) == 1:
                cause = "it meets the most weight of rules and devices"
            elif option is self.options[0]:
                cause = scoring.decider(option, self.options[1] if len(self.options) > 1 else None)
            zone = shown_home(layout, shape)
            reason = f"{what} in {'the machine' if zone == MACHINE else zone}, because {cause}"
        return Why(reason, scoring.columns, tuple(rows))


def _repeats(wide: Option, narrow: Option) -> bool:
    """Whether a wider zone has come down to CPUs that a narrower one offers already."""
    return not wide.footprint & ~narrow.footprint and wide.rank[:5] >= narrow.rank[:5]
