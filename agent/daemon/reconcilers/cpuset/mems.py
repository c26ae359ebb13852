"""Writes cpuset.mems. A write that drops a node migrates pages, so only one of those runs at a time."""

from collections.abc import Callable
from functools import partial

import structlog

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.containers.memory import memory_floors, nearest_nodes
from agent.daemon.reconcilers.base import NodeConfig, Services
from agent.daemon.reconcilers.cpuset.migration import Migration
from agent.daemon.reconcilers.cpuset.writes import CpusetWrites
from agent.daemon.system.clock import Alarm
from cgroups.cgroup import Cgroup
from topology.cpuset import NodeSet, format_list, members

RECONSIDER_SECONDS = 1.0
_USUAL_PAGE_SIZES = (2 << 20, 1 << 30)
"""With overcommit, a container can have these without a pool."""

log = structlog.get_logger()


class MemoryWriter:
    def __init__(self, writes: CpusetWrites, services: Services) -> None:
        self.online: NodeSet = 0
        self._writes = writes
        self._clock = services.clock
        self._registry = services.registry
        self._keep = services.keep_memory
        self._read_available = services.read_memory
        self._alarm = Alarm(services.clock, self._advance)
        self._pending: dict[str, TrackedContainer] = {}
        self._due: dict[str, TrackedContainer] = {}
        """Those of the pending that have changed since they were last looked at, or wait for a retry."""
        self._queued: dict[str, TrackedContainer] = {}
        """Those that only wait for their turn to migrate."""
        self._migrating = False
        self._bound_to: dict[str, NodeSet] = {}
        """For each container that has not all nodes, the last set that it both wanted and held."""

    def configure(self, config: NodeConfig) -> None:
        self.online = config.memory_nodes
        self._config = config

    def consider(self, container: TrackedContainer) -> None:
        """Call after any change to what it wants or holds."""
        wanted = container.desired.mems
        if wanted is None or not container.writable or container.mems.holds(wanted, self.online):
            if self._pending.pop(container.id, None):
                self._due.pop(container.id, None)
                self._queued.pop(container.id, None)
            if wanted and wanted != self.online and container.writable:
                self._bound_to[container.id] = wanted
            else:
                self._bound_to.pop(container.id, None)
        else:
            self._pending[container.id] = self._due[container.id] = container
            self._alarm.soon()

    def is_pending(self, container: TrackedContainer) -> bool:
        return container.id in self._pending

    def is_idle(self) -> bool:
        return not self._pending

    def _advance(self) -> None:
        while self._queued and not self._migrating:
            self._visit(self._queued.pop(next(iter(self._queued))))
        for container in list(self._due.values()):
            self._visit(container)

    def _visit(self, container: TrackedContainer) -> None:
        if (wait := container.mems.retry_at - self._clock.now()) > 0:
            self._alarm.within(wait)
            return
        # The end of a write under way makes it due again.
        self._due.pop(container.id, None)
        if not container.mems.writing:
            self._step(container)

    def _step(self, container: TrackedContainer) -> None:
        assert container.cgroup and container.desired.mems
        wanted, file_state = container.desired.mems, container.mems
        held = file_state.held & self.online
        before = held if container.running and file_state.sure else 0
        if held & ~wanted and not self._migrating:
            self._migrating = True
            done = partial(self._migrated, wanted, before)
            self._writes.send(container, file_state, wanted, self._narrowing(container, wanted), done)
        elif wanted & ~held or not held & ~wanted:
            # Adding nodes moves no page, and a container that is short of memory must not wait.
            work = partial(_widen, container.cgroup, wanted, self.online)
            self._writes.send(container, file_state, wanted, work, partial(self._written, before))
        else:
            self._queued[container.id] = container

    def _narrowing(self, container: TrackedContainer, wanted: NodeSet) -> Callable[[], NodeSet]:
        cgroup, machine = container.cgroup, self._config.machine
        assert cgroup
        if not container.running:
            # Its program has not run yet, so it starts as if the runtime had bound it.
            return partial(_put, cgroup, wanted, self.online)
        # Going back to the nodes that it had a moment ago is no new risk, and restores its own bindings.
        repair = self._bound_to.get(container.id) == wanted
        if not repair and self._registry.has_hugepages(container):
            return partial(_widen, cgroup, wanted, self.online)
        migration = Migration(
            wanted=wanted,
            nearest=wanted
            if repair
            else nearest_nodes(machine, container.desired.cpus or machine.cpus, wanted),
            memory_limit=0 if repair else container.spec.resources.memory_limit,
            most_moved=self._config.settings.memory.migrate_limit_mib << 20,
            floors={} if repair else memory_floors(machine, self._config.settings),
            read_available=self._read_available,
        )
        sizes = set() if repair else {*self._registry.page_sizes, *_USUAL_PAGE_SIZES}
        return partial(_migrate, cgroup, migration, self.online, sizes)

    def _migrated(self, wanted: NodeSet, before: NodeSet, container: TrackedContainer) -> None:
        self._migrating = False
        self._alarm.soon()
        file_state = container.mems
        if (
            file_state.sure
            and file_state.held != wanted
            and container.desired.mems == wanted
            and not container.gone
        ):
            self._keep(container, file_state.held & self.online)
            if container.desired.mems == wanted:
                file_state.retry_at = self._clock.now() + RECONSIDER_SECONDS
        self._written(before, container)

    def _written(self, before: NodeSet, container: TrackedContainer) -> None:
        if not container.gone:
            if before and container.mems.sure:
                self._warn_of_rebinding(container, before, container.mems.held & self.online)
            self.consider(container)

    def _warn_of_rebinding(self, container: TrackedContainer, before: NodeSet, after: NodeSet) -> None:
        """The kernel keeps a process's own binding by its position in cpuset.mems, not by node number."""
        shifted = [
            (old, new) for old, new in zip(members(before), members(after), strict=False) if old != new
        ]
        # Other shared containers are moved often, and have no reason to bind themselves.
        may_bind = container.desired.exclusive or self._registry.has_hugepages(container)
        if shifted and may_bind and not before & ~after:
            warning = (
                f"its memory nodes grew from {format_list(before)} to {format_list(after)}; if a process had "
                f"bound itself to node {shifted[0][0]}, the kernel has now bound it to node {shifted[0][1]}"
            )
            container.warnings_by_topic["rebinding"] = warning
            log.warning(warning, container=container.spec.path)


def _widen(cgroup: Cgroup, wanted: NodeSet, online: NodeSet) -> NodeSet:
    return _put(cgroup, (cgroup.mems() or online) & online | wanted, online)


def _migrate(cgroup: Cgroup, migration: Migration, online: NodeSet, page_sizes: set[int]) -> NodeSet:
    """Huge pages are never moved: a device may be using them, and the new nodes may have none free."""
    held = cgroup.mems() & online or online
    route = [] if cgroup.uses_hugepages(page_sizes) else migration.route(cgroup, held)
    for mems in route:
        _put(cgroup, mems, online)
    return _widen(cgroup, migration.wanted, online)


def _put(cgroup: Cgroup, mems: NodeSet, online: NodeSet) -> NodeSet:
    held = cgroup.mems()
    if (held or online) == mems:
        return held
    cgroup.set_mems(mems)
    return mems
