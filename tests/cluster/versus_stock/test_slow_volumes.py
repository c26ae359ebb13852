"""A pod that waits for its volume counts on the node that was chosen for it, and on no other."""

import pytest

from tests.cluster.fleets import STANDARD_NODES
from tests.cluster.manifests import HIGH, pod
from tests.cluster.versus_stock.comparison import assert_no_worse, play_twice
from tests.cluster.versus_stock.volumes import Provisioner, stateful_set


@pytest.mark.parametrize("nodes", [STANDARD_NODES, STANDARD_NODES[:3]], ids=["much-room", "one-hole-each"])
async def test_every_replica_gets_a_node_before_any_has_its_volume(cluster, nodes):
    provisioner = Provisioner(cluster.client)

    async def database(scheduler):
        await provisioner.install()
        await cluster.client.create(stateful_set(pod("db", 9, among=nodes, schedulerName=scheduler), 12))
        await provisioner.provide(await provisioner.asked(12))
        await cluster.tried(*await cluster.bound(*cluster.pods()))

    stock, ours = await play_twice(cluster, database)
    assert_no_worse(stock, ours)
    assert len(ours.running) == 12


async def test_nobody_is_evicted_while_a_node_has_room(cluster):
    """Two nodes have one hole each. The third is full of pods that could be evicted."""
    provisioner, nodes = Provisioner(cluster.client), STANDARD_NODES[:3]

    async def two_databases(scheduler):
        def member(name, **spec):
            return pod(name, 14, schedulerName=scheduler, **spec)

        await provisioner.install()
        await cluster.run(
            *(member(f"{x}-{n}", node=x, priorityClassName=HIGH) for x in nodes[:2] for n in range(3)),
            *(member(f"bystander-{n}", node=nodes[2]) for n in range(4)),
        )
        await cluster.client.create(stateful_set(member("first", among=nodes), 1))
        await provisioner.asked(1)
        await cluster.client.create(stateful_set(member("second", among=nodes, priorityClassName=HIGH), 1))
        await provisioner.provide(await provisioner.asked(2))
        await cluster.running(*cluster.pods("first"), *cluster.pods("second"))

    stock, ours = await play_twice(cluster, two_databases)
    assert_no_worse(stock, ours)
    assert {ours.running["first-0"], ours.running["second-0"]} == set(nodes[:2])
