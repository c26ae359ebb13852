"""What sysfs says of CPUs: which are online, how they are grouped, and which are efficiency cores."""

from collections.abc import Callable, Hashable, Iterable

from topology.cpuset import CpuSet, lowest, mask_of, members, union
from topology.files import numbered, read_list, read_number, read_set, read_text
from topology.machine import Level

CPU_FOLDER = "devices/system/cpu"

# Favoured cores of one design differ by a few percent, and efficiency cores by far more.
_HYBRID_CAPACITY_RATIO = 0.85


def online_cpus(root: str) -> CpuSet:
    """Return the CPUs that exist and that no file calls offline. Any of those files may be absent."""
    folder = f"{root}/{CPU_FOLDER}"
    listed = read_list(f"{folder}/online")
    present = mask_of(numbered(folder, "cpu"))
    cpus = (
        present & ~(read_list(f"{folder}/offline") or 0) if listed is None else listed & (present or listed)
    )
    return mask_of(cpu for cpu in members(cpus) if read_text(f"{folder}/cpu{cpu}/online") != "0")


def cpu_groups(root: str, cpus: CpuSet) -> dict[Level, list[CpuSet]]:
    """Return the disjoint groups of each level but the machine and its NUMA nodes."""
    files = _CpuFiles(f"{root}/{CPU_FOLDER}")
    cores = _gather(cpus, lambda cpu: files.siblings(cpu, "core_cpus", "thread_siblings"))
    cores += _by_key(cpus & ~union(cores), files.core_key)
    sockets = _gather(cpus, lambda cpu: files.siblings(cpu, "package_cpus", "core_siblings"))
    sockets += _by_key(cpus & ~union(sockets), lambda cpu: files.id(cpu, "physical_package"))
    return {
        Level.SOCKET: sockets,
        Level.DIE: [die for socket in sockets for die in _dies(files, socket, cores)],
        Level.L3: _gather(cpus, files.l3),
        Level.CLUSTER: _gather(cpus, lambda cpu: files.known_siblings(cpu, "cluster")),
        Level.CORE: cores,
    }


def efficiency_cpus(root: str, cpus: CpuSet) -> CpuSet:
    """Intel names its small cores; Arm and RISC-V give each CPU a capacity."""
    if small := union(read_list(f"{root}/devices/{pmu}/cpus") or 0 for pmu in ("cpu_atom", "cpu_lowpower")):
        return small & cpus
    read = ((cpu, read_number(f"{root}/{CPU_FOLDER}/cpu{cpu}/cpu_capacity")) for cpu in members(cpus))
    capacities = {cpu: capacity for cpu, capacity in read if capacity}
    least, most = min(capacities.values(), default=0), max(capacities.values(), default=0)
    if least >= most * _HYBRID_CAPACITY_RATIO:
        return 0
    return mask_of(cpu for cpu, capacity in capacities.items() if capacity < (least + most) / 2)


class _CpuFiles:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def id(self, cpu: int, name: str) -> int | None:
        return read_number(f"{self._folder}/cpu{cpu}/topology/{name}_id")

    def siblings(self, cpu: int, *names: str) -> CpuSet:
        """Sibling sets outrank ids, which may be -1 or repeat."""
        paths = (f"{self._folder}/cpu{cpu}/topology/{name}" for name in names)
        return next(filter(None, (read_set(f"{path}_list", path) for path in paths)), 0)

    def known_siblings(self, cpu: int, name: str) -> CpuSet:
        """A kernel that knows nothing of a level gives it the id -1, and lists each CPU alone."""
        siblings = self.siblings(cpu, f"{name}_cpus")
        return 0 if siblings == 1 << cpu and self.id(cpu, name) == -1 else siblings

    def core_key(self, cpu: int) -> Hashable:
        core, package = self.id(cpu, "core"), self.id(cpu, "physical_package")
        if core is None or package is None or min(core, package) < 0:
            return cpu
        return package, self.id(cpu, "die"), self.id(cpu, "cluster"), core

    def l3(self, cpu: int) -> CpuSet:
        caches = f"{self._folder}/cpu{cpu}/cache"
        for index in reversed(numbered(caches, "index")):
            cache = f"{caches}/index{index}"
            if read_number(f"{cache}/level") == 3 and read_text(f"{cache}/type") != "Instruction":
                return read_set(f"{cache}/shared_cpu_list", f"{cache}/shared_cpu_map") or 0
        return 0


def _dies(files: _CpuFiles, socket: CpuSet, cores: Iterable[CpuSet]) -> list[CpuSet]:
    dies = _gather(socket, lambda cpu: files.known_siblings(cpu, "die"))
    dies += _by_key(socket & ~union(dies), lambda cpu: files.id(cpu, "die"))
    splits_a_core = any(core & die and core & socket & ~die for core in cores for die in dies)
    return [socket] if splits_a_core else dies


def _gather(cpus: CpuSet, siblings_of: Callable[[int], CpuSet]) -> list[CpuSet]:
    """Ask one CPU of each group. Sets may name absent CPUs, omit their own, or overlap."""
    groups: list[CpuSet] = []
    unasked = cpus
    while unasked:
        cpu = lowest(unasked)
        siblings = siblings_of(cpu)
        group = siblings & cpus | 1 << cpu
        if group & ~unasked:
            group |= union(other for other in groups if other & group)
            groups = [other for other in groups if not other & group]
        if siblings:
            groups.append(group)
        unasked &= ~group
    return groups


def _by_key(cpus: CpuSet, key_of: Callable[[int], Hashable]) -> list[CpuSet]:
    groups: dict[Hashable, CpuSet] = {}
    for cpu in members(cpus):
        key = key_of(cpu)
        groups[key] = groups.get(key, 0) | 1 << cpu
    return list(groups.values())
