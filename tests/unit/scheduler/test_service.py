"""The extender as the scheduler meets it: over HTTP, and following an API server."""

from contextlib import asynccontextmanager

import aiohttp
import pytest

from agent.kube import retry
from agent.kube.access import Access
from agent.rules.compile import compile_pod
from agent.scheduler import extender as extender_module
from agent.scheduler import requeue, view
from agent.scheduler.service import Options, Service
from tests.support.apiserver import TOKEN, FakeApiServer
from tests.support.fleet import WITHIN_NUMA, StandInNode, bound, pod
from tests.unit.kube.harness import running, until


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setattr(requeue, "IDLE_SECONDS", 0.005)
    monkeypatch.setattr(retry, "LONGEST_DELAY_IF_REFUSED", 0.02)
    async with FakeApiServer() as server:
        yield server


@asynccontextmanager
async def extender(server, *, ready=True):
    service = Service(Options(Access(server.url, "-", token=TOKEN.encode()), ("127.0.0.1", 0)))
    async with running(service.run()):
        await until(lambda: service.port and (service.loaded.is_set() or not ready))
        async with aiohttp.ClientSession(f"http://127.0.0.1:{service.port}") as client:
            yield client


async def ask(client, item, verb="filter"):
    async with client.post(f"/{verb}", json={"Pod": item, "Nodes": None, "NodeNames": ["a"]}) as reply:
        assert reply.status == 200
        return await reply.json()


def node_with_a_pod(server):
    node, old = StandInNode("a"), pod("old", 8, WITHIN_NUMA)
    node.start(old)
    server.put(bound(old, "a", running=True))
    server.put(node.placement())
    return old


def requeued(server):
    return [call.name for call in server.called("pods", "patch")]


async def test_a_pod_that_was_turned_down_is_sent_back_when_room_appears(server):
    old, wanted = node_with_a_pod(server), server.put(pod("db", 8, WITHIN_NUMA))
    async with extender(server) as client:
        assert await ask(client, wanted) == {
            "NodeNames": [],
            "Nodes": None,
            "FailedNodes": {},
            "FailedAndUnresolvableNodes": {
                "a": "nearfar: main: 0 of 2 NUMA nodes fit: 2 have fewer than 8 free CPUs"
            },
            "Error": "",
        }
        assert not requeued(server)
        server.delete(old)
        assert await until(lambda: requeued(server)) == ["dbstatus"]
        assert (await ask(client, wanted))["NodeNames"] == ["a"]
        assert await ask(client, wanted, "prioritize") == [{"Host": "a", "Score": 10}]
        metrics = await (await client.get("/metrics")).text()
    assert 'nearfar_scheduler_nodes{state="usable"} 1.0' in metrics
    assert 'nearfar_scheduler_request_seconds_count{verb="filter"} 2.0' in metrics


def test_the_annotation_that_sends_a_pod_back_is_not_taken_for_a_slip():
    assert not compile_pod({requeue.ANNOTATION: "now"}).findings


async def test_a_new_extender_sends_back_the_pods_that_the_last_one_turned_down(server):
    for name, message in (
        ("ours", "0/1 nodes are available: 1 nearfar: no room"),
        ("other", "Insufficient cpu"),
    ):
        item = pod(name)
        item["status"]["conditions"] = [{"type": "PodScheduled", "status": "False", "message": message}]
        server.put(item)
    async with extender(server):
        assert await until(lambda: requeued(server)) == ["oursstatus"]


async def test_until_it_knows_the_cluster_it_gives_no_verdict_and_says_why(server):
    node_with_a_pod(server)
    server.refusals["nodeplacements"] = 403
    async with extender(server, ready=False) as client:
        await until(lambda: len(server.called("nodeplacements", "list")) > 1)
        assert (
            "cannot watch NodePlacements: the API server answered 403"
            in (await ask(client, pod("x")))["Error"]
        )
        assert [(await client.get(path)).status for path in ("/healthz", "/readyz")] == [200, 503]
    assert all(call.query.get("resourceVersion") is None for call in server.called("pods", "list"))


async def test_a_daemon_sets_pod_always_gets_its_node(server):
    """Among them are the agent's and the extender's own."""
    node = StandInNode("a", policies=[{"name": "all", "select": {}, "placement": WITHIN_NUMA}])
    server.put(node.placement())
    owned = {"ownerReferences": [{"kind": "DaemonSet", "name": "nearfar", "controller": True}]}
    async with extender(server) as client:
        assert (await ask(client, server.put(pod("plain", 9))))["NodeNames"] == []
        assert (await ask(client, server.put(pod("agent", 9, metadata=owned))))["NodeNames"] == ["a"]
    server.refusals["pods"] = 403
    async with extender(server, ready=False) as client:
        assert (await ask(client, pod("agent", metadata=owned)))["NodeNames"] == ["a"]


async def test_a_stored_pod_that_we_cannot_read_is_left_to_the_scheduler(server):
    node_with_a_pod(server)
    odd = pod("odd", 8, WITHIN_NUMA, preemptionPolicy="SomethingNew")
    async with extender(server) as client:
        assert (await ask(client, server.put(odd)))["NodeNames"] == ["a"]
        assert 'request_errors_total{verb="filter"} 1.0' in await (await client.get("/metrics")).text()


async def test_an_old_view_says_so_and_evicts_nobody_and_at_last_objects_to_nothing(server, monkeypatch):
    monkeypatch.setattr(extender_module, "WAIT_SECONDS", 0.01)
    old, wanted = node_with_a_pod(server), server.put(pod("db", 8, WITHIN_NUMA, priority=0))
    victims = {"a": {"Pods": [{"UID": old["metadata"]["uid"]}], "NumPDBViolations": 0}}

    async def preempt():
        async with client.post("/preempt", json={"Pod": wanted, "NodeNameToMetaVictims": victims}) as reply:
            return (await reply.json())["NodeNameToMetaVictims"]

    async with extender(server) as client:
        assert await preempt() == victims
        await server.stop()
        while 'watch_failing{resource="pods"} 1' not in await (await client.get("/metrics")).text():
            pass
        assert view.MAY_BE_OLD in (await ask(client, wanted))["FailedAndUnresolvableNodes"]["a"]
        assert await preempt() == {}
        assert (await client.get("/readyz")).status == 200

        monkeypatch.setattr(view, "OUTDATED_SECONDS", 0)
        assert (await ask(client, wanted))["NodeNames"] == ["a"]
        assert await preempt() == victims
        assert [(await client.get(path)).status for path in ("/healthz", "/readyz")] == [200, 503]
        await server.start()


async def test_the_first_call_after_an_outage_knows_what_happened_meanwhile(server, monkeypatch):
    monkeypatch.setattr(extender_module, "WAIT_SECONDS", 60)
    monkeypatch.setattr(extender_module, "POD_SECONDS", 60)
    monkeypatch.setattr(retry.RetryState, "next_delay", lambda _: 3600)
    server.put(StandInNode("a").placement())
    async with extender(server) as client:
        await until(
            lambda: len(server.called("pods", "watch")) and len(server.called("nodeplacements", "watch"))
        )
        await server.stop()
        while (await (await client.get("/metrics")).text()).count(
            "} 1.0\nnearfar_scheduler_watch_failing"
        ) < 2:
            pass
        server.put(bound(pod("old", 8, WITHIN_NUMA), "a"))
        wanted = server.put(pod("db", 8, WITHIN_NUMA))
        await server.start()
        assert (await ask(client, wanted))["NodeNames"] == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "the request cannot be read"),
        (b'{"Pod": null}', "at `$.Pod`"),
        (b'{"Pod": {"metadata": {}, "spec": {}}, "NodeNames": ["a"]}', "a pod needs at least one container"),
    ],
)
async def test_a_bad_request_is_answered_with_the_cause(server, body, cause):
    async with extender(server) as client, client.post("/filter", data=body) as reply:
        assert reply.status == 400
        assert cause in (await reply.json())["Error"]
