"""What each of the runtime's events does. Nothing here waits, so the simulation drives it as it is."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import structlog

from agent.daemon.adoption import adopt_all
from agent.daemon.containers.container import UNTOUCHED, TrackedContainer
from agent.daemon.controller import Controller
from agent.daemon.runtime.synchronize import OwnContainer, RuntimeListing, doubt_the_unread, settle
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


class EventHandler:
    def __init__(self, controller: Controller, identity: OwnContainer) -> None:
        self.identity = identity
        self.runtime_pid = 0
        self._controller = controller
        self._engine = controller.engine
        self._registry = controller.registry
        self._reconcilers = controller.reconcilers

    def synchronize(self, listing: RuntimeListing) -> dict[str, Pinning]:
        controller = self._controller
        self._replace_containers(listing)
        try:
            self._adopt(listing)
        except Exception as error:
            controller.faults.report("adopting containers", error)
            self._place_one_by_one()
        doubt_the_unread(listing.listed_containers)
        self._adopt_quotas(listing)
        self._locate_placement_files(listing)
        controller.inherited = None
        controller.set_synchronized(True)
        controller.refresh()
        controller.reconcilers.quotas.check_all()
        controller.sweep_soon()
        updates = self._reconcilers.runtime_updates.take()
        return self._stored_resets() | updates if controller.mode.unpins else updates

    def clear_ended_mates(self, newcomer: TrackedContainer, done: Callable[[], None]) -> None:
        """An init container's Stop may trail its successor's Create, which needs its CPUs.

        `done` is called again if the check outlasts its deadline.
        """
        holders = [mate for mate in self._registry.mates_of(newcomer) if mate.started and mate.held_cpus]
        if not holders:
            done()
            return
        dependencies = self._controller.dependencies
        deadline = dependencies.clock.call_later(MATE_CHECK_SECONDS, done)

        def checked(ended: list[TrackedContainer] | Exception) -> None:
            deadline.cancel()
            for mate in () if isinstance(ended, Exception) else ended:
                self._controller.decide("reaping a container", partial(self._dismiss, mate.id))
            done()

        dependencies.queues.readings.submit(partial(_ended_among, holders), checked)

    def create(self, container: TrackedContainer) -> Creation:
        """Raise Refusal if a hard rule cannot be met."""
        if known := self._registry.containers.get(container.id):
            return Creation(self._reconcilers.answer_update(known), mounts=self._mounts(known))
        controller = self._controller
        try:
            assignment = self._engine.create(self._registry.describe(container), controller.now())
        except Refused as refusal:
            if controller.mode.places:
                raise Refusal(str(refusal)) from None
            assignment = UNTOUCHED
        self._enter(container)
        pinning = self._reconcilers.create(container, controller.target(container, assignment))
        mounts = self._mounts(container)
        controller.noted(container)
        return Creation(pinning, self._updates(), mounts=mounts)

    def create_late(self, container: TrackedContainer) -> None:
        """Take in a container whose Create was missed. It is too late to refuse it."""
        controller = self._controller
        log.warning("placing a container whose creation was missed", container=container.spec.path)
        with suppress(Refused):
            self._engine.create(self._registry.describe(container), controller.now())
        self._enter(container)
        container.cpus.sure = container.mems.sure = False
        self._reconcilers.reroute(container, UNTOUCHED)
        if container.id not in self._engine and controller.mode.places:
            controller.readopt()
            controller.refresh()
        controller.flush()

    def start(self, container: TrackedContainer, proceed: Callable[[], None]) -> None:
        if container.id in self._engine and not container.started:
            self._engine.start(container.id, self._controller.now())
            self._controller.record_writer.touch()
        self._reconcilers.start(container, proceed)

    def post_start(self, container_id: str) -> None:
        if container := self._registry.containers.get(container_id):
            if not container.started:
                self.start(container, lambda: None)
            self._reconcilers.now_running(container)

    def update(self, message: nri.Container, requested: nri.LinuxResources) -> dict[str, Pinning]:
        container = self._registry.containers.get(message.id)
        if container is None:
            return self._updates()
        self._registry.reread(container, resized(message, requested))
        self._redecide(container)
        pinning = self._reconcilers.answer_update(container)
        updates = self._updates()
        return updates | {container.id: pinning} if pinning else updates

    def post_update(self, container_id: str) -> None:
        if container := self._registry.containers.get(container_id):
            self._reconcilers.updated(container)

    def hints_changed(self, container_id: str, hints: Hints) -> None:
        if container := self._registry.containers.get(container_id):
            container.hints = hints
            self._redecide(container)

    def stop(self, container_id: str) -> dict[str, Pinning]:
        self.remove(container_id)
        return self._updates()

    def remove(self, container_id: str) -> None:
        self._registry.note_ended(container_id)
        self._dismiss(container_id)

    def end_pod(self, sandbox: nri.PodSandbox) -> None:
        if entry := self._registry.pods.get(sandbox.id):
            self._controller.dismiss_pod(entry)
        else:
            self._engine.remove_pod(sandbox.id, uid_of(sandbox))

    def replied(self) -> None:
        self._reconcilers.runtime_updates.reply_sent()
        self._controller.flush()
        self._controller.rebalance_loop.note_event()

    def _dismiss(self, container_id: str) -> None:
        if container := self._registry.containers.get(container_id):
            self._controller.dismiss(container)

    def _enter(self, container: TrackedContainer) -> None:
        """The newest container of a name replaces the older, whose Stop may come late or never."""
        for mate in list(self._registry.mates_of(container)):
            if mate.spec.name == container.spec.name:
                self._controller.dismiss(mate)
        self._registry.add(container)

    def _redecide(self, container: TrackedContainer) -> None:
        """A fault here must not cost the reply, or the runtime would put back a stale cpuset."""
        if container.id in self._engine:
            update = partial(self._engine.update, self._registry.describe(container), self._controller.now())
            self._controller.decide("updating a container", update)

    def _updates(self) -> dict[str, Pinning]:
        """Only changes that must ride on this reply are worked out before it."""
        if self._reconcilers.runtime_updates.serves_anybody():
            self._controller.flush()
        return self._reconcilers.runtime_updates.take()

    def _mounts(self, container: TrackedContainer) -> dict[str, str]:
        scope = self._engine.settings.placement_file
        wanted = scope == "all" or (scope == "guaranteed" and container.spec.pod.qos is Qos.GUARANTEED)
        if wanted and self._controller.mode.places and not self._registry.pod_of(container).sandboxed:
            return self._controller.files.mount_for(container)
        return {}

    def _replace_containers(self, listing: RuntimeListing) -> None:
        listed_ids = {listed.container.id for listed in listing.listed_containers}
        for key, container in list(self._registry.containers.items()):
            if key not in listed_ids:
                self._controller.dismiss(container, ended=container.running)
        for listed in listing.listed_containers:
            container = listed.container
            if not container.gone:
                settle(listed, self.identity)
                container.unpinning |= self._controller.mode.unpins
                self._registry.add(container)
        for pod_id, entry in list(self._registry.pods.items()):
            if pod_id not in listing.pod_ids:
                self._controller.dismiss_pod(entry)

    def _adopt(self, listing: RuntimeListing) -> None:
        engine, inherited, now = self._engine, self._controller.inherited, self._controller.now()
        containers = self._registry.containers
        if containers.keys() != set(engine.ids()):
            memos = inherited.containers if inherited else engine.memos()
            created_at = {
                each.container.id: each.message.created_at / 1e9 for each in listing.listed_containers
            }
            keep_mems = not inherited or inherited.memory_types in ((), engine.settings.memory.default_types)
            adopt_all(engine, self._registry, memos, created_at, now, keep_mems=keep_mems)
            return
        # If a slow Synchronize got the agent dropped, the next one must not be as slow.
        for key, container in containers.items():
            if container.started:
                engine.start(key, now)
            engine.update(self._registry.describe(container), now)

    def _place_one_by_one(self) -> None:
        """Each creation has its own fallback, so one bad container cannot leave the others unplaced."""
        now = self._controller.now()
        self._engine.synchronize([], now)
        for container in self._registry.containers.values():
            with self._controller.faults.contained("placing a container"), suppress(Refused):
                self._engine.create(self._registry.describe(container), now)

    def _adopt_quotas(self, listing: RuntimeListing) -> None:
        controller, quotas = self._controller, self._reconcilers.quotas
        for path, original in controller.inherited.quotas.items() if controller.inherited else ():
            quotas.remember(Cgroup(controller.dependencies.tree, locate(path)), Quota(*original))
        for listed in listing.listed_containers:
            container = listed.container
            if listed.may_be_unthrottled and not container.gone:
                quotas.adopt(container, self._registry.pod_of(container).likely_quota())

    def _locate_placement_files(self, listing: RuntimeListing) -> None:
        own = next((listed.message for listed in listing.listed_containers if listed.container.own), None)
        files = self._controller.files
        if own is not None:
            files.locate(own.mounts)
        elif not self.identity.contained or files.is_seen_by(self.runtime_pid):
            files.locate(None)
        if files.host_folder is None and self._engine.settings.placement_file != "none":
            log.info("containers get no placement file: the host's path of the agent's folder is unknown")
        files.tidy(self._registry.containers)

    def _stored_resets(self) -> dict[str, Pinning]:
        """After a release, the cpusets that the runtime has stored would come back at the next resize."""
        return {
            key: self._reconcilers.store(container)
            for key, container in self._registry.containers.items()
            if _has_stale_spec(container)
        }


def _has_stale_spec(container: TrackedContainer) -> bool:
    pairs = ((container.stored.cpus, container.desired.cpus), (container.stored.mems, container.desired.mems))
    return any(stored and wanted and stored != wanted for stored, wanted in pairs)


def _ended_among(containers: Sequence[TrackedContainer]) -> list[TrackedContainer]:
    return [container for container in containers if container.cgroup and container.cgroup.has_ended()]
