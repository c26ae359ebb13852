"""Many pods are bound before any starts, and then start in another order."""

import random

from tests.cluster.burst import PODS, create_burst, start_in_random_order
from tests.cluster.fleets import STANDARD_NODES
from tests.cluster.manifests import WITHIN_NUMA, pod_of
from tests.cluster.versus_stock.comparison import assert_no_worse, play_twice
from tests.lab.kubernetes.workloads import container


async def test_all_of_a_burst_are_bound_and_run(cluster):
    async def burst(scheduler):
        pods = await cluster.bound(*await create_burst(cluster, scheduler, seed=1))
        await start_in_random_order(cluster, pods, seed=1)

    stock, ours = await play_twice(cluster, burst)
    assert_no_worse(stock, ours)
    assert len(ours.running) == PODS


async def test_a_pod_keeps_its_room_between_its_init_container_and_its_main_one(cluster):
    """The pods ask for more than the nodes have. Which of them run is chance, so no counts are compared."""
    chance, nodes = random.Random(1), STANDARD_NODES[:4]

    def with_init(name, cpus):
        init = [container("init", cpus)]
        return pod_of(name, [container("main", cpus)], {"*": WITHIN_NUMA}, among=nodes, initContainers=init)

    cluster.pause_kubelets()
    pods = await cluster.create_all(with_init(f"init-{n}", chance.randint(2, 14)) for n in range(36))
    await cluster.answered(*pods)
    cluster.resume_kubelets()
    await cluster.settled(len(pods), nodes)
    assert not cluster.refusals()
    assert not cluster.misplaced()
