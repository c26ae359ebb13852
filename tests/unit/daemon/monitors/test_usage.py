"""What the agent makes of the kernel's counters, on virtual time."""

from asyncio import sleep
from collections import Counter

import pytest

from agent.daemon.monitors.usage.container_meter import split_stall
from agent.engine.outcomes import Use
from tests.simulation.kernel import _Directory
from tests.support.kubelet import MIB, make_container, make_pod
from tests.unit.daemon.scenes import Scene, now, virtual
from topology.cpuset import members

INTERVAL = 10


class Rising(dict):
    """A cgroup's files, whose counters rise steadily. Each rate is in seconds a second."""

    def __init__(self, files, use, stall, throttled, queued):
        super().__init__(files)
        self.rates = {"cpu.stat": ("usage_usec {}", use), "cpu.stat.local": ("throttled_usec {}", throttled)}
        if stall is not None:
            text = "some avg10=0.00 total={}\nfull avg10=0.00 total={}"
            self.rates["cpu.pressure"] = text, stall + queued, stall
        self.update(dict.fromkeys(self.rates))

    def __getitem__(self, name):
        if name not in self.rates:
            return super().__getitem__(name)
        text, *rates = self.rates[name]
        return text.format(*(round(rate * now() * 1e6) for rate in rates))


class Host:
    def __init__(self):
        self.busy = {}
        self.interrupts = {}
        """By number: its name, its CPU and its rate."""

    def read(self, path):
        if path == "/proc/stat":
            idle = (round((1 - self.busy.get(cpu, 0)) * now() * 100) for cpu in range(8))
            return "\n".join(["cpu  1 1", *(f"cpu{n} 0 0 0 {ticks} 0 0 0 0" for n, ticks in enumerate(idle))])
        *_, number, file = path.split("/")
        name, cpu, rate = self.interrupts[number]
        return (
            name if file == "actions" else ",".join(str(round(rate * now()) * (n == cpu)) for n in range(8))
        )

    def names(self, folder):
        if folder != "/sys/kernel/irq":
            raise FileNotFoundError(folder)
        return list(self.interrupts)


class Measuring(Scene):
    def launch_agent(self):
        self.host = Host()
        super().launch_agent()

    def run(self, container, use, stall=0.0, throttled=0.0, queued=0.0, **files):
        cgroups = self.kernel.cgroups
        parts = next(parts for parts, each in cgroups.items() if each is self.files(container))
        cgroups[parts] = Rising(cgroups[parts], use, stall, throttled, queued)
        cgroups[parts].update({name.replace("_", ".", 1): text for name, text in files.items()})
        return container

    def measured(self, container):
        return self.agent.usage.of_container(self.agent.containers[container.id])

    def neighbours(self, container):
        return [(each.pod, each.shares, each.cpu_use) for each in self.measured(container).neighbours]


@pytest.mark.parametrize(
    ("use", "stall", "throttled", "shares"),
    [
        pytest.param(0.5, 0.5, 0.0, (0.5, 0.0), id="a stranger"),
        pytest.param(0.2, 0.8, 0.8, (0.0, 0.8), id="its quota"),
        pytest.param(1.0, 0.75, 3.0, (0.0, 0.75), id="its quota, on four CPUs"),
        pytest.param(0.4, 0.1, 0.8, (0.0, 0.1), id="its quota, in short bursts on eight CPUs"),
        pytest.param(0.3, 0.7, 0.2, (0.5, 0.2), id="both"),
        pytest.param(1.0, None, 3.0, (None, 0.75), id="no PSI"),
        pytest.param(0.5, 0.5, None, (0.5, None), id="no CPU controller"),
    ],
)
def test_a_stall_is_split_between_strangers_and_the_quota(use, stall, throttled, shares):
    assert split_stall(use, stall, throttled) == shares


@virtual
async def test_each_container_shows_its_own_cause():
    node = await Measuring.begin()
    web = node.run(await node.sharer("web"), 0.5, stall=0.4)
    capped = node.run(await node.sharer("capped"), 0.2, stall=0.8, throttled=0.8)
    batch = node.run(await node.sharer("batch"), 3.0)
    node.run(await node.sharer("idle"), 0.001)
    await sleep(2)
    assert node.measured(web) is None
    await sleep(INTERVAL)
    found = [(x.cpu_use, x.cpu_wait, x.throttled, x.cause) for x in map(node.measured, (web, capped, batch))]
    assert found == [(500, 0.4, 0, "neighbours"), (200, 0, 0.8, "quota"), (3000, 0, 0, "")]
    assert node.neighbours(web) == [("batch", "cpus", 3000), ("capped", "cpus", 200)]
    assert node.agent.engine.state.lasting.use[web.id] == Use(500, 1, 0.4)


@virtual
@pytest.mark.parametrize(
    ("cpus", "use", "stall", "throttled", "queued", "cause"),
    [
        pytest.param(1, 1.0, 0, 0, 0.98, "cpus", id="three threads on one CPU"),
        pytest.param(4, 3.98, 0.005, 0, 0.25, "cpus", id="five threads on four CPUs"),
        pytest.param(4, 4.0, 0, 0, 0.002, "", id="one polling thread for each CPU"),
        pytest.param(4, 1.0, 0, 0, 1.0, "threads", id="two threads that keep to one of four CPUs"),
        pytest.param(1, 0.4, 0, 0, 0.3, "threads", id="bursts that a quota would have throttled"),
        pytest.param(2, 1.8, 0.1, 0.2, 0.9, "quota", id="more CPUs would not help"),
        pytest.param(2, 1.0, 0.5, 0, 0.5, "host", id="a stranger has half"),
    ],
)
async def test_a_container_has_too_few_cpus_if_it_fills_them_and_work_waits(
    cpus, use, stall, throttled, queued, cause
):
    node = await Measuring.begin()
    db = node.run(await node.exclusive("db", cpus), use, stall, throttled, queued)
    await sleep(INTERVAL + 2)
    measured = node.measured(db)
    assert (measured.cause, measured.cpu_queued) == (cause, queued)
    assert measured.cpu_lost == pytest.approx(stall + queued)


@virtual
@pytest.mark.parametrize(
    ("use", "stall", "queued", "others", "cause"),
    [
        pytest.param(1.5, 0.25, 0.75, [0.06], "cpus", id="squeezed, beside a nearly idle one"),
        pytest.param(0.75, 0.25, 0, [0.06], "host", id="the neighbour uses too little to explain the wait"),
        pytest.param(0.75, 0.25, 0, [0.06, *[0.009] * 20], "neighbours", id="many small ones do explain it"),
        pytest.param(1.0, 0.5, 0.5, [1.0], "neighbours", id="squeezed, with an equal"),
    ],
)
async def test_on_two_shared_cpus_neighbours_are_blamed_only_for_what_they_use(
    use, stall, queued, others, cause
):
    node = await Measuring.begin()
    await node.exclusive("idle", 6)
    web = node.run(await node.sharer("web"), use, stall, queued=queued)
    for number, each in enumerate(others):
        node.run(await node.sharer(f"other{number}", cpu=10), each)
    await sleep(INTERVAL + 2)
    assert (node.measured(web).cpus, node.measured(web).cause) == ("0-1", cause)


@virtual
async def test_exclusive_cpus_show_foreign_time_and_device_interrupts():
    node = await Measuring.begin()
    db = node.run(await node.exclusive("db"), 1.5, stall=0.1)
    web = node.run(await node.sharer("web"), 2.0)
    first, second = members(node.cpus(db))
    node.host.busy = {first: 1.0, second: 0.7, 0: 0.9}
    node.host.interrupts = {
        "11": ("arch_timer", first, 250),
        "40": ("eth0", second, 30),
        "41": ("nvme", 0, 9),
    }
    await sleep(INTERVAL + 2)
    measured = node.measured(db)
    assert measured.foreign_cpu == pytest.approx(200, abs=3)
    assert (measured.interrupts, measured.cause) == (30, "host")
    assert node.neighbours(db) == [("web", "l3", 2000)]
    assert (node.measured(web).foreign_cpu, node.measured(web).interrupts) == (None, None)
    assert node.agent.usage.of_node().busy[0] == pytest.approx(0.9, abs=0.002)


@virtual
@pytest.mark.parametrize(
    ("borrowed", "stall", "foreign", "cause"),
    [(3.0, 0.0, 0, ""), (3.0, 0.1, 0, "neighbours"), (0.0, 0.1, 1500, "host")],
)
async def test_lent_time_is_the_borrowers(borrowed, stall, foreign, cause):
    node = await Measuring.begin()
    api = node.run(await node.exclusive("api", annotations={"nearfar/lend": "true"}), 0.5, stall=stall)
    pod = make_pod("batch", qos="BestEffort")
    node.run(await node.launch(pod, make_container(pod)), borrowed)
    node.host.busy = dict.fromkeys(members(node.cpus(api)), 1.0)
    await sleep(INTERVAL + 2)
    measured = node.measured(api)
    assert (measured.foreign_cpu, measured.cause) == (pytest.approx(foreign, abs=3), cause)
    assert node.neighbours(api) == [("batch", "cpus", 3000)] * bool(borrowed)


@virtual
async def test_an_observer_goes_by_the_cpusets_that_the_kernel_has():
    node = await Measuring.begin("apply: observe")
    pages = {
        "memory_numa_stat": f"anon N0={10 * MIB} N1={70 * MIB}\nfile N0={10 * MIB} N1={10 * MIB}\nshmem N0=9"
    }
    db = node.run(await node.exclusive("db", 1), 1.0, cpuset_cpus="2", memory_current=str(100 * MIB), **pages)
    node.run(await node.sharer("sibling"), 0.1, cpuset_cpus="3")
    node.run(await node.sharer("cache"), 0.9, cpuset_cpus="0-1")
    node.run(await node.sharer("elsewhere"), 4.0, cpuset_cpus="4-7")
    node.host.busy = {2: 1.0}
    await sleep(INTERVAL + 2)
    measured = node.measured(db)
    assert (measured.cpus, measured.foreign_cpu, measured.remote_memory) == ("2", 0, 0.8)
    assert measured.cause == "memory"
    assert node.neighbours(db) == [("sibling", "cores", 100), ("cache", "l3", 900)]
    node.files(db)["cpuset.cpus"] = "4"
    await sleep(2 * INTERVAL)
    assert (node.measured(db).remote_memory, node.neighbours(db)) == (0.2, [("elsewhere", "cpus", 4000)])


@virtual
async def test_without_psi_the_wait_is_unknown():
    node = await Measuring.begin()
    web = node.run(await node.sharer("web"), 0.2, stall=None, throttled=0.8)
    await sleep(INTERVAL + 2)
    measured = node.measured(web)
    assert (measured.cpu_wait, measured.cpu_queued, measured.cause) == (None, None, "quota")


@virtual
async def test_measuring_can_be_switched_off_and_on():
    node = await Measuring.begin()
    web = node.run(await node.sharer("web"), 0.5)
    await sleep(INTERVAL + 2)
    node.configure("measure: {intervalSeconds: 0}")
    await sleep(3 * INTERVAL)
    assert (node.measured(web), node.agent.engine.state.lasting.use) == (None, {})
    node.configure("measure: {intervalSeconds: 1}")
    await sleep(2.5)
    assert node.measured(web).cpu_use == 500


@virtual
async def test_a_container_that_has_ended_does_not_hide_the_others():
    node = await Measuring.begin()
    gone, web = [node.run(await node.sharer(name), 0.5) for name in ("gone", "web")]
    await sleep(INTERVAL)
    node.end(gone)
    await sleep(2)
    assert (node.measured(web).cpu_use, node.neighbours(web)) == (500, [])


@virtual
async def test_many_containers_cost_three_reads_each_and_a_few_more(monkeypatch):
    node = await Measuring.begin("sharedLevel: numa\ndriftIntervalSeconds: 1000")
    containers = [node.run(await node.sharer(f"web{n}", cpu=10), 0.02) for n in range(150)]
    await sleep(INTERVAL + 2)
    reads, read = Counter(), _Directory.read
    monkeypatch.setattr(_Directory, "read", lambda self, name: reads.update([name]) or read(self, name))
    await sleep(INTERVAL)
    seldom = ("cpu.stat.local", "cpuset.cpus.effective", "memory.numa_stat")
    assert reads == {"cpu.stat": 150, "cpu.pressure": 150, "memory.current": 150} | dict.fromkeys(seldom, 25)
    assert {len(node.measured(each).neighbours) for each in containers} == {3}


@virtual
async def test_a_pass_gives_way_to_the_runtime_but_not_for_ever():
    node = await Measuring.begin("measure: {intervalSeconds: 2}")
    web = node.run(await node.sharer("web"), 0.5)
    await sleep(2.9)
    began = now()
    while node.measured(web) is None:
        node.agent.plugin.replied("StopPodSandbox", 0.0)
        await sleep(0.002)
    assert 0.55 < now() - began < 0.65
    assert node.measured(web).cpu_use == 500


@virtual
@pytest.mark.parametrize(("start_takes", "pass_waits"), [(1, 1), (60, INTERVAL / 4)])
async def test_a_pass_waits_for_a_starting_container_but_not_for_ever(start_takes, pass_waits):
    node = await Measuring.begin()
    web = node.run(await node.sharer("web"), 0.5)
    await sleep(INTERVAL + 0.9)
    pod, began = make_pod("late", qos="Burstable"), now()
    late = await node.create(pod, make_container(pod, cpu=100))
    while node.measured(web) is None:
        await sleep(0.05)
        if late and now() - began >= start_takes:
            await node.start(late)
            late = None
    assert pass_waits <= now() - began < pass_waits + 0.4
