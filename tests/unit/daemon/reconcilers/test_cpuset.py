"""When, and in what order, cpusets are written."""

from asyncio import sleep

import pytest

from agent.daemon.reconcilers.base import Change
from agent.engine.outcomes import Assignment
from agent.workload.model import PodInfo
from tests.simulation.node import parts_of
from tests.support.kubelet import make_container, make_pod, make_resources
from tests.unit.daemon.scenes import MACHINE, Scene, now, virtual
from topology.cpuset import parse_list
from topology.synthetic import synthetic_machine


@virtual
async def test_writes_follow_the_reply_and_precede_the_start():
    node = await Scene.begin()
    sharers = [await node.sharer(f"web-{number}") for number in range(40)]
    pod = make_pod("db", cpu=2000)
    db = await node.create(pod, make_container(pod, cpu=2000))
    assert node.kernel.writes == []
    began = now()
    await node.begin_start(db)
    assert {node.cpus(each) for each in sharers} == {0xFF & ~node.cpus(db)}
    assert now() - began < 0.01
    assert (len(node.written("cpuset.cpus")), node.written("cpuset.mems")) == (40, [])
    await node.stop(db)
    await sleep(0.1)
    assert {node.cpus(each) for each in sharers} == {0xFF}


@virtual
async def test_an_unchanged_cpuset_is_never_written():
    node = await Scene.begin()
    db = await node.exclusive("db")
    await node.stop(await node.exclusive("other"))
    await node.send("StartContainer", node.pod_of(db), db)
    await node.restart()
    await sleep(120)
    assert node.written("cpuset.cpus") == []


@virtual
async def test_a_node_without_rules_is_left_as_it_was_found():
    node = await Scene.begin()
    node.kill()
    web = await node.sharer("web")
    await node.restart()
    assert (node.files(web)["cpuset.cpus"], node.kernel.writes, node.updates) == ("", [], [])


@pytest.mark.parametrize("wait", [0.25, 1.0])
@virtual
async def test_an_exclusive_start_waits_only_so_long_and_then_warns(wait):
    node = await Scene.begin(f"startWaitSeconds: {wait}")
    stuck, web = await node.sharer("stuck"), await node.sharer("web")
    node.kernel.broken.add(parts_of(stuck))
    began = now()
    db = await node.exclusive("db")
    assert now() - began == pytest.approx(wait, abs=0.005)
    assert f"{wait * 1000:.0f} ms for default/stuck/app to leave its CPUs" in node.warnings(db)
    assert node.agent.counts["count_late_start"] == 1
    assert not node.cpus(web) & node.cpus(db)
    began = now()
    await node.sharer("late")
    assert now() == began


@virtual
async def test_a_failed_write_is_reported_and_retried():
    node = await Scene.begin()
    web = await node.sharer("web")
    node.kernel.broken.add(parts_of(web))
    db = await node.exclusive("db")
    await sleep(60)
    assert "cpuset.cpus could not be written (Device or resource busy)" in node.warnings(web)
    assert 10 < node.agent.counts["count_write_failures"] < 25, "the retries slow down"
    node.kernel.broken.clear()
    await sleep(5.1)
    assert (node.cpus(web), node.warnings(web)) == (0xFF & ~node.cpus(db), "")


@virtual
async def test_a_container_created_before_a_change_is_corrected_at_its_start():
    node = await Scene.begin("driftIntervalSeconds: 1000")
    await sleep(1)
    pod = make_pod("web", qos="Burstable")
    web = await node.create(pod, make_container(pod))
    began = now()
    db = await node.exclusive("db")
    assert now() - began < 0.01, "a container without a cgroup is not waited for"
    await node.start(web)
    await sleep(0.002)
    assert node.cpus(web) == 0xFF & ~node.cpus(db)
    assert "count_drift_repairs" not in node.agent.counts


@virtual
async def test_a_cgroup_that_the_runtime_is_still_making_has_not_drifted():
    node = await Scene.begin()
    pod = make_pod("db", cpu=2000)
    db = await node.create(pod, make_container(pod, cpu=2000))
    node.kernel.cgroups[parts_of(db)] = {"cpuset.cpus": "", "cpuset.mems": ""}
    await sleep(6)
    await node.start(db)
    assert "count_drift_repairs" not in node.agent.counts
    node.files(db)["cpuset.cpus"] = ""
    await sleep(6)
    assert (node.agent.counts["count_drift_repairs"], node.cpus(db).bit_count()) == (1, 2)


def assign(node, container, desired):
    tracked = node.agent.containers[container.id]
    tracked.desired = desired
    node.agent.reconcilers.container_changed(tracked, Change.DESIRED)


@pytest.mark.parametrize("rotation", [2, 3])
@virtual
async def test_exclusive_containers_that_trade_cpus_never_overlap(rotation):
    node = await Scene.begin()
    containers = [await node.exclusive(f"db-{number}") for number in range(rotation)]
    sets = [node.cpus(each) for each in containers]

    def check(parts, name, value):
        others = [node.cpus(each) for each in containers if parts_of(each) != parts]
        assert name != "cpuset.cpus" or not any(parse_list(value) & cpus for cpus in others)

    node.kernel.before_write = check
    wanted = sets[1:] + sets[:1]
    for container, cpus in zip(containers, wanted, strict=True):
        assign(node, container, Assignment(cpus, None, cpus))
    await sleep(0.02)
    assert [node.cpus(each) for each in containers] == wanted
    assert len(node.written("cpuset.cpus")) == rotation + 1, "one steps aside, on the reserved CPU"


@pytest.mark.parametrize(("stall", "granted_after"), [(0.2, 0.2), (60, 0.5)], ids=["slow", "stalled"])
@virtual
async def test_a_grant_waits_for_the_shrink_but_not_for_ever(stall, granted_after):
    node = await Scene.begin("liftQuota: false")
    web, db = await node.sharer("web"), await node.exclusive("db", 1)
    await sleep(1)
    old, new = node.cpus(db), 1 << (node.cpus(web).bit_length() - 1)
    node.stall_once("cpus", stall)
    for container, desired in ((web, Assignment(0xFF & ~new, None)), (db, Assignment(new, None, new))):
        assign(node, container, desired)
    await sleep(granted_after - 0.01)
    assert (node.cpus(db), node.cpus(web) & old) == (old, 0)
    await sleep(0.02)
    assert node.cpus(db) == new


@virtual
async def test_a_container_whose_cpus_are_all_offline_counts_as_being_everywhere():
    node = await Scene.begin()
    stranded = await node.exclusive("stranded", 1)
    node.kernel.broken.add(parts_of(stranded))
    node.reconfigure(machine=synthetic_machine(f"{MACHINE},offline={node.files(stranded)['cpuset.cpus']}"))
    await sleep(20)
    assert "default/stranded/app to leave its CPUs" in node.warnings(await node.exclusive("db"))


@virtual
async def test_a_narrower_parent_is_reported():
    node = await Scene.begin()
    web = await node.sharer("web")
    node.kernel.cpus = lambda parts: 0b11
    await sleep(130)
    assert "the kernel grants CPUs 0-1, not 0-7" in node.warnings(web)
    del node.kernel.cpus
    await sleep(6)
    assert node.warnings(web) == ""


@virtual
async def test_a_resize_that_races_with_a_write_is_put_right():
    node = await Scene.begin("driftIntervalSeconds: 1000")
    await sleep(1)
    web = await node.sharer("web")
    await node.send("UpdateContainer", node.pod_of(web), web, make_resources(200))
    db = await node.exclusive("db")
    node.files(web)["cpuset.cpus"] = "0-7"
    await node.send("PostUpdateContainer", node.pod_of(web), web)
    await sleep(0.01)
    assert node.cpus(web) == 0xFF & ~node.cpus(db)


@virtual
async def test_a_path_that_leaves_the_root_is_never_written():
    node = await Scene.begin()
    pod = make_pod("odd", qos="Burstable")
    odd = make_container(pod)
    odd.linux.cgroups_path = "/kubepods/../../etc"
    await node.create(pod, odd)
    await node.exclusive("db")
    assert "does not stay below the cgroup root" in node.warnings(odd)
    assert ([update.container_id for update in node.updates], node.written("cpuset.cpus")) == ([odd.id], [])


@virtual
async def test_a_resize_is_not_answered_with_cpus_that_are_still_exclusive_to_another():
    node = await Scene.begin()
    node.pod_infos[make_pod("vip").uid] = PodInfo(priority=100)
    vip, low = await node.exclusive("vip", 2), await node.exclusive("low", 4)
    await sleep(1)
    node.stall = lambda queue: 0.2 if queue == "cpus" else 0
    await node.resize(vip, make_resources(5000, 5000))
    await sleep(0.1)
    assert node.cpus(vip) & node.cpus(low) == 0
    await sleep(2)
    assert (node.cpus(vip).bit_count(), node.cpus(vip) & node.cpus(low)) == (5, 0)


@pytest.mark.parametrize(("granted", "warned"), [(0b1, True), (0xFF, False)], ids=["narrower", "not kept up"])
@virtual
async def test_only_an_effective_set_that_lacks_cpus_is_warned_of(granted, warned):
    """No kernel grants all that was asked for and more, but a plain directory may say so."""
    node = await Scene.begin()
    node.kernel.cpus = lambda parts: granted
    db = await node.exclusive("db")
    await sleep(10)
    assert ("the kernel grants" in node.warnings(db)) == warned


@virtual
async def test_a_write_that_the_kernel_narrows_is_noticed_at_the_next_sweep():
    node = await Scene.begin()
    db, web = await node.exclusive("db"), await node.sharer("web")
    await sleep(11)
    narrow = node.cpus(web)
    node.kernel.cpus = lambda parts: narrow
    await node.stop(db)
    await sleep(6)
    assert "the kernel grants" in node.warnings(web)


@virtual
async def test_a_container_that_could_not_be_read_at_synchronize_is_taken_to_be_in_the_way():
    node = await Scene.begin()
    pod = make_pod("db", cpu=2000)
    db = await node.create(pod, make_container(pod, cpu=2000))
    web = await node.sharer("web")
    await sleep(1)
    node.kill()
    node.files(web)["cpuset.cpus"] = "0-7"
    node.stall = lambda queue: 1000 if queue == "readings" else 0
    node.kernel.broken.add(parts_of(web))
    await node.connect()
    await node.start(db)
    assert "for default/web/app to leave" in node.warnings(db)


@pytest.mark.parametrize("phase", [0, 5])
@virtual
async def test_a_sharers_memory_nodes_are_repaired_within_two_sweeps(phase):
    node = await Scene.begin()
    web = await node.sharer("web")
    await sleep(11 + phase)
    node.files(web)["cpuset.mems"] = "1"
    await sleep(10)
    assert node.files(web)["cpuset.mems"] == "0-1"
