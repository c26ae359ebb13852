"""No pod is sent to a node that refuses it, however full the cluster is and however fast pods come."""

import asyncio
import random

from tests.cluster.churn import ARRIVALS, SIZES, churn
from tests.cluster.cluster import NODES
from tests.cluster.manifests import deployment, pod
from tests.cluster.worker import NUMA_NODES


async def test_churn_strands_no_pod_and_few_have_to_wait(cluster):
    outcome = await churn(cluster, seed=1)
    assert not outcome.stranded
    assert not outcome.misplaced
    assert len(outcome.turned_down) <= ARRIVALS // 10
    await cluster.settled(len(cluster.pods()))


async def test_replicas_that_are_created_at_once_take_one_hole_each(cluster):
    """By the scheduler's own count all 30 fit. But no NUMA node holds two."""
    await cluster.client.create(deployment(pod("replica", 9), replicas=30))
    await cluster.settled(30)
    assert sum(map(cluster.runs, cluster.pods())) == len(NODES) * len(NUMA_NODES)
    assert not cluster.refusals()
    assert not cluster.misplaced()


async def test_a_burst_of_mixed_sizes_strands_no_pod(cluster):
    chance = random.Random(1)
    pods = [pod(f"mixed-{number}", chance.randint(*SIZES)) for number in range(45)]
    await asyncio.gather(*map(cluster.create, pods))
    await cluster.settled(len(pods))
    assert not cluster.refusals()
    assert not cluster.misplaced()
