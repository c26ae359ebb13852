"""What the agents cost the API server."""

from tests.cluster.api import uid_of
from tests.cluster.manifests import pod


async def test_a_pod_is_listed_from_its_binding_and_costs_three_writes_at_most(cluster):
    """One each for its binding, its start and its end."""
    worker = cluster.workers["node-1"]
    worker.kubelet.pause()
    before = await cluster.placement_writes()
    single = await cluster.create(pod("single", 4, node=worker.name))
    await cluster.until(lambda: uid_of(single) in worker.listed(), "room is held for the pod")
    worker.kubelet.resume()
    await cluster.running(single)
    await cluster.delete(single)
    await cluster.published()
    assert 2 <= await cluster.placement_writes() - before <= 3
