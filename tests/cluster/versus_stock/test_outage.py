"""After an outage, the extender does not judge by what it knew before."""

import asyncio
import re

from tests.cluster.fleets import STANDARD_NODES
from tests.cluster.manifests import OUR_SCHEDULER, STOCK_SCHEDULER, pod
from tests.cluster.versus_stock.comparison import assert_no_worse, outcome_of

NODES = {STOCK_SCHEDULER: STANDARD_NODES[:3], OUR_SCHEDULER: STANDARD_NODES[3:6]}
"""One outage serves both schedulers, each on nodes of its own."""


def holders(node, scheduler, count=4, **spec):
    """Four fill a node, though the scheduler's own count has room for two more."""
    return [pod(f"{node}-{n}", 9, node=node, schedulerName=scheduler, **spec) for n in range(count)]


async def outage(cluster):
    async def is_noticed():
        return re.search(r"watch_failing\S* 1", await cluster.scheduler.metrics())

    cluster.plane.kill_api_server()
    try:
        await cluster.until(is_noticed, "the extender has lost its watches")
        # These start now, and neither their kubelets nor their agents can say so.
        cluster.resume_kubelets()
        await cluster.until(lambda: all(map(cluster.cpus, cluster.pods())), "the bound pods have started")
    finally:
        cluster.plane.start_api_server()
        await asyncio.to_thread(cluster.plane.wait_until_ready)


async def test_no_full_node_passes_after_an_outage(cluster):
    """One node fills before the outage, one after it behind the scheduler's back, and one by it."""

    async def afterwards(scheduler, full, filled, empty):
        await cluster.run(*holders(filled, scheduler, nodeName=filled))
        extras = [pod(f"{x}-extra", 9, node=x, schedulerName=scheduler) for x in (full, filled)]
        await cluster.tried(*await cluster.create_all([*extras, *holders(empty, scheduler, count=5)]))

    cluster.pause_kubelets()
    await cluster.bound(
        *await cluster.create_all(x for by, nodes in NODES.items() for x in holders(nodes[0], by))
    )
    await outage(cluster)
    await asyncio.gather(*(afterwards(by, *nodes) for by, nodes in NODES.items()))
    await cluster.until(lambda: sum(map(cluster.runs, cluster.pods())) == 24, "every hole is taken")
    await cluster.tried(*cluster.pods())
    for node in NODES[OUR_SCHEDULER]:
        await cluster.scheduler.until_extender(pod("probe", 9), [node], passes=[])

    stock, ours = (outcome_of(cluster, x) for x in NODES)
    assert_no_worse(stock, ours)
    assert len(stock.refused) == 3
