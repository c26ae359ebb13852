"""The write of cpuset.mems between a cgroup's first process and the runtime's own write."""

import asyncio
import errno

import pytest

from agent.daemon.reconcilers.cpuset.early_mems import MOST_WAITS
from tests.simulation.node import parts_of
from tests.support.kubelet import make_container, make_pod
from tests.unit.daemon.scenes import Scene, virtual


async def create(scene, name="db", cpu=2000):
    pod = make_pod(name, cpu=cpu)
    return await scene.create(pod, make_container(pod, cpu=cpu))


def populate_with(scene, mems=""):
    """Each cgroup that is waited for appears at once. Return the list of them."""
    awaited = []

    def when_populated(parts, seconds, action):
        awaited.append(parts)
        scene.kernel.cgroups[parts] = {"cpuset.cpus": "", "cpuset.mems": mems}
        return action()

    scene.kernel.when_populated = when_populated
    return awaited


@pytest.mark.parametrize("runtime_is_first", [False, True])
@virtual
async def test_it_writes_the_value_of_the_spec_unless_the_runtime_has(runtime_is_first):
    scene = await Scene.begin()
    populate_with(scene, "1" if runtime_is_first else "")
    db = await create(scene)
    await asyncio.sleep(0.01)
    expected = [(parts_of(db), "cpuset.mems", db.linux.resources.cpu.mems)]
    assert scene.kernel.writes == ([] if runtime_is_first else expected)


@pytest.mark.parametrize(
    ("configuration", "cpu"),
    [("apply: runtime", 2000), ("apply: observe", 2000), ("", 100), ("", 6000)],
    ids=["runtime", "observe", "shared", "on all nodes"],
)
@virtual
async def test_it_waits_only_for_a_confined_container_whose_cgroup_it_may_write(configuration, cpu):
    scene = await Scene.begin(configuration)
    awaited = populate_with(scene)
    await create(scene, cpu=cpu)
    await asyncio.sleep(1)
    assert awaited == []


@virtual
async def test_a_burst_takes_few_threads_and_failures_free_them():
    scene = await Scene.begin(machine="sockets=2,cores=16")
    calls = []

    def fail(parts, seconds, action):
        calls.append(parts)
        raise OSError(errno.EMFILE, "Too many open files")

    scene.kernel.when_populated = fail
    scene.stall = lambda queue: 1 if queue == "waits" else 0
    burst = [await create(scene, f"db-{number}") for number in range(MOST_WAITS + 3)]
    await asyncio.sleep(2)
    assert len(calls) == MOST_WAITS
    await create(scene, "later")
    await asyncio.sleep(2)
    assert len(calls) == MOST_WAITS + 1
    assert {scene.warnings(each) for each in burst} == {""}


@virtual
async def test_a_write_that_lands_after_a_newer_one_is_undone_at_once():
    scene = await Scene.begin("driftIntervalSeconds: 3600")
    pending = []
    scene.agent.reconcilers.members[0]._early_mems._queue.submit = lambda _, done: pending.append(done)
    db = await scene.exclusive("db")
    stale = db.linux.resources.cpu.mems
    scene.configure(f"zones: [{{zone: numa/{stale}, taints: [{{key: drain, effect: NoExecute}}]}}]")
    await asyncio.sleep(30)
    moved = scene.files(db)["cpuset.mems"]
    assert moved != stale
    scene.files(db)["cpuset.mems"] = stale
    pending.pop()(True)
    await asyncio.sleep(0.1)
    assert scene.files(db)["cpuset.mems"] == moved
