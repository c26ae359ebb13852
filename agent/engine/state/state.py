"""Everything that the engine knows, with a journal so that any trial can be undone."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy, deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from msgspec import structs

from agent.config.model import Settings
from agent.demand.shared_demands import SharedDemands
from agent.engine.outcomes import Use
from agent.engine.profiles import Extensions, Profiles
from agent.engine.state.container import ContainerState, HardRule, History
from agent.engine.state.cpu_accounts import CpuAccounts
from agent.engine.state.journal import Added, Attempt, Entry, Noted, Placed, Removed
from agent.engine.state.measurements import Measurements
from agent.engine.state.memory_accounts import MemoryAccounts
from agent.engine.state.placement import Placement
from agent.engine.state.selector_index import SelectorIndex, hard_peer_rules, index_add, index_remove
from agent.engine.state.steps import Steps
from agent.engine.state.zone_facts import KnownZones
from agent.engine.zones.layout import Layout
from agent.workload.model import Container
from topology.cpuset import CpuSet
from topology.machine import Machine

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_LOOKUPS_IN_A_STEP = 6
# Neither a container's demand and profile nor the accounts depend on these.
_LIGHT_SETTINGS = (
    "apply",
    "devices",
    "drift_interval_seconds",
    "kubernetes",
    "placement_file",
    "preemption",
    "rebalancer",
    "rescan_interval_seconds",
    "start_wait_seconds",
    "zones",
)


@dataclass(slots=True)
class PodNotes:
    """What is remembered of a pod beyond its running containers."""

    sandbox: str
    last_cpus: dict[str, CpuSet] = field(default_factory=dict)
    """For each container seen, by name, the exclusive CPUs that it last had."""


@dataclass(slots=True)
class LastingState:
    """The part of the state that a new machine or configuration leaves as it is."""

    pods: dict[str, PodNotes] = field(default_factory=dict)
    promised: dict[str, list[tuple[CpuSet, int]]] = field(default_factory=dict)
    """By pod, the room that its containers still to come are expected to need."""
    budgets: Mapping[str, int] = field(default_factory=dict)
    use: Mapping[str, Use] = field(default_factory=dict)
    under_crio: bool = False
    """The runtime is CRI-O, which acts on its own annotations."""
    recent_moves: deque[float] = field(default_factory=deque)
    steps: Steps = field(default_factory=Steps)
    measurements: Measurements = field(default_factory=Measurements)


class State:
    def __init__(
        self,
        machine: Machine,
        settings: Settings,
        extensions: Extensions,
        constraints: tuple[HardRule, ...],
        lasting: LastingState,
        layout: Layout | None = None,
    ) -> None:
        self.settings = settings
        self.extensions = extensions
        self.constraints = constraints
        self.lasting = lasting
        self.now = 0.0
        self.commits = 0
        self.steps = lasting.steps
        self.checkpoint: Callable[[], None] | None = None
        """Called often during a search, and may raise to give it up."""
        self.layout = layout or Layout(machine, settings)
        self.profiles = Profiles(settings, extensions)
        self._demands = SharedDemands(settings)
        self.capacity = CpuAccounts(self.layout, self.steps)
        self.pools = self.capacity.pools
        self.memory = MemoryAccounts(machine, settings.reserved.memory_mib << 20)
        self.known_zones = KnownZones()
        self.containers: dict[str, ContainerState] = {}
        self.by_pod: dict[str, list[ContainerState]] = {}
        self.by_span: dict[CpuSet, dict[ContainerState, None]] = {}
        self.by_zone: dict[CpuSet, dict[ContainerState, None]] = {}
        """Those that do not float, under each near domain that they touch."""
        self.replicas: dict[tuple[str, str, str], list[ContainerState]] = {}
        self.waiting: dict[ContainerState, None] = {}
        self.stopped: dict[ContainerState, None] = {}
        self.expected: dict[ContainerState, None] = {}
        self.vacant: CpuSet = 0
        """The CPUs of vacant containers: closed to other grants, and open to shared containers."""
        self.lent: CpuSet = 0
        """The exclusive CPUs that BestEffort containers may use too."""
        self.with_required_affinity: dict[ContainerState, None] = {}
        """The owners of a required affinity."""
        self.matches = SelectorIndex()
        self._journal: list[Entry] = []

    def new_container(
        self, spec: Container, history: History | None = None, committed: Placement | None = None
    ) -> ContainerState:
        if spec.pod.info.containers:
            spec = spec.as_specified()
        history = history or History(self.now)
        runs_shared = history.started_at is not None and history.shared_request == spec.resources.cpu_request
        demand = self._demands.of(spec, runs_shared=runs_shared, under_crio=self.lasting.under_crio)
        container = ContainerState(spec, demand, self.settings, self.profiles, history, committed)
        container.choose_constraints(self.layout, self.constraints)
        return container

    def add(self, container: ContainerState) -> None:
        self._journal.append(Added(container))
        self._enter(container)

    def add_as_newest(self, container: ContainerState) -> None:
        """The newest instance of a container replaces the one before, whose Stop may be late."""
        spec = container.spec
        namesakes = [x for x in self.by_pod.get(spec.pod.uid, ()) if x.spec.name == spec.name]
        for old in dict.fromkeys(filter(None, [*namesakes, self.containers.get(spec.id)])):
            self.remove(old)
        self.add(container)

    def remove(self, container: ContainerState) -> None:
        self.place(container, None)
        groups = (*container.matched_by, *(group for _, group in container.own_rules))
        self._journal.append(Removed(container, groups))
        self._leave(container)

    def forget_pod(self, sandbox: str, uid: str) -> None:
        """Drop what is remembered of a pod, unless it lives on in a newer sandbox."""
        notes = self.lasting.pods.get(uid)
        if notes and notes.sandbox == sandbox and uid not in self.by_pod:
            del self.lasting.pods[uid]
            self.lasting.promised.pop(uid, None)

    def place(self, container: ContainerState, placement: Placement | None) -> None:
        self._journal.append(Placed(container, container.placement))
        self._set(container, placement)

    def amend(self, container: ContainerState, placement: Placement) -> None:
        """Like `place`, for a change that no account or index sees, such as a new reason."""
        self._journal.append(Placed(container, container.placement))
        container.placement = placement

    def put_in_force(self, container: ContainerState) -> None:
        """Let later searches of this trial see its place as a commit would leave it."""
        self._journal.append(Noted(partial(setattr, container, "committed", container.committed)))
        container.committed = container.placement

    def promise(self, uid: str, rooms: list[tuple[CpuSet, int]] | None) -> None:
        """Replace the room that is expected for a pod's containers still to come."""
        promised = self.lasting.promised
        if (before := promised.get(uid)) is not rooms:
            self._journal.append(Noted(partial(_put, promised, uid, before)))
            _put(promised, uid, rooms)

    def spend_moves(self, count: int) -> None:
        moves = self.lasting.recent_moves
        for _ in range(count):
            moves.append(self.now)
            self._journal.append(Noted(moves.pop))

    def set_vacant(self, container: ContainerState, vacant: bool, stopped_at: float | None = None) -> None:
        """Not for a trial: it is not undone."""
        container.history.vacant, container.history.stopped_at = vacant, stopped_at
        if stopped_at is not None:
            self.stopped[container] = None
        held = container.held
        self.vacant = self.vacant | held if vacant else self.vacant & ~held

    def lift(self, containers: Iterable[ContainerState]) -> None:
        for container in containers:
            self.place(container, None)

    def apply(self, placements: Mapping[ContainerState, Placement | None]) -> None:
        """Make several changes as one, so that containers can trade CPUs."""
        self.lift(placements)
        for container, placement in placements.items():
            self.place(container, placement)

    def mark(self) -> int:
        return len(self._journal)

    def rollback(self, mark: int) -> None:
        while len(self._journal) > mark:
            self._undo(self._journal.pop())

    def unplace_since(self, mark: int) -> None:
        """Roll back the places alone, to try others. What was noted stays, and can be rolled back later."""
        notes = [entry for entry in self._journal[mark:] if isinstance(entry, Noted)]
        self._journal[mark:] = [entry for entry in self._journal[mark:] if not isinstance(entry, Noted)]
        self.rollback(mark)
        self._journal += notes

    def _undo(self, entry: Entry) -> None:
        if isinstance(entry, Placed):
            self._set(*entry)
        elif isinstance(entry, Added):
            self._leave(entry.container)
        elif isinstance(entry, Removed):
            self._enter(entry.container)
        else:
            entry.undo()

    def placed_at(self, mark: int) -> dict[ContainerState, Placement | None]:
        """Return the earlier placement of each container that is still here and now placed differently."""
        before: dict[ContainerState, Placement | None] = {}
        for entry in self._journal[mark:]:
            if isinstance(entry, Placed):
                before.setdefault(*entry)
        return {x: old for x, old in before.items() if x.placement is not old and self.holds(x)}

    def touched_since(self, mark: int) -> list[ContainerState]:
        """Return those placed since `mark`. One that is back in its span may have fewer CPUs there."""
        touched = (entry.container for entry in self._journal[mark:] if not isinstance(entry, Noted))
        return [x for x in dict.fromkeys(touched) if self.holds(x)]

    def changed_since(self, mark: int) -> dict[ContainerState, Placement | None]:
        return {container: container.placement for container in self.placed_at(mark)}

    def attempt(self) -> Attempt:
        """Undo whatever the block does, unless it calls `succeed`."""
        return Attempt(len(self._journal), self.rollback)

    @contextmanager
    def trial(self) -> Iterator[int]:
        """Undo whatever the block does."""
        with self.attempt() as attempt:
            yield attempt.mark

    def departures(self) -> list[Removed]:
        return [entry for entry in self._journal if isinstance(entry, Removed)]

    def forget_journal(self) -> None:
        self._journal.clear()

    def holds(self, container: ContainerState) -> bool:
        return self.containers.get(container.spec.id) is container

    def copy(self, lasting: LastingState) -> "State":
        """Build every index anew from the placements in force."""
        twin = State(self.layout.machine, self.settings, self.extensions, self.constraints, lasting)
        twin.now, twin.profiles = self.now, self.profiles
        twin.memory.take_figures(self.memory)
        for old in self.containers.values():
            if old.committed:
                container = twin.new_container(old.spec, deepcopy(old.history), old.committed)
                twin._enter(container)
                twin._set(container, old.committed)
        return twin

    def emptied(self) -> "State":
        """Return a state of the same node without its pods."""
        kept = LastingState(
            budgets=self.lasting.budgets,
            under_crio=self.lasting.under_crio,
            recent_moves=self.lasting.recent_moves,
            steps=self.steps,
            measurements=Measurements(self.lasting.measurements.count),
        )
        twin = State(self.layout.machine, self.settings, self.extensions, self.constraints, kept)
        twin.now, twin.profiles = self.now, self.profiles
        twin.memory.take_figures(self.memory)
        return twin

    def for_twin(self, machine: Machine) -> "State":
        """Return an empty state for a machine that differs only in its amounts of memory and its devices."""
        layout, lasting = self.layout.for_twin(machine), LastingState(steps=self.steps)
        twin = State(machine, self.settings, self.extensions, self.constraints, lasting, layout)
        twin.profiles, twin._demands = self.profiles, self._demands
        return twin

    def can_take(self, settings: Settings, extensions: Extensions) -> bool:
        """Whether `with_settings` will do. A third party's code is loaded anew with any settings."""
        same = (
            structs.replace(settings, **{x: getattr(self.settings, x) for x in _LIGHT_SETTINGS})
            == self.settings
        )
        return same and not any(x.filters or x.scorers for x in (extensions, self.extensions))

    def with_settings(self, settings: Settings) -> "State":
        """The indexes are handed over, so this state must not be used again."""
        twin = copy(self)
        twin.settings, twin.layout = settings, Layout(self.layout.machine, settings)
        twin.capacity = self.capacity.with_layout(twin.layout)
        for container in [x for x in self.containers.values() if x.rules.cpus]:
            # Whether a selector excludes any CPU depends on the labels.
            placement = container.placement
            twin._set(container, None)
            container.choose_constraints(twin.layout, self.constraints)
            twin._set(container, placement)
        return twin

    def running_on(self, placement: Placement) -> CpuSet:
        return placement.exclusive | self.pools.by_name[placement.pool].cpus_in(placement.span)

    def placed_in(self, cpus: CpuSet) -> list[ContainerState]:
        """Return the containers that do not float and touch these CPUs."""
        zones = self.layout.near.split(cpus)
        found = {x: None for zone in zones for x in self.by_zone.get(zone, ())}
        return [x for x in found if (x.held | x.footprint) & cpus]

    def _enter(self, container: ContainerState) -> None:
        self.containers[container.spec.id] = container
        self.by_pod.setdefault(container.spec.pod.uid, []).append(container)
        if container.replica_of:
            self.replicas.setdefault(container.replica_of, []).append(container)
        if container.history.stopped_at is not None:
            self.stopped[container] = None
        if container.history.expected:
            self.expected[container] = None
        self._count_request(container, 1)
        lookups = self.matches.lookups
        self.matches.add(container)
        self.steps.count_rules(len(container.peers) + (self.matches.lookups - lookups) // _LOOKUPS_IN_A_STEP)
        if container.has_hard_rules and any(rule.attracts for rule, _ in hard_peer_rules(container)):
            self.with_required_affinity[container] = None

    def _leave(self, container: ContainerState) -> None:
        del self.containers[container.spec.id]
        _take_out(self.by_pod, container.spec.pod.uid, container)
        if container.replica_of:
            _take_out(self.replicas, container.replica_of, container)
        self.stopped.pop(container, None)
        self.expected.pop(container, None)
        self._count_request(container, -1)
        self.matches.remove(container)
        self.with_required_affinity.pop(container, None)

    def _count_request(self, container: ContainerState, sign: int) -> None:
        if container.demand.reserved and self.settings.reserved.strict:
            return
        requests = self.capacity.requests
        requests[container.priority] += sign * container.demand.shared
        if not requests[container.priority]:
            del requests[container.priority]

    def _set(self, container: ContainerState, placement: Placement | None) -> None:
        self.steps.taken += 1
        if old := container.placement:
            self.known_zones.forget_around(old)
            self.capacity.remove(old, container.sharer_kind)
            self.memory.charge(old.memory, -1)
            self.waiting.pop(container, None)
            self.vacant, self.lent = self.vacant & ~old.held, self.lent & ~old.exclusive
            if old.span:
                index_remove(self.by_span, old.span, container)
            if old.home is not None:
                for zone in self.layout.near.split(old.footprint):
                    index_remove(self.by_zone, zone, container)
        container.placement = None
        if placement:
            self.known_zones.forget_around(placement)
            self.capacity.add(placement, container.sharer_kind)
            self.memory.charge(placement.memory, 1)
            container.placement = placement
            if container.history.vacant:
                self.vacant |= placement.held
            if container.demand.lends:
                self.lent |= container.lent_in(self.layout, placement.exclusive)
            if placement.waiting:
                self.waiting[container] = None
            if placement.span:
                index_add(self.by_span, placement.span, container)
            if placement.home is not None:
                for zone in self.layout.near.split(placement.footprint):
                    index_add(self.by_zone, zone, container)


def _take_out(index: dict[_Key, list[ContainerState]], key: _Key, container: ContainerState) -> None:
    """Most of these lists have one entry, and a dictionary would take three times the memory."""
    index[key].remove(container)
    if not index[key]:
        del index[key]


def _put(table: dict[str, _Value], key: str, value: _Value | None) -> None:
    if value is None:
        table.pop(key, None)
    else:
        table[key] = value
