"""Changes that go through the runtime."""

from asyncio import sleep

import pytest

from agent.workload.model import PodInfo
from nri_proto.generated import nri_pb2 as api
from tests.simulation.node import parts_of
from tests.support.kubelet import GIB, make_container, make_pod
from tests.unit.daemon.scenes import Scene, now, virtual
from topology.cpuset import parse_list


def updated(node):
    ids = [update.container_id for update in node.updates]
    node.updates.clear()
    return ids


async def nudge(node):
    await node.report_stop(api.PodSandbox(), api.Container(id="unknown"))


@virtual
async def test_only_changed_containers_get_an_update_and_nothing_is_written():
    node = await Scene.begin("apply: runtime")
    web, db = await node.sharer("web"), await node.exclusive("db")
    assert updated(node) == [web.id]
    other = await node.exclusive("other")
    assert updated(node) == [web.id]
    await sleep(30)
    await node.restart()
    await node.stop(other)
    assert (updated(node), node.cpus(web), node.kernel.writes) == ([web.id], 0xFF & ~node.cpus(db), [])


@pytest.mark.parametrize("handler", ["kata-qemu", "runsc", "gvisor"])
@virtual
async def test_a_sandboxed_pod_goes_through_the_runtime_unverified(handler):
    node = await Scene.begin()
    boxed, web = await node.sharer("boxed", runtime_handler=handler), await node.sharer("web")
    db = await node.exclusive("db")
    assert (updated(node), parse_list(boxed.linux.resources.cpu.cpus)) == ([boxed.id], 0xFF & ~node.cpus(db))
    assert [name for name, _ in node.written("cpuset.cpus")] == [web.id]
    assert f'unverified: it runs in a sandbox of the handler "{handler}"' in node.warnings(boxed)


@virtual
async def test_a_container_without_a_cgroup_goes_through_the_runtime_until_it_has_one():
    node = await Scene.begin()
    pod = make_pod("odd", qos="Burstable")
    odd = await node.create(pod, make_container(pod))
    await node.send("StartContainer", pod, odd)
    await node.finish_start(odd)
    await sleep(30)
    db = await node.exclusive("db")
    assert (updated(node), "unverified: there is no cgroup" in node.warnings(odd)) == ([odd.id], True)
    node.kernel.cgroups[parts_of(odd)] = {"cpuset.cpus": "", "cpuset.mems": ""}
    await sleep(6)
    assert (node.cpus(odd), node.warnings(odd)) == (0xFF & ~node.cpus(db), "")


@virtual
async def test_an_update_that_the_runtime_dropped_is_sent_again():
    node = await Scene.begin("apply: runtime")
    web = await node.sharer("web")
    node.update_fails = lambda container: True
    db = await node.exclusive("db")
    node.update_fails = lambda container: False
    await sleep(1)
    await nudge(node)
    assert updated(node) == [web.id], "not while the first may be on its way"
    await sleep(10)
    assert "waits for the runtime's next" in node.warnings(web)
    await nudge(node)
    assert (updated(node), node.cpus(web)) == ([web.id], 0xFF & ~node.cpus(db))


@virtual
async def test_an_update_to_a_container_that_was_starting_is_sent_again():
    node = await Scene.begin("apply: runtime")
    pod = make_pod("web", qos="Burstable")
    web = await node.create(pod, make_container(pod))
    await node.begin_start(web)
    db = await node.exclusive("db")
    await node.finish_start(web)
    assert node.cpus(web) == 0xFF
    await nudge(node)
    assert node.cpus(web) == 0xFF & ~node.cpus(db)


@virtual
async def test_no_reply_takes_a_running_containers_memory_node_away():
    node = await Scene.begin("apply: runtime")
    web = await node.sharer("web", memory_limit=GIB)
    node.configure("apply: runtime\nsharedLevel: numa")
    await sleep(1)
    await nudge(node)
    assert (node.cpus(web).bit_count(), node.files(web)["cpuset.mems"]) == (4, "0-1")


@virtual
async def test_a_read_that_stalls_during_synchronize_costs_nobody_their_place():
    node = await Scene.begin()
    containers = [await node.sharer("stuck"), await node.sharer("web"), await node.exclusive("db")]
    await sleep(1)
    before = [node.cpus(each) for each in containers]
    node.kill()
    node.stall_once("readings", 1000)
    began = now()
    await node.connect()
    assert (node.agent.controller.synchronized, now() - began < 1.1) == (True, True)
    await sleep(1)
    assert [node.cpus(each) for each in containers] == before


@virtual
async def test_a_long_wait_for_the_api_server_ends_in_time_for_the_reply():
    node = await Scene.begin()
    node.pod_infos.wait_for_pod_info = lambda uid: sleep(20)
    pod = make_pod("db", cpu=2000)
    node.pod_infos[pod.uid] = PodInfo(pending=True)
    began = now()
    creation = await node.agent.plugin.create_container(pod, make_container(pod, cpu=2000))
    assert (now() - began, parse_list(creation.pinning.cpus).bit_count()) == (pytest.approx(0.8), 2)


@virtual
async def test_reads_that_trickle_in_do_not_keep_synchronize_from_ending():
    node = await Scene.begin()
    pods = [make_pod(f"web{index}", qos="Burstable") for index in range(12)]
    delays = [0.4 * turn for turn in range(12, 0, -1)]
    node.stall = lambda queue: delays.pop() if delays and queue == "readings" else 0
    began = now()
    await node.agent.plugin.synchronize(pods, [make_container(pod) for pod in pods])
    assert now() - began == pytest.approx(2)
