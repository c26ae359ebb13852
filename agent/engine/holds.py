"""Room for the pods that are bound to the node and have not started, held in the order of their binding.

A hold is a container without a process. It is closed to other grants and open to shared containers, so the
order in which pods start makes no difference. It never takes CPUs from a container that runs.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from agent.demand.cpus import MILLI
from agent.engine.candidates.cpu_picker import least_useful
from agent.engine.candidates.memory_nodes import with_memory
from agent.engine.constraints.violations import breaks_a_rule
from agent.engine.forecast.needs import stake_of
from agent.engine.forecast.trial import Trial, largest_phase
from agent.engine.placing.held_room import NO_ROOM, HeldRoom
from agent.engine.state.commit import Committer
from agent.engine.state.container import ContainerState, History, SelectorGroup
from agent.engine.state.placement import Placement, Reason
from agent.engine.state.pools import sparable
from agent.engine.state.selector_index import group_key
from agent.engine.state.state import State
from agent.rules.model import Strength
from agent.workload.model import Container, Resources
from topology.cpuset import CpuSet, union

_NEVER = -1


@dataclass(slots=True, eq=False)
class _BoundPod:
    uid: str
    turn: int
    since: float
    containers: Sequence[Container]
    """Those that have not been created, in the kubelet's order."""
    init_names: frozenset[str]
    planned: dict[str, CpuSet] = field(default_factory=dict)
    """By name, where each container was last meant to go."""
    tried_at: int = _NEVER
    """The engine's version."""
    competes: bool = True
    must_preempt: bool = False

    @property
    def stand_in(self) -> str:
        """The id of a hold that only keeps CPUs, while the pod's containers cannot have their places."""
        return f"{self.uid}/"


class Holds:
    def __init__(self) -> None:
        self._pods: dict[str, _BoundPod] = {}

    def expect(
        self, state: State, containers: Sequence[Container], turn: int, former: Mapping[str, CpuSet]
    ) -> None:
        """The caller commits. `former` has the CPUs that an earlier agent held, by the containers' ids."""
        uid = containers[0].pod.uid
        pod = self._pods.get(uid)
        if pod is None:
            notes = state.lasting.pods.get(uid)
            to_come = [x for x in containers if not notes or x.name not in notes.last_cpus]
            init_names = frozenset(containers[0].pod.info.init_containers)
            planned = {x.name: former[x.id] for x in to_come if x.id in former}
            self._pods[uid] = _BoundPod(uid, turn, state.now, to_come, init_names, planned)
            return
        # The API server hears late of a start, so a container that was created is never expected again.
        names = {x.name for x in pod.containers}
        if (to_come := [x for x in containers if x.name in names]) != pod.containers:
            pod.containers, pod.tried_at, pod.competes = to_come, _NEVER, True
            _end_holds(state, uid)

    def forget(self, state: State, uid: str) -> None:
        """The caller commits."""
        self._pods.pop(uid, None)
        _end_holds(state, uid)

    @property
    def has_new_pods(self) -> bool:
        return any(x.tried_at == _NEVER and x.containers for x in self._pods.values())

    def uncertain(self) -> set[str]:
        """Return the ids of the holds that are not all that their pod will take."""
        return {x.stand_in for x in self._pods.values() if x.must_preempt}

    def room_for(self, state: State, container: ContainerState) -> HeldRoom:
        spec = container.spec
        if not (self._pods and (container.demand.exclusive or container.has_hard_rules)):
            return NO_ROOM
        pod, others = self._pods.get(spec.pod.uid), self._movable(state, spec.pod.uid)
        foreseen = next((x for x in pod.containers if x.name == spec.name), spec) if pod else spec
        own = _holds_of(state, spec.pod.uid)
        if (foreseen.devices, foreseen.mates_devices) != (spec.devices, spec.mates_devices):
            return HeldRoom(own=own, others=others, chooses_first=True)
        if pod is None:
            return HeldRoom(others=others)
        hold = state.containers.get(f"{pod.uid}/{spec.name}")
        if hold in own and hold and (place := hold.placement):
            is_alike = hold.demand.cpus == container.demand.cpus
            return HeldRoom(place.exclusive, place.why, [hold], others, place=place if is_alike else None)
        cpus = union(x.held for x in (*own, *_init_containers(state, pod)))
        is_init = spec.name in pod.init_names
        return HeldRoom(cpus if is_init else pod.planned.get(spec.name, cpus), own=own, others=others)

    def created(self, state: State, committer: Committer, spec: Container) -> None:
        """Hold what the rest of its pod needs, before any other event can take it."""
        if (pod := self._pods.get(spec.pod.uid)) is None:
            return
        pod.containers = [x for x in pod.containers if x.name != spec.name]
        if not pod.containers and _holds_of(state, pod.uid):
            _end_holds(state, pod.uid)
            committer.commit(state)
        elif pod.tried_at != _NEVER and _lacks_room(state, pod):
            self._hold(state, committer, pod)

    def next_due(self, state: State, committer: Committer) -> Container | None:
        """Return a container of the pod to try next. One without room is due once some may have appeared."""
        due = (x for x in self._pods.values() if _is_due(state, committer, x))
        # After a restart of the agent, those that had room get it back before others can take it.
        pod = min(due, key=lambda x: (x.tried_at, not x.planned, x.turn), default=None)
        return pod.containers[0] if pod else None

    def hold(self, state: State, committer: Committer, uid: str) -> None:
        pod = self._pods[uid]
        pod.tried_at = committer.version
        containers = [state.new_container(x) for x in pod.containers]
        pod.competes = stake_of(containers).competes
        if pod.competes:
            for partner in dict.fromkeys(self._partners(state, containers)):
                self._hold(state, committer, partner)
            self._hold(state, committer, pod)

    def _hold(self, state: State, committer: Committer, pod: _BoundPod) -> None:
        others, running_init = self._movable(state, pod.uid), _init_containers(state, pod)
        pod.tried_at = committer.version
        with Trial(state) as trial:
            _end_holds(state, pod.uid)
            around = union(x.held for x in running_init)
            for container in running_init:
                state.remove(container)
            held = trial.hold_pod(
                pod.containers,
                since=pod.since,
                room_for=lambda x: HeldRoom(pod.planned.get(x.name, around), others=others),
            )
            if held is None:
                return
            pod.planned = {x.spec.name: x.exclusive for x in held}
            pod.must_preempt = trial.disturbs_a_process(ended=running_init)
            cpus = union(x.held for x in held)
            if not (running_init or pod.must_preempt):
                trial.keep()
                state.promise(pod.uid, None)
                committer.commit(state, subject=max(held, key=lambda x: x.demand.total))
        if (running_init or pod.must_preempt) and _keep_only_cpus(state, pod, cpus):
            committer.commit(state, "CPUs are held for a pod that is starting")
        pod.tried_at = committer.version

    def _movable(self, state: State, beside: str) -> list[ContainerState]:
        pods = ((x, self._pods.get(x.spec.pod.uid)) for x in state.expected if x.held)
        return [x for x, pod in pods if pod and pod.uid != beside and x.spec.id != pod.stand_in]

    def _partners(self, state: State, containers: Sequence[ContainerState]) -> Iterator[_BoundPod]:
        """Yield a pod for each required affinity, among those that would have no hold for their own sake."""
        required = {
            group_key(x, rule): None
            for x in containers
            for rule in x.peers
            if rule.attracts and rule.strength is not Strength.PREFERRED
        }
        unheld = [x for x in self._pods.values() if required and not (x.competes or x.uid in state.by_pod)]
        members = [(other, state.new_container(x)) for other in unheld for x in other.containers]
        for group in map(SelectorGroup, required):
            if partner := next((other for other, x in members if group.accepts(x)), None):
                yield partner


def _holds_of(state: State, uid: str) -> list[ContainerState]:
    return [x for x in state.by_pod.get(uid, ()) if x.history.expected]


def _end_holds(state: State, uid: str) -> None:
    for hold in _holds_of(state, uid):
        state.remove(hold)


def _init_containers(state: State, pod: _BoundPod) -> list[ContainerState]:
    """Return those that were created and have CPUs. The containers after them need the same ones."""
    mates = state.by_pod.get(pod.uid, ())
    return [x for x in mates if x.held and x.spec.name in pod.init_names and not x.history.expected]


def _lacks_room(state: State, pod: _BoundPod) -> bool:
    if not (pod.competes and pod.containers):
        return False
    return any(x.id not in state.containers for x in largest_phase(state, pod.containers))


def _is_due(state: State, committer: Committer, pod: _BoundPod) -> bool:
    if not (pod.competes and pod.containers):
        return False
    if pod.tried_at == _NEVER:
        return True
    changed_at = max((x.changed_at for x in _init_containers(state, pod)), default=committer.opened_at)
    return pod.tried_at < changed_at and _lacks_room(state, pod)


def _keep_only_cpus(state: State, pod: _BoundPod, wanted: CpuSet) -> bool:
    """Replace its holds by one that keeps those of these CPUs that are free. Say if anything changed."""
    before = {x.spec.id: x.held for x in _holds_of(state, pod.uid)}
    with state.attempt() as attempt:
        _end_holds(state, pod.uid)
        free = state.capacity.free_in(wanted)
        cpus = sparable(free, state.capacity.margins(), partial(least_useful, state.layout))
        with state.attempt() as placing:
            if cpus:
                _add_stand_in(state, pod, cpus)
            placing.succeed(not breaks_a_rule(state, placing.mark))
        return attempt.succeed(before != {x.spec.id: x.held for x in _holds_of(state, pod.uid)})


def _add_stand_in(state: State, pod: _BoundPod, cpus: CpuSet) -> None:
    size = cpus.bit_count() * MILLI
    spec = replace(pod.containers[-1], id=pod.stand_in, resources=Resources(size, size), devices=())
    stand_in = state.new_container(spec, History.of_hold(pod.since))
    state.add(stand_in)
    home = state.layout.name(state.layout.cells.cover(cpus))
    why = Reason("these CPUs are held for its pod")
    state.place(stand_in, with_memory(state, stand_in, Placement(cpus, home=home, relaxed=True, why=why)))
