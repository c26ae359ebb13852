"""Play events to a node, and show a judge each arrival."""

from dataclasses import dataclass

from tests.benchmarks.quality.model import Arrival, ContainerSpec, PodSpec
from tests.benchmarks.quality.players import Cpuset
from topology.cpuset import union

SECONDS_BETWEEN_PODS = 5


@dataclass(frozen=True)
class Placed:
    pod: PodSpec
    container: ContainerSpec
    got: Cpuset
    others: dict[ContainerSpec, Cpuset]
    """What the running containers had just before."""


def is_granted(container, cpuset):
    """Whether it has the exclusive CPUs that it is due; one that waits or was refused has another number."""
    return container.exclusive and cpuset.cpus.bit_count() == container.cpus


def held(cpusets):
    return union(cpuset.cpus for container, cpuset in cpusets.items() if is_granted(container, cpuset))


async def play(node, events):
    running = []
    for event in events:
        if not isinstance(event, Arrival):
            await node.remove(event.pod)
            running = [each for each in running if each.pod != event.pod.name]
            continue
        for container in event.pod.containers:
            others = {each: node.cpuset(each) for each in running}
            await node.create(event.pod, container)
            running.append(container)
            yield Placed(event.pod, container, node.cpuset(container), others)
        node.wait(SECONDS_BETWEEN_PODS)
