"""How often a newcomer is as near to its devices as the free CPUs allow, with the memory that it needs."""

from itertools import combinations, product

from agent.config.model import Settings
from tests.benchmarks.quality.distance import distance_of, fits_locally, nearest
from tests.benchmarks.quality.model import GIB, HUGE_PAGE
from tests.benchmarks.quality.playback import held, is_granted, play
from tests.benchmarks.quality.table import Share, Tables
from tests.benchmarks.quality.workloads import MIXES, Site
from topology.cpuset import format_list, mask_of, members

ARRIVALS = 40


def pools_suffice(pools, claims):
    """Whether all claims, each an amount and the nodes that it may come from, can be served at once.

    By Hall's theorem they can unless the claims that are confined to some set of pools exceed it.
    """
    subsets = (set(chosen) for size in range(len(pools) + 1) for chosen in combinations(pools, size))
    return all(
        sum(amount for amount, nodes in claims if nodes & pools.keys() <= subset)
        <= sum(pools[node] for node in subset)
        for subset in subsets
    )


def is_contradicted(hardware, placed, free, best):
    """Whether the container's heavier anti-affinities bar every nearest place."""
    container = placed.container
    heavy = {
        rule.target for rule in container.rules if not rule.near and rule.weight > Settings().devices.weight
    }
    barred = {
        node
        for other, cpuset in placed.others.items()
        if other.id in heavy
        for node in hardware.by_node(cpuset.cpus)
    }
    if not barred:
        return False
    rest = {node: count for node, count in free.items() if node not in barred}
    apart = nearest(hardware, rest, container.cpus, container.devices)
    return apart is None or apart.distance > best.distance


class Score:
    def __init__(self):
        self.nearest, self.hard, self.mems, self.pages = Share(), Share(), Share(), Share()
        self.left_out = 0

    def add(self, other):
        for name in ("nearest", "hard", "mems", "pages"):
            getattr(self, name).add(getattr(other, name).hits, getattr(other, name).total)
        self.left_out += other.left_out

    def cells(self):
        return {
            "arrivals": self.nearest.total,
            "nearest": self.nearest,
            "non-trivial": self.hard.total,
            "of those": self.hard,
            "left out": self.left_out,
            "mems cover": self.mems,
            "huge pages": self.pages.total,
            "have a pool": self.pages,
        }


class Judge:
    """Of one run. The workloads leave enough CPUs for the sharers, so any choice of free CPUs is allowed."""

    def __init__(self, hardware):
        self.hardware = hardware
        self.score = Score()
        self._without_pages = set()

    def misses(self, placed):
        container = placed.container
        if container.exclusive and container.devices:
            yield from self._judge_devices(placed)
        if container.huge_pages:
            yield from self._judge_huge_pages(placed)

    def _judge_devices(self, placed):
        hardware, container, got = self.hardware, placed.container, placed.got
        free = hardware.by_node(hardware.grantable & ~held(placed.others))
        best = nearest(hardware, free, container.cpus, container.devices)
        if is_contradicted(hardware, placed, free, best):
            self.score.left_out += 1
            return
        cpus = hardware.by_node(got.cpus)
        distance = None
        if is_granted(container, got):
            distance = best.distance if cpus == best.cpus else distance_of(hardware, cpus, container.devices)
        # Isolated CPUs, or moving another container away, could do better than the free CPUs.
        hit = distance is not None and distance <= best.distance
        self.score.nearest.add(hit)
        if not fits_locally(free, container.cpus, container.devices):
            self.score.hard.add(hit)
        if not hit:
            yield (
                f"distance: {_describe(placed)}, free {free}, "
                f"got {cpus} at {distance or 'no grant'}, best {best.cpus} at {best.distance}"
            )
        wanted = mask_of(node for node in container.devices if hardware.machine.nodes[node].size != 0)
        self.score.mems.add(not wanted & ~got.mems)
        if wanted & ~got.mems:
            yield f"mems: {_describe(placed)}, got {cpus} and mems {format_list(got.mems)}"

    def _judge_huge_pages(self, placed):
        nodes = self.hardware.machine.nodes.values()
        pools = {node.id: node.hugepages[HUGE_PAGE] for node in nodes if node.hugepages}
        claims = [
            (each.huge_pages, set(members(cpuset.mems)))
            for each, cpuset in (placed.others | {placed.container: placed.got}).items()
            if each.huge_pages and each not in self._without_pages
        ]
        self.score.pages.add(served := pools_suffice(pools, claims))
        if not served:
            self._without_pages.add(placed.container)
            sizes = {node: size // GIB for node, size in pools.items()}
            yield (
                f"huge pages: {_describe(placed)}, GiB in pools {sizes}, "
                f"GiB and mems of each claim, its own last {[(size // GIB, mems) for size, mems in claims]}"
            )


def _describe(placed):
    container = placed.container
    rules = [
        f"{'near' if rule.near else 'far from'} {rule.target} by {rule.weight}"
        + ("" if each is container else f" ({each.name}'s)")
        for each in placed.pod.containers
        for rule in each.rules
    ]
    return ", ".join([f"{container.id} asked {container.cpus}, devices on {list(container.devices)}", *rules])


async def report(players, machines, seeds, show_miss):
    machines = [each for each in machines if len(each.nodes) > 1]
    tables = Tables(players, machines, Score)
    for player, machine, seed in product(players, machines, seeds):
        if not player.takes(machine):
            continue
        site, mix = Site(machine, seed), list(MIXES)[seed % len(MIXES)]
        judge = Judge(site.hardware)
        async with player.node(site.hardware) as node:
            async for placed in play(node, site.events(MIXES[mix], ARRIVALS)):
                for miss in judge.misses(placed):
                    show_miss(f"{player.name}, {machine.name}, seed {seed} ({mix}): {miss}")
        for score in tables.scores(player, machine):
            score.add(judge.score)
    tables.show("devices", seeds)
