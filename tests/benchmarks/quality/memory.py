"""How often a newcomer's memory and huge pages are on its CPUs' own nodes, when they could have been."""

from collections import Counter
from dataclasses import dataclass, field

from tests.benchmarks.quality.arrivals import describe
from tests.benchmarks.quality.distance import add_transport
from tests.benchmarks.quality.model import HUGE_PAGE, MIB
from tests.benchmarks.quality.solver import minimize, new_program
from tests.benchmarks.quality.table import Share
from topology.cpuset import format_list, members


class Pools:
    """One kind of memory, handed out as the kernel would if every CPU of a container touched its share."""

    def __init__(self, hardware, sizes):
        self._hardware = hardware
        self._sizes = sizes
        self._taken = {}

    def room(self):
        return Counter(self._sizes) - sum(self._taken.values(), Counter())

    def keep_only(self, containers):
        self._taken = {each: taken for each, taken in self._taken.items() if each in containers}

    def take(self, container, cpuset, amount):
        """Return whether all of it came from the nodes of its CPUs."""
        cpus, room, taken = self._hardware.by_node(cpuset.cpus), self.room(), Counter()
        allowed = list(members(cpuset.mems))
        for node in cpus.keys() & allowed:
            taken[node] = min(room[node], amount * cpus[node] // sum(cpus.values()))
        for node in sorted(allowed, key=lambda node: min(self._hardware.distance(x, node) for x in cpus)):
            taken[node] += min(room[node] - taken[node], amount - taken.total())
        self._taken[container] = taken
        return sum(taken[node] for node in cpus) == amount


def could_be_local(hardware, free, container, needs):
    """Whether a choice of free CPUs has room for all `needs`, each an amount and the room on each node.

    Only the choices count that are nearest to its devices, and then in the fewest nodes.
    """
    program = new_program()
    given = {node: program.addIntegral(0, most) for node, most in free.items()}
    uses = {node: program.addBinary() for node in free}
    for node, most in free.items():
        program.addConstr(uses[node] <= given[node])
        program.addConstr(given[node] <= most * uses[node])
    program.addConstr(program.qsum(given.values()) == container.cpus)
    if container.devices:
        cost = add_transport(program, hardware, given, container.cpus, container.devices)
        program.addConstr(cost <= minimize(program, cost) + 0.5)
    nodes = program.qsum(uses.values())
    fewest = minimize(program, nodes)
    for amount, room in needs:
        program.addConstr(program.qsum(room[node] * uses[node] for node in free) >= amount)
    return minimize(program, nodes) == fewest


def pools_suffice(sizes, claims):
    """Whether all claims, each an amount and the nodes that it may come from, can be served at once."""
    program = new_program()
    parts = [
        {node: program.addVariable(0, amount * (node in nodes)) for node in sizes} for amount, nodes in claims
    ]
    for (amount, _), part in zip(claims, parts, strict=True):
        program.addConstr(program.qsum(part.values()) == amount)
    for node, size in sizes.items():
        program.addConstr(program.qsum(part[node] for part in parts) <= size)
    return minimize(program, program.qsum(parts[0].values())) is not None


@dataclass
class Score:
    memory: Share = field(default_factory=Share)
    pages: Share = field(default_factory=Share)
    served: Share = field(default_factory=Share)

    def cells(self):
        return {
            "arrivals": self.memory.total,
            "memory local": self.memory,
            "with huge pages": self.served.total,
            "have a pool": self.served,
            "could be local": self.pages.total,
            "are local": self.pages,
        }


class Judge:
    """Of one run. Ordinary memory is counted in MiB, and huge pages one by one."""

    def __init__(self, hardware):
        self.hardware = hardware
        self.score = Score()
        nodes = hardware.machine.nodes.values()
        self._pool_sizes = {node.id: node.hugepages.get(HUGE_PAGE, 0) // HUGE_PAGE for node in nodes}
        self._pages = Pools(hardware, self._pool_sizes)
        self._memory = Pools(
            hardware, {x.id: ((x.size or 0) - sum(x.hugepages.values())) // MIB for x in nodes}
        )
        self._without_pages = set()

    def misses(self, placed):
        container = placed.container
        kinds = [("MiB", self._memory, container.memory // MIB, self.score.memory)]
        if container.huge_pages:
            kinds.insert(0, ("huge pages", self._pages, container.huge_pages // HUGE_PAGE, self.score.pages))
            yield from self._judge_supply(placed)
        free, needs = self.hardware.by_node(placed.free(self.hardware)), []
        for unit, pools, amount, share in kinds:
            pools.keep_only(placed.others)
            need = amount, pools.room()
            local = pools.take(container, placed.got, amount) and placed.granted
            # A rule of its own may rightly lead it elsewhere.
            if not container.exclusive or container.rules:
                continue
            if local:
                share.add(True)
                needs.append(need)  # local huge pages are not to be given up for local memory
            elif could_be_local(self.hardware, free, container, [*needs, need]):
                share.add(False)
                yield (
                    f"remote: {describe(placed)}, {amount} {unit}, room {dict(need[1])}, free {free}, "
                    f"got {self.hardware.by_node(placed.got.cpus)} and mems {format_list(placed.got.mems)}"
                )

    def _judge_supply(self, placed):
        claims = [
            (each.huge_pages // HUGE_PAGE, set(members(cpuset.mems)))
            for each, cpuset in placed.after.items()
            if each.huge_pages and each not in self._without_pages
        ]
        self.score.served.add(served := pools_suffice(self._pool_sizes, claims))
        if not served:
            self._without_pages.add(placed.container)
            yield (
                f"no huge pages: {describe(placed)}, pools {self._pool_sizes}, "
                f"pages and mems of each claim, its own last {claims}"
            )
