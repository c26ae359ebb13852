"""The guest as one run of a scenario sees it. With no plugin, all that concerns the agent does nothing."""

import re
import time
from collections.abc import Callable
from pathlib import PurePath

from tests.lab.guest import Guest
from tests.lab.host import eventually
from tests.lab.kubelet import Pod, StandInKubelet
from tests.lab.nearfar import Agent
from tests.lab.never_worse.comparison import Outcome
from tests.lab.never_worse.workload import SCRIPT, Workload
from tests.lab.processes import ALL_CPUS

FILLER = "/mnt/filler"
PATIENCE_SECONDS = 30
"""For what the agent should mend within a few seconds."""
FEWEST_TRIES = 3
"""On a busy host, one try can use up all the patience."""
SAMPLING_SECONDS = 2
"""The longest that the agent goes without reading the nodes' free memory."""


class Machine:
    def __init__(self, guest: Guest, agent: Agent | None):
        self.guest = guest
        self.agent = agent
        self.kubelet = StandInKubelet(guest)
        self.workloads: list[Workload] = []
        self._kills_before = _kills(guest.run("grep oom_kill /proc/vmstat"))

    def start_agent(self) -> None:
        """An agent that runs already is kept, since a start takes long under emulation."""
        if self.agent and not self.agent.is_running():
            self.agent.start_afresh()

    def stop_agent(self) -> None:
        if self.agent:
            self.agent.stop()

    def kill_agent(self) -> None:
        if self.agent:
            self.agent.kill()

    def let_agent_check(self) -> None:
        """Return once the agent has made the writes that it has decided on."""
        if self.agent:
            self.agent.rebalance()

    def let_agent_see_memory(self) -> None:
        if self.agent:
            time.sleep(SAMPLING_SECONDS)
            self.let_agent_check()

    def run_pod(self, cpus: float, annotations: dict[str, str] | None = None, handler: str = "crun") -> Pod:
        """A Guaranteed pod, with the quota that a kubelet would give it. runc takes three times as long."""
        pod = self.kubelet.run_pod("shop", cpus=cpus, annotations=annotations, handler=handler)
        self.guest.run(f"systemctl set-property --runtime {_slice(pod)} CPUQuota={cpus:.0%}")
        return pod

    def run(self, pod: Pod, name: str, cpus: float, memory_mib: int = 64) -> Workload:
        container = self.kubelet.run(pod, name, cpus, memory_mib=memory_mib, script=SCRIPT)
        self.workloads.append(Workload(self.guest, container, cpus, memory_mib))
        return self.workloads[-1]

    def resize(self, workload: Workload, cpus: float, **options) -> None:
        self.kubelet.resize(workload.container, cpus, workload.memory_mib, **options)
        workload.cpus = cpus

    def remove(self, workload: Workload) -> None:
        self.kubelet.remove(workload.container)
        self.workloads.remove(workload)

    def wait_until_exclusive(self, *workloads: Workload) -> None:
        """Without this, an agent that did nothing would pass."""

        def exclusive():
            for workload in workloads:
                assert workload.read().is_exclusive, f"{workload.container.name} has no exclusive CPUs"

        if self.agent:
            eventually(exclusive)

    def home_of(self, workload: Workload) -> int:
        """The node where an exclusive container runs. With no plugin, it is kept to the last one."""
        self.wait_until_exclusive(workload)
        node = max(workload.read().runs_on)
        if not self.agent:
            workload.keep_to(node)
        return node

    def fill(self, node: int, leave_mib: int = 0) -> None:
        """Fill a node with a tmpfs. It only prefers the node, so that the filling itself kills nobody."""
        said = self.guest.run(f"""
            mkdir -p {FILLER}; mount -t tmpfs -o mpol=prefer:{node} filler {FILLER}
            sync; echo 1 > /proc/sys/vm/drop_caches
            grep MemFree /sys/devices/system/node/node{node}/meminfo
        """)
        # MemFree leaves out the free pages that each CPU keeps at hand.
        mib = int(said.split()[-2]) // 1024 - (leave_mib or -128)
        self.guest.run(f"fallocate -l {mib}M {FILLER}/file")

    def outcome(self, after: str = "true") -> Outcome:
        """What the kernel says, straight after a shell command."""
        queries = [after, "grep oom_kill /proc/vmstat", *(each.query for each in self.workloads)]
        _, kills, *answers = self.guest.run("; echo ==; ".join(queries)).split("==\n")
        readings = {
            workload.container.name: reading
            for workload, answer in zip(self.workloads, answers, strict=True)
            if (reading := workload.parse(answer))
        }
        return Outcome(_kills(kills) - self._kills_before, readings)

    def outcome_once(self, is_mended: Callable[[Outcome], bool], step: Callable[[], None]) -> Outcome:
        """Repeat the step. Return the first outcome that is mended, or else the last one."""
        deadline, tries = time.monotonic() + PATIENCE_SECONDS, 0
        while True:
            step()
            outcome, tries = self.outcome(), tries + 1
            if is_mended(outcome) or (tries >= FEWEST_TRIES and time.monotonic() > deadline):
                return outcome

    def outcome_once_cpus_are_back(self) -> Outcome:
        return self.outcome_once(
            lambda outcome: not any(outcome.lost_cpus(name, ALL_CPUS) for name in outcome.containers),
            step=lambda: time.sleep(1),
        )

    def clear(self) -> None:
        self.guest.run(f"if test -d {FILLER}; then umount {FILLER}; rmdir {FILLER}; fi")
        slices = [_slice(pod) for pod in self.kubelet.pods]
        self.kubelet.remove_pods()
        for unit in slices:
            self.guest.run(f"systemctl stop {unit}; rm -rf /run/systemd/system.control/{unit}.d")
        if self.agent and self.agent.settings:
            self.agent.configure()


def _slice(pod: Pod) -> str:
    return PurePath(pod.cgroup).name


def _kills(vmstat: str) -> int:
    return int(re.search(r"oom_kill (\d+)", vmstat)[1])
