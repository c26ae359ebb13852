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
    others: dict[ContainerSpec, Cpuset]
    """What the running containers had just before."""
    after: dict[ContainerSpec, Cpuset]
    """What all have now, itself included."""

    @property
    def got(self):
        return self.after[self.container]

    @property
    def granted(self):
        return has_its_cpus(self.container, self.after)

    def free(self, hardware):
        """The CPUs that could have become its own."""
        return hardware.grantable & ~held(self.others)


def has_its_cpus(container, cpusets):
    """Whether a sharer has as many CPUs as its limit, or an exclusive container a grant of its own."""
    cpus = cpusets[container].cpus
    if not container.exclusive:
        return cpus.bit_count() >= container.cpus
    others = {each: cpuset for each, cpuset in cpusets.items() if each is not container}
    return cpus.bit_count() == container.cpus and not cpus & held(others)


def held(cpusets):
    """The CPUs of the exclusive containers. One that waits on the shared CPUs has another number."""
    return union(x.cpus for each, x in cpusets.items() if each.exclusive and x.cpus.bit_count() == each.cpus)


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
            after = {each: node.cpuset(each) for each in running}
            yield Placed(event.pod, container, others, after)
        node.wait(SECONDS_BETWEEN_PODS)
