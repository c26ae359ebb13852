"""The cpuset of the cgroup that holds all pods. No container can get more, whatever the agent writes."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.containers.found import nodes_with_memory
from cgroups.cgroup import Cgroup
from cgroups.files import Tree
from cgroups.partitions import PartitionFiles
from cgroups.paths import Parts
from topology.cpuset import CpuSet, NodeSet, format_list
from topology.machine import Machine
from topology.restrict import restricted

# Where the kubelet puts its pods with each cgroup driver, by default and in kind. The last is the root.
_USUAL_PARENTS: tuple[Parts, ...] = (
    ("kubepods.slice",),
    ("kubepods",),
    ("kubelet.slice", "kubelet-kubepods.slice"),
    ("kubelet", "kubepods"),
    (),
)


class ParentCpuset(NamedTuple):
    """What the parent leaves out. A CPU or node that comes online later is usable until the next reading."""

    closed_cpus: CpuSet = 0
    closed_mems: NodeSet = 0
    path: str = ""

    def usable_part(self, machine: Machine) -> Machine:
        return restricted(machine, ~self.closed_cpus, ~self.closed_mems)

    def warnings(self) -> list[str]:
        sets = (("CPUs", self.closed_cpus), ("memory nodes", self.closed_mems))
        return [
            f"{what} {format_list(closed)} are not used: the cpuset of the cgroup {self.path} leaves them out"
            for what, closed in sets
            if closed
        ]


def likely_parents(containers: Iterable[TrackedContainer]) -> tuple[Parts, ...]:
    """A container's own path shows the parent, wherever the kubelet's `cgroupRoot` is."""
    for container in containers:
        parts = container.cgroup.parts if container.cgroup else ()
        for depth, name in enumerate(parts[:-1], 1):
            if "kubepods" in name:
                return (parts[:depth], *_USUAL_PARENTS)
    return _USUAL_PARENTS


def read_parent_cpuset(tree: Tree, parents: Iterable[Parts], machine: Machine) -> ParentCpuset:
    """Read the first of these cgroups that has a cpuset. This blocks."""
    with_memory = nodes_with_memory(machine)
    parents = tuple(parents)
    for parts in parents:
        with suppress(OSError):
            cgroup = Cgroup(tree, parts)
            if cpus := cgroup.effective_cpus() & machine.cpus:
                if cpus != machine.cpus:
                    allowed = (cgroup.cpus() if parts else 0) or machine.cpus
                    # It is read again, since a partition may have ended meanwhile.
                    cpus |= _in_pods_partitions(tree, parents) & allowed | cgroup.effective_cpus()
                mems = cgroup.effective_mems() & with_memory or with_memory
                closed = machine.cpus & ~cpus, with_memory & ~mems
                return ParentCpuset(*closed, "/" + "/".join(parts)) if any(closed) else ParentCpuset()
    return ParentCpuset()


def _in_pods_partitions(tree: Tree, parents: Iterable[Parts]) -> CpuSet:
    """A container's partition takes its CPUs out of every other effective set, its ancestors' too."""
    cpus = 0
    for parts in filter(None, parents):
        with suppress(OSError):
            cpus |= PartitionFiles(tree, parts).exclusive()
    return cpus
