"""An episode on a node with quiet CPUs: the same steps and checks, and those of partitions and interrupts."""

import asyncio
import json
from typing import ClassVar

from agent.daemon.containers.quiet import quiet_report
from agent.daemon.record import NAME as RECORD
from agent.rules.model import QuietLevel
from tests.simulation import catalogue, invariants
from tests.simulation.episode import Episode
from tests.simulation.node import parts_of
from tests.simulation.quiet_kernel import EXCLUSIVE, Host, Irqbalance, PartitionKernel, affinity_file
from topology.cpuset import format_list, parse_list, union

QUIET = (
    "quiet: {default: processes, allowed: full}",
    "quiet: {default: interrupts}",
    "quiet: {default: full}",
    "quiet: {}",
)


class QuietEpisode(Episode):
    FLAG = " --quiet-cpus"
    MORE_STEPS: ClassVar = {"add_interrupt": 1, "run_irqbalance": 1, "invalidate": 1, "deny": 0.3}

    def __init__(self, seed, trace):
        super().__init__(seed, trace)
        node, machine = self.node, self.node.kernel.machine
        node.kernel, node.host = PartitionKernel(machine), Host(machine)
        node.kernel.before_write, node.host.before_write = self._before_write, self._before_host_write
        node.settings = catalogue.settings_of(self.random.choice(QUIET[:-1]))
        node.host.add_interrupt(1, "nvme0q1", cpus=0b1100, managed=True)
        node.host.add_interrupt(2, "eth0", cpus=0b0110, node=0)
        node.host.add_interrupt(3, "ttyS0")
        self.originals = dict(node.host.files)
        self.originals_known = True
        self.balances = seed % 3 == 0

    def _before_write(self, parts, name, value):
        if name == "cpuset.cpus":
            # The kernel keeps it off these, whatever its file says.
            value = format_list(parse_list(value) & ~union(self.node.kernel.partitions().values()))
        super()._before_write(parts, name, value)

    def _before_host_write(self, path):
        if self.originals_known:
            record = json.loads(self.node.store.get(RECORD, "{}"))
            saved = record.get("originals", {}).get("interrupts", {}).get("values", {})
            untouched = self.node.host.files[path] == self.originals.get(path)
            assert path in saved or not untouched or self.balances, (
                f"{path} is overwritten before it is saved"
            )

    async def configure(self):
        text = f"{self.random.choice(catalogue.CONFIGURATIONS)}\n{self.random.choice(QUIET)}"
        self.trace(f"    {text!r}")
        self.node.reconfigure(settings=catalogue.settings_of(text))

    async def kill(self):
        record = self.node.store.get(RECORD)
        await super().kill()
        if self.node.store.get(RECORD) != record:
            self.originals_known = False

    async def add_interrupt(self):
        """Its original is known only if an agent sees it before the default changes again."""
        self.node.host.add_interrupt(100 + next(self.serial), "late")

    async def run_irqbalance(self):
        host = self.node.host
        if self.balances:
            if host.irqbalance is None or self.random.random() < 0.3:
                host.irqbalance = Irqbalance(next(self.serial))
            host.balance(self.node.kernel.machine.cpus)

    async def invalidate(self):
        kernel = self.node.kernel
        if partitions := list(kernel.partitions()):
            kernel.files(self.random.choice(partitions)[:-1])[EXCLUSIVE] = ""
            self._suspect_everybody()

    async def deny(self):
        self.node.kernel.permits = False

    async def drift(self):
        """A pod mate that comes to name a partition's CPUs makes it invalid."""
        await super().drift()
        self._suspect_everybody()

    async def mend(self):
        await super().mend()
        self.node.kernel.permits = True

    def _suspect_everybody(self):
        for container in self.node.containers.values():
            self._suspect(container)

    async def _calm_down(self):
        await super()._calm_down()
        if self.node.host.irqbalance:
            self.node.host.balance(self.node.kernel.machine.cpus)
        check_quiet(self.node)

    async def _empty_the_node(self):
        host = self.node.host
        # An interrupt whose CPUs are all offline goes back only when one of them does.
        self.offline = frozenset()
        self.node.reconfigure(machine=catalogue.machine_of(self.spec, self.offline))
        self.owners = {}
        if host.irqbalance:
            asyncio.get_running_loop().call_later(60, host.balance, self.node.kernel.machine.cpus)
        await super()._empty_the_node()
        left = [*self.node.kernel.lists(), *self.node.kernel.marked()]
        assert not left, f"exclusive lists or marks are left: {left}"
        if self.originals_known:
            changed = [path for path, value in self.originals.items() if host.files[path] != value]
            if host.irqbalance:
                changed = [path for path in changed if path not in map(affinity_file, host.movable())]
                changed += ["irqbalance's ban"] * bool(host.irqbalance.ban)
            assert not changed, f"not put back: {changed}"


def check_quiet(node):
    """Once the faults have ended, each container has the level that it may have, and its report says so."""
    partitions, plan = node.kernel.partitions(), invariants.plan_of(node)
    for key, tracked in node.agent.containers.items():
        exclusive, grant = plan[key].exclusive, node.agent.registry.demand(tracked).quiet
        if exclusive and grant.level.includes(QuietLevel.INTERRUPTS):
            near = [number for number in node.host.movable() if node.host.affinity(number) & exclusive]
            assert not near, f"interrupts {near} may run on {key}'s CPUs"
        parts = parts_of(node.containers[key])
        mates = [each for each in node.agent.registry.others_in_pod(tracked) if each.desired.cpus is None]
        if (
            exclusive == plan[key].cpus
            and tracked.direct
            and grant.level is not QuietLevel.NONE
            and not mates
        ):
            assert partitions.get(parts) == exclusive, f"{key} is no partition: {tracked.warnings_by_topic}"
        if exclusive:
            reported = quiet_report(tracked, grant).level != QuietLevel.NONE
            assert reported == (partitions.get(parts) == exclusive), f"{key}'s quiet level is misreported"
