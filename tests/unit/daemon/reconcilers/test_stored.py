"""What the runtime is told, where systemd may write it back while the agent is dead."""

from asyncio import sleep

import pytest

from agent.daemon.reconcilers.cpuset.stored import MOST_RENEWALS
from nri_proto.generated import nri_pb2 as api
from tests.simulation import write_back
from tests.simulation.node import parts_of
from tests.support.kubelet import make_container, make_pod, make_resources
from tests.unit.daemon.scenes import MACHINE, Scene, now, virtual
from topology.cpuset import format_list

BOUND = {"nearfar/pin-memory": "true"}
UNBOUND = {"nearfar/pin-memory": "false"}


def stored(container):
    cpu = container.linux.resources.cpu
    return cpu.cpus, cpu.mems


def mems(node, container):
    return node.kernel.mems(parts_of(container))


async def nudge(node):
    """Return the ids of the containers that a reply updates."""
    node.updates.clear()
    await node.report_stop(api.PodSandbox(), api.Container(id="unknown"))
    return [update.container_id for update in node.updates]


async def stored_by_an_older_agent(node, count):
    """Return sharers that run on all CPUs, with the sliver stored that they began on."""
    node.configure("apply: runtime")
    large = await node.exclusive("large", 6)
    webs = [await node.sharer(f"web-{number}", cpu=10, driver="systemd") for number in range(count)]
    node.configure("")
    node.kill()
    node.end(large)
    for web in webs:
        node.files(web)["cpuset.cpus"] = "0-7"
    node.updates.clear()
    await node.restart()
    return webs


@virtual
async def test_a_bound_container_is_bound_by_the_agent_before_its_program_runs():
    node = await Scene.begin()
    pod = make_pod("db", cpu=2000, driver="systemd", annotations=BOUND)
    db = await node.create(pod, make_container(pod, cpu=2000))
    node.stall = lambda queue: 0.1 if queue == "memory" else 0
    await node.begin_start(db)
    assert stored(db) == (format_list(node.cpus(db)), "")
    assert (node.cpus(db).bit_count(), mems(node, db).bit_count(), node.warnings(db)) == (2, 1, "")


@virtual
async def test_a_container_with_all_dram_does_not_wait_beside_slower_memory():
    node = await Scene.begin("liftQuota: false", f"{MACHINE},pmem=8Gi")
    began = now()
    db = await node.exclusive("db", driver="systemd", annotations=UNBOUND)
    assert (stored(db)[1], node.kernel.writes) == ("0-1", [])
    assert now() - began < 0.001


@pytest.mark.parametrize(
    ("taken", "limit", "is_stored"), [(4, 0, True), (5, 0, False), (2, 6000, True), (2, 6500, False)]
)
@virtual
async def test_a_sliver_of_shared_cpus_is_written_before_the_start_and_not_stored(taken, limit, is_stored):
    node = await Scene.begin()
    left = 0xFF & ~node.cpus(await node.exclusive("large", taken))
    pod = make_pod("web", qos="Burstable", driver="systemd")
    web = await node.create(pod, make_container(pod, cpu=100, cpu_limit=limit))
    await node.begin_start(web)
    assert (node.cpus(web), stored(web)[0]) == (left, format_list(left) if is_stored else "")


@virtual
async def test_a_limit_above_the_machine_does_not_make_all_cpus_a_sliver():
    node = await Scene.begin()
    pod = make_pod("web", qos="Burstable", driver="systemd")
    assert stored(await node.create(pod, make_container(pod, cpu=100, cpu_limit=64000)))[0] == "0-7"


@virtual
async def test_with_the_cgroupfs_driver_the_runtime_is_told_everything():
    node = await Scene.begin()
    db = await node.exclusive("db", 3, annotations=BOUND)
    await node.exclusive("other", 3)
    web = await node.sharer("web")
    assert (stored(db)[1], stored(web)[0]) == (format_list(mems(node, db)), format_list(node.cpus(web)))
    await node.stop(db)
    assert await nudge(node) == []


@virtual
async def test_a_start_whose_cpus_cannot_be_written_goes_on_with_a_warning():
    node = await Scene.begin()
    await node.exclusive("large", 6)
    pod = make_pod("web", qos="Burstable", driver="systemd")
    web = await node.create(pod, make_container(pod, cpu=100))
    node.kernel.broken.add(parts_of(web))
    await node.start(web)
    assert "started after waiting 250 ms for its cpuset to be written" in node.warnings(web)


@virtual
async def test_a_file_that_systemd_empties_while_it_makes_the_cgroup_is_written_again():
    node = await Scene.begin()
    large = await node.exclusive("large", 6)
    pod = make_pod("web", qos="Burstable", driver="systemd")
    web = await node.create(pod, make_container(pod, cpu=100))
    node.kernel.cgroups[parts_of(web)] = {"cpuset.cpus": "", "cpuset.mems": ""}
    await sleep(6)
    assert node.cpus(web) == 0xFF & ~node.cpus(large)
    await node.begin_start(web)
    assert node.cpus(web) == 0xFF & ~node.cpus(large)


@virtual
async def test_a_resize_stores_neither_a_sliver_nor_a_binding():
    node = await Scene.begin()
    web = await node.sharer("web", driver="systemd")
    db = await node.exclusive("db", 3, driver="systemd", annotations=BOUND)
    await node.exclusive("other", 3)
    await sleep(1)
    before = write_back.cpusets(node, [web, db])
    await node.resize(web, make_resources(200))
    await node.resize(db, make_resources(3000, 3000, 256 << 20))
    await sleep(0.01)
    assert (stored(web)[0], stored(db)[1], write_back.cpusets(node, [web, db])) == ("0-7", "", before)


@virtual
async def test_a_moved_exclusive_container_has_its_new_cpus_stored_by_the_next_reply():
    node = await Scene.begin()
    db = await node.exclusive("db", driver="systemd", annotations=UNBOUND | {"nearfar/movable": "true"})
    old = format_list(node.cpus(db))
    node.configure(f"zones: [{{cpus: '{old}', taints: [{{key: drain, effect: NoExecute}}]}}]")
    await sleep(10)
    new = format_list(node.cpus(db))
    assert stored(db)[0] == old != new
    assert [await nudge(node), await nudge(node)] == [[db.id], []]
    await sleep(0.02)
    assert (stored(db)[0], node.files(db)["cpu.max"]) == (new, "max 100000")


@virtual
async def test_an_older_agents_slivers_are_replaced_a_few_at_a_time_and_not_at_the_upgrade():
    node = await Scene.begin()
    webs = await stored_by_an_older_agent(node, MOST_RENEWALS + 1)
    assert node.updates == []
    assert [len(await nudge(node)) for _ in range(3)] == [MOST_RENEWALS, 1, 0]
    assert {stored(web)[0] for web in webs} == {"0-7"}


@virtual
async def test_an_older_agents_binding_is_replaced_only_once_it_has_been_widened():
    node = await Scene.begin("apply: runtime")
    db = await node.exclusive("db", driver="systemd", annotations=BOUND)
    node.configure("")
    await node.restart()
    assert (await nudge(node), mems(node, db).bit_count()) == ([], 1)
    node.agent.observations.keep_memory(node.agent.containers[db.id], 0b11)
    await sleep(1)
    assert (await nudge(node), stored(db)) == ([db.id], (format_list(node.cpus(db)), "0-1"))


@virtual
async def test_an_update_whose_reply_is_lost_is_sent_again():
    node = await Scene.begin()
    [web] = await stored_by_an_older_agent(node, 1)
    node.lose_next_reply = True
    assert [await nudge(node), await nudge(node)] == [[], [web.id]]


@virtual
async def test_an_update_leaves_out_the_cpus_that_the_same_reply_grants():
    node = await Scene.begin()
    [web] = await stored_by_an_older_agent(node, 1)
    db = await node.exclusive("db")
    assert stored(web)[0] == format_list(0xFF & ~node.cpus(db))


@virtual
async def test_after_a_release_systemd_pins_nobody():
    node = await Scene.begin()
    db = await node.exclusive("db", 6, driver="systemd", annotations=BOUND)
    web = await node.sharer("web", driver="systemd")
    node.agent.release.begin()
    node.disconnect()
    await node.connect()
    await sleep(1)
    node.kill()
    write_back.write_back(node, [db, web], empties=False)
    assert set(write_back.cpusets(node, [db, web]).values()) == {(0xFF, 0b11)}
