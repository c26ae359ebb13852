"""Lifting CFS quotas, and putting them back."""

from asyncio import sleep

import pytest

from agent.daemon.mode import Stage
from agent.workload.model import PodInfo
from tests.simulation.node import parts_of
from tests.support.kubelet import make_container, make_pod, make_resources
from tests.unit.daemon.scenes import Scene, virtual

LIFTED = ("max 100000", "max 100000")
LIMITED = ("200000 100000", "200000 100000")


def quotas(node, container):
    return node.files(container)["cpu.max"], node.pod_files(node.pod_of(container))["cpu.max"]


@pytest.mark.parametrize("driver", ["cgroupfs", "systemd"])
@virtual
async def test_an_exclusive_container_and_its_pod_start_unthrottled(driver):
    node = await Scene.begin()
    db = await node.exclusive("db", driver=driver)
    assert quotas(node, db) == LIFTED
    assert (db.linux.resources.cpu.quota.value, db.linux.resources.cpu.shares.value) == (200_000, 2048)
    await node.stop(db)
    await sleep(1)
    assert node.pod_files(node.pod_of(db))["cpu.max"] == LIMITED[1]


@virtual
async def test_a_mixed_container_keeps_its_quota_and_so_does_a_mate():
    node = await Scene.begin()
    pod = make_pod("shop", cpu=3500)
    mixed = await node.launch(pod, make_container(pod, "mixed", cpu=1500))
    await sleep(1)
    assert quotas(node, mixed) == ("150000 100000", "350000 100000")
    await node.launch(pod, make_container(pod, "db", cpu=2000))
    assert quotas(node, mixed) == ("150000 100000", "max 100000")


@virtual
async def test_a_demotion_puts_the_quotas_back_and_a_promotion_lifts_them():
    node = await Scene.begin()
    db = await node.exclusive("db")
    node.pod_infos[make_pod("vip").uid] = PodInfo(priority=100)
    vip = await node.exclusive("vip", 7)
    await sleep(1)
    assert quotas(node, db) == LIMITED
    await node.remove(vip)
    await sleep(2)
    assert quotas(node, db) == LIFTED


@pytest.mark.parametrize("record", ["kept", "lost"])
@pytest.mark.parametrize("changed", ["while it runs", "while it is away"])
@virtual
async def test_the_originals_outlast_a_restart(record, changed):
    node = await Scene.begin()
    db = await node.exclusive("db")
    await sleep(1)
    node.kill()
    if record == "lost":
        node.store.clear()
    if changed == "while it runs":
        await node.restart()
        assert quotas(node, db) == LIFTED
    node.configure("liftQuota: false")
    if not node.agent:
        await node.connect()
    await sleep(1)
    assert quotas(node, db) == LIMITED


@virtual
async def test_a_pods_quota_comes_back_though_its_container_ended_while_the_agent_was_away():
    node = await Scene.begin()
    pod = make_pod("db", cpu=2000)
    db = await node.create(pod, make_container(pod, cpu=2000))
    await sleep(1)
    await node.start(db)
    await sleep(1)
    node.kill()
    await node.stop(db)
    await node.restart()
    assert node.pod_files(node.pod_of(db))["cpu.max"] == LIMITED[1]


@virtual
async def test_a_resize_is_lifted_again_and_gives_the_new_originals():
    node = await Scene.begin()
    db = await node.exclusive("db")
    node.pod_files(node.pod_of(db))["cpu.max"] = "300000 100000"
    await node.resize(db, make_resources(3000, 3000))
    await sleep(0.01)
    assert quotas(node, db) == LIFTED
    node.agent.release.begin()
    node.disconnect()
    await node.connect()
    await sleep(1)
    assert (quotas(node, db), node.agent.controller.mode.stage) == (("300000 100000",) * 2, Stage.RELEASED)


@pytest.mark.parametrize("stalled", [False, True])
@virtual
async def test_a_quota_that_something_puts_back_is_lifted_again(stalled):
    node = await Scene.begin()
    db = await node.exclusive("db")
    await sleep(1)
    if stalled:
        node.stall = lambda queue: 1000 if queue == "readings" else 0
    node.files(db)["cpu.max"], node.pod_files(node.pod_of(db))["cpu.max"] = LIMITED
    await sleep(11 if stalled else 6)
    assert quotas(node, db) == LIFTED


@virtual
async def test_a_parent_that_is_not_the_pods_own_keeps_its_quota():
    node = await Scene.begin()
    pod = make_pod("db", cpu=2000)
    pod.linux.cgroup_parent = "/kubepods"
    db = await node.launch(pod, make_container(pod, cpu=2000))
    assert quotas(node, db) == (LIFTED[0], LIMITED[1])


@virtual
async def test_a_pods_quota_that_cannot_be_lifted_is_reported():
    node = await Scene.begin()
    pod = make_pod("db", cpu=2000)
    db = make_container(pod, cpu=2000)
    node.kernel.broken.add(parts_of(db)[:-1])
    await node.launch(pod, db)
    assert f"cpu.max of pod{pod.uid} could not be written" in node.warnings(db)
    node.kernel.broken.clear()
    await sleep(6)
    assert (quotas(node, db), node.warnings(db)) == (LIFTED, "")


@virtual
async def test_observing_after_placing_changes_nothing_but_a_release_still_unpins():
    node = await Scene.begin()
    db = await node.exclusive("db")
    node.configure("apply: observe")
    await sleep(1)
    await node.restart()
    await sleep(30)
    assert (quotas(node, db), node.cpus(db).bit_count()) == (LIFTED, 2)
    node.agent.release.begin()
    node.disconnect()
    await node.connect()
    await sleep(1)
    assert (quotas(node, db), node.cpus(db)) == (LIMITED, 0xFF)


@virtual
async def test_a_released_agent_does_not_fight_its_successor():
    node = await Scene.begin()
    db = await node.exclusive("db")
    node.agent.release.begin()
    node.disconnect()
    await node.connect()
    await sleep(1)
    node.files(db).update({"cpuset.cpus": "5", "cpu.max": "max 100000"})
    await sleep(30)
    await node.restart()
    await sleep(30)
    assert (node.files(db)["cpuset.cpus"], node.files(db)["cpu.max"]) == ("5", "max 100000")


@virtual
async def test_a_quota_comes_back_even_if_synchronize_could_read_neither_it_nor_the_record():
    node = await Scene.begin()
    db = await node.exclusive("db")
    node.kill()
    node.store.clear()
    node.configure("liftQuota: false")
    node.stall_once("readings", 1000)
    await node.restart()
    assert quotas(node, db) == LIMITED
