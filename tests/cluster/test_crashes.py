"""Killing the extender or an agent loses nothing."""

from agent.scheduler.requeue import ANNOTATION
from tests.cluster.cluster import node_of, why_unscheduled
from tests.cluster.manifests import deployment, pod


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
    assert ANNOTATION in forgotten["metadata"]["annotations"]
    assert not cluster.misplaced()


async def test_an_agent_is_killed(cluster):
    worker = cluster.workers["node-5"]
    leaving, *staying = await cluster.run(*(pod(f"kept-{n}", 12, node=worker.name) for n in range(4)))
    before = list(map(cluster.cpus, staying))
    await worker.kill_agent()
    try:
        await cluster.delete(leaving)
        successor = pod("successor", 12, node=worker.name)
        await cluster.scheduler.until_extender(successor, worker.name, passes=False)
        successor = await cluster.create(successor)
        await cluster.unschedulable(successor, "nearfar: the node's agent is not ready")
        (elsewhere,) = await cluster.run(pod("elsewhere", 12))
        assert node_of(elsewhere) != worker.name
    finally:
        await worker.start_agent()
    await cluster.running(successor)
    assert list(map(cluster.cpus, staying)) == before
    assert not cluster.refusals()
    assert not cluster.misplaced()
