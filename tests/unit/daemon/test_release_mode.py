"""`apply: release`, and what an agent that only observes says of its earlier pins."""

import asyncio

from agent.daemon.record import load_record
from agent.status.gauges.node import agent_gauges
from tests.simulation.node import parts_of
from tests.support.kubelet import make_container, make_pod, make_resources
from tests.unit.daemon.rig import ALL, NOWHERE, WatchedTree, eventually
from tests.unit.daemon.scenes import Scene, virtual
from topology.cpuset import parse_list

ROLLOUT = "apply: release\noverrides: [{nodeSelector: {nearfar: active}, apply: cgroup}]"


async def switch(rig, apply):
    rig.configure(f"apply: {apply}")
    await eventually(lambda: rig.status().agent.apply == apply)


async def undone(rig):
    await eventually(lambda: not rig.service.core.controller.mode.has_pinned)
    await rig.ready()


async def release(scene):
    """The simulated runtime has no connection that the agent could end."""
    scene.configure("apply: release")
    scene.disconnect()
    await scene.connect()
    await asyncio.sleep(10)


async def test_a_reload_unpins_and_then_the_agent_observes(rig):
    await rig.start()
    db, web = await rig.exclusive("db"), await rig.sharer("web")
    await switch(rig, "release")
    await undone(rig)
    for container in (db, web):
        await rig.runtime.resize(container, make_resources(2000, 2000))
        assert rig.runtime.cpuset(container) == (ALL, "0-1")
    late = await rig.exclusive("late", annotations=NOWHERE)
    status = rig.status()
    assert (rig.runtime.cpuset(late), [each.pod for each in status.refused]) == (("", ""), ["late"])
    assert parse_list(rig.report(db).exclusive).bit_count() == 2
    assert (status.agent.observes, status.agent.released, status.warnings) == (True, False, ())

    await switch(rig, "cgroup")
    await eventually(lambda: rig.cpus(db).bit_count() == 2 and not rig.cpus(db) & rig.cpus(web))


async def test_removing_the_label_rolls_a_node_back(rig):
    rig.configure(ROLLOUT)
    await rig.start()
    db = await rig.exclusive("db")
    for _ in range(2):
        rig.service._config_watcher.set_labels({"nearfar": "active"})
        await eventually(lambda: rig.cpus(db).bit_count() == 2)
        rig.service._config_watcher.set_labels({})
        await undone(rig)
        assert rig.runtime.cpuset(db)[0] == ALL


async def test_an_agent_that_starts_in_this_mode_undoes_the_last_ones_pins(rig):
    await rig.start()
    db = await rig.exclusive("db")
    await rig.stop()
    await rig.runtime.disconnected()
    rig.configure("apply: release")
    await rig.start()
    await undone(rig)
    assert (rig.runtime.cpuset(db)[0], db.linux.resources.cpu.cpus) == (ALL, ALL)


async def test_a_node_that_it_never_pinned_is_not_written(rig):
    pod = make_pod("theirs", cpu=2000)
    theirs = make_container(pod, cpu=2000)
    theirs.linux.resources.cpu.cpus = "2-3"
    await rig.runtime.launch(pod, theirs)
    rig.configure("apply: release")
    tree = WatchedTree(rig.cgroup_root)
    await rig.start(tree)
    assert (await rig.service.status_source.release()).containers == 0
    assert (tree.writes, theirs.linux.resources.cpu.cpus, rig.status().agent.leftover_pins) == ([], "2-3", 0)


@virtual
async def test_quotas_come_back_and_later_pins_are_left_alone_across_restarts():
    scene = await Scene.begin()
    db = await scene.exclusive("db")
    assert scene.files(db)["cpu.max"] == "max 100000"
    await release(scene)
    assert scene.files(db)["cpu.max"] == scene.pod_files(scene.pod_of(db))["cpu.max"] == "200000 100000"
    assert not load_record(scene.store).has_pinned
    scene.files(db)["cpuset.cpus"] = "3"
    await asyncio.sleep(30)
    await scene.restart()
    await asyncio.sleep(30)
    assert scene.files(db)["cpuset.cpus"] == "3"


@virtual
async def test_a_container_that_came_while_it_observed_keeps_another_programs_pin():
    scene = await Scene.begin()
    db = await scene.exclusive("db")
    scene.configure("apply: observe")
    theirs = await scene.sharer("theirs")
    scene.files(theirs)["cpuset.cpus"] = "3"
    await asyncio.sleep(10)
    await scene.restart()
    await release(scene)
    assert (scene.files(db)["cpuset.cpus"], scene.files(theirs)["cpuset.cpus"]) == (ALL, "3")


@virtual
async def test_a_container_that_was_never_narrowed_is_not_written():
    scene = await Scene.begin()
    await scene.exclusive("db")
    await asyncio.sleep(1)
    scene.kill()
    late = await scene.sharer("late")
    scene.configure("apply: release")
    await scene.connect()
    await scene.resize(late, make_resources(200, 0))
    await asyncio.sleep(10)
    assert [each for each in scene.kernel.writes if each[0] == parts_of(late)] == []
    assert (late.linux.resources.cpu.cpus, scene.files(late)["cpuset.cpus"]) == ("", "")


@virtual
async def test_a_container_that_starts_after_the_release_is_unpinned_and_then_left_alone():
    scene = await Scene.begin()
    pod = make_pod("db", cpu=2000)
    db = await scene.create(pod, make_container(pod, cpu=2000))
    await release(scene)
    await scene.start(db)
    await asyncio.sleep(10)
    assert scene.files(db)["cpuset.cpus"] == ALL
    scene.files(db)["cpuset.cpus"] = "3"
    await asyncio.sleep(30)
    assert scene.files(db)["cpuset.cpus"] == "3"


async def test_an_agent_that_observes_over_its_pins_says_so(rig):
    await rig.start()
    db, _ = await rig.exclusive("db"), await rig.sharer("web")
    await rig.settled()
    assert rig.status().agent.leftover_pins == 0
    await switch(rig, "observe")
    await rig.sharer("late")
    await rig.restart()
    status = rig.status()
    assert status.warnings == (
        "the agent places nothing, but what it set earlier stays: the pins or lifted quotas of 2 containers. "
        "Set `apply: release`, or run `nearfar release`",
    )
    values = {each.name: each.samples[0].value for each in agent_gauges(status.agent)}
    assert (values["nearfar_leftover_pins"], values["nearfar_observing"]) == (2, 1)
    await rig.runtime.stop(db)
    assert rig.status().agent.leftover_pins == 1

    await rig.service.status_source.release()
    assert (rig.status().agent.leftover_pins, rig.status().warnings) == (0, ())
    assert all(each.local_mems == each.mems == "0-1" for each in rig.status().containers)


async def test_a_release_that_cannot_finish_says_what_is_left(rig):
    await rig.start()
    await rig.exclusive("db")
    await rig.runtime.shut_down()
    await eventually(lambda: not rig.status().agent.ready)
    await switch(rig, "release")
    await rig.settled()
    assert "stored cpusets are not reset" in "".join(rig.status().warnings)
    assert rig.status().agent.leftover_pins == 1


async def test_it_undoes_what_went_through_the_runtime(rig):
    rig.configure("apply: runtime")
    await rig.start()
    web, db = await rig.sharer("web"), await rig.exclusive("db")
    assert ALL not in (rig.runtime.cpuset(web)[0], rig.runtime.cpuset(db)[0])
    await switch(rig, "release")
    await undone(rig)
    assert [(rig.runtime.cpuset(x)[0], x.linux.resources.cpu.cpus) for x in (web, db)] == [(ALL, ALL)] * 2
