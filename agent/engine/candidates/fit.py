"""Whether a set of CPUs can hold a container, and what it would get there."""

from collections.abc import Sequence
from enum import Flag, auto
from functools import partial
from itertools import chain
from typing import NamedTuple, Protocol

from agent.demand.cpus import MILLI
from agent.engine.candidates.cpu_picker import least_useful, pick_preferring
from agent.engine.candidates.shared_room import SharedRoom
from agent.engine.constraints.weights import RuleWeights
from agent.engine.state.container import ContainerState
from agent.engine.state.cpu_accounts import CpuAccounts, SharerKind
from agent.engine.state.placement import Placement
from agent.engine.state.pools import Margin, Pool, sparable
from agent.engine.state.state import State
from agent.engine.state.wording import count_of
from agent.workload.quantity import format_cpu
from topology.cpuset import CpuSet


class Yielding(Flag):
    """Whose requests for shared CPUs an exclusive container may pass over. `make_way` then moves them."""

    NOBODY = 0
    SOFT = auto()
    """Shared containers that may move and have no hard rule."""
    TENANTS = auto()
    """Those of other, untrusted namespaces, beyond the whole CPUs that they request."""
    FLOOR = auto()
    """minSharedCPUs. It never yields: this only asks whether it is the cause of a refusal."""


def moves_for(container: ContainerState, sharer_kind: SharerKind) -> bool:
    """A container's hard rules reach only as far as its trust does."""
    return sharer_kind.soft and (
        not container.has_hard_rules
        or container.demand.binds_others
        or sharer_kind.namespace == container.sharer_kind.namespace
    )


def is_tenant_to(container: ContainerState, sharer_kind: SharerKind) -> bool:
    return not sharer_kind.trusted and sharer_kind.namespace != container.sharer_kind.namespace


def accounts_for(state: State, container: ContainerState, yielding: Yielding) -> CpuAccounts:
    if not yielding:
        return state.capacity
    if yielding is Yielding.FLOOR:
        return state.capacity.without_floor()
    return state.capacity.without(
        lambda x: Yielding.SOFT in yielding and moves_for(container, x),
        lambda x: Yielding.TENANTS in yielding and is_tenant_to(container, x),
    )


class SearchOptions(NamedTuple):
    """How a place is to be looked for."""

    region: CpuSet = -1
    avoid: CpuSet = 0
    """CPUs to take last, because a container that is being placed again was on them."""
    around: CpuSet = 0
    """CPUs that the place must include, so that a home widens and does not move."""
    float_for_now: bool = False
    """Float for now; the rebalancer will find it a home."""
    waiting: bool = False
    """Take no more exclusive CPUs, and run the rest shared, however crowded."""
    relaxed: bool = False
    """Ignore hard rules: the container is running, and no place meets them."""
    urgent: bool = False
    """It had these CPUs before, so the requests of floating containers do not hold it back."""
    yielding: Yielding = Yielding.NOBODY
    saves_cores: bool = False
    """Whole cores were scarce before the container was lifted."""
    by_load: bool = False
    """Let measured load choose among the places that are found."""


class Fit(Protocol):
    isolated: bool

    @property
    def shortage(self) -> str:
        """Completes "these zones ...", for those that do not hold the container."""

    def holds(self, area: CpuSet) -> bool: ...

    def shape(self, area: CpuSet) -> Placement:
        """Return the CPUs that the container would get in an area that holds it."""


class SharedFit:
    isolated = False

    def __init__(
        self,
        state: State,
        container: ContainerState,
        pool: Pool,
        charge: int,
        width: int,
        *,
        room: SharedRoom | None = None,
    ) -> None:
        """`width` is the least of shared CPU that it needs. With `room` it must not be squeezed either."""
        self._room = room
        self._capacity = state.capacity
        self._pool = pool
        self._kept = container.placement or Placement()
        self._charge = charge
        self._width = max(width, 1)

    @property
    def shortage(self) -> str:
        if self._width > max(self._charge, MILLI):
            request, limit = format_cpu(self._charge), format_cpu(self._width)
            return f"have too few shared CPUs for a request of {request} and a limit of {limit}"
        return (
            f"have less than {format_cpu(self._charge)} of shared CPU unclaimed"
            if self._charge
            else "have no shared CPU"
        )

    def holds(self, area: CpuSet) -> bool:
        span = self._pool.span_in(area)
        if self._kept.exclusive & ~area or self._pool.count_in(span) * MILLI < self._width:
            return False
        if self._charge and self._capacity.room(span) < self._charge:
            return False
        return not (self._room and self._room.is_squeezed(span))

    def holds_request(self, area: CpuSet) -> bool:
        span = self._pool.span_in(area)
        return bool(self._pool.cpus_in(span)) and (
            not self._charge or self._capacity.room(span) >= self._charge
        )

    def shape(self, area: CpuSet) -> Placement:
        kept, pool = self._kept, self._pool
        return Placement(kept.exclusive, kept.parked, pool.span_in(area), charge=self._charge, pool=pool.name)


class ExclusiveFit:
    def __init__(
        self,
        state: State,
        container: ContainerState,
        options: SearchOptions,
        *,
        isolated: bool,
        floors: Sequence[CpuSet] = (),
        weights: RuleWeights | None = None,
    ) -> None:
        """Each of `floors` must keep one shared CPU."""
        self._state, self._container, self.isolated = state, container, isolated
        self._layout, self._capacity = layout, capacity = (
            state.layout,
            accounts_for(state, container, options.yielding),
        )
        self._kept = container.placement or Placement()
        self._avoid = options.avoid
        self._devices = weights.devices if weights else None
        self._other_core_type = weights.other_core_type if weights else 0
        self._floors = [Margin(cpus, 0, state.pools.count_in(cpus) - 1) for cpus in floors]
        self._fraction, self._mixed = container.demand.shared, container.demand.mixed
        self._whole = container.demand.shape.whole_cores and not options.relaxed
        self.need = container.demand.exclusive - self._kept.exclusive.bit_count()
        self.free = layout.isolated & ~capacity.held if isolated else state.pools.grantable_in()
        if self._whole:
            self.free = layout.whole_cores(self.free)
        self._beside_others = layout.with_siblings(capacity.held & ~self._kept.held) & self.free
        """Free threads of the cores on which another container has an exclusive CPU."""
        self._scarce = bool(self._beside_others) and (
            options.saves_cores or capacity.cores_are_scarce(isolated=isolated)
        )
        self.may_share = self.need % layout.threads if self._scarce else 0
        """So many odd threads go beside another container's, to keep the last whole cores whole."""
        may_preempt = state.settings.preemption and container.spec.pod.info.preempts
        headroom = capacity.headroom(container.priority if may_preempt else None)
        self.starves = bool(self.need) and not (isolated or options.urgent) and headroom < self.need * MILLI
        self._prepare(options, headroom)

    def _prepare(self, options: SearchOptions, headroom: int) -> None:
        """A subclass narrows `free` here. `headroom` is what the shared requests leave, in thousandths."""

    @property
    def possible(self) -> bool:
        return not self.starves and self.free.bit_count() >= self.need

    @property
    def shortage(self) -> str:
        if self.starves and self.free.bit_count() >= self.need:
            return f"cannot spare {count_of(self.need, 'CPU')} beside the shared containers' requests"
        kind = "free isolated CPU" if self.isolated else "free CPU"
        amount = f"fewer than {count_of(self.need, kind)}" if self.need > 1 else f"no {kind}"
        return (
            f"have {amount}"
            + " in whole cores" * self._whole
            + " beside room for its shared part" * self._mixed
        )

    def takeable(self, area: CpuSet) -> CpuSet:
        """Return CPUs of which any `need` can go, leaving each set of shared containers what it must keep."""
        free = area & self.free
        if self.starves or free.bit_count() < self.need:
            return 0
        if not self.isolated:
            free = sparable(
                free,
                chain(self._floors, self._capacity.margins()),
                partial(least_useful, self._layout),
                need=self.need,
                in_whole_cores=self._layout.whole_cores if self._whole else None,
            )
        return free if free.bit_count() >= self.need else 0

    def holds(self, area: CpuSet) -> bool:
        if self._kept.exclusive & ~area or (self.need and not self.takeable(area)):
            return False
        taken = 0 if self.isolated else self.need
        if self._whole and taken:
            # Parked threads cost CPUs too, and how many depends on the cores that are picked.
            held = self.shape(area).held & ~self._kept.held
            strips = any((held & cpus).bit_count() > spare for cpus, _, spare in self._floors)
            if strips or not self._capacity.can_spare(held):
                return False
            taken = held.bit_count()
        return not self._mixed or self._has_shared_room(area, taken)

    def _shared_span(self, area: CpuSet) -> CpuSet:
        return self._state.pools.shared.span_in(area) if self._mixed else 0

    def _has_shared_room(self, area: CpuSet, taken: int) -> bool:
        """One that only bursts requests nothing more, but needs a shared CPU to be left."""
        return self._capacity.room(self._shared_span(area)) >= taken * MILLI + max(self._fraction, 1)

    def shape(self, area: CpuSet) -> Placement:
        exclusive, parked = self._kept.exclusive, self._kept.parked
        if self.need:
            picked = self._pick(self.takeable(area))
            exclusive |= picked
            parked |= self._layout.with_siblings(picked) & ~picked if self._whole else 0
        span = self._shared_span(area)
        return Placement(exclusive, parked, span, charge=self._fraction)

    def _pick(self, free: CpuSet) -> CpuSet:
        kept, picked = self._kept.exclusive, 0
        for part, count in (
            self._devices.split(free, self.need, kept) if self._devices else [(free, self.need)]
        ):
            avoid = self._avoid if (part & ~self._avoid).bit_count() >= count and not self._whole else 0
            unwanted = (avoid, self._layout.beside_reserved, self._other_core_type)
            picked |= self._pick_apart(part, count, kept | picked, unwanted)
        return picked

    def _pick_apart(self, free: CpuSet, count: int, beside: CpuSet, unwanted: tuple[CpuSet, ...]) -> CpuSet:
        """Keep off the cores of other exclusive containers, unless that takes one more NUMA node."""
        layout = self._layout
        picked = pick_preferring(layout, free, count, beside, unwanted)
        if (picked & self._beside_others).bit_count() <= self.may_share:
            return picked
        order = [*unwanted, self._beside_others]
        if not self._scarce:
            # With cores to spare, even the sibling of a reserved CPU is better than sharing a core.
            order.append(order.pop(order.index(layout.beside_reserved)))
        apart = pick_preferring(layout, free, count, beside, order)
        return apart if layout.spread(apart | beside) <= layout.spread(picked | beside) else picked

    def may_share_a_core(self, area: CpuSet) -> bool:
        """If not, no CPU that it would get in this area lies beside another container's exclusive one."""
        if not area & self._beside_others:
            return False
        unwanted = self._beside_others | self._layout.beside_reserved
        return bool(self.may_share) or (self.takeable(area) & ~unwanted).bit_count() < self.need

    def on_shared_cores(self, cpus: CpuSet) -> int:
        """Count the threads that would lie beside another container's, if it got the best of these CPUs."""
        if not cpus & self._beside_others:
            return 0
        return max(self.need - (cpus & self.free & ~self._beside_others).bit_count(), 0)

    def fill(self, zone: CpuSet, size: int) -> float:
        """Return 1 if the container would take the zone's last free CPU, and less for each that is left."""
        left = (
            min((zone & self.free).bit_count(), self._capacity.room(zone) // MILLI)
            if not self.isolated
            else (zone & self.free).bit_count()
        )
        return min(max(1 - (left - self.need) / size, 0.0), 1.0)

    def whole_core_share(self, cpus: CpuSet) -> float:
        """Return how much of what could be whole cores would be. Sharing counts against it, unless meant."""
        wanted = self.need - self.need % self._layout.threads
        whole = self._layout.whole_cores(cpus & self.free).bit_count() / wanted if wanted else 1.0
        return min(whole, 1 - max(self.on_shared_cores(cpus) - self.may_share, 0) / max(self.need, 1))
