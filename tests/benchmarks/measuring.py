"""What measuring costs: two agents play the same workload side by side, and only one of them measures."""

import asyncio
import contextlib
import random
import statistics
import tempfile
import time
from pathlib import Path

from agent.config.model import Measure
from cgroups.cgroup import Cgroup
from cgroups.files import MountedTree
from tests.benchmarks.churn import Churn, percentile
from tests.benchmarks.contenders import TMPFS, Nearfar, bare_node, plugged_in
from tests.benchmarks.footprint import until_at_rest
from tests.benchmarks.process import cpu_seconds
from tests.benchmarks.speed_workload import MACHINE
from tests.support.files import write_whole
from topology.synthetic import synthetic_machine

INTERVAL = Measure().interval_seconds
_INTERRUPTS, _ACTIVE_INTERRUPTS = 600, 200
_STAT = "usage_usec {0}\nuser_usec {0}\nsystem_usec 0\nnr_periods 0\nnr_throttled 0\nthrottled_usec 0\n"
_PRESSURE = (
    "some avg10=0.00 avg60=0.00 avg300=0.00 total={0}\nfull avg10=0.00 avg60=0.00 avg300=0.00 total={0}\n"
)
_NUMA_ROWS = ("anon", "file", *(f"other_{n}" for n in range(26)))
_READS_PER_CONTAINER = 3.9
"""In one interval: three files, one more of every second container, and up to three at every sixth one."""


class Counters:
    """Plays the kernel. Every container is busy, and every second one waits for 2% of the time."""

    def __init__(self, node, churn):
        self._node, self._churn = node, churn
        self._began = time.monotonic()
        self._advanced = -INTERVAL
        (node.sysfs.parent / "proc").mkdir()

    def advance(self):
        seconds = time.monotonic() - self._began
        if seconds - self._advanced >= INTERVAL / 2:
            self._advanced = seconds
            for slot, (_, container) in self._churn.residents.items():
                self._advance_container(self._churn.runtime.cgroup(container), slot, seconds)
            self._advance_cpus(seconds)

    def _advance_container(self, folder, slot, seconds):
        if not (folder / "memory.numa_stat").exists():
            sizes = " ".join(f"N{node}={1 << 20}" for node in self._node.machine.nodes)
            write_whole(folder / "memory.numa_stat", "".join(f"{row} {sizes}\n" for row in _NUMA_ROWS))
            write_whole(folder / "cpuset.cpus.effective", "\n")  # so the agent goes by cpuset.cpus
            write_whole(folder / "memory.current", f"{16 << 20}\n")
            write_whole(folder / "cpu.stat.local", "throttled_usec 0\n")
        write_whole(folder / "cpu.pressure", _PRESSURE.format(round(seconds * 20_000) * (slot % 2)))
        write_whole(folder / "cpu.stat", _STAT.format(round(seconds * (20_000 + slot * 500))))

    def _advance_cpus(self, seconds):
        cpus, count = range(self._node.machine.cpus.bit_count()), round(seconds * 50)
        times = "".join(f"cpu{cpu} {count} 0 0 {count} 0 0 0 0 0 0\n" for cpu in cpus)
        write_whole(self._node.sysfs.parent / "proc/stat", f"cpu  0\n{times}")
        for number in range(_INTERRUPTS):
            folder = self._node.sysfs / f"kernel/irq/{number}"
            if new := not folder.exists():
                folder.mkdir(parents=True)
                write_whole(folder / "actions", f"eth0-{number}\n")
            if new or number < _ACTIVE_INTERRUPTS:
                write_whole(folder / "per_cpu_count", ",".join(str(count * (cpu == number)) for cpu in cpus))


@contextlib.asynccontextmanager
async def _filled(size, interval):
    async with bare_node(Nearfar(), synthetic_machine(MACHINE)) as (node, runtime):
        node.configure(measure={"intervalSeconds": interval})
        async with plugged_in(node.nearfar(), node, runtime) as process:
            churn = Churn(runtime, size)
            await churn.fill()
            yield node, churn, process.pid


async def measure_measuring(size, seconds, lives):
    """`seconds` should be a multiple of six intervals, which is how often the dear files are read."""
    async with _filled(size, INTERVAL) as on, _filled(size, 0) as off:
        nodes, churns, pids = zip(on, off, strict=True)
        counters = list(map(Counters, nodes, churns))
        await asyncio.gather(*map(until_at_rest, nodes))
        await _play(counters, 2.5 * INTERVAL)
        before = list(map(cpu_seconds, pids))
        await _play(counters, seconds)
        percents = [(cpu_seconds(pid) - was) / seconds * 100 for pid, was in zip(pids, before, strict=True)]
        found = [[each["measured"] for each in (await node.status())["containers"]] for node in nodes]
        assert sum(bool(each and each["cpu_use"]) for each in found[0]) == size, "some were not measured"
        assert any(each["interrupts"] for each in found[0]), "no interrupt was counted"
        assert not any(found[1]), "the other agent measured too"
        waits, cpu_times = await _take_turns(churns, pids, counters, lives)
    real, stand_in = read_microseconds()
    return {
        "on_percent": percents[0],
        "off_percent": percents[1],
        "real_read_us": real,
        "stand_in_read_us": stand_in,
        "cgroupfs_percent": real and max(real - stand_in, 0) * _READS_PER_CONTAINER * size / INTERVAL / 1e4,
        "wait_ms": _compared(*waits),
        "cpu_ms": _compared(*cpu_times),
    }


async def _play(counters, seconds):
    ends = time.monotonic() + seconds
    while (left := ends - time.monotonic()) > 0:
        for each in counters:
            each.advance()
        await asyncio.sleep(min(left, 1))


async def _take_turns(churns, pids, counters, lives):
    """Each step is made on both nodes, in a random order, so that the host's noise meets both alike.

    Returns each step's total wait, and the agent's CPU time meanwhile, which a busy host changes less.
    """
    chance, waits, cpu_times = random.Random(0), ([], []), ([], [])
    for _ in range(lives):
        for each in counters:
            each.advance()
        for side in chance.sample(range(2), 2):
            await asyncio.sleep(chance.uniform(0, 0.05))
            before = cpu_seconds(pids[side])
            waits[side].append(await churns[side].replace_one() * 1000)
            cpu_times[side].append((cpu_seconds(pids[side]) - before) * 1000)
    return waits, cpu_times


def _compared(on, off):
    """The two p99s, and a 90% bootstrap interval for their difference."""
    chance, steps = random.Random(0), list(zip(on, off, strict=True))
    samples = (zip(*chance.choices(steps, k=len(steps)), strict=True) for _ in range(1000))
    cuts = statistics.quantiles([percentile(a, 99) - percentile(b, 99) for a, b in samples], n=20)
    return {"on": percentile(on, 99), "off": percentile(off, 99), "rise": (cuts[0], cuts[-1])}


def read_microseconds():
    """The CPU time of one read of a counter: in this process's own cgroup, if it is v2, and in a stand-in."""
    with tempfile.TemporaryDirectory(dir=TMPFS) as folder:
        texts = {"cgroup.controllers": "cpuset", "cpu.stat": _STAT, "cpu.pressure": _PRESSURE}
        for name, text in texts.items():
            Path(folder, name).write_text(text.format(1))
        stand_in = _time_reads(Cgroup(MountedTree(Path(folder)), ()))
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    root = next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    return root and _time_reads(Cgroup(MountedTree(root), Path(own).parts[1:])), stand_in


def _time_reads(cgroup, rounds=5000):
    began = time.thread_time()
    for _ in range(rounds):
        if cgroup.cpu_used() is None or cgroup.cpu_pressure().full is None:
            return None
    return (time.thread_time() - began) / rounds / 2 * 1e6
