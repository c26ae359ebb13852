"""A copy of another node's engine, filled from its snapshots. Pods are only ever tried on it."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy

from agent.engine.engine import Engine
from agent.engine.forecast.needs import Needs, Stake, stake_of
from agent.engine.forecast.outline import Outline
from agent.engine.forecast.snapshot import PodSnapshot, load_pod
from agent.engine.forecast.trial import Trial
from agent.engine.state.commit import Committer
from agent.engine.state.state import PodNotes
from agent.workload.model import Container, Pod
from topology.machine import Machine


class NodeCopy(Engine):
    def twin(self, machine: Machine) -> "NodeCopy":
        """Return an empty copy of a machine that differs only in its amounts of memory and its devices.

        The two share all that follows from the CPUs and the settings, and count their steps together.
        """
        twin = copy(self)
        twin.state, twin.committer, twin._report = self.state.for_twin(machine), Committer(), None
        return twin

    def load(self, gone: Iterable[str], pods: Mapping[str, PodSnapshot], budgets: Mapping[str, int]) -> None:
        """Take out the pods with these uids, and add others. After a ValueError the copy is of no use."""
        state = self.state
        for uid in gone:
            Trial(state).remove_pod(uid)
            state.lasting.pods.pop(uid, None)
        for uid, pod in pods.items():
            load_pod(state, uid, pod)
            if pod.info.containers.keys() - (names := {x.name: 0 for x in pod.containers}).keys():
                # When the pod's other containers come, they must not expect these a second time.
                state.lasting.pods[uid] = PodNotes(uid, names)
        state.lasting.budgets = budgets
        state.forget_journal()
        self.committer.note_change()

    def clear(self) -> None:
        """Rules tie containers into cycles, which only a full and long garbage collection would free."""
        self.load(list(self.state.by_pod), {}, {})

    def trial(self) -> Trial:
        return Trial(self.state)

    def outline(self) -> Outline:
        return Outline(self.state)

    def needs_of(self, containers: Sequence[Container]) -> Needs:
        return Needs(self.state, containers)

    def stake_of(self, containers: Sequence[Container]) -> Stake:
        return stake_of([self.state.new_container(x) for x in containers])

    def pods_in_place(self) -> dict[str, Pod]:
        """Return by uid the pods that could be in another's way: not all their containers float."""
        return {x.spec.pod.uid: x.spec.pod for x in self.state.placed_in(self.machine.cpus)}

    def has_room_for(self, uid: str) -> bool:
        """Whether the agent holds all that this pod's containers will need."""
        members = self.state.by_pod.get(uid, ())
        return any(
            x.history.expected or (x.held and x.spec.name in x.spec.pod.info.init_containers) for x in members
        )

    def is_in_the_way(self, uid: str) -> bool:
        """Whether the pod can change where others go."""
        return any(x.held or x.has_hard_rules for x in self.state.by_pod.get(uid, ()))

    def names_in(self, uid: str) -> set[str]:
        return {x.spec.name for x in self.state.by_pod.get(uid, ())}
