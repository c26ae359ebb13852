"""Changes for containers whose cgroups are not written, carried by the next reply to the runtime."""

from dataclasses import replace

from agent.daemon.containers.container import EVERY, Resident
from agent.daemon.system.clock import Clock
from nri_proto.plugin import Pinning
from topology.cpuset import CpuSet, NodeSet, format_list

# The runtime applies updates one by one after the reply, and acknowledges none.
GRACE_SECONDS = 2.0
GRACE_SECONDS_EACH = 0.1


class Courier:
    def __init__(self, clock: Clock) -> None:
        self.online_cpus: CpuSet = 0
        self.online_mems: NodeSet = 0
        self._clock = clock
        self._served: set[Resident] = set()
        self._pending: dict[str, Resident] = {}
        self._applied_by: dict[Resident, float] = {}
        self._sent_early: set[Resident] = set()
        self._in_reply: list[Resident] = []

    def consider(self, resident: Resident) -> None:
        """Call after any change to what it wants or holds."""
        self._pending.pop(resident.id, None)
        if resident.direct or resident.gone:
            self._served.discard(resident)
            self._sent_early.discard(resident)
            self._applied_by.pop(resident, None)
            return
        if not resident.own:
            self._served.add(resident)
        cpus_held = resident.cpus.holds(resident.want.cpus, self.online_cpus)
        if not (cpus_held and resident.mems.holds(self.mems_for(resident), self.online_mems)):
            self._pending[resident.id] = resident

    def serves_anybody(self) -> bool:
        """Tell whether a placement can lead to updates. The agent's own CPUs do not depend on any."""
        return bool(self._served)

    def is_pending(self, resident: Resident) -> bool:
        return resident.id in self._pending

    def is_idle(self) -> bool:
        return not self._pending

    def is_in_transit(self, resident: Resident) -> bool:
        """Tell whether it is too early to conclude from its cgroup that an update was lost."""
        return self._clock.now() < self._applied_by.get(resident, 0.0)

    def take(self) -> dict[str, Pinning]:
        """Return the changes as sent. They are applied in this order: exclusive CPUs are granted last."""
        if not self._pending:
            return {}
        due = sorted(self._pending.values(), key=lambda resident: _rank(resident, self.online_cpus))
        applied_by = self._clock.now() + GRACE_SECONDS + GRACE_SECONDS_EACH * len(due)
        for resident in due:
            self._applied_by[resident] = applied_by
            if not resident.running:
                self._sent_early.add(resident)
        return {resident.id: self.deliver(resident) for resident in due}

    def now_running(self, resident: Resident) -> None:
        """An update that came while the runtime was starting it reached only the spec, so send it again."""
        if resident in self._sent_early:
            self._sent_early.remove(resident)
            self._resend(resident)

    def reply_sent(self) -> None:
        self._in_reply.clear()

    def reply_lost(self) -> list[Resident]:
        """Return those whom the lost reply was to change."""
        lost = [resident for resident in self._in_reply if not resident.gone]
        self._in_reply.clear()
        for resident in lost:
            self._resend(resident)
        return lost

    def _resend(self, resident: Resident) -> None:
        resident.cpus.doubt(EVERY)
        resident.mems.doubt(resident.mems.held)
        self.consider(resident)

    def deliver(self, resident: Resident) -> Pinning:
        """Return what it should hold, and count on the runtime to apply that."""
        self._pending.pop(resident.id, None)
        self._in_reply.append(resident)
        pinning = self.store(resident)
        if pinning.cpus:
            resident.cpus.learn(resident.stored.cpus)
        if pinning.mems:
            resident.mems.learn(resident.stored.mems)
        return pinning

    def store(self, resident: Resident, cpus: CpuSet = 0) -> Pinning:
        """Return what it should hold, with `cpus` if given, and note that the runtime's spec has that."""
        cpus, mems, stored = cpus or resident.want.cpus or 0, self.mems_for(resident) or 0, resident.stored
        resident.stored = replace(stored, cpus=cpus or stored.cpus, mems=mems or stored.mems)
        return Pinning(format_list(cpus), format_list(mems))

    def mems_for(self, resident: Resident) -> NodeSet | None:
        """Never drop a running container's node: its pages would migrate under the runtime's lock."""
        wanted = resident.want.mems
        if wanted is None or not resident.started:
            return wanted
        return wanted | resident.mems.held & self.online_mems


def _rank(resident: Resident, online: CpuSet) -> tuple[bool, bool]:
    gains = bool((resident.want.cpus or 0) & ~(resident.cpus.held & online))
    return gains, bool(resident.want.exclusive)
