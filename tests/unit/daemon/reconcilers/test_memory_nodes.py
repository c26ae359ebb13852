"""Memory nodes: migrations, pressure and measured use."""

import asyncio
from asyncio import sleep
from dataclasses import replace

import pytest

from agent.config.model import Settings
from agent.daemon.reconcilers.cpuset.mems import MemoryWriter
from agent.engine.outcomes import Use
from tests.simulation.node import parts_of
from tests.support.kubelet import GIB, MIB, make_container, make_pod
from tests.support.node import BOUND
from tests.unit.daemon.scenes import MACHINE, PIN, Scene, now, virtual
from topology.machine import MemoryKind, MemoryNode
from topology.synthetic import synthetic_machine


def on_node(number):
    return {"nearfar/placement": f"'*': {{nodeName: numa/{number}}}"}


def mems(node, container):
    return node.files(container)["cpuset.mems"]


@pytest.mark.parametrize(("used", "nodes"), [(256 * MIB, 1), (257 * MIB, 2)], ids=["small", "large"])
@virtual
async def test_memory_goes_along_only_below_the_limit(used, nodes):
    node = await Scene.begin(PIN)
    web = await node.sharer("web", memory_limit=GIB)
    node.files(web)["memory.current"] = str(used)
    node.configure(PIN + "sharedLevel: numa")
    await sleep(60)
    assert node.agent.engine.assignment(web.id).mems.bit_count() == nodes
    assert len(mems(node, web).split("-")) == nodes
    assert len(node.written("cpuset.mems")) == 2 - nodes


@virtual
async def test_migrations_go_one_at_a_time_and_hold_up_nothing_else():
    node = await Scene.begin(PIN)
    sharers = [await node.sharer(f"web-{number}", memory_limit=GIB) for number in range(3)]
    await sleep(1)
    node.stall = lambda queue: 10 * (queue == "memory")
    node.configure(PIN + "sharedLevel: numa")
    began = now()
    db = await node.exclusive("db", 1)
    assert now() - began < 0.01
    assert mems(node, db) in ("0", "1"), "a new container has its nodes from its creation"
    await sleep(9)
    assert len(node.written("cpuset.mems")) <= 1
    await sleep(22)
    assert [mems(node, each) in ("0", "1") for each in sharers] == [True] * 3


@virtual
async def test_a_container_whose_node_runs_out_is_widened_even_during_a_migration():
    node = await Scene.begin(PIN)
    db = await node.exclusive("db")
    await node.sharer("web", memory_limit=GIB)
    await sleep(1)
    node.stall_once("memory", 600)
    node.configure(PIN + "sharedLevel: numa")
    await sleep(1)
    node.low_nodes = {int(mems(node, db))}
    await sleep(1)
    assert mems(node, db) == "0-1"


@virtual
async def test_memory_is_sampled_more_often_while_somebody_is_bound():
    node = await Scene.begin(PIN, "sockets=2,cores=2,threads=2,memory=1Gi")
    samples = []
    node.kill()
    node.available_memory = lambda nodes: samples.append(now()) or dict.fromkeys(nodes, 200 * MIB)
    await node.connect()
    await node.sharer("web")
    await sleep(10)
    assert len(samples) == pytest.approx(20, abs=1)
    await node.exclusive("db")
    samples.clear()
    await sleep(10)
    assert len(samples) == pytest.approx(100, abs=5)


@pytest.mark.parametrize(
    ("annotations", "used", "expected"),
    [
        pytest.param(BOUND, 200 * MIB, "0-1", id="within its limit"),
        pytest.param(BOUND, 500 * MIB, "0", id="its own limit evicts"),
        pytest.param({}, 200 * MIB, "0-1", id="unbound"),
    ],
)
@virtual
async def test_a_container_whose_cache_thrashes_is_widened(annotations, used, expected):
    node = await Scene.begin()
    pod = make_pod("db", cpu=1000, annotations=annotations | on_node(0))
    db = await node.launch(pod, make_container(pod, cpu=1000, memory_limit=500 * MIB))
    node.files(db).update({"memory.current": str(used), "memory.stat": "workingset_refault_file 90000"})
    await sleep(5)
    assert mems(node, db) == ("0" if annotations else "0-1"), "old refaults say nothing"
    node.files(db)["memory.stat"] = "workingset_refault_file 150000"
    await sleep(2)
    assert mems(node, db) == expected


@virtual
async def test_no_migration_goes_to_a_node_that_could_not_hold_the_limit():
    node = await Scene.begin(PIN)
    web = await node.sharer("web", memory_limit=GIB)
    # The node fills between the last sample and the write.
    node.stall_once("memory", 0.01)
    node.configure(PIN + "sharedLevel: numa")
    node.low_nodes = {0, 1}
    await sleep(60)
    assert (node.written("cpuset.mems"), mems(node, web)) == ([], "0-1")


@pytest.mark.parametrize("home", [0, 1])
@virtual
async def test_a_first_install_pins_a_container_beside_its_pages(home):
    node = await Scene.begin()
    node.kill()
    db = await node.exclusive("db")
    node.files(db)["memory.numa_stat"] = f"anon N{home}={100 * MIB} N{1 - home}=0\nfile N0=0 N1=0"
    await node.restart()
    assert node.cpus(db) & ~node.kernel.machine.nodes[home].cpus == 0
    assert node.written("cpuset.mems") == []


@virtual
async def test_use_is_measured_when_the_strategy_goes_by_it():
    node = await Scene.begin(PIN)
    seen = []
    node.agent.engine.observe = seen.append
    web = await node.sharer("web")
    node.files(web).update({"cpu.stat": "usage_usec 1000000", "memory.current": "4096"})
    node.configure("rebalancer: {strategies: {utilization: {by: use}}}")
    await sleep(2)
    node.files(web).update({"cpu.stat": "usage_usec 6000000", "memory.current": "8192"})
    await sleep(10)
    assert seen == [{web.id: Use(500, 8192)}]


@virtual
async def test_a_restart_keeps_a_placement_on_every_node_that_was_never_written():
    node = await Scene.begin(PIN)
    node.kill()
    db = await node.exclusive("db")
    node.files(db)["memory.current"] = str(GIB)
    await node.restart()
    node.files(db)["memory.current"] = "1"
    await node.restart()
    assert (node.cpus(db).bit_count(), mems(node, db)) == (2, "")


@virtual
async def test_a_floating_container_keeps_its_extra_nodes_over_a_restart_and_hotplug():
    node = await Scene.begin(machine=f"{MACHINE},pmem=8Gi")
    web = await node.sharer("web")
    controller = node.agent.controller
    controller.decide("widening", lambda: node.agent.engine.keep_memory(web.id, 0b1111))
    await sleep(1)
    await node.restart()
    assert node.files(web)["cpuset.mems"] == "0-3"
    node.reconfigure(machine=synthetic_machine(f"{MACHINE},pmem=8Gi,offline=7"))
    await sleep(1)
    assert node.files(web)["cpuset.mems"] == "0-3"


@virtual
async def test_a_kind_of_memory_that_was_closed_while_the_agent_was_away_is_taken_back():
    node = await Scene.begin("memory: {defaultTypes: [dram, pmem]}", f"{MACHINE},pmem=8Gi")
    web, _ = await node.sharer("web"), await node.exclusive("db")
    await sleep(1)
    node.kill()
    node.settings = Settings()
    await node.restart()
    assert node.files(web)["cpuset.mems"] == "0-1"


@pytest.mark.parametrize("home", [0, 1])
@virtual
async def test_a_widening_that_shifts_a_processs_own_binding_is_reported(home):
    node = await Scene.begin(PIN)
    db = await node.exclusive("db", annotations=on_node(home))
    node.low_nodes = {home}
    await sleep(3)
    warning = (
        "its memory nodes grew from 1 to 0-1; "
        "if a process had bound itself to node 1, the kernel has now bound it to node 0"
    )
    assert mems(node, db) == "0-1"
    assert (warning in node.warnings(db), "bound" in node.warnings(db)) == (bool(home), bool(home))


@virtual
async def test_memory_pressure_adds_an_equally_near_node_that_shifts_no_binding():
    node = await Scene.begin(PIN, "sockets=1,nodes=4,cores=2,threads=2,memory=4Gi")
    db = await node.exclusive("db", annotations=on_node(1))
    node.low_nodes = {1}
    await sleep(3)
    assert (mems(node, db), node.warnings(db)) == ("1-2", "")


@virtual
async def test_a_container_that_holds_a_gpu_may_use_gpu_memory():
    machine = synthetic_machine(MACHINE)
    gpu_memory = MemoryNode(2, 0, 16 * GIB, MemoryKind.HBM)
    node = Scene(replace(machine, nodes={**machine.nodes, 2: gpu_memory}))
    await node.connect()
    pod = make_pod("train", cpu=2000)
    train, logs = (make_container(pod, name, cpu=1000) for name in ("train", "logs"))
    train.env.append(b"NVIDIA_VISIBLE_DEVICES=0")
    for container in (train, logs):
        await node.launch(pod, container)
    assert [bool(node.kernel.mems(parts_of(each)) & 0b100) for each in (train, logs)] == [True, False]


@virtual
async def test_a_mass_migration_looks_at_each_container_only_a_few_times(monkeypatch):
    scene = await Scene.begin(PIN + "sharedLevel: numa")
    sharers = [await scene.sharer(f"web-{number}", 10, 1 << 20) for number in range(60)]
    steps, step = [], MemoryWriter._step
    monkeypatch.setattr(MemoryWriter, "_step", lambda writer, each: steps.append(step(writer, each)))
    scene.configure(PIN + "sharedLevel: numa\nzones: [{zone: numa/1, taints: [{key: a, effect: NoExecute}]}]")
    await asyncio.sleep(10)
    assert {scene.agent.containers[each.id].mems.held for each in sharers} == {1}
    assert 20 < len(steps) < 3 * len(sharers)
