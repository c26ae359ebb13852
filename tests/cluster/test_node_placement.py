"""What the agents cost the API server."""

from tests.cluster.manifests import pod


async def test_a_start_and_an_end_are_one_write_each_and_idle_nodes_write_nothing(cluster):
    await cluster.published()
    before = await cluster.client.writes("nodeplacements")
    (single,) = await cluster.run(pod("single", 4))
    await cluster.published()
    await cluster.delete(single)
    await cluster.published()
    assert await cluster.client.writes("nodeplacements") - before == 2
