"""200 pods of 2 to 8 CPUs under `within: numa` take 70% of 20 nodes, and none starts until all are bound."""

import asyncio
import random

from tests.cluster.fleets import STANDARD_NODES
from tests.cluster.manifests import pod
from tests.cluster.pods import node_of

_COUNTS = {2: 40, 3: 40, 4: 30, 5: 30, 6: 20, 7: 20, 8: 20}
"""How many pods have each size."""
PODS = sum(_COUNTS.values())


async def create_burst(cluster, scheduler, seed):
    sizes = [size for size, count in _COUNTS.items() for _ in range(count)]
    random.Random(seed).shuffle(sizes)
    cluster.pause_kubelets()
    return await cluster.create_all(
        pod(f"burst-{n}", size, among=STANDARD_NODES, schedulerName=scheduler) for n, size in enumerate(sizes)
    )


async def start_in_random_order(cluster, pods, seed):
    """Only the order on each node matters, so the nodes do not wait for each other."""

    async def start_on(worker):
        for each in order:
            if node_of(each) == worker.name:
                await worker.kubelet.start(each)

    order = random.Random(f"start {seed}").sample(pods, len(pods))
    await asyncio.gather(*map(start_on, cluster.workers.values()))
    await cluster.tried(*pods)
