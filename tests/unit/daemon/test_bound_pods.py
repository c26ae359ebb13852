"""The agent hears of bound pods from the API server, and holds room for them."""

import pytest

from agent.kube import publisher
from agent.kube.access import find_access
from tests.support.apiserver import FakeApiServer, pod_object
from tests.support.kubelet import make_pod
from tests.support.runtime import CallFailed
from tests.unit.daemon.rig import eventually
from topology.cpuset import parse_list

WITHIN_NUMA = {"nearfar/placement": "'*': {within: numa}"}


def bound(name, cpus, **spec):
    amounts = {"cpu": str(cpus), "memory": "64Mi"}
    containers = [{"name": "app", "resources": {"requests": amounts, "limits": amounts}}]
    metadata = {"annotations": WITHIN_NUMA}
    return pod_object(name, make_pod(name).uid, metadata=metadata, containers=containers, **spec)


def held(rig):
    return {x.pod: (x.until, parse_list(x.cpus)) for x in rig.status().held}


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setattr(publisher, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(publisher, "REST_SECONDS", 0)
    async with FakeApiServer() as server:
        yield server


async def start(rig, server, settings="nodePlacement: true"):
    rig.configure(f"kubernetes: {{{settings}}}")
    await rig.start(access=find_access(server.write_kubeconfig(rig.folder / "kubeconfig"), "node-a", {}))


@pytest.mark.parametrize("priorities", ["true", "false"])
async def test_a_pod_that_starts_late_finds_its_room(rig, server, priorities):
    await start(rig, server, f"nodePlacement: true, priorities: {priorities}, waitSeconds: 0")
    web = await rig.sharer("web")
    server.put(bound("db", 4))
    await eventually(lambda: "db" in held(rig))
    until, cpus = held(rig)["db"]
    assert (until, cpus.bit_count(), rig.cpus(web)) == ("start", 4, 0xFF)
    await eventually(lambda: any(make_pod("db").uid in x["pods"] for x in server.objects("nodeplacements")))
    with pytest.raises(CallFailed):
        await rig.exclusive("late", 4, annotations=WITHIN_NUMA)
    assert rig.cpus(await rig.exclusive("db", 4, annotations=WITHIN_NUMA)) == cpus
    assert not held(rig)


async def test_a_new_agent_holds_the_same_room_until_the_pod_is_deleted(rig, server):
    await start(rig, server)
    first = server.put(bound("first", 2))
    await eventually(lambda: "first" in held(rig))
    second = server.put(bound("second", 2))
    await eventually(lambda: "second" in held(rig))
    place = held(rig)["second"]
    server.delete(first)
    await eventually(lambda: "first" not in held(rig))
    await rig.stop()
    await rig.runtime.disconnected()
    await start(rig, server)
    await eventually(lambda: held(rig))
    assert held(rig) == {"second": place}
    server.delete(second)
    await eventually(lambda: not held(rig))


async def test_no_room_is_held_where_no_extender_would_know_of_it(rig, server):
    server.put(bound("db", 4))
    await start(rig, server, "nodePlacement: false, waitSeconds: 0")
    await eventually(lambda: server.called("pods", "watch"))
    assert rig.cpus(await rig.exclusive("late", 4, annotations=WITHIN_NUMA)).bit_count() == 4


async def test_a_container_that_will_not_run_again_frees_its_place(rig, server):
    job = bound("job", 2)
    job["spec"]["containers"][0]["restartPolicy"] = "Never"
    server.put(job)
    await start(rig, server)
    await rig.runtime.stop(await rig.exclusive("job", annotations=WITHIN_NUMA))
    assert held(rig)["job"][0] == "restart"
    ended = [{"name": "app", "state": {"terminated": {"exitCode": 1}}}]
    server.put(job | {"status": {"phase": "Running", "containerStatuses": ended}})
    await eventually(lambda: not held(rig))
