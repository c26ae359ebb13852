"""A container that does what a scenario tells it to, and what the kernel says of it."""

import math
import re
import shlex

from tests.lab.guest import Guest
from tests.lab.host import eventually
from tests.lab.kubelet import MIB, Container
from tests.lab.never_worse.comparison import Reading
from tests.lab.processes import ALL_CPUS, Processes, holding, ids, parse_allowed
from tests.lab.qemu import CPUS_PER_NODE

# An exec through the runtime takes seconds, and would not inherit the affinity of the container's process.
SCRIPT = 'mkfifo /orders; while read -r order; do eval "$order"; done 0<>/orders'
PAGES_A_MIB = 256


class Workload:
    def __init__(self, guest: Guest, container: Container, cpus: float, memory_mib: int):
        self.guest = guest
        self.container = container
        self.cgroup = Processes(guest).cgroup(container)
        self.cpus = cpus
        self.memory_mib = memory_mib
        self.filled_on: int | None = None
        self.bound_to: set[int] | None = None
        # crun keeps the processes in a child of the container's cgroup, and both have a quota.
        self._scope = self.cgroup.removesuffix("/container")
        self._root = f"/proc/{container.pid}/root"
        self._forgiven_mib = 0.0

    def keep_to(self, node: int | None) -> None:
        """Do as taskset does, where the scheduler's choice would be a matter of chance. None undoes it."""
        cpus = ",".join(str(cpu) for cpu in ALL_CPUS if node in (None, cpu // CPUS_PER_NODE))
        self.guest.run(f"for pid in $(cat {self.cgroup}/cgroup.procs); do taskset -pc {cpus} $pid; done")

    def take(self, mib: int) -> None:
        """Return once it holds this much memory, or the kernel has killed for it."""
        self._order(f"({holding(mib)}) &")

        def taken():
            reading = self.read()
            assert not reading or sum(reading.anonymous_mib.values()) >= mib or self._saw_a_kill(), reading

        eventually(taken, interval=1)

    def take_on(self, node: int, mib: int) -> None:
        """As if the scheduler had happened to run it there."""
        self.keep_to(node)
        self.take(mib)
        self.keep_to(None)
        self.filled_on = node
        assert self.read().anonymous_mib[node] >= 0.9 * mib, f"node {node} had no room"

    def read_file(self, mib: int) -> None:
        """The file is one hole, which fills the page cache like any data, but needs no emulated disk."""
        self.guest.run(f"rm -f {self._root}/done; truncate -s {mib}M {self._root}/data")
        self._order("dd if=/data of=/dev/null bs=256k && : > /done")

        def done():
            assert self.guest.run(f"test ! -e {self._root}/done || echo yes"), "it is still reading"

        eventually(done)

    def forgive_refaults(self) -> None:
        """Count from now on."""
        self._forgiven_mib += self.read().refaulted_mib

    def read(self) -> Reading | None:
        """None once it has ended."""
        return self.parse(self.guest.run(self.query))

    @property
    def query(self) -> str:
        files = f"cpuset.cpus.effective cpu.max memory.stat memory.numa_stat {self._scope}/cpu.max"
        files += f" {self.container.pod.cgroup}/cpu.max /proc/{self.container.pid}/status"
        return f"cd {self.cgroup} && grep -H '' {files} || echo ended"

    def parse(self, said: str) -> Reading | None:
        def after(prefix: str) -> str:
            return re.search(f"^{re.escape(prefix)}(.*)", said, re.MULTILINE)[1]

        if said.endswith("ended\n"):
            return None
        [allowed] = parse_allowed(said)
        pages = re.findall(r"N(\d+)=(\d+)", after("memory.numa_stat:anon "))
        refaults = int(after("memory.stat:workingset_refault_file "))
        return Reading(
            cpus=ids(after("cpuset.cpus.effective:")),
            mems=allowed.mems,
            quota=min(_cpus_of(after("cpu.max:")), _cpus_of(after(f"{self._scope}/cpu.max:"))),
            pod_quota=_cpus_of(after(f"{self.container.pod.cgroup}/cpu.max:")),
            refaulted_mib=refaults / PAGES_A_MIB - self._forgiven_mib,
            anonymous_mib={int(node): int(size) / MIB for node, size in pages},
            runs_on=allowed.nodes,
            whole_cpus=0 if self.cpus % 1 else int(self.cpus),
            filled_on=self.filled_on,
            bound_to=self.bound_to,
        )

    def _saw_a_kill(self) -> bool:
        return "oom_kill 0\n" not in self.guest.run(f"cat {self.cgroup}/memory.events || true")

    def _order(self, command: str) -> None:
        orders = f"{self._root}/orders"
        self.guest.run(f"until test -p {orders}; do sleep 0.2; done; echo {shlex.quote(command)} > {orders}")


def _cpus_of(cpu_max: str) -> float:
    quota, period = cpu_max.split()
    return math.inf if quota == "max" else int(quota) / int(period)
