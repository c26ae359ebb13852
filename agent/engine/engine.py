"""The engine's interface: one method for each event. `now` is in seconds, and never goes back."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import replace
from itertools import product

from agent.config.model import Settings
from agent.engine.admission import EVENT_STEPS, admit_or_refuse
from agent.engine.candidates.memory_nodes import add_nearest_node, low_on_memory, refresh_memory
from agent.engine.constraints.registry import CONSTRAINTS
from agent.engine.constraints.violations import violations_of
from agent.engine.explain.build_report import (
    capacity_of,
    entry_of,
    explain_placed,
    explain_refused,
    report_of,
)
from agent.engine.explain.fault import describe_fault
from agent.engine.explain.refusal_log import Refusal, RefusalLog
from agent.engine.explain.rule_status import rule_reports
from agent.engine.explain.warnings import ignored_requests
from agent.engine.forecast.snapshot import PodSnapshot, Problem, problems_of, snapshot_of
from agent.engine.forecast.trial import PodOutcome, Trial
from agent.engine.holds import Holds
from agent.engine.nearness.memory import notable_pages
from agent.engine.outcomes import Assignment, Found, Memo, Notice, NoticeKind, Refused, Use
from agent.engine.placing.admit import PROMOTION, place_safely
from agent.engine.placing.infer import memo_of
from agent.engine.placing.maintenance import EVICTION, URGENT_MAINTENANCE, drain, urgency
from agent.engine.placing.rebuild import FormerPlaces, with_configuration, with_population
from agent.engine.placing.resize import resize, swap_in
from agent.engine.placing.restarts import HOLD_SECONDS, keeps_its_place
from agent.engine.placing.restore import adopt
from agent.engine.profiles import Extensions
from agent.engine.report import CapacityReport, Explanation, Report
from agent.engine.state.commit import Committer, assignment_of, assume_in_force, note_place
from agent.engine.state.container import ContainerState
from agent.engine.state.observation import observe
from agent.engine.state.placement import Reason
from agent.engine.state.state import LastingState, State
from agent.workload.model import Container, PodInfo
from topology.cpuset import CpuSet, NodeSet
from topology.machine import Machine

SYNCHRONIZE_STEPS = 60_000
_STEPS_TO_RESTORE = 2


class Engine:
    def __init__(self, machine: Machine, settings: Settings, extensions: Extensions | None = None) -> None:
        self.state = State(machine, settings, extensions or Extensions(), CONSTRAINTS, LastingState())
        self.committer = Committer()
        self._refusals = RefusalLog()
        self._holds = Holds()
        self._report: tuple[int, Report] | None = None

    @property
    def machine(self) -> Machine:
        return self.state.layout.machine

    @property
    def settings(self) -> Settings:
        return self.state.settings

    @property
    def reserved(self) -> CpuSet:
        return self.state.layout.reserved

    @property
    def budgets(self) -> Mapping[str, int]:
        return self.state.lasting.budgets

    @property
    def version(self) -> int:
        """Rises with each change of state."""
        return self.committer.version

    @property
    def steps(self) -> int:
        """How much work it has done so far, in a unit that does not depend on the host."""
        return self.state.steps.taken

    def create(self, container: Container, now: float) -> Assignment:
        """Place a new container, or raise Refused and change nothing."""
        self.state.now = now
        try:
            with self.state.steps.at_most(EVENT_STEPS):
                tracked = self._admit(container)
        except Refused:
            raise
        except Exception as error:
            self.recover(container, error)
            tracked = self._admit_after_fault(container)
        self._refusals.forget(container)
        self.state.lasting.pods[container.pod.uid].sandbox = container.pod.id
        assignment = assignment_of(self.state, tracked)
        try:
            self._holds.created(self.state, self.committer, container)
        except Exception as error:
            self.recover(container, error)
        return assignment

    def _admit(self, spec: Container) -> ContainerState:
        state = self.state
        container = state.new_container(spec)
        if before := self._refusals.still_standing(container, self.committer):
            self.committer.notify(state, spec, NoticeKind.REFUSED, before.why.reason)
            raise Refused(before.why.reason)
        room = self._holds.room_for(state, container)
        if why := admit_or_refuse(state, container, room, self._commit_promotion):
            raise self._refuse(container, why)
        warnings = list(ignored_requests(state, container))
        self.committer.commit(state, subject=container)
        for warning in warnings:
            self.committer.notify(state, spec, NoticeKind.BAD_ANNOTATION, warning)
        return container

    def _commit_promotion(self, container: ContainerState, _mark: int) -> None:
        self.committer.commit(self.state, PROMOTION, strategy="promote", subject=container)

    def _admit_after_fault(self, spec: Container) -> ContainerState:
        container = self.state.new_container(spec)
        if container.has_hard_rules:
            why = Reason("nearfar failed while checking its hard rules; the agent's log has the cause")
            raise self._refuse(container, why, lasting=False)
        self.state.add_as_newest(container)
        place_safely(self.state, container)
        self.committer.commit(self.state)
        return container

    def _refuse(self, container: ContainerState, why: Reason, *, lasting: bool = True) -> Refused:
        state, spec = self.state, container.spec
        rules = tuple(rule_reports(state, container, with_names=True))
        state.rollback(0)
        # The pod cannot go on, so no room is kept for its later containers.
        state.lasting.promised.pop(spec.pod.uid, None)
        self._refusals.add(Refusal(spec, why, container.profile.name, rules, self.version if lasting else -1))
        self._report = None
        self.committer.notify(state, spec, NoticeKind.REFUSED, why.reason)
        return Refused(why.reason)

    def recover(self, container: Container, error: Exception) -> None:
        """Go back to the decisions in force. A watchdog can strike mid-update, so no index is trusted."""
        with suppress(Exception):
            self.state.rollback(0)
        self.state = self.state.copy(self.state.lasting)
        self.committer.note_change()
        self._report = None
        self._note_fault(self.state, container, error)

    def _note_fault(self, state: State, container: Container, error: Exception) -> None:
        self.committer.notify(state, container, NoticeKind.FAULT, describe_fault(error))

    def _guarded(self, step: Callable[[State, ContainerState], bool], container_id: str, cause: str) -> None:
        container = self.state.containers[container_id]
        try:
            with self.state.attempt() as attempt:
                if attempt.succeed(step(self.state, container)):
                    self.committer.commit(self.state, cause, subject=container)
        except Exception as error:
            self.recover(container.spec, error)

    def expect(
        self, containers: Sequence[Container], turn: int, now: float, former: Mapping[str, CpuSet]
    ) -> None:
        """A bound pod is still to create these. `hold_room` serves the lowest `turn` first."""
        self.state.now = now
        self._holds.expect(self.state, containers, turn, former)
        self._commit_departures()

    def expect_no_more(self, pod_uid: str) -> None:
        self._holds.forget(self.state, pod_uid)
        self._commit_departures()

    def _commit_departures(self) -> None:
        if self.state.mark():
            self.committer.commit(self.state)

    @property
    def has_new_pods(self) -> bool:
        """Whether `hold_room` has a pod that it has never tried."""
        return self._holds.has_new_pods

    def hold_room(self, now: float) -> bool:
        """Hold room for one expected pod that lacks it. Return False if there is none to try."""
        self.state.now = now
        if (first := self._holds.next_due(self.state, self.committer)) is None:
            return False
        try:
            self._holds.hold(self.state, self.committer, first.pod.uid)
        except Exception as error:
            self.recover(first, error)
        return True

    def start(self, container_id: str, now: float) -> None:
        container = self.state.containers.get(container_id)
        if container and container.history.started_at is None:
            container.history.started_at = now
            if container.rules.preferences.cold_start or container.history.vacant:
                self.state.set_vacant(container, False)
                self.committer.note_change()

    def vacate(self, container_id: str) -> None:
        """It is late to start. Until it does, shared containers may use its CPUs."""
        container = self.state.containers.get(container_id)
        if container and container.history.started_at is None and not container.history.vacant:
            self.state.set_vacant(container, True)
            self.committer.note_change()

    def stop(self, container_id: str, now: float) -> None:
        """Its place is kept for a restart, until `remove`, `remove_pod` or `forget_stopped`."""
        container = self.state.containers.get(container_id)
        if container and keeps_its_place(self.state, container):
            self.state.set_vacant(container, True, now)
            self.committer.note_change()
        else:
            self.remove(container_id)

    def finish(self, pod_uid: str, names: Collection[str]) -> None:
        """These will not be restarted. An init container's place stays, for the containers after it."""
        for container in [x for x in self.state.by_pod.get(pod_uid, ()) if x in self.state.stopped]:
            spec = container.spec
            if spec.name in names and spec.name in spec.pod.info.containers:
                self.remove(spec.id)

    def forget_stopped(self, now: float) -> None:
        for container in list(self.state.stopped):
            if (container.history.stopped_at or 0) + HOLD_SECONDS <= now:
                self.remove(container.spec.id)

    def update(self, container: Container, now: float) -> Assignment:
        """Take in a resize, or devices found late. It never refuses."""
        state = self.state
        state.now = now
        old = state.containers[container.id]
        if (container := container.as_specified()) != old.spec:
            cause = "it was resized" if container.resources != old.spec.resources else "its devices changed"
            try:
                with state.steps.at_most(EVENT_STEPS):
                    self.committer.commit(state, cause, subject=resize(state, old, container))
            except Exception as error:
                self.recover(container, error)
        return self.assignment(container.id)

    def remove(self, container_id: str) -> None:
        if container := self.state.containers.get(container_id):
            self.state.remove(container)
            self.committer.commit(self.state)

    def remove_pod(self, pod_id: str, uid: str) -> None:
        state = self.state
        for container in [x for x in state.by_pod.get(uid, ()) if x.spec.pod.id == pod_id]:
            self.remove(container.spec.id)
        state.forget_pod(pod_id, uid)
        if self._refusals.forget_all(lambda x: x.pod.id == pod_id):
            self._report = None

    def synchronize(self, found: Iterable[Found], now: float, *, keep_mems: bool = True) -> None:
        """Replace the whole population, keeping every placement that is valid."""
        old, newest = self.state, {x.container.id: x for x in found}.values()
        state, former_places = with_population(old, newest, now)
        names = {(x.container.pod.uid, x.container.name) for x in newest}
        self._refusals.forget_all(lambda x: x.pod.uid not in state.by_pod or (x.pod.uid, x.name) in names)
        cause = "its CPUs were not valid when the agent connected"
        self._adopt(state, former_places, cause, SYNCHRONIZE_STEPS, keep_mems=keep_mems)
        for container, x in zip(former_places, newest, strict=True):
            if x.memo is None:
                self._check_unrecorded(container, x.container.id in old.containers)

    def _check_unrecorded(self, container: ContainerState, known: bool) -> None:
        """A container that others placed may never have met its hard rules, or heard of its typos."""
        state = self.state
        if state.holds(container) and container.placement:
            if container.has_hard_rules and violations_of(state, container):
                state.amend(container, replace(container.placement, relaxed=True))
                self.committer.commit(state)
            for warning in () if known else ignored_requests(state, container):
                self.committer.notify(state, container.spec, NoticeKind.BAD_ANNOTATION, warning)

    def reconfigure(
        self, machine: Machine, settings: Settings, now: float, extensions: Extensions | None = None
    ) -> None:
        """Take in hotplug or a new configuration. Only containers whose place is no longer valid change."""
        old = self.state
        if machine == self.machine and old.can_take(settings, extensions or old.extensions):
            self._relabel(settings, now)
            return
        state, former_places = with_configuration(old, machine, settings, extensions or old.extensions, now)
        cause = (
            "the configuration changed" if machine == self.machine else "the machine's CPUs or memory changed"
        )
        self._adopt(
            state, former_places, cause, EVENT_STEPS, keep_mems=settings.memory == old.settings.memory
        )
        before, after = ((x.memory.nodes, x.memory.default, x.settings.memory) for x in (old, state))
        if before != after:
            for container_id in self.ids():
                self._guarded(refresh_memory, container_id, cause)

    def _relabel(self, settings: Settings, now: float) -> None:
        """A drain comes this way, and need not look at the containers that it leaves alone."""
        relabelled = settings.zones != self.settings.zones
        state = self.state = self.state.with_settings(settings)
        state.now = now
        self.committer.note_change()
        if relabelled:
            for container in state.containers.values():
                if container.rules.tolerations:
                    note_place(state, container)
            with state.steps.at_most(EVENT_STEPS):
                self._do_what_is_urgent()

    def _adopt(
        self,
        state: State,
        former_places: FormerPlaces,
        cause: str,
        steps: int,
        *,
        keep_mems: bool,
    ) -> None:
        def note_fault(container: ContainerState, error: Exception) -> None:
            self._note_fault(state, container.spec, error)

        for container, former in former_places.items():
            assume_in_force(container, former)
        with state.steps.at_most(steps + _STEPS_TO_RESTORE * len(former_places)):
            adopt(state, former_places, note_fault, keep_mems=keep_mems)
            self.committer.commit(state, cause)
            self.committer.note_change()
            self.state = state
            self._do_what_is_urgent()

    def _do_what_is_urgent(self) -> None:
        """Exclusive containers come first. Those that the steps do not reach are left to the rebalancer."""
        state = self.state
        in_order = sorted(state.containers.values(), key=urgency)
        if state.layout.taints and in_order:
            self._drain(in_order)
        for step, container_id in product(URGENT_MAINTENANCE, [x.spec.id for x in in_order]):
            if state.steps.spent:
                return
            state.steps.taken += 1
            if step.needed(self.state, self.state.containers[container_id]):
                self._guarded(step.do, container_id, step.cause)

    def _drain(self, in_order: list[ContainerState]) -> None:
        try:
            drain(self.state, [x for x in in_order if x.demand.exclusive])
            self.committer.commit(self.state, EVICTION)
        except Exception as error:
            self.recover(in_order[0].spec, error)

    def set_pod_info(self, pod_uid: str, info: PodInfo) -> None:
        for old in list(self.state.by_pod.get(pod_uid, ())):
            if old.spec.pod.info != info:
                container = replace(old.spec, pod=replace(old.spec.pod, info=info))
                if container.as_specified() is container:
                    swap_in(self.state, old, container)
                    self.committer.commit(self.state)
                else:
                    self.update(container, self.state.now)

    def set_under_crio(self, under_crio: bool) -> None:
        """CRI-O acts on its own annotations, so there they get no warnings."""
        if under_crio != self.state.lasting.under_crio:
            self.state.lasting.under_crio = under_crio
            self.committer.note_change()

    def set_budgets(self, allowed: Mapping[str, int]) -> None:
        if allowed != self.state.lasting.budgets:
            self.state.lasting.budgets = dict(allowed)
            self.committer.note_change()

    def observe(self, use: Mapping[str, Use]) -> None:
        """Take in one measuring interval. It changes no placement, so `version` stays."""
        observe(self.state, use)
        for container_id, each in use.items():
            if each.pages is not None:
                self.observe_pages(container_id, each.pages)

    def observe_pages(self, container_id: str, by_node: Mapping[int, int]) -> None:
        container, pages = self.state.containers.get(container_id), notable_pages(by_node)
        if container and container.history.pages != pages:
            container.history.pages, self._report = pages, None

    def observe_memory(self, available: Mapping[int, int], low: NodeSet, now: float) -> None:
        """Take what each node could hand out now. Widen each container that has only `low` nodes."""
        if self.state.memory.note_available(available):
            self._report = None
        self.state.now, self.state.memory.low = now, low
        for container in low_on_memory(self.state):
            self._guarded(refresh_memory, container.spec.id, "its memory nodes are running out")

    def relieve_thrashing(self, container_id: str, now: float) -> None:
        self.state.now = now
        self._guarded(add_nearest_node, container_id, "its page cache does not fit on its memory nodes")

    def keep_memory(self, container_id: str, mems: NodeSet) -> None:
        container = self.state.containers.get(container_id)
        if (
            container
            and (old := container.placement)
            and (extra := mems & self.state.memory.nodes & ~old.mems)
        ):
            self.state.place(container, old.with_mems(old.mems | extra, old.memory, old.local_mems))
            self.committer.commit(self.state, "its memory cannot safely be taken along")

    def __contains__(self, container_id: str) -> bool:
        return container_id in self.state.containers

    def ids(self) -> list[str]:
        """Those that have stopped, or are only expected, are left out."""
        return [key for key, x in self.state.containers.items() if not x.history.is_absent]

    def assignment(self, container_id: str) -> Assignment:
        return assignment_of(self.state, self.state.containers[container_id])

    def take_changes(self) -> dict[str, Assignment]:
        """Return the assignments that may have changed since the last call."""
        return self.committer.take_changes(self.state)

    def take_notices(self) -> list[Notice]:
        return self.committer.take_notices()

    def forget_moves(self) -> None:
        """The recent moves were never applied."""
        self.committer.moves.clear()
        self._report = None

    def memos(self) -> dict[str, Memo]:
        return {container_id: memo_of(container) for container_id, container in self.state.containers.items()}

    def report(self) -> Report:
        for _ in self.prepare_report():
            pass
        assert self._report
        return self._report[1]

    def prepare_report(self) -> Iterator[None]:
        """Do the work of `report` a container at a time. A change between two steps makes it begin again."""
        while self._report is None or self._report[0] != self.version:
            state, version, entries = self.state, self.version, []
            for container in [state.containers[x] for x in self.ids()]:
                entries.append(entry_of(state, container))
                yield
                if self.state is not state or self.version != version:
                    break
            else:
                self._report = version, report_of(state, entries, self._refusals, self.committer.moves)

    def rolling_report(self) -> Iterator[Report | None]:
        """Yield None after each container, and then a report. It never begins again, so it always ends
        soon, but its containers may be of different moments, and those that came meanwhile are missing."""
        if self._report and self._report[0] == self.version:
            yield self._report[1]
            return
        state, version, entries = self.state, self.version, []
        for container_id in self.ids():
            if container := self.state.containers.get(container_id):
                entries.append(entry_of(self.state, container))
                yield None
        report = report_of(self.state, entries, self._refusals, self.committer.moves)
        if self.state is state and self.version == version:
            self._report = version, report
        yield report

    def capacity_report(self) -> CapacityReport:
        return capacity_of(self.state)

    def explain(self, namespace: str, pod: str, name: str) -> Explanation | None:
        path = f"{namespace}/{pod}/{name}"
        for container in reversed(self.state.containers.values()):
            if container.spec.path == path:
                return explain_placed(self.state, container)
        return next((explain_refused(x) for x in self._refusals if x.container.path == path), None)

    def try_pod(self, containers: Sequence[Container]) -> PodOutcome:
        """Say what would become of a pod whose containers came now, in this order. Nothing changes."""
        with Trial(self.state) as trial:
            return trial.add_pod(containers)

    def snapshot(self) -> dict[str, PodSnapshot]:
        """Return the pods and their places by uid, for a `NodeCopy` elsewhere."""
        return snapshot_of(self.state, without=self._holds.uncertain())

    def problems(self) -> list[Problem]:
        """List the refusals, and the broken rules that should hold while a container runs."""
        return problems_of(self.state, self._refusals)

    def copy(self) -> "Engine":
        """Return an engine with the same placements, to try things on."""
        twin = copy(self)
        twin.state = self.state.copy(deepcopy(self.state.lasting))
        twin.committer, twin._refusals, twin._report = Committer(), RefusalLog(self._refusals), None
        twin._holds = Holds()
        twin.committer.commit(twin.state)
        return twin
