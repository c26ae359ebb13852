"""Nothing lasts that did not happen: failed resizes and starts, and the time between two runs."""

from asyncio import sleep

import pytest

from tests.support.kubelet import MIB, make_container, make_pod, make_resources
from tests.unit.daemon.scenes import Scene, virtual


@pytest.mark.parametrize("cpu", [1000, 2500, 6000])
@virtual
async def test_a_resize_that_fails_leaves_the_cpus_and_the_quota(cpu):
    node = await Scene.begin()
    web, db = await node.sharer("web"), await node.exclusive("db", 4)
    before = node.cpus(db), node.cpus(web)
    await node.fail_resize(db, make_resources(cpu, cpu), partly=True)
    await sleep(1)
    assert not before[0] & ~node.cpus(db) and not node.cpus(db) & node.cpus(web)
    await sleep(3)
    assert (node.cpus(db), node.cpus(web)) == before
    node.configure("liftQuota: false")
    await sleep(1)
    assert node.files(db)["cpu.max"] == "400000 100000"


@pytest.mark.parametrize("cpus", [1, 6])
@virtual
async def test_a_late_confirmation_still_counts(cpus):
    node = await Scene.begin()
    db, size = await node.exclusive("db", 4), make_resources(cpus * 1000, cpus * 1000)
    await node.fail_resize(db, size)
    await sleep(10)
    await node.send("PostUpdateContainer", node.pod_of(db), db)
    await sleep(1)
    assert node.cpus(db).bit_count() == cpus


@virtual
async def test_a_growth_is_not_taken_back_while_the_runtime_is_away():
    node = await Scene.begin()
    db = await node.exclusive("db")
    await node.fail_resize(db, make_resources(4000, 4000))
    node.disconnect()
    await sleep(10)
    assert node.cpus(db).bit_count() == 4
    await node.connect()
    await sleep(1)
    assert node.cpus(db).bit_count() == 2


@pytest.mark.parametrize("home", [0, 1])
@virtual
async def test_a_resize_reads_where_the_pages_are(home):
    node = await Scene.begin()
    pod = make_pod("db", cpu=500)
    db = await node.launch(pod, make_container(pod, cpu=500))
    node.files(db)["memory.numa_stat"] = f"anon N{home}={100 * MIB} N{1 - home}=0\nfile N0=0 N1=0"
    await node.resize(db, make_resources(2000, 2000))
    await sleep(1)
    assert not node.cpus(db) & ~node.kernel.machine.nodes[home].cpus


@virtual
async def test_shared_containers_use_the_cpus_of_one_that_is_late_and_leave_before_it_starts():
    node = await Scene.begin()
    web, pod = await node.sharer("web"), make_pod("db", cpu=4000)
    db = await node.create(pod, make_container(pod, cpu=4000))
    await sleep(1)
    narrowed = node.cpus(web)
    await sleep(3)
    assert (narrowed.bit_count(), node.cpus(web)) == (4, 0xFF)
    await node.begin_start(db)
    assert (node.cpus(web), node.cpus(db)) == (narrowed, 0xFF & ~narrowed)


@pytest.mark.parametrize("between", ["nothing", "a new connection", "a new agent"])
@virtual
async def test_a_stopped_container_keeps_its_place(between):
    node = await Scene.begin()
    web, db, waiter = await node.sharer("web"), await node.exclusive("db", 4), await node.exclusive("next", 4)
    had, pod = node.cpus(db), node.pod_of(db)
    await node.stop(db)
    await sleep(1)
    if between == "a new agent":
        await node.restart()
    elif between == "a new connection":
        node.disconnect()
        await node.sharer("newcomer")
        await node.connect()
    await sleep(299)
    assert node.cpus(web) == node.cpus(waiter) == 0xFF
    assert node.cpus(await node.launch(pod, make_container(pod, id="again", cpu=4000))) == had


@pytest.mark.parametrize(("event", "seconds"), [("RemoveContainer", 1), ("StopPodSandbox", 1), (None, 400)])
@virtual
async def test_the_place_is_freed(event, seconds):
    node = await Scene.begin()
    db, waiter = await node.exclusive("db", 4), await node.exclusive("next", 4)
    await node.stop(db)
    if event:
        await node.send(event, node.pod_of(db), db)
    await sleep(seconds)
    assert node.cpus(waiter).bit_count() == 4
