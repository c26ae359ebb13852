"""Whether a node under churn stays fit for large grants, while sockets stay balanced and replicas spread."""

import random
from collections import defaultdict

from tests.benchmarks.quality.machines import synthetic
from tests.benchmarks.quality.model import MILLI, Arrival, ContainerSpec, Departure, PodSpec
from tests.benchmarks.quality.playback import held, play
from tests.benchmarks.quality.table import Share, print_table, span
from tests.benchmarks.quality.zones import fewest, in_fewest, touched
from topology.cpuset import format_list

MACHINE = "sockets=2,nodes=2,l3=4,cores=4,threads=2,memory=128Gi"
FULLNESS = 0.8
ARRIVALS = 400
SIZES = {1: 4, 2: 6, 4: 6, 6: 2, 8: 5, 12: 2, 16: 2, 24: 2}
"""CPUs requested, and how often."""
LARGE = 8
LARGEST_REPLICA = 4
REPLICA_SHARE = 0.5


def generate(seed, hardware):
    """Random pods leave until the next one fits below the fullness."""
    rng, running = random.Random(seed), []
    most = round(FULLNESS * hardware.machine.cpus.bit_count()) * MILLI
    for number in range(ARRIVALS):
        [cpus] = rng.choices(list(SIZES), list(SIZES.values()))
        owner = f"service-{cpus}" if cpus <= LARGEST_REPLICA and rng.random() < REPLICA_SHARE else ""
        pod = PodSpec([ContainerSpec(f"p{number}", "main", cpus * MILLI, exclusive=True)], owner)
        while sum(each.milli for each in running) + pod.milli > most:
            yield Departure(running.pop(rng.randrange(len(running))))
        running.append(pod)
        yield Arrival(pod)


class Score:
    def __init__(self, hardware):
        self.hardware = hardware
        self.caches, self.possible, self.cores, self.nodes = Share(), Share(), Share(), Share()
        self.imbalance, self.replica_nodes, self.replica_sockets = Share(), Share(), Share()

    def judge_grant(self, placed):
        """Return what is wrong with a large grant, if anything."""
        hardware, size, cpus = self.hardware, placed.container.cpus, placed.got.cpus
        free, granted = placed.free(hardware), placed.granted
        self.caches.add(compact := granted and in_fewest(hardware.caches, cpus))
        self.cores.add(whole := granted and in_fewest(hardware.cores, cpus))
        self.nodes.add(granted and in_fewest(hardware.nodes.values(), cpus))
        best = fewest([cache & free for cache in hardware.caches], size)
        self.possible.add(best == fewest(hardware.caches, size))
        if compact and whole:
            return None
        return (
            f"{placed.container.id} asked {size}, got {format_list(cpus)}: "
            f"{touched(hardware.caches, cpus)} L3s (best {best}), {touched(hardware.cores, cpus)} cores; "
            f"free {format_list(free)}, by L3 {[(cache & free).bit_count() for cache in hardware.caches]}"
        )

    def judge_balance(self, cpusets, owners):
        hardware, taken = self.hardware, held(cpusets)
        loads = [(socket & taken).bit_count() / socket.bit_count() for socket in hardware.sockets]
        self.imbalance.add(max(loads) - min(loads))
        replicas = defaultdict(dict)
        for container, cpuset in cpusets.items():
            if owners[container]:
                replicas[owners[container]][container] = cpuset
        for group in (group for group in replicas.values() if len(group) > 1):
            for share, zones in (
                (self.replica_nodes, hardware.nodes.values()),
                (self.replica_sockets, hardware.sockets),
            ):
                share.add(touched(zones, held(group)) >= min(len(group), len(zones)))

    def cells(self):
        return {
            "grants": self.caches.total,
            "fewest L3s": self.caches,
            "(possible)": self.possible,
            "whole cores": self.cores,
            "fewest nodes": self.nodes,
            "socket gap": self.imbalance,
            "replicas: nodes": self.replica_nodes,
            "sockets": self.replica_sockets,
        }


async def report(players, seeds, show_miss):
    hardware = synthetic("2 sockets, 4 nodes, 16 L3s", MACHINE)
    rows = {}
    for player in players:
        score = Score(hardware)
        for seed in seeds:
            owners = {}
            async with player.node(hardware) as node:
                async for placed in play(node, generate(seed, hardware)):
                    owners[placed.container] = placed.pod.owner
                    if len(owners) == len(placed.after):
                        continue  # nothing has left yet, so the node is still filling
                    score.judge_balance(placed.after, owners)
                    if placed.container.cpus >= LARGE and (miss := score.judge_grant(placed)):
                        show_miss(f"{player.name}, seed {seed}: {miss}")
        rows[player.name] = score.cells()
    print_table(f"grants of {LARGE} or more, {span(seeds)}", rows)
