"""What systemd writes over a placement is repaired at once."""

import errno
from asyncio import sleep

import pytest

from tests.simulation import write_back
from tests.simulation.kernel import WriteEvents
from tests.simulation.node import parts_of
from tests.support.kubelet import make_container, make_pod
from tests.unit.daemon.reconcilers.quiet_scene import QuietScene
from tests.unit.daemon.scenes import Scene, virtual

NO_DRIFT_CHECK = "driftIntervalSeconds: 3600"
BOUND = {"nearfar/pin-memory": "true"}


async def populated(sharers=1):
    node = await Scene.begin(NO_DRIFT_CHECK)
    await sleep(1)
    webs = [await node.sharer(f"web-{number}", cpu=10, driver="systemd") for number in range(sharers)]
    db = await node.exclusive("db", driver="systemd", annotations=BOUND)
    await sleep(1)
    return node, [*webs, db]


def state_of(node, containers):
    quotas = [(node.files(x)["cpu.max"], node.pod_files(node.pod_of(x))["cpu.max"]) for x in containers]
    return write_back.cpusets(node, containers), quotas


async def assert_repaired(node, containers):
    before = state_of(node, containers)
    write_back.write_back(node, containers)
    assert state_of(node, containers) != before
    await sleep(0.02)
    assert state_of(node, containers) == before


@pytest.mark.parametrize("capacity", [16384, 10], ids=["all events", "overflow"])
@virtual
async def test_a_whole_node_is_repaired_with_one_line_in_the_log(capacity, logs):
    node, containers = await populated(sharers=100)
    node.kernel.events.capacity = capacity
    await assert_repaired(node, containers)
    await sleep(2)
    assert [each["files"] for each in logs if each["event"].startswith("repair")] == [101]
    assert node.agent.counts["count_drift_repairs"] == 101


@virtual
async def test_the_containers_of_an_earlier_agent_are_watched():
    node, containers = await populated()
    await node.restart()
    await assert_repaired(node, containers)


@pytest.mark.parametrize("connected", [True, False])
@virtual
async def test_no_watch_is_added_during_a_start_and_a_write_back_then_is_repaired_after_it(connected):
    node, _ = await populated()
    watches = dict(node.kernel.events.watches)
    pod = make_pod("late", cpu=2000, driver="systemd")
    late = await node.create(pod, make_container(pod, cpu=2000))
    await node.begin_start(late)
    await sleep(1)
    assert node.kernel.events.watches == watches
    before = state_of(node, [late])
    write_back.write_back(node, [late])
    if not connected:
        node.disconnect()
    await node.finish_start(late)
    if not connected:
        await node.connect()
    await sleep(0.05)
    assert state_of(node, [late]) == before
    assert len(node.kernel.events.watches) == len(watches) + 4


@virtual
async def test_a_write_back_during_the_agents_own_write_is_repaired():
    node, (web, _) = await populated()
    node.kernel.before_write = lambda *_: node.agent.clock.call_later(0, overwrite)

    def overwrite():
        node.kernel.before_write = lambda *_: None
        write_back.write_back(node, [web])

    pod = make_pod("other", cpu=2000)
    await node.create(pod, make_container(pod, cpu=2000))
    await sleep(0.05)
    assert node.cpus(web).bit_count() == 4


@virtual
async def test_a_quota_that_cannot_be_lifted_is_not_tried_without_end():
    node, (_, db) = await populated()
    node.kernel.broken.add(parts_of(db))
    write_back.write_back(node, [db])
    await sleep(0.04)
    assert node.agent.counts["count_write_failures"] <= 3


@virtual
async def test_a_partition_that_a_pod_mates_old_cpuset_made_invalid_is_made_again():
    node = await QuietScene.begin(f"{NO_DRIFT_CHECK}\nquiet: {{default: processes}}")
    pod = make_pod("shop", cpu=2500, driver="systemd")
    web = await node.launch(pod, make_container(pod, "web", cpu=500))
    db = await node.launch(pod, make_container(pod, "db", cpu=2000))
    await sleep(1)
    cpus = node.partition(db)
    write_back.write_back(node, [web, db])
    assert cpus and not node.partition(db)
    await sleep(0.02)
    assert node.partition(db) == cpus


@pytest.mark.parametrize("ending", ["stop", "release", "observe"])
@virtual
async def test_no_watch_is_left(ending):
    node, containers = await populated()
    assert len(node.kernel.events.watches) == 6
    if ending == "stop":
        for container in containers:
            await node.stop(container)
    elif ending == "release":
        node.agent.release.begin()
        node.disconnect()
        await node.connect()
    else:
        node.configure("apply: observe")
    await sleep(5)
    assert node.kernel.events.watches == {}


@virtual
async def test_cgroups_that_are_not_systemds_need_no_inotify():
    node = await Scene.begin()
    await node.exclusive("db")
    await sleep(1)
    assert node.kernel.events is None


@pytest.mark.parametrize("failing", ["__init__", "add"])
@virtual
async def test_without_inotify_the_status_says_so_and_the_drift_check_repairs(monkeypatch, failing):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(WriteEvents, failing, fail)
    node = await Scene.begin()
    containers = [await node.sharer("web", driver="systemd"), await node.exclusive("db", driver="systemd")]
    await sleep(1)
    [warning] = node.agent.reconcilers.warnings(None)
    assert "cannot be watched with inotify (No space left on device)" in warning
    before = state_of(node, containers)
    write_back.write_back(node, containers)
    await sleep(5)
    assert state_of(node, containers) == before

    monkeypatch.undo()
    await sleep(5.5)
    assert node.agent.reconcilers.warnings(None) == []
    await assert_repaired(node, containers)
