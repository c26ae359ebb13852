"""Pods shaped like those of real nodes, with sizes that follow the machine's NUMA nodes."""

import random
from collections import Counter
from dataclasses import replace

from tests.benchmarks.quality.model import (
    GIB,
    HUGE_PAGE,
    MILLI,
    Arrival,
    ContainerSpec,
    Departure,
    PodSpec,
    Rule,
)

FULLNESS = 0.85
GPUS = 8
POOL = 8 * GIB
LIGHT_WEIGHTS, HEAVY_WEIGHT = (1, 5), 100
"""Either side of the default weight of a device."""
MIXES = {
    "inference": {"inference": 6, "database": 1, "service": 4},
    "training": {"training": 4, "inference": 2, "service": 3},
    "packets": {"dpdk": 5, "database": 2, "service": 4},
    "databases": {"database": 6, "dpdk": 2, "service": 3},
    "services": {"service": 10, "inference": 2, "dpdk": 1},
    "mixed": {"inference": 2, "training": 1, "dpdk": 2, "database": 2, "service": 5},
}


class Site:
    """One machine with GPUs, NICs and huge page pools where its seed puts them, and the pods that it runs."""

    def __init__(self, hardware, seed):
        self.rng = rng = random.Random(f"{hardware.name} {seed}")
        nodes = list(hardware.nodes)
        # Boards hang their GPUs on every node, on every other one, or wherever the slots are.
        slots = rng.choice([nodes, nodes[1::2] or nodes, rng.choices(nodes, k=GPUS // 2)])
        self.gpus = Counter(slots[index * len(slots) // GPUS] for index in range(GPUS))
        self.nics = rng.sample(nodes, min(2, len(nodes)))
        pools = rng.choice([nodes, self.nics, [rng.choice(nodes)]])
        self.hardware = hardware.with_nodes(
            lambda node: replace(node, hugepages={HUGE_PAGE: POOL} if node.id in pools else {})
        )
        self.huge_pages = POOL * len(pools)
        self.node_size = hardware.machine.cpus.bit_count() // len(hardware.domains)
        self.node_memory = min(hardware.machine.nodes[node].size for node in nodes)
        self.memory = FULLNESS * (self.node_memory * len(nodes) - self.huge_pages)
        self.milli = int(FULLNESS * hardware.grantable.bit_count()) * MILLI

    def events(self, mix, arrivals):
        """Random pods leave until the next one's CPUs, memory, GPUs and huge pages can be had."""
        running, gpus_of, made = [], {}, 0
        while made < arrivals:
            [kind] = self.rng.choices(list(mix), list(mix.values()))
            pod, gpus = getattr(self, kind)(f"p{made}")
            if not self._fits([pod], gpus):
                continue
            while not self._fits([*running, pod], gpus + sum(len(gpus_of[each]) for each in running)):
                yield Departure(running.pop(self.rng.randrange(len(running))))
            # Any of the idle ones, as a device plugin that knows no topology hands them out.
            idle = self.gpus - Counter(node for each in running for node in gpus_of[each])
            gpus_of[pod] = tuple(sorted(self.rng.sample(list(idle.elements()), gpus)))
            pod.main.devices += gpus_of[pod]
            if pod.main.devices:
                self._maybe_avoid_another(pod.main, running)
            running.append(pod)
            made += 1
            yield Arrival(pod)

    def _fits(self, pods, gpus):
        return (
            sum(pod.milli for pod in pods) <= self.milli
            and sum(pod.memory for pod in pods) <= self.memory
            and sum(each.huge_pages for pod in pods for each in pod.containers) <= self.huge_pages
            and gpus <= GPUS
        )

    # Each of these returns a pod, and how many GPUs it asks for.

    def inference(self, name):
        main = self._exclusive(name, "server", 0.15, 1.3)
        pod = self._with_sidecars(main, self.rng.choice([0, 0, 1]), owner=self.rng.choice(["", "model"]))
        return pod, self.rng.choice([1, 1, 1, 2])

    def training(self, name):
        gpus = self.rng.choice([1, 2, 2, 3, 4, 4, 6, 8])
        most = min(0.5 + 0.5 * gpus, 0.6 * len(self.hardware.nodes))
        nic = (self.rng.choice(self.nics),) if self.rng.random() < 0.3 else ()
        return PodSpec([self._exclusive(name, "trainer", most / 3, most, devices=nic)]), gpus

    def dpdk(self, name):
        nics = tuple(self.rng.choices(self.nics, k=self.rng.choice([1, 1, 2])))
        pages = self.rng.choice([1, 2, 4, 6]) * HUGE_PAGE
        main = self._exclusive(name, "forwarder", 0.1, 0.7, devices=nics, huge_pages=pages)
        return self._with_sidecars(main, self.rng.choice([0, 1])), 0

    def database(self, name):
        main = self._exclusive(name, "db", 0.2, 1.4, huge_pages=self.rng.choice([0, 0, 2, 10]) * HUGE_PAGE)
        main.memory = round(self.rng.uniform(0.1, 0.7) * self.node_memory / GIB) * GIB
        return self._with_sidecars(main, self.rng.choice([1, 2])), 0

    def worker(self, name):
        main = self._exclusive(name, "worker", 0.2, 0.7)
        main.exclusive = self.rng.random() < 0.6
        return PodSpec([main]), 0

    def service(self, name):
        milli = self.rng.choice([100, 250, 500, 1000, 1000, 2000, 3000])
        exclusive = milli >= MILLI and self.rng.random() < 0.6
        return PodSpec([ContainerSpec(name, "main", milli, exclusive)], f"service-{milli}-{exclusive}"), 0

    def _exclusive(self, pod, name, least, most, **fields):
        """Its size is between these shares of a NUMA node. A single CPU would be due an isolated one."""
        cpus = max(2, round(self.rng.uniform(least, most) * self.node_size))
        return ContainerSpec(pod, name, cpus * MILLI, exclusive=True, memory=cpus * GIB // 2, **fields)

    def _with_sidecars(self, main, count, owner=""):
        containers = [main]
        for name in ("proxy", "exporter")[:count]:
            rule = Rule(main.id, self.rng.randint(*LIGHT_WEIGHTS), near=True)
            containers.append(ContainerSpec(main.pod, name, self.rng.choice([100, 250, 500]), rules=[rule]))
        self.rng.shuffle(containers)
        return PodSpec(containers, owner)

    def _maybe_avoid_another(self, container, running):
        others = [each for pod in running for each in pod.containers if each.exclusive]
        if others and self.rng.random() < 0.2:
            weight = self.rng.choice([self.rng.randint(*LIGHT_WEIGHTS), HEAVY_WEIGHT])
            container.rules.append(Rule(self.rng.choice(others).id, weight, near=False))
