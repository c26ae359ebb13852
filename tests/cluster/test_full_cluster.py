"""No pod is sent to a node that refuses it, however full the cluster is and however fast pods come."""

import random

from tests.cluster.churn import SIZES, churn
from tests.cluster.fleets import NUMA_NODES
from tests.cluster.judge import Judge
from tests.cluster.manifests import deployment, pod


async def test_churn_strands_no_pod_and_turns_down_none_that_has_room(cluster):
    judge = Judge(cluster)
    outcome = await churn(cluster, seed=1, judge=judge)
    assert not outcome.stranded
    assert not outcome.misplaced
    assert not judge.mistakes
    await cluster.settled(len(cluster.pods()))


async def test_replicas_that_are_created_at_once_take_one_hole_each(cluster):
    """By the scheduler's own count all 30 fit. But no NUMA node holds two."""
    await cluster.client.create(deployment(pod("replica", 9), replicas=30))
    await cluster.settled(30)
    assert sum(map(cluster.runs, cluster.pods())) == len(cluster.workers) * NUMA_NODES
    assert not cluster.refusals()
    assert not cluster.misplaced()


async def test_a_burst_of_mixed_sizes_strands_no_pod(cluster):
    chance = random.Random(1)
    pods = [pod(f"mixed-{number}", chance.randint(*SIZES)) for number in range(45)]
    await cluster.create_all(pods)
    await cluster.settled(len(pods))
    assert not cluster.refusals()
    assert not cluster.misplaced()
