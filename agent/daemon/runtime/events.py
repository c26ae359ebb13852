"""What each of the runtime's events does. Nothing here waits, so the simulation drives it as it is."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import structlog

from agent.daemon.adoption import adopt_all
from agent.daemon.containers.container import UNTOUCHED, Resident
from agent.daemon.controller import Steward
from agent.daemon.runtime.synchronize import Census, Identity, doubt_the_unread, settle
from agent.devices.query import Hints
from agent.engine.outcomes import Refused
from agent.workload.from_nri import resized, uid_of
from agent.workload.model import Qos
from cgroups.cgroup import Cgroup, Quota
from cgroups.paths import locate
from nri_proto.generated import nri_pb2 as nri
from nri_proto.plugin import Creation, Pinning, Refusal

MATE_CHECK_SECONDS = 0.05

log = structlog.get_logger()


class Lifecycle:
    def __init__(self, steward: Steward, identity: Identity) -> None:
        self.identity = identity
        self.runtime_pid = 0
        self._steward = steward
        self._engine = steward.engine
        self._population = steward.population
        self._applier = steward.applier

    def synchronize(self, census: Census) -> dict[str, Pinning]:
        steward = self._steward
        self._replace_population(census)
        try:
            self._adopt(census)
        except Exception as error:
            steward.faults.report("adopting containers", error)
            self._place_one_by_one()
        doubt_the_unread(census.arrivals)
        self._adopt_quotas(census)
        self._locate_placement_files(census)
        steward.inherited = None
        steward.set_synchronized(True)
        steward.refresh()
        steward.applier.quotas.check_all()
        steward.sweep_soon()
        updates = self._applier.courier.take()
        return self._stored_resets() | updates if steward.mode.unpins else updates

    def clear_ended_mates(self, newcomer: Resident, done: Callable[[], None]) -> None:
        """An init container's Stop may trail its successor's Create, which needs its CPUs.

        `done` is called again if the check outlasts its deadline.
        """
        holders = [mate for mate in self._population.mates_of(newcomer) if mate.started and mate.fenced]
        if not holders:
            done()
            return
        outside = self._steward.outside
        deadline = outside.clock.call_later(MATE_CHECK_SECONDS, done)

        def checked(ended: list[Resident] | Exception) -> None:
            deadline.cancel()
            for mate in () if isinstance(ended, Exception) else ended:
                self._steward.decide("reaping a container", partial(self._dismiss, mate.id))
            done()

        outside.lanes.readings.submit(partial(_ended_among, holders), checked)

    def create(self, resident: Resident) -> Creation:
        """Raise Refusal if a hard rule cannot be met."""
        if known := self._population.residents.get(resident.id):
            return Creation(self._applier.answer_update(known), mounts=self._mounts(known))
        steward = self._steward
        try:
            assignment = self._engine.create(self._population.describe(resident), steward.now())
        except Refused as refusal:
            if steward.mode.places:
                raise Refusal(str(refusal)) from None
            assignment = UNTOUCHED
        self._enter(resident)
        pinning = self._applier.create(resident, steward.target(resident, assignment))
        mounts = self._mounts(resident)
        steward.noted(resident)
        return Creation(pinning, self._updates(), mounts=mounts)

    def create_late(self, resident: Resident) -> None:
        """Take in a container whose Create was missed. It is too late to refuse it."""
        steward = self._steward
        log.warning("placing a container whose creation was missed", container=resident.container.path)
        with suppress(Refused):
            self._engine.create(self._population.describe(resident), steward.now())
        self._enter(resident)
        resident.cpus.sure = resident.mems.sure = False
        self._applier.reroute(resident, UNTOUCHED)
        if resident.id not in self._engine and steward.mode.places:
            steward.readopt()
            steward.refresh()
        steward.flush()

    def start(self, resident: Resident, proceed: Callable[[], None]) -> None:
        if resident.id in self._engine and not resident.started:
            self._engine.start(resident.id, self._steward.now())
            self._steward.keeper.touch()
        self._applier.start(resident, proceed)

    def post_start(self, container_id: str) -> None:
        if resident := self._population.residents.get(container_id):
            if not resident.started:
                self.start(resident, lambda: None)
            self._applier.now_running(resident)

    def update(self, message: nri.Container, requested: nri.LinuxResources) -> dict[str, Pinning]:
        resident = self._population.residents.get(message.id)
        if resident is None:
            return self._updates()
        self._population.reread(resident, resized(message, requested))
        self._redecide(resident)
        pinning = self._applier.answer_update(resident)
        updates = self._updates()
        return updates | {resident.id: pinning} if pinning else updates

    def post_update(self, container_id: str) -> None:
        if resident := self._population.residents.get(container_id):
            self._applier.updated(resident)

    def hints_changed(self, container_id: str, hints: Hints) -> None:
        if resident := self._population.residents.get(container_id):
            resident.hints = hints
            self._redecide(resident)

    def stop(self, container_id: str) -> dict[str, Pinning]:
        self.remove(container_id)
        return self._updates()

    def remove(self, container_id: str) -> None:
        self._population.note_ended(container_id)
        self._dismiss(container_id)

    def end_pod(self, sandbox: nri.PodSandbox) -> None:
        if entry := self._population.pods.get(sandbox.id):
            self._steward.dismiss_pod(entry)
        else:
            self._engine.remove_pod(sandbox.id, uid_of(sandbox))

    def replied(self) -> None:
        self._applier.courier.reply_sent()
        self._steward.flush()
        self._steward.pacer.note_event()

    def _dismiss(self, container_id: str) -> None:
        if resident := self._population.residents.get(container_id):
            self._steward.dismiss(resident)

    def _enter(self, resident: Resident) -> None:
        """The newest container of a name replaces the older, whose Stop may come late or never."""
        for mate in list(self._population.mates_of(resident)):
            if mate.container.name == resident.container.name:
                self._steward.dismiss(mate)
        self._population.add(resident)

    def _redecide(self, resident: Resident) -> None:
        """A fault here must not cost the reply, or the runtime would put back a stale cpuset."""
        if resident.id in self._engine:
            update = partial(self._engine.update, self._population.describe(resident), self._steward.now())
            self._steward.decide("updating a container", update)

    def _updates(self) -> dict[str, Pinning]:
        """Only changes that must ride on this reply are worked out before it."""
        if self._applier.courier.serves_anybody():
            self._steward.flush()
        return self._applier.courier.take()

    def _mounts(self, resident: Resident) -> dict[str, str]:
        scope = self._engine.settings.placement_file
        wanted = scope == "all" or (scope == "guaranteed" and resident.container.pod.qos is Qos.GUARANTEED)
        if wanted and self._steward.mode.places and not self._population.pod_of(resident).sandboxed:
            return self._steward.files.mount_for(resident)
        return {}

    def _replace_population(self, census: Census) -> None:
        listed = {arrival.resident.id for arrival in census.arrivals}
        for key, resident in list(self._population.residents.items()):
            if key not in listed:
                self._steward.dismiss(resident, ended=resident.running)
        for arrival in census.arrivals:
            resident = arrival.resident
            if not resident.gone:
                settle(arrival, self.identity)
                resident.unpinning |= self._steward.mode.unpins
                self._population.add(resident)
        for pod_id, entry in list(self._population.pods.items()):
            if pod_id not in census.pod_ids:
                self._steward.dismiss_pod(entry)

    def _adopt(self, census: Census) -> None:
        engine, inherited, now = self._engine, self._steward.inherited, self._steward.now()
        residents = self._population.residents
        if residents.keys() != set(engine.ids()):
            memos = inherited.containers if inherited else engine.memos()
            created_at = {each.resident.id: each.message.created_at / 1e9 for each in census.arrivals}
            keep_mems = not inherited or inherited.memory_types in ((), engine.settings.memory.default_types)
            adopt_all(engine, self._population, memos, created_at, now, keep_mems=keep_mems)
            return
        # If a slow Synchronize got the agent dropped, the next one must not be as slow.
        for key, resident in residents.items():
            if resident.started:
                engine.start(key, now)
            engine.update(self._population.describe(resident), now)

    def _place_one_by_one(self) -> None:
        """Each creation has its own fallback, so one bad container cannot leave the others unplaced."""
        now = self._steward.now()
        self._engine.synchronize([], now)
        for resident in self._population.residents.values():
            with self._steward.faults.contained("placing a container"), suppress(Refused):
                self._engine.create(self._population.describe(resident), now)

    def _adopt_quotas(self, census: Census) -> None:
        steward, quotas = self._steward, self._applier.quotas
        for path, original in steward.inherited.quotas.items() if steward.inherited else ():
            quotas.remember(Cgroup(steward.outside.tree, locate(path)), Quota(*original))
        for arrival in census.arrivals:
            resident = arrival.resident
            if arrival.may_be_unthrottled and not resident.gone:
                quotas.adopt(resident, self._population.pod_of(resident).likely_quota())

    def _locate_placement_files(self, census: Census) -> None:
        own = next((arrival.message for arrival in census.arrivals if arrival.resident.own), None)
        files = self._steward.files
        if own is not None:
            files.locate(own.mounts)
        elif not self.identity.contained or files.is_seen_by(self.runtime_pid):
            files.locate(None)
        if files.host_folder is None and self._engine.settings.placement_file != "none":
            log.info("containers get no placement file: the host's path of the agent's folder is unknown")
        files.tidy(self._population.residents)

    def _stored_resets(self) -> dict[str, Pinning]:
        """After a release, the cpusets that the runtime has stored would come back at the next resize."""
        return {
            key: self._applier.store(resident)
            for key, resident in self._population.residents.items()
            if _has_stale_spec(resident)
        }


def _has_stale_spec(resident: Resident) -> bool:
    pairs = ((resident.stored.cpus, resident.want.cpus), (resident.stored.mems, resident.want.mems))
    return any(stored and wanted and stored != wanted for stored, wanted in pairs)


def _ended_among(residents: Sequence[Resident]) -> list[Resident]:
    return [resident for resident in residents if resident.cgroup and resident.cgroup.has_ended()]
