"""The account of CPUs: who holds which, and what the shared containers of each span must keep."""

from collections import Counter
from collections.abc import Callable
from copy import copy
from typing import NamedTuple

from agent.demand.cpus import MILLI
from agent.engine.state.placement import Placement
from agent.engine.state.pools import Margin, Pools
from agent.engine.state.steps import Steps
from agent.engine.zones.layout import Layout
from topology.cpuset import CpuSet

_CACHED_LOADS = 512
_MOST_OVERLAPS = 4
_FEW_CPUS, _FEW_CORES = 1 / 4, 1 / 8


class SharerKind(NamedTuple):
    """What decides whether a shared container gives way on its span to another container."""

    namespace: str
    trusted: bool
    soft: bool
    """It has no hard rule and no exclusive CPU, and may move."""


class CpuAccounts:
    def __init__(self, layout: Layout, steps: Steps) -> None:
        self._layout = layout
        self._steps = steps
        self._min_shared = layout.min_shared
        self.held: CpuSet = 0
        """Exclusive or parked."""
        self.pools = Pools(layout)
        self.requests: Counter[int | None] = Counter()
        """All shared requests, floating or homed, by priority."""
        self._spans: dict[CpuSet, list[int]] = {}
        """For each span, how many containers have it, and the sum of their requests."""
        self._by_kind: dict[tuple[CpuSet, SharerKind], list[int]] = {}
        """The same, for each kind of sharer."""
        self._loads: dict[CpuSet, int] = {}
        self._enclosing: dict[CpuSet, list[CpuSet]] = {}
        """For each span, the sets in `_loads` that hold it."""
        self._margins: list[Margin] | None = None
        self._watched: list[tuple[CpuSet, int]] | None = None
        self._margins_around: dict[CpuSet, list[int]] = {}
        """For a span, the positions in `_watched` of the sets that hold it."""

    def add(self, placement: Placement, sharer_kind: SharerKind) -> None:
        if placement.held & self.held:
            raise AssertionError("an exclusive CPU would have two owners")
        self._change(placement, sharer_kind, 1)

    def remove(self, placement: Placement, sharer_kind: SharerKind) -> None:
        self._change(placement, sharer_kind, -1)

    def _change(self, placement: Placement, sharer_kind: SharerKind, sign: int) -> None:
        if held := placement.held:
            self.held ^= held
            self.pools.note_held(self.held)
            self._margins = None
        if span := placement.span:
            part = self._by_kind.setdefault((span, sharer_kind), [0, 0])
            part[0] += sign
            part[1] += sign * placement.charge
            if not part[0]:
                del self._by_kind[span, sharer_kind]
            totals = self._spans.setdefault(span, [0, 0])
            was_used = totals[0] > 0
            totals[0] += sign
            totals[1] += sign * placement.charge
            if placement.charge:
                self._margins = None
                if span not in self._enclosing:
                    self._enclosing[span] = [cpus for cpus in self._loads if span | cpus == cpus]
                for cpus in self._enclosing[span]:
                    self._loads[cpus] += sign * placement.charge
            if not (was_used and totals[0]):
                self._margins = self._watched = None
            if not totals[0]:
                del self._spans[span]
                self._enclosing.pop(span, None)

    def with_layout(self, layout: Layout) -> "CpuAccounts":
        """Carry the accounts over to a layout with the same CPUs. This one must not be used again."""
        twin = copy(self)
        twin._layout, twin._margins, twin._watched = layout, None, None
        twin._min_shared = layout.min_shared
        return twin

    def without_floor(self) -> "CpuAccounts":
        """Return a view in which minSharedCPUs is not set, to tell whether that is in the way."""
        view = self.with_layout(self._layout)
        view._min_shared, view._loads, view._enclosing = 0, {}, {}
        return view

    def has_sharer(self, test: Callable[[SharerKind], bool]) -> bool:
        return any(test(sharer_kind) for span, sharer_kind in self._by_kind if span != self._layout.untainted)

    def without(
        self, moving: Callable[[SharerKind], bool], rounded: Callable[[SharerKind], bool]
    ) -> "CpuAccounts":
        """Return a view in which some sharers are gone, and others keep only their whole CPUs."""
        self._steps.taken += len(self._by_kind) // 4
        spans: dict[CpuSet, list[int]] = {}
        paid: Counter[CpuSet] = Counter()
        for (span, sharer_kind), (count, load) in self._by_kind.items():
            if moving(sharer_kind):
                continue
            if rounded(sharer_kind):
                paid[span] += load
            else:
                totals = spans.setdefault(span, [0, 0])
                totals[0] += count
                totals[1] += load
        for span, load in paid.items():
            if load >= MILLI:
                spans.setdefault(span, [1, 0])[1] += load - load % MILLI
        view = self.with_layout(self._layout)
        view._spans, view._loads, view._enclosing = spans, {}, {}
        return view

    def spans_touching(self, cpus: CpuSet) -> list[CpuSet]:
        return [span for span in self._spans if span & cpus]

    def load(self, cpus: CpuSet) -> int:
        """Return the requests that are homed inside these CPUs."""
        load = self._loads.get(cpus)
        if load is None:
            if len(self._loads) >= _CACHED_LOADS:
                self._loads.clear()
            self._enclosing.clear()
            load = self._loads[cpus] = sum(x[1] for span, x in self._spans.items() if span | cpus == cpus)
        return load

    def margins(self) -> list[Margin]:
        """List each set of CPUs that shared containers need."""
        if self._margins is None:
            margins = []
            for cpus, floor in self._watch():
                count, load = self.pools.count_in(cpus), self.load(cpus)
                needed = max(-(-load // MILLI), floor)
                margins.append(Margin(cpus, count * MILLI - load, max(count - needed, 0)))
            self._margins = margins
            self._steps.taken += len(margins) // 6
        return self._margins

    def _watch(self) -> list[tuple[CpuSet, int]]:
        """List those sets, smallest first, and how many CPUs each must keep even with no request."""
        if self._watched is None:
            layout, self._margins_around = self._layout, {}
            floors = dict.fromkeys(self._spans, 1)
            # These keep CPUs while nobody is there, for the shared containers to come.
            floors[layout.ordinary] = floors[layout.untainted] = max(self._min_shared, 1)
            zones = {zone for grade in layout.grades for zone in grade.domains} - floors.keys()
            self._steps.taken += len(self._spans) * len(zones) // 100
            # Zones that nest cannot overlap in part.
            uneven = [span for span in self._spans if span not in layout.nested_spans]
            overlapping = {x for span in uneven for x in self._spans if span & x not in (0, span, x)}
            pairs = {both for span in {*uneven, *overlapping} for both in self._overlaps(span)}
            watched = {*floors, *pairs, *filter(self._has_overlaps, zones), layout.cpus} - {0}
            self._watched = [(x, floors.get(x, 0)) for x in sorted(watched, key=lambda x: (x.bit_count(), x))]
        return self._watched

    def _overlaps(self, span: CpuSet) -> list[CpuSet]:
        """Join a span with each that it overlaps only in part: the two compete for CPUs."""
        self._steps.taken += len(self._spans) // 50
        return [span | other for other in self._spans if span & other not in (0, span, other)][
            :_MOST_OVERLAPS
        ]

    def _has_overlaps(self, zone: CpuSet) -> bool:
        """Whether spans overlap inside a zone, so that together they could request more than it has."""
        seen = 0
        for span in self._spans:
            if span | zone == zone:
                if span & seen:
                    return True
                seen |= span
        return False

    def room(self, span: CpuSet) -> int:
        """Return the largest request that can still be homed on these CPUs."""
        room = self.pools.count_in(span) * MILLI - self.load(span)
        margins = self.margins()
        if (around := self._margins_around.get(span)) is None:
            if len(self._margins_around) >= _CACHED_LOADS:
                self._margins_around.clear()
            around = self._margins_around[span] = [
                i for i, x in enumerate(margins) if span | x.cpus == x.cpus
            ]
        for index in around:
            room = min(room, margins[index].room)
        if span not in self._spans:
            for both in self._overlaps(span):
                room = min(room, self.pools.count_in(both) * MILLI - self.load(both))
        return room

    def can_spare(self, taken: CpuSet) -> bool:
        """Whether the shared containers can do without those of these CPUs that they have now."""
        taken = self.pools.cpus_in(taken)
        return all((taken & cpus).bit_count() <= spare for cpus, _, spare in self.margins())

    @property
    def above_floor(self) -> int:
        """How many CPUs are shared beyond minSharedCPUs. Below 0 if too few are."""
        layout = self._layout
        return self.pools.shared.count_in(layout.untainted or layout.ordinary) - self._min_shared

    def free_in(self, area: CpuSet) -> CpuSet:
        """Return the CPUs there that are neither held nor reserved, isolated ones included."""
        return self._layout.unreserved(area & ~self.held)

    def cores_are_scarce(self, *, isolated: bool) -> bool:
        """Whether so little is free that a lone thread on a core of its own would cost larger grants."""
        layout = self._layout
        usable = layout.isolated if isolated else layout.ordinary
        free, size = self.free_in(usable), usable.bit_count()
        return free.bit_count() < _FEW_CPUS * size or layout.whole_cores(free).bit_count() < _FEW_CORES * size

    def beside(self, placement: Placement) -> CpuSet:
        """Return the CPUs that others hold on the cores of these exclusive ones."""
        return self._layout.with_siblings(placement.exclusive) & self.held & ~placement.held

    def headroom(self, above: int | None) -> int:
        """Return the thousandths left after the shared requests, less those of priorities below `above`."""
        owed = sum(n for p, n in self.requests.items() if above is None or p is None or p >= above)
        return self.pools.shared.count_in() * MILLI - owed
