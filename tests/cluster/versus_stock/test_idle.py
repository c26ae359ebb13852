"""A cluster in which nothing changes costs no calls and no writes."""

from tests.cluster.manifests import HIGH, OUR_SCHEDULER, REQUIRED, pod
from tests.cluster.versus_stock.comparison import assert_no_worse, play_twice

FIRST_NUMA = {"nodeName": "numa/0"}
EVERY_POD = {"labelSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}
ALONE = {"podAntiAffinity": {REQUIRED: [EVERY_POD | {"topologyKey": "numa"}]}}


async def test_an_idle_cluster_rests_even_with_a_high_priority_that_only_the_extender_refuses(cluster):
    """Each node has a possible victim. If the scheduler looks at them, each try gives a new message."""

    async def one_too_many(scheduler):
        await cluster.run(
            *(pod(f"low-{x}", 2, FIRST_NUMA, node=x, schedulerName=scheduler) for x in cluster.workers)
        )
        if scheduler == OUR_SCHEDULER:
            await cluster.quiet()
        high = pod("high", 2, FIRST_NUMA | ALONE, priorityClassName=HIGH, schedulerName=scheduler)
        await cluster.tried(await cluster.create(high))

    stock, ours = await play_twice(cluster, one_too_many)
    assert_no_worse(stock, ours)
    assert "high" in stock.refused
    assert "nearfar: " in cluster.turned_down["high"]
    await cluster.quiet()
    assert not cluster.evicted
