"""Killing the extender or an agent loses nothing."""

from tests.cluster.chart import ROOM_FOUND
from tests.cluster.manifests import deployment, pod
from tests.cluster.pods import node_of, why_unscheduled


async def test_the_extender_is_killed_in_the_middle_of_a_burst(cluster):
    await cluster.client.create(deployment(pod("early", 9), replicas=20))
    await cluster.until(lambda: sum(bool(node_of(x)) for x in cluster.pods()) >= 5, "some are bound")
    cluster.scheduler.kill_extender()
    try:
        meanwhile = [await cluster.create(pod(f"meanwhile-{number}", 9)) for number in range(6)]
        await cluster.tried(*meanwhile)
        assert all("connection refused" in why_unscheduled(cluster.latest(x)) for x in meanwhile)
    finally:
        await cluster.scheduler.start_extender()
    await cluster.settled(26)
    assert sum(map(cluster.runs, cluster.pods())) == 24
    assert not cluster.refusals()
    assert not cluster.misplaced()


async def test_room_that_appears_while_the_extender_is_away_is_found(cluster):
    worker = cluster.workers["node-4"]
    forgotten = await cluster.shut_out("forgotten", worker.name)
    cluster.scheduler.kill_extender()
    try:
        tainted = worker.placement()
        worker.configure()
        await cluster.until(lambda: worker.placement() != tainted, "the agent has published the change")
    finally:
        await cluster.scheduler.start_extender()
    (forgotten,) = await cluster.running(forgotten)
    assert ROOM_FOUND in forgotten["metadata"]["annotations"]
    assert not cluster.misplaced()


async def test_an_agent_is_killed(cluster):
    """Its node is the last choice, and is judged by what the agent last published."""
    worker, other = cluster.workers["node-5"], "node-6"
    leaving, *staying = await cluster.run(*(pod(f"kept-{n}", 9, node=worker.name) for n in range(4)))
    before = list(map(cluster.cpus, staying))
    await cluster.published()
    await worker.kill_agent()

    await cluster.scheduler.until_extender(pod("small", 2), [worker.name, other], passes=[other])
    (elsewhere,) = await cluster.run(pod("elsewhere", 2))
    assert node_of(elsewhere) != worker.name
    await cluster.scheduler.until_extender(pod("small", 2), [worker.name], passes=[worker.name])

    successor = await cluster.create(pod("successor", 9, node=worker.name))
    await cluster.unschedulable(successor, "nearfar: ")
    await cluster.delete(leaving)
    await cluster.running(successor)

    await worker.start_agent()
    await cluster.until(lambda: not cluster.misplaced(), "the agent has placed the pod that it missed")
    assert list(map(cluster.cpus, staying)) == before
    assert not cluster.refusals()
