"""A container keeps access to its huge pages, wherever the agent has to learn of them."""

from asyncio import sleep
from dataclasses import replace

import pytest

from agent.workload.model import PodInfo
from agent.workload.pod_info import pod_info_of
from tests.support.kubelet import GIB, MIB, make_container, make_pod
from tests.support.settings import settings_from_text
from tests.unit.daemon.scenes import MACHINE, PIN, Scene, now, virtual
from topology.synthetic import synthetic_machine

PAGES = ((2 * MIB, 64 * MIB),)
LIMIT_FILE = "hugetlb.2MB.max"
SPEC = {
    "containers": [
        {"name": "app", "resources": {"limits": {"cpu": "1", "memory": "128Mi", "hugepages-2Mi": "64Mi"}}},
        {"name": "logs", "resources": {"limits": {"cpu": "1", "memory": "128Mi"}}},
    ]
}


async def begin(limit=None, zone="numa/0", pool_node=1):
    """Return a node with one pool, and a pod that must run in `zone`."""
    machine = synthetic_machine(MACHINE)
    with_pool = replace(machine.nodes[pool_node], hugepages={2 * MIB: GIB, GIB: 0})
    node = Scene(replace(machine, nodes={**machine.nodes, pool_node: with_pool}), settings_from_text(PIN))
    await node.connect()
    pod = make_pod("db", cpu=2000, annotations={"nearfar/placement": f"'*': {{nodeName: {zone}}}"})
    node.add_pod(pod)
    if limit is not None:
        node.pod_files(pod)[LIMIT_FILE] = str(limit)
    return node, pod


def seen(node, container):
    known = node.agent.engine.state.containers[container.id].spec
    return known.resources.hugepages if known.hugepages_known else None, node.files(container)["cpuset.mems"]


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        pytest.param(64 * MIB, (PAGES, "0-1"), id="a limit"),
        pytest.param(0, ((), "0"), id="none allowed"),
        pytest.param("max", (None, "0-1"), id="no limit"),
        pytest.param(9223372036854771712, (None, "0-1"), id="no limit, as a number"),
        pytest.param(None, (None, "0-1"), id="no controller"),
    ],
)
@virtual
async def test_the_pods_cgroup_tells_them_also_after_a_restart(limit, expected):
    node, pod = await begin(limit)
    db = await node.launch(pod, make_container(pod, cpu=1000))
    assert seen(node, db) == expected
    await sleep(1)
    await node.restart()
    assert seen(node, db) == expected


@pytest.mark.parametrize(("limit", "expected"), [(64 * MIB, (PAGES, "0-1")), (0, ((), "0"))])
@virtual
async def test_the_runtimes_limits_come_first(limit, expected):
    node, pod = await begin(128 * MIB)
    node.pod_infos[pod.uid] = pod_info_of({"spec": SPEC})
    message = make_container(pod, cpu=1000)
    message.linux.resources.hugepage_limits.add(page_size="2MB", limit=limit)
    assert seen(node, await node.launch(pod, message)) == expected


@virtual
async def test_the_spec_says_which_container_has_them():
    node, pod = await begin(64 * MIB)
    node.pod_infos[pod.uid] = pod_info_of({"spec": SPEC})
    app, logs = [await node.launch(pod, make_container(pod, name, cpu=1000)) for name in ("app", "logs")]
    assert (seen(node, app), seen(node, logs)) == ((PAGES, "0-1"), ((), "0"))


@pytest.mark.parametrize("limit", [None, 64 * MIB], ids=["unknown before", "the pod's before"])
@virtual
async def test_a_late_spec_is_taken_in(limit):
    node, pod = await begin(limit)
    node.pod_infos[pod.uid] = PodInfo(pending=True)
    app, logs = [await node.launch(pod, make_container(pod, name, cpu=1000)) for name in ("app", "logs")]
    node.agent.lifecycle.set_pod_info(pod.uid, pod_info_of({"spec": SPEC}))
    await sleep(1)
    assert (seen(node, app), seen(node, logs)[0]) == ((PAGES, "0-1"), ())


@virtual
async def test_a_slow_read_delays_no_reply_for_long_and_still_counts():
    node, pod = await begin(64 * MIB)
    node.stall_once("readings", 20)
    began = now()
    creation = await node.agent.plugin.create_container(pod, message := make_container(pod, cpu=1000))
    assert (creation.pinning.mems, now() - began < 0.11) == ("0-1", True)
    await sleep(21)
    assert node.agent.engine.state.containers[message.id].spec.resources.hugepages == PAGES


@virtual
async def test_a_container_that_an_older_agent_cut_off_from_the_pool_gets_it_back():
    node, pod = await begin(0)
    db = await node.launch(pod, make_container(pod, cpu=1000))
    await sleep(1)
    node.pod_files(pod)[LIMIT_FILE] = str(64 * MIB)
    await node.restart()
    assert seen(node, db) == (PAGES, "0-1")


@pytest.mark.parametrize(
    ("file", "value", "nodes"),
    [
        ("hugetlb.1GB.current", 32 * GIB, 2),
        ("hugetlb.2MB.rsvd.current", 2 * MIB, 2),
        ("hugetlb.2MB.current", 0, 1),
    ],
)
@virtual
async def test_a_container_that_uses_huge_pages_keeps_its_memory_nodes(file, value, nodes):
    node = await Scene.begin()
    web = await node.sharer("web", memory_limit=GIB)
    node.files(web)[file] = str(value)
    node.configure(PIN + "sharedLevel: numa")
    await sleep(60)
    assert node.agent.engine.assignment(web.id).mems.bit_count() == nodes
    assert len(node.written("cpuset.mems")) == 2 - nodes


@virtual
async def test_so_does_one_that_has_asked_for_them_and_not_yet_used_them():
    node, _ = await begin()
    pod = make_pod("web", qos="Burstable")
    message = make_container(pod, cpu=100, memory_limit=GIB)
    message.linux.resources.hugepage_limits.add(page_size="2MB", limit=64 * MIB)
    web = await node.launch(pod, message)
    node.configure(
        PIN + "zones: [{zone: numa/0, taints: [{key: drain, effect: NoExecute}]}]\nsharedLevel: numa"
    )
    await sleep(60)
    assert (node.cpus(web), node.files(web)["cpuset.mems"]) == (0xF0, "0-1")
