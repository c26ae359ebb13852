"""The machine's zones as bitmasks, in the shapes that placement asks for."""

from collections import defaultdict
from collections.abc import Iterable

from topology.cpuset import CpuSet, lowest, members, union
from topology.machine import Level, Machine

LOCAL_DISTANCE, REMOTE_DISTANCE = 10, 20
"""What the kernel assumes where the firmware gives no distances."""
_CACHE_SIZE = 512
# Where several zones have the same CPUs, the first of these names them.
_NAMING_ORDER = (Level.MACHINE, Level.NUMA, Level.SOCKET, Level.L3, Level.DIE, Level.CORE, Level.CLUSTER)


class Domains:
    """Disjoint domains, such as the sockets, or the CPUs of each value of a label."""

    def __init__(self, domains: Iterable[CpuSet]) -> None:
        self.domains = tuple(sorted(filter(None, domains), key=lowest))
        self.cpus = union(self.domains)
        self.largest = max((domain.bit_count() for domain in self.domains), default=0)
        self._domain_of = {cpu: domain for domain in self.domains for cpu in members(domain)}
        self._splits: dict[CpuSet, tuple[tuple[CpuSet, ...], CpuSet]] = {}

    def split(self, cpus: CpuSet) -> tuple[CpuSet, ...]:
        """Return the domains that these CPUs touch."""
        return (self._splits.get(cpus) or self._learn(cpus))[0]

    def cover(self, cpus: CpuSet) -> CpuSet:
        """Return every CPU of the domains that these CPUs touch."""
        return (self._splits.get(cpus) or self._learn(cpus))[1]

    def holder(self, cpus: CpuSet) -> CpuSet:
        """Return the one domain that holds all these CPUs, or the empty set."""
        touched, cover = self._splits.get(cpus) or self._learn(cpus)
        return cover if len(touched) == 1 and cpus | cover == cover else 0

    def _learn(self, cpus: CpuSet) -> tuple[tuple[CpuSet, ...], CpuSet]:
        touched = []
        rest = cpus & self.cpus
        while rest:
            touched.append(self._domain_of[lowest(rest)])
            rest &= ~touched[-1]
        if len(self._splits) >= _CACHE_SIZE:
            self._splits.clear()
        known = self._splits[cpus] = (tuple(touched), union(touched))
        return known


def distinct(partitions: Iterable[Domains]) -> tuple[Domains, ...]:
    """Drop repeats and those that divide nothing; the coarsest comes first."""
    unique = {level.domains: level for level in partitions if len(level.domains) > 1}
    return tuple(sorted(unique.values(), key=lambda level: len(level.domains)))


class Zones:
    def __init__(self, machine: Machine) -> None:
        self.cpus = machine.cpus
        self.regions = {zone.name: zone.cpus for level in _NAMING_ORDER for zone in machine.zones[level]}
        self._names = {cpus: name for name, cpus in reversed(self.regions.items())}
        self.levels = self._complete_levels(machine)
        self.sockets, self.nodes, self.caches = (self.levels[x] for x in (Level.SOCKET, Level.NUMA, Level.L3))
        self.cores = self.levels[Level.CORE]
        self.near_level = Level.NUMA if len(self.nodes.domains) > 1 else Level.L3
        self.near = self.levels[self.near_level]
        self.grades = distinct(self.levels[x] for x in (Level.SOCKET, Level.DIE, Level.NUMA, Level.L3))
        """The levels at which nearer and farther are told apart."""
        self.all_grades = distinct(self.levels.values())
        self.above_cores = tuple(x for x in self.all_grades if x.domains != self.cores.domains)
        finest = max(len(self.sockets.domains), len(self.nodes.domains))
        self.below_nodes = sum(len(x.domains) <= finest for x in self.above_cores)
        """The index in `above_cores` of the first level that is finer than sockets and nodes."""
        self.cells = self._intersect_grades()
        """The largest sets of CPUs that lie in one socket, die, node and cache."""
        self._sibling_steps = self._find_sibling_steps()
        self.threads = max(core.bit_count() for core in self.cores.domains)
        self._nodes_by_cpus = {node.cpus: node for node in machine.nodes.values() if node.cpus}
        self._zones_upwards: dict[Domains, tuple[CpuSet, ...]] = {}

    def _complete_levels(self, machine: Machine) -> dict[Level, Domains]:
        """Give each CPU a domain at every level: where sysfs shows none, a wider level stands in."""
        levels: dict[Level, Domains] = {}
        stand_ins = {Level.NUMA: Level.SOCKET, Level.L3: Level.DIE, Level.CLUSTER: Level.L3}
        for level in Level:
            domains = [zone.cpus for zone in machine.zones[level]]
            if level is Level.NUMA and not domains:
                domains = [self.cpus]
            if rest := self.cpus & ~union(domains):
                domains += [domain & rest for domain in levels[stand_ins.get(level, Level.MACHINE)].domains]
            levels[level] = Domains(domains)
        return levels

    def _intersect_grades(self) -> Domains:
        cells = [self.cpus]
        for grade in self.grades:
            cells = [cell & domain for cell in cells for domain in grade.split(cell)]
        return Domains(cells)

    def _find_sibling_steps(self) -> tuple[tuple[int, CpuSet], ...]:
        """Group CPUs by how far above them a sibling is, so that whole sets shift at once."""
        steps: defaultdict[int, CpuSet] = defaultdict(int)
        for core in self.cores.domains:
            threads = list(members(core))
            for index, low in enumerate(threads):
                for high in threads[index + 1 :]:
                    steps[high - low] |= 1 << low
        return tuple(steps.items())

    def distance(self, a: CpuSet, b: CpuSet) -> int:
        """Return the kernel's distance between the NUMA nodes of two sets' first CPUs."""
        origin, other = (self._nodes_by_cpus.get(self.nodes.holder(cpus & -cpus)) for cpus in (a, b))
        usual = LOCAL_DISTANCE if origin is other else REMOTE_DISTANCE
        return origin.distances.get(other.id, usual) if origin and other else usual

    def spread(self, cpus: CpuSet) -> int:
        """Count the sockets and NUMA nodes beyond the first of each."""
        return len(self.sockets.split(cpus)) + len(self.nodes.split(cpus)) - 2

    def with_siblings(self, cpus: CpuSet) -> CpuSet:
        whole = cpus
        for step, lower in self._sibling_steps:
            whole |= (cpus & lower) << step | (cpus >> step) & lower
        return whole

    def whole_cores(self, cpus: CpuSet) -> CpuSet:
        """Keep the CPUs whose siblings are all in the set too."""
        return cpus & ~self.with_siblings(self.cpus & ~cpus)

    def one_thread_per_core(self, cpus: CpuSet) -> CpuSet:
        return cpus & ~union((cpus & lower) << step for step, lower in self._sibling_steps)

    def zones_upwards(self, start: Domains) -> tuple[CpuSet, ...]:
        """Return the domains of `start`, then those of each coarser level, then the machine."""
        if start not in self._zones_upwards:
            coarser = [x for x in reversed(self.all_grades) if len(x.domains) <= len(start.domains)]
            wider = [domain for level in (start, *coarser) for domain in level.domains]
            self._zones_upwards[start] = tuple(dict.fromkeys([*wider, self.cpus]))
        return self._zones_upwards[start]

    def add_region(self, name: str, cpus: CpuSet) -> None:
        self.regions[name] = cpus
        self._names.setdefault(cpus, name)

    def name(self, cpus: CpuSet) -> str:
        """Name the smallest region that holds these CPUs."""
        if cpus in self._names:
            return self._names[cpus]
        return self._names[min((x for x in self._names if not cpus & ~x), key=int.bit_count)]

    def label(self, cpus: CpuSet) -> str:
        """Like `name`, but where zones do not nest, name the two whose overlap this is."""
        name = self.name(cpus)
        if rest := self.regions[name] & ~cpus:
            for grade in self.grades:
                if (domain := grade.holder(cpus)) and not domain & rest:
                    return f"{name} in {self.name(domain)}"
        return name
