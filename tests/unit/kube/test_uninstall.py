import asyncio

from agent.kube.uninstall import wait_for_release
from tests.support.apiserver import pod_object
from tests.unit.kube.harness import until


def daemon_set(**status):
    return {
        "kind": "DaemonSet",
        "metadata": {"namespace": "default", "name": "release"},
        "spec": {"selector": {"matchLabels": {"component": "release"}}},
        "status": {"numberReady": 0, "desiredNumberScheduled": 0, **status},
    }


def looked(server):
    seen = len(server.called("daemonsets", "get"))
    return until(lambda: len(server.called("daemonsets", "get")) > seen + 1)


async def test_it_waits_for_every_node(server, access):
    server.put(daemon_set())
    waiting = asyncio.create_task(wait_for_release(access, "default", "release", 60))
    await looked(server)
    server.put(daemon_set(observedGeneration=1, desiredNumberScheduled=2, numberReady=1))
    await looked(server)
    assert not waiting.done()
    server.put(daemon_set(observedGeneration=1, desiredNumberScheduled=2, numberReady=2))
    assert await waiting is None
    assert server.objects("daemonsets") == []


async def test_it_names_the_nodes_that_are_late_and_still_cleans_up(server, access):
    server.put(daemon_set(observedGeneration=1, desiredNumberScheduled=3, numberReady=1))
    failed = {"initContainerStatuses": [{"lastState": {"terminated": {"message": "no agent answers\n"}}}]}
    server.put(pod_object("a", node="done") | {"status": {"phase": "Running"}})
    server.put(pod_object("b", node="broken") | {"status": failed})
    server.put(pod_object("c", node="dead"))
    assert await wait_for_release(access, "default", "release", 0) == (
        "only 1 of 3 nodes were released\n  broken: no agent answers\n  dead: its pod has not run"
    )
    assert server.objects("daemonsets") == []
