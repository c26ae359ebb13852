"""Remote cpuset partitions as Linux 6.12 has them, and a host with interrupts and an irqbalance."""

import errno

from cgroups.errors import Absent, NoController
from tests.simulation.kernel import Kernel
from topology.cpuset import format_list, lowest, parse_list, union

EXCLUSIVE, PARTITION = "cpuset.cpus.exclusive", "cpuset.cpus.partition"
DEFAULT_AFFINITY = "/proc/irq/default_smp_affinity"


class PartitionKernel(Kernel):
    def __init__(self, machine):
        super().__init__(machine)
        self.has_partitions = self.permits = True
        self.slices = {}
        """The files of the cgroups above the pods, which are always there."""

    def directory(self, parts):
        return _Directory(self, parts, super().directory(parts))

    def files(self, parts):
        above_pods = "pod" not in parts[-1].replace("kubepods", "") and parts[:-1] not in self.cgroups
        if parts not in self.cgroups and above_pods and len(parts) <= 2:
            return self.slices.setdefault(parts, {})
        return self.cgroups.get(parts)

    def children(self, parts):
        below = (each for each in self.slices | self.cgroups if each[: len(parts)] == parts != each)
        return sorted({each[: len(parts) + 1] for each in below})

    def attribute(self, parts, name):
        return self.existing_files(parts).get(name, "")

    def set_attribute(self, parts, name, value):
        files = self.existing_files(parts)
        if parts in self.broken:
            raise OSError(errno.EBUSY, "Device or resource busy")
        files[name] = value
        if not value:
            del files[name]

    def existing_files(self, parts):
        files = self.files(parts)
        if files is None:
            raise Absent(errno.ENOENT, "there is no cgroup")
        return files

    def marked(self):
        """Return the cgroups that have an extended attribute."""
        every = self.slices | self.cgroups
        return [parts for parts, files in every.items() if any(name.startswith("user.") for name in files)]

    def lists(self):
        """Return every exclusive list that is not empty."""
        every = self.slices | self.cgroups
        return {parts: parse_list(files[EXCLUSIVE]) for parts, files in every.items() if files.get(EXCLUSIVE)}

    def partitions(self):
        """Return the CPUs of each valid one. One that becomes invalid stays so until it is written again."""
        valid = {}
        for parts, files in self.cgroups.items():
            if files.get(PARTITION) in ("root", "isolated"):
                cpus = self.machine.cpus
                for depth in range(1, len(parts) + 1):
                    cpus &= parse_list((self.files(parts[:depth]) or {}).get(EXCLUSIVE, ""))
                if not cpus or not self.machine.cpus & ~cpus & ~union(valid.values()):
                    files[PARTITION] += " invalid (Invalid cpu list in cpuset.cpus.exclusive)"
                elif any(cpus & parse_list(each.get("cpuset.cpus", "")) for each in self.siblings(parts)):
                    files[PARTITION] += " invalid (Cpu list in cpuset.cpus not exclusive)"
                elif files[PARTITION] == "root" and cpus & self.machine.isolated:
                    files[PARTITION] += " invalid (partition config conflicts with housekeeping setup)"
                else:
                    valid[parts] = cpus
        return valid

    def siblings(self, parts):
        every = self.slices | self.cgroups
        return [files for other, files in every.items() if other[:-1] == parts[:-1] and other != parts]

    def cpus(self, parts):
        partitions = self.partitions()
        rest = self.machine.cpus & ~union(partitions.values())
        return partitions.get(parts) or parse_list(self.cgroups[parts]["cpuset.cpus"]) & rest or rest


class _Directory:
    def __init__(self, kernel, parts, plain):
        self._kernel = kernel
        self._parts = parts
        self._plain = plain

    def read(self, name):
        if name not in (EXCLUSIVE, PARTITION):
            return self._plain.read(name)
        self._kernel.partitions()
        return self._files(name).get(name, "member" if name == PARTITION else "")

    def write(self, name, value):
        kernel = self._kernel
        kernel.partitions()
        if name not in (EXCLUSIVE, PARTITION):
            self._plain.write(name, value)
        else:
            files = self._files(name)
            if self._parts in kernel.broken:
                raise OSError(errno.EBUSY, "Device or resource busy")
            if name == EXCLUSIVE:
                self._check_siblings(parse_list(value))
            kernel.before_write(self._parts, name, value)
            kernel.writes.append((self._parts, name, value))
            refused = name == PARTITION and value != "member" and not kernel.permits
            files[name] = f"{value} invalid (Enable partition not permitted)" if refused else value
        kernel.partitions()

    def _check_siblings(self, cpus):
        for files in self._kernel.siblings(self._parts):
            theirs = parse_list(files.get("cpuset.cpus", ""))
            if cpus & parse_list(files.get(EXCLUSIVE, "")) or (theirs and not theirs & ~cpus):
                raise OSError(errno.EINVAL, "Invalid argument")

    def _files(self, name):
        files = self._kernel.existing_files(self._parts)
        if not self._kernel.has_partitions:
            raise NoController(errno.ENOENT, f"the cgroup has no {name}")
        return files


class Irqbalance:
    """A ban of CPUs shows, and holds, only from the next scan. A command ends after 500 bytes."""

    def __init__(self, pid, own_ban=0, ignored=""):
        self.socket = f"irqbalance{pid}.sock"
        self.own_ban = self.ban = self.shown = own_ban
        self.ignored = ignored
        self.commands = 0
        """Those that make it skip a round."""

    def answer(self, command):
        if command == "setup":
            ignored = "".join(f"IRQ {number} LOAD 0 DIFF 0 CLASS 0 " for number in self.ignored.split())
            return f"SLEEP 10 {ignored}BANNED {self.shown:08x}"
        command = command[:500]
        self.commands += 1
        if command.startswith("settings cpus "):
            self.ban = self.own_ban if command.endswith("NULL") else parse_list(command.split()[2])
        else:
            self.ignored = command.removeprefix("settings ban irqs ").replace("NONE", "")
        return ""


class Host:
    """The files outside the cgroup tree."""

    def __init__(self, machine):
        self.files = {DEFAULT_AFFINITY: f"{machine.cpus:x}"}
        self.refusals = {}
        """The error that a write to a file gets."""
        self.irqbalance = None
        self.boot = "first"
        self.writes = []
        self.before_write = lambda path: None

    def add_interrupt(self, number, name, cpus=0, node=-1, managed=False):
        cpus = cpus or int(self.files[DEFAULT_AFFINITY].replace(",", ""), 16)
        self.files[affinity_file(number)] = format_list(cpus)
        self.files[f"/proc/irq/{number}/node"] = str(node)
        self.files[f"/sys/kernel/irq/{number}/actions"] = name
        if managed:
            self.refusals[affinity_file(number)] = errno.EPERM

    def affinity(self, number):
        return parse_list(self.files[affinity_file(number)])

    def movable(self):
        numbers = (int(name) for name in self.names("/proc/irq") if name.isdigit())
        return [number for number in numbers if self.refusals.get(affinity_file(number)) != errno.EPERM]

    def balance(self, online):
        """One scan of irqbalance, which spreads the interrupts over the CPUs that are not banned."""
        balancer = self.irqbalance
        balancer.shown = balancer.ban
        for number in self.movable():
            if str(number) not in balancer.ignored.split():
                cpus = online & ~balancer.ban
                self.files[affinity_file(number)] = str(lowest(cpus >> number % 8 << number % 8 or cpus))

    def read(self, path):
        if path not in self.files:
            raise FileNotFoundError(errno.ENOENT, "No such file or directory")
        return self.files[path]

    def write(self, path, value):
        self.read(path)
        if path in self.refusals:
            raise OSError(self.refusals[path], errno.errorcode[self.refusals[path]])
        self.before_write(path)
        self.writes.append((path, value))
        self.files[path] = value

    def names(self, folder):
        if folder == "/run/irqbalance":
            return [self.irqbalance.socket] if self.irqbalance else []
        below = (path.removeprefix(f"{folder}/") for path in self.files if path.startswith(folder))
        return sorted({path.partition("/")[0] for path in below})

    def ask(self, path, command):
        return self.irqbalance.answer(command)

    def boot_id(self):
        return self.boot


def affinity_file(number):
    return f"/proc/irq/{number}/smp_affinity_list"
