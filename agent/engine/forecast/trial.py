"""Let whole pods come and go on a node, and then undo it all."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, Self

from agent.engine.admission import EVENT_STEPS, admit_or_refuse
from agent.engine.explain.rule_status import rule_reports
from agent.engine.nearness.partners import pair_is_met
from agent.engine.placing.held_room import NO_ROOM, HeldRoom
from agent.engine.state.container import ContainerState, History
from agent.engine.state.move_policy import is_move
from agent.engine.state.placement import Placement
from agent.engine.state.selector_index import rules_matching, targets
from agent.engine.state.state import State
from agent.workload.model import Container

POD_STEPS = EVENT_STEPS + 1000
"""The most that the searches for one pod may take. Its later containers get the first place that fits."""
_LAST_POD_STEP = POD_STEPS + 3000
"""Here even that ends."""
TOO_COSTLY = "the pod's rules take too long to try beforehand"
WITHOUT_PARTNER = 0.5
"""How far an affinity counts as met on a node that has nothing to be near to."""


class PodOutcome(NamedTuple):
    refusal: str | None = None
    """The first refused container's name, and the reason. The other fields then mean nothing."""
    waits: bool = False
    """It would run on shared CPUs until there is room for its exclusive ones."""
    rules_met: float = 1.0
    """The share of the weight of preferences and devices, its own and its neighbours', that is met."""
    local_memory: bool = True
    moved: int = 0
    """How many running containers would be moved for it."""
    demoted: int = 0
    """How many would lose their exclusive CPUs."""
    homes: tuple[tuple[str, str], ...] = ()
    """The zone of each container that stays, by its name."""


class Trial:
    """Trials nest: undo the inner one first. The engine must get no event meanwhile."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._mark = state.mark()
        self._stopped = list(state.stopped)
        self._in_force: dict[ContainerState, Placement | None] = {}
        """What was really in force, for each container that the trial has changed."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def undo(self) -> None:
        self._state.rollback(self._mark)

    def keep(self) -> None:
        """The caller commits at once, which leaves nothing to undo."""
        for container, placement in self._in_force.items():
            container.committed = placement

    def remove_pod(self, uid: str) -> None:
        for container in list(self._state.by_pod.get(uid, ())):
            self._state.remove(container)

    def add_pod(self, containers: Sequence[Container]) -> PodOutcome:
        """Init containers end before the next one comes. A refused pod leaves nothing behind."""
        state, began = self._state, self._state.steps.taken
        staying: list[ContainerState] = []
        disturbed: dict[ContainerState, bool] = {}
        with state.attempt() as attempt, state.steps.at_most(POD_STEPS):
            for spec in containers:
                used, container = state.steps.taken - began, state.new_container(spec)
                if used > _LAST_POD_STEP:
                    return PodOutcome(TOO_COSTLY)
                if refusal := self._admit(container, NO_ROOM, disturbed):
                    # The agent gives each container the steps of a whole event.
                    was_cut_short = state.steps.spent and used > POD_STEPS - EVENT_STEPS
                    return PodOutcome(TOO_COSTLY if was_cut_short else f"{spec.name}: {refusal}")
                if spec.name in spec.pod.info.init_containers:
                    state.remove(container)
                else:
                    staying.append(container)
            attempt.succeed()
        return _outcome(state, staying, [lost for x, lost in disturbed.items() if x not in staying])

    def hold_pod(
        self,
        containers: Sequence[Container],
        *,
        since: float | None = None,
        room_for: Callable[[Container], HeldRoom] = lambda _: NO_ROOM,
    ) -> list[ContainerState] | None:
        """Hold the room that a pod needs at its largest, and return the holds. None if it is refused."""
        state = self._state
        since = state.now if since is None else since
        holds = [state.new_container(x, History.of_hold(since)) for x in largest_phase(state, containers)]
        with state.attempt() as attempt, state.steps.at_most(POD_STEPS):
            end = state.steps.taken + _LAST_POD_STEP
            is_refused = any(state.steps.taken > end or self._admit(x, room_for(x.spec), {}) for x in holds)
            return holds if attempt.succeed(not is_refused) else None

    def disturbs_a_process(self, *, ended: Collection[ContainerState]) -> bool:
        """Whether a container that runs, or waits for its restart, has lost CPUs of its own."""
        others = (x for x in (*self._in_force, *self._stopped) if x not in ended and not x.history.expected)
        places = ((x, self._in_force.get(x, x.committed)) for x in others)
        return any(old and old.exclusive & ~x.exclusive for x, old in places)

    def _admit(
        self, container: ContainerState, room: HeldRoom, disturbed: dict[ContainerState, bool]
    ) -> str | None:
        """Add to `disturbed` those that it moves, each with whether it loses its exclusive CPUs."""
        state, mark = self._state, self._state.mark()
        with state.steps.at_most(EVENT_STEPS):
            if why := admit_or_refuse(state, container, room, lambda _, since: self._put_in_force(since)):
                return why.reason
        for other in state.placed_at(mark):
            lost = other.is_waiting and bool(other.committed and not other.committed.waiting)
            if lost or is_move(state, other):
                disturbed[other] = lost or disturbed.get(other, False)
        self._put_in_force(mark)
        return None

    def _put_in_force(self, mark: int) -> None:
        for container in self._state.placed_at(mark):
            self._in_force.setdefault(container, container.committed)
            self._state.put_in_force(container)


def largest_phase(state: State, containers: Sequence[Container]) -> list[Container]:
    """Return those that run together when the pod needs the most CPUs. Exclusive ones count first."""
    init_names = containers[0].pod.info.init_containers
    lasting: list[Container] = []
    phases = [lasting]
    for spec in containers:
        if spec.name in init_names:
            phases.append([*lasting, spec])
        else:
            lasting.append(spec)
    if len(phases) == 1:
        return lasting
    demands = {x.name: state.new_container(x).demand for x in containers}

    def size(phase: list[Container]) -> tuple[int, int]:
        return sum(demands[x.name].exclusive for x in phase), sum(demands[x.name].shared for x in phase)

    return max(filter(None, phases), key=size)


def _outcome(state: State, staying: list[ContainerState], losses: list[bool]) -> PodOutcome:
    weighed = [pair for container in staying for pair in _weighed_rules(state, container)]
    total = sum(weight for weight, _ in weighed)
    placed = [(x, x.placement) for x in staying if x.placement]
    return PodOutcome(
        waits=any(placement.waiting for _, placement in placed),
        rules_met=sum(weight * met for weight, met in weighed) / total if total else 1.0,
        local_memory=all(_has_local_memory(state, placement) for _, placement in placed),
        moved=losses.count(False),
        demoted=losses.count(True),
        homes=tuple((x.spec.name, state.layout.name(placement.footprint)) for x, placement in placed),
    )


def _weighed_rules(state: State, container: ContainerState) -> Iterator[tuple[int, float]]:
    reports = rule_reports(state, container, with_names=False)
    lonely = [rule.attracts and not targets(container, rule, group) for rule, group in container.own_rules]
    # The reports begin with those of the rules between containers.
    for position, report in enumerate(reports):
        yield report.weight, WITHOUT_PARTNER if position < len(lonely) and lonely[position] else report.met
    for owner, rule, _ in rules_matching(container):
        if (
            owner.spec.pod.uid != container.spec.pod.uid
            and owner.may_constrain(container)
            and not pair_is_met(state.layout, owner, container, rule.topology_key, rule.attracts)
        ):
            yield rule.weight, False


def _has_local_memory(state: State, placement: Placement) -> bool:
    local = state.memory.local(placement.footprint)
    return placement.is_floating or not placement.local_mems & state.memory.default & ~local
