"""Changes for containers whose cgroups are not written, carried by the next reply to the runtime."""

from collections.abc import Callable

from agent.daemon.containers.container import EVERY, TrackedContainer
from agent.daemon.system.clock import Clock
from nri_proto.plugin import Pinning
from topology.cpuset import CpuSet, NodeSet, format_list

# The runtime applies updates one by one after the reply, and acknowledges none.
GRACE_SECONDS = 2.0
GRACE_SECONDS_EACH = 0.1


class RuntimeUpdates:
    def __init__(self, clock: Clock, stored: Callable[[TrackedContainer, CpuSet, NodeSet], None]) -> None:
        self.online_cpus: CpuSet = 0
        self.online_mems: NodeSet = 0
        self._clock = clock
        self._stored = stored
        self._containers: set[TrackedContainer] = set()
        self._pending: dict[str, TrackedContainer] = {}
        self._applied_by: dict[TrackedContainer, float] = {}
        self._sent_early: set[TrackedContainer] = set()
        self._in_reply: list[TrackedContainer] = []

    def consider(self, container: TrackedContainer) -> None:
        """Call after any change to what it wants or holds."""
        self._pending.pop(container.id, None)
        if container.direct or container.gone:
            self._containers.discard(container)
            self._sent_early.discard(container)
            self._applied_by.pop(container, None)
            return
        if not container.own:
            self._containers.add(container)
        cpus_held = container.cpus.holds(container.desired.cpus, self.online_cpus)
        if not (cpus_held and container.mems.holds(self.mems_for(container), self.online_mems)):
            self._pending[container.id] = container

    def has_containers(self) -> bool:
        """Tell whether a placement can lead to updates. The agent's own CPUs do not depend on any."""
        return bool(self._containers)

    def is_pending(self, container: TrackedContainer) -> bool:
        return container.id in self._pending

    def is_idle(self) -> bool:
        return not self._pending

    def is_in_transit(self, container: TrackedContainer) -> bool:
        """Tell whether it is too early to conclude from its cgroup that an update was lost."""
        return self._clock.now() < self._applied_by.get(container, 0.0)

    def take(self) -> dict[str, Pinning]:
        """Return the changes as sent. They are applied in this order: exclusive CPUs are granted last."""
        if not self._pending:
            return {}
        due = sorted(self._pending.values(), key=lambda container: _rank(container, self.online_cpus))
        applied_by = self._clock.now() + GRACE_SECONDS + GRACE_SECONDS_EACH * len(due)
        for container in due:
            self._applied_by[container] = applied_by
            if not container.running:
                self._sent_early.add(container)
        return {container.id: self.deliver(container, *self.wanted(container)) for container in due}

    def now_running(self, container: TrackedContainer) -> None:
        """An update that came while the runtime was starting it reached only the spec, so send it again."""
        if container in self._sent_early:
            self._sent_early.remove(container)
            self._resend(container)

    def reply_sent(self) -> None:
        self._in_reply.clear()

    def reply_lost(self) -> list[TrackedContainer]:
        """Return the containers that the lost reply was to change."""
        lost = [container for container in self._in_reply if not container.gone]
        self._in_reply.clear()
        for container in lost:
            self._resend(container)
        return lost

    def _resend(self, container: TrackedContainer) -> None:
        container.cpus.doubt(EVERY)
        container.mems.doubt(container.mems.held)
        self.consider(container)

    def deliver(self, container: TrackedContainer, cpus: CpuSet, mems: NodeSet) -> Pinning:
        """Like `store`, and assume that the runtime applies them."""
        self._pending.pop(container.id, None)
        self._in_reply.append(container)
        if cpus:
            container.cpus.learn(cpus)
        if mems:
            container.mems.learn(mems)
        return self.store(container, cpus, mems)

    def store(self, container: TrackedContainer, cpus: CpuSet, mems: NodeSet) -> Pinning:
        """Return these sets for a reply, and note that the runtime's spec has them."""
        self._stored(container, cpus, mems)
        return Pinning(format_list(cpus), format_list(mems))

    def wanted(self, container: TrackedContainer) -> tuple[CpuSet, NodeSet]:
        """Return what a reply should give it. A set that is to be left alone is empty."""
        return container.desired.cpus or 0, self.mems_for(container) or 0

    def mems_for(self, container: TrackedContainer) -> NodeSet | None:
        """Never drop a running container's node: its pages would migrate under the runtime's lock."""
        wanted = container.desired.mems
        if wanted is None or not container.started:
            return wanted
        return wanted | container.mems.held & self.online_mems


def _rank(container: TrackedContainer, online: CpuSet) -> tuple[bool, bool]:
    gains = bool((container.desired.cpus or 0) & ~(container.cpus.held & online))
    return gains, bool(container.desired.exclusive)
