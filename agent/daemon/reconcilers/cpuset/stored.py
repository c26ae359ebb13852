"""Keeps the cpusets that the runtime stores harmless, where systemd writes them back.

systemd gets a container's cpuset from the runtime, and may write it to the cgroup again at any later time,
also while the agent is dead. So the runtime is not told of a sliver (under half of the CPUs, or fewer than
the container's limit), or of only some of the memory nodes. The agent writes those itself.
"""

from collections.abc import Callable
from itertools import islice

from agent.daemon.containers.container import RuntimeSpec, TrackedContainer
from agent.daemon.containers.memory import dram_nodes
from agent.daemon.reconcilers.base import NodeConfig, Services
from topology.cpuset import CpuSet, NodeSet

MOST_RENEWALS = 4
"""For one reply. Each costs the runtime a process, under a lock that every container's start needs."""


class StoredCpusets:
    def __init__(self, services: Services) -> None:
        self.on_slivers: set[TrackedContainer] = set()
        """The containers whose stored CPUs are a sliver. Only for them do changes of shared CPUs matter."""
        self._tree = services.tree
        self._registry = services.registry
        self._online: CpuSet = 0
        self._dram: NodeSet = 0
        self._harmful: dict[TrackedContainer, None] = {}
        self._before_reply: dict[TrackedContainer, RuntimeSpec] = {}
        self._has_replied = False

    def configure(self, config: NodeConfig) -> None:
        self._online = config.machine.cpus
        self._dram = config.memory_nodes & dram_nodes(config.machine) or config.memory_nodes

    def consider(self, container: TrackedContainer) -> None:
        """Call after any change to what it wants, or to what the runtime has stored."""
        stored, desired = container.stored, container.desired
        applies = container.running and self._is_written_back(container)
        on_sliver = applies and self._is_sliver(container, stored.cpus)
        (self.on_slivers.add if on_sliver else self.on_slivers.discard)(container)
        loses_cpus = on_sliver and (desired.cpus or 0) & ~stored.cpus
        loses_mems = applies and stored.mems and (desired.mems or 0) & ~stored.mems
        if loses_cpus or loses_mems:
            self._harmful[container] = None
        else:
            self._harmful.pop(container, None)

    def to_store(self, container: TrackedContainer, cpus: CpuSet, mems: NodeSet) -> tuple[CpuSet, NodeSet]:
        """Return these sets, each empty if the runtime must not get it.

        A stored set cannot be taken back, so a narrow one is still replaced by the present one.
        """
        if not self._is_written_back(container):
            return cpus, mems
        stored = container.stored
        if self._is_shared_sliver(container, cpus) and not self._is_sliver(container, stored.cpus):
            cpus = 0
        if self._is_narrow(mems) and not self._is_narrow(stored.mems):
            mems = 0
        return cpus, mems

    def withholds_cpus(self, container: TrackedContainer) -> bool:
        """Whether only the agent's own write gives it its CPUs."""
        wanted = container.desired.cpus
        if not (wanted and self._is_written_back(container)):
            return False
        return not container.stored.cpus or self._is_shared_sliver(container, wanted)

    def withholds_mems(self, container: TrackedContainer) -> bool:
        wanted = container.desired.mems
        if not (wanted and self._is_written_back(container)):
            return False
        return not container.stored.mems or self._is_narrow(wanted)

    def has_renewals(self) -> bool:
        return bool(self._harmful)

    def renewals(self, is_ready: Callable[[TrackedContainer], bool]) -> list[TrackedContainer]:
        """Return the containers whose harmful cpusets this reply should replace.

        The first Synchronize has none. An update can make systemd write the container's neighbours back,
        and an upgrade must move nobody.
        """
        return list(islice(filter(is_ready, self._harmful), MOST_RENEWALS)) if self._has_replied else []

    def replacing(self, container: TrackedContainer) -> None:
        """Call before a reply changes what is stored for a container that exists already."""
        self._before_reply.setdefault(container, container.stored)

    def reply_sent(self) -> None:
        self._has_replied = True
        self._before_reply.clear()

    def reply_lost(self) -> None:
        for container, stored in self._before_reply.items():
            self._registry.note_stored(container, stored.cpus, stored.mems)
            self.consider(container)
        self._before_reply.clear()

    def _is_written_back(self, container: TrackedContainer) -> bool:
        """Whether the agent writes a cgroup that systemd writes too."""
        cgroup = container.cgroup
        if cgroup is None or container.gone or not container.direct:
            return False
        return self._tree.belongs_to_systemd(cgroup.parts)

    def _is_sliver(self, container: TrackedContainer, cpus: CpuSet) -> bool:
        count, total = (cpus & self._online).bit_count(), self._online.bit_count()
        too_few = 2 * count < total or 1000 * count < container.spec.resources.cpu_limit
        return bool(cpus) and count < total and too_few

    def _is_shared_sliver(self, container: TrackedContainer, cpus: CpuSet) -> bool:
        """Exclusive CPUs are stored, so that writing them back changes nothing."""
        desired = container.desired
        return bool((desired.cpus or 0) & ~desired.exclusive) and self._is_sliver(container, cpus)

    def _is_narrow(self, mems: NodeSet) -> bool:
        return bool(mems and self._dram & ~mems)
