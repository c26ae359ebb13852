"""Everything that the engine knows, with a journal so that any trial can be undone."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from enum import Enum

from agent.config.model import Settings
from agent.engine.outcomes import Use
from agent.engine.profiles import Extensions, Profiles
from agent.engine.state.container import History, Resident
from agent.engine.state.cpu_accounts import Capacity
from agent.engine.state.layout import Layout
from agent.engine.state.memory_accounts import Memory
from agent.engine.state.placement import Placement
from agent.engine.state.selector_index import Matches, file_under, hard_aims, unfile
from agent.workload.model import Container
from topology.cpuset import CpuSet
from topology.machine import Machine


class _Step(Enum):
    ADDED = "added"
    REMOVED = "removed"


@dataclass(slots=True)
class PodNotes:
    """What is remembered of a pod beyond its running containers."""

    sandbox: str
    last_cpus: dict[str, CpuSet] = field(default_factory=dict)
    """For each container seen, by name, the exclusive CPUs that it last had."""


@dataclass(slots=True)
class Notes:
    """The part of the state that a new machine or configuration leaves as it is."""

    pods: dict[str, PodNotes] = field(default_factory=dict)
    promised: dict[str, list[tuple[CpuSet, int]]] = field(default_factory=dict)
    """By pod, the room that its containers still to come are expected to need."""
    budgets: Mapping[str, int] = field(default_factory=dict)
    use: Mapping[str, Use] = field(default_factory=dict)
    recent_moves: deque[float] = field(default_factory=deque)


class State:
    def __init__(self, machine: Machine, settings: Settings, extensions: Extensions, notes: Notes) -> None:
        self.settings = settings
        self.extensions = extensions
        self.notes = notes
        self.now = 0.0
        self.commits = 0
        self.checkpoint: Callable[[], None] | None = None
        """Called often during a search, and may raise to give it up."""
        self.layout = Layout(machine, settings)
        self.profiles = Profiles(settings, extensions)
        self.capacity = Capacity(self.layout)
        self.memory = Memory(machine, settings.reserved.memory_mib << 20)
        self.residents: dict[str, Resident] = {}
        self.by_pod: dict[str, dict[Resident, None]] = {}
        self.by_span: dict[CpuSet, dict[Resident, None]] = {}
        self.by_zone: dict[CpuSet, dict[Resident, None]] = {}
        """Those that do not float, under each near domain that they touch."""
        self.replicas: dict[tuple[str, str, str], dict[Resident, None]] = {}
        self.waiting: dict[Resident, None] = {}
        self.needing_company: dict[Resident, None] = {}
        """The owners of a required affinity."""
        self.matches = Matches()
        self._journal: list[tuple[Resident, Placement | _Step | None]] = []

    def resident_for(self, container: Container, history: History | None = None) -> Resident:
        if container.pod.standing.containers:
            container = container.as_specified()
        return Resident(container, self.settings, self.profiles, history or History(self.now))

    def add(self, resident: Resident) -> None:
        self._journal.append((resident, _Step.ADDED))
        self._enter(resident)

    def remove(self, resident: Resident) -> None:
        self.place(resident, None)
        self._journal.append((resident, _Step.REMOVED))
        self._leave(resident)

    def place(self, resident: Resident, placement: Placement | None) -> None:
        self._journal.append((resident, resident.placement))
        self._set(resident, placement)

    def lift(self, residents: Iterable[Resident]) -> None:
        for resident in residents:
            self.place(resident, None)

    def apply(self, placements: Mapping[Resident, Placement | None]) -> None:
        """Make several changes as one, so that containers can trade CPUs."""
        self.lift(placements)
        for resident, placement in placements.items():
            self.place(resident, placement)

    def mark(self) -> int:
        return len(self._journal)

    def rollback(self, mark: int) -> None:
        while len(self._journal) > mark:
            resident, step = self._journal.pop()
            if step is _Step.ADDED:
                self._leave(resident)
            elif step is _Step.REMOVED:
                self._enter(resident)
            elif not isinstance(step, _Step):
                self._set(resident, step)

    def placed_at(self, mark: int) -> dict[Resident, Placement | None]:
        """Return the earlier placement of each container that is still here and now placed differently."""
        before: dict[Resident, Placement | None] = {}
        for resident, step in self._journal[mark:]:
            if not isinstance(step, _Step):
                before.setdefault(resident, step)
        return {x: old for x, old in before.items() if x.placement is not old and self.holds(x)}

    def touched_since(self, mark: int) -> list[Resident]:
        """Return those placed since `mark`. One that is back in its span may have fewer CPUs there."""
        return [x for x in dict.fromkeys(resident for resident, _ in self._journal[mark:]) if self.holds(x)]

    def changed_since(self, mark: int) -> dict[Resident, Placement | None]:
        return {resident: resident.placement for resident in self.placed_at(mark)}

    @contextmanager
    def trial(self) -> Iterator[int]:
        """Undo whatever the block does."""
        mark = self.mark()
        try:
            yield mark
        finally:
            self.rollback(mark)

    def forget_journal(self) -> None:
        self._journal.clear()
        self.commits += 1

    def holds(self, resident: Resident) -> bool:
        return self.residents.get(resident.container.id) is resident

    def copy(self, notes: Notes) -> "State":
        """Build every index anew from the placements in force."""
        copy = State(self.layout.machine, self.settings, self.extensions, notes)
        copy.now, copy.profiles, copy.memory.low = self.now, self.profiles, self.memory.low
        for old in self.residents.values():
            if old.settled:
                resident = copy.resident_for(old.container, deepcopy(old.history))
                resident.settled = old.settled
                copy._enter(resident)
                copy._set(resident, old.settled)
        return copy

    def running_on(self, placement: Placement) -> CpuSet:
        return placement.exclusive | placement.span & self.capacity.pool

    def anchored_in(self, cpus: CpuSet) -> list[Resident]:
        """Return the containers that do not float and touch these CPUs."""
        zones = self.layout.near.split(cpus)
        found = {x: None for zone in zones for x in self.by_zone.get(zone, ())}
        return [x for x in found if x.placement and (x.placement.held | x.placement.span) & cpus]

    def _enter(self, resident: Resident) -> None:
        self.residents[resident.container.id] = resident
        file_under(self.by_pod, resident.container.pod.uid, resident)
        if resident.replica_of:
            file_under(self.replicas, resident.replica_of, resident)
        self._count_request(resident, 1)
        self.matches.add(resident)
        if resident.has_hard_rules and any(rule.attracts for rule, _ in hard_aims(resident)):
            self.needing_company[resident] = None

    def _leave(self, resident: Resident) -> None:
        del self.residents[resident.container.id]
        unfile(self.by_pod, resident.container.pod.uid, resident)
        if resident.replica_of:
            unfile(self.replicas, resident.replica_of, resident)
        self._count_request(resident, -1)
        self.matches.remove(resident)
        self.needing_company.pop(resident, None)

    def _count_request(self, resident: Resident, sign: int) -> None:
        if resident.demand.reserved and self.settings.reserved.strict:
            return
        requests = self.capacity.requests
        requests[resident.priority] += sign * resident.demand.shared
        if not requests[resident.priority]:
            del requests[resident.priority]

    def _set(self, resident: Resident, placement: Placement | None) -> None:
        if old := resident.placement:
            self.capacity.remove(old)
            self.memory.charge(old.memory, -1)
            self.waiting.pop(resident, None)
            if old.span:
                unfile(self.by_span, old.span, resident)
            for zone in () if old.floats else self.layout.near.split(old.footprint):
                unfile(self.by_zone, zone, resident)
        resident.placement = None
        if placement:
            self.capacity.add(placement)
            self.memory.charge(placement.memory, 1)
            resident.placement = placement
            if placement.short:
                self.waiting[resident] = None
            if placement.span:
                file_under(self.by_span, placement.span, resident)
            for zone in () if placement.floats else self.layout.near.split(placement.footprint):
                file_under(self.by_zone, zone, resident)
