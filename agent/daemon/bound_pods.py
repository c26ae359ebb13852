"""Has the engine hold room for the pods that are bound to this node and have not started."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from agent.daemon.controller import Controller
from agent.daemon.system.clock import Alarm, Clock
from agent.demand.limits import MOST_CONTAINERS
from agent.documents.node import DocumentError
from agent.engine.engine import Engine
from agent.engine.outcomes import Memo
from agent.kube.objects import LightPod
from agent.scheduler.pods import ClusterPod, read_pod
from agent.scheduler.restarts import finished_containers
from agent.workload.model import Container
from topology.cpuset import parse_list

RETRY_SECONDS = 0.1
"""The gap between tries for pods that had no room, so that those take little of the agent's time."""


class _Starting(NamedTuple):
    pod: ClusterPod
    names: frozenset[str]
    """Its containers that have never run."""
    turn: int


class BoundPods:
    """It reads or tries one pod at a time, between the runtime's events."""

    def __init__(
        self, engine: Engine, controller: Controller, clock: Clock, memos: Mapping[str, Memo]
    ) -> None:
        """`memos` are the last agent's. They say where it held room."""
        self._engine = engine
        self._controller = controller
        self._now = clock.now
        self._former = {key: parse_list(x.exclusive) for key, x in memos.items() if x.started_at is None}
        self._pods: dict[str, _Starting] = {}
        self._untold: set[str] = set()
        """The uids of those that the engine does not know as they are now."""
        self._told_under: tuple[object, ...] = ()
        self._alarm = Alarm(clock, self._work)
        controller.on_change.append(self._node_changed)

    def pod_changed(self, uid: str, given: LightPod | None) -> None:
        if given and (finished := finished_containers(given)):
            self._controller.decide(
                "freeing a finished container", partial(self._engine.finish, uid, finished)
            )
        before = self._pods.get(uid)
        if given and (names := _never_run(given)):
            # Versions rise with each write to any pod, so the first that we see gives the order of binding.
            version = given.metadata.resource_version
            turn = before.turn if before else int(version) if version.isdecimal() else 0
            self._pods[uid] = _Starting(read_pod(given), names, turn)
            if not before or (before.pod.template, before.names) != (self._pods[uid].pod.template, names):
                self._untold.add(uid)
                self._alarm.soon()
        elif before:
            del self._pods[uid]
            self._untold.discard(uid)
            self._controller.decide("ending a pod's hold", partial(self._engine.expect_no_more, uid))

    @property
    def _is_wanted(self) -> bool:
        """Only the extender gains from it: another scheduler binds pods that cannot all fit."""
        return self._controller.mode.places and self._engine.settings.kubernetes.node_placement

    def _node_changed(self) -> None:
        if self._pods:
            self._alarm.within(RETRY_SECONDS if self._told_under == self._conditions() else 0)

    def _conditions(self) -> tuple[object, ...]:
        return self._is_wanted, self._controller.synchronized, self._engine.machine, self._engine.settings

    def _work(self) -> None:
        if self._told_under != self._conditions():
            self._told_under, self._untold = self._conditions(), set(self._pods)
        if self._untold:
            self._controller.decide("reading a bound pod", partial(self._tell, self._untold.pop()))
            self._alarm.soon()
        elif self._controller.synchronized:
            self._controller.decide("holding room for a pod", self._hold)

    def _tell(self, uid: str) -> None:
        starting = self._pods[uid]
        if self._is_wanted and (containers := self._containers(starting)):
            self._engine.expect(containers, starting.turn, self._now(), self._former)
        else:
            self._engine.expect_no_more(uid)

    def _containers(self, starting: _Starting) -> list[Container]:
        with suppress(DocumentError):
            containers = starting.pod.containers_on(self._engine.machine, self._engine.settings)
            return [x for x in containers if x.name in starting.names]
        return []

    def _hold(self) -> None:
        if self._engine.hold_room(self._now()):
            self._alarm.within(0 if self._engine.has_new_pods else RETRY_SECONDS)


def _never_run(pod: LightPod) -> frozenset[str]:
    if pod.metadata.deletion_timestamp or pod.is_mirror or len(pod.all_containers) > MOST_CONTAINERS:
        return frozenset()
    states = ((x.name, state) for x in pod.status.all_containers for state in (x.state, x.last_state))
    have_run = {name for name, state in states if state.running or state.terminated}
    return frozenset(x.get("name", "") for x in pod.all_containers) - have_run
