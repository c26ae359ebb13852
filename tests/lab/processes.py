"""What the guest's kernel says of a container's own process."""

import re
from collections import Counter
from typing import NamedTuple

from tests.lab.guest import Guest
from tests.lab.host import eventually
from tests.lab.kubelet import Container
from tests.lab.qemu import CPUS_PER_NODE, NODES
from topology.cpuset import members, parse_list

ALL_CPUS = set(range(NODES * CPUS_PER_NODE))
ALL_NODES = set(range(NODES))


class Allowed(NamedTuple):
    cpus: set[int]
    mems: set[int]

    @property
    def nodes(self) -> set[int]:
        return {cpu // CPUS_PER_NODE for cpu in self.cpus}

    @property
    def sockets(self) -> set[int]:
        return {node // 2 for node in self.nodes}


def ids(text: str) -> set[int]:
    return set(members(parse_list(text)))


def parse_allowed(status: str) -> list[Allowed]:
    """One entry for each /proc/PID/status in the text."""
    cpus, mems = (re.findall(rf"{kind}_allowed_list:\s*(\S+)", status) for kind in ("Cpus", "Mems"))
    return [Allowed(ids(some), ids(nodes)) for some, nodes in zip(cpus, mems, strict=True)]


class Processes:
    def __init__(self, guest: Guest):
        self.guest = guest

    def allowed(self, container: Container) -> Allowed:
        return self.all_allowed(container)[0]

    def all_allowed(self, *containers: Container) -> list[Allowed]:
        files = " ".join(f"/proc/{container.pid}/status" for container in containers)
        return parse_allowed(self.guest.run(f"grep -h _allowed_list {files}"))

    def wait_for(self, container: Container, cpus: set[int], mems: set[int] | None = None) -> None:
        def reached():
            allowed = self.allowed(container)
            assert allowed.cpus == cpus, f"{container.name} has {allowed}, not the CPUs {cpus}"
            assert mems in (None, allowed.mems), f"{container.name} has {allowed}, not the nodes {mems}"

        eventually(reached)

    def anonymous_mib(self, container: Container) -> Counter:
        """How much of its private memory is on each node."""
        mib = Counter()
        for mapping in self.guest.run(f"cat /proc/{container.pid}/numa_maps").splitlines():
            if "file=" not in mapping:
                for node, pages in re.findall(r" N(\d+)=(\d+)", mapping):
                    mib[int(node)] += int(pages) / 256
        return mib

    def cgroup(self, container: Container) -> str:
        return "/sys/fs/cgroup" + self.guest.run(f"cat /proc/{container.pid}/cgroup").strip().removeprefix(
            "0::"
        )

    def output(self, container: Container) -> str:
        """What it has printed so far, without the runtime's time stamps."""
        return self.guest.run(f"cut -d ' ' -f 4- {container.log}")


def holding(mib: int) -> str:
    """A script whose process fills this much memory and keeps it, stuck writing to a pipe."""
    return f"mkfifo /pipe; exec dd if=/dev/zero bs={mib}M count=1 iflag=fullblock 1<>/pipe"
