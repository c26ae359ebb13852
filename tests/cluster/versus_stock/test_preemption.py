"""A high priority evicts only what it must."""

from tests.cluster.fleets import STANDARD_NODES
from tests.cluster.manifests import HIGH, pod
from tests.cluster.versus_stock.comparison import assert_no_worse, play_twice


async def test_pods_are_evicted_only_once_the_room_is_gone(cluster):
    """Three nodes have one hole between them, and three pods of high priority come."""
    nodes = STANDARD_NODES[:3]

    async def takeover(scheduler):
        await cluster.run(
            *(pod(f"low-{n}", 14, node=nodes[n % 3], schedulerName=scheduler) for n in range(11))
        )
        for number in range(3):
            await cluster.run(
                pod(f"high-{number}", 14, among=nodes, priorityClassName=HIGH, schedulerName=scheduler)
            )
            assert len(cluster.evicted) == number

    assert_no_worse(*await play_twice(cluster, takeover), evictions=2)


async def test_where_two_must_go_the_node_with_the_lower_priorities_is_chosen(cluster):
    """The scheduler's own victim frees half a NUMA node, and the extender adds the other half's holder."""
    dear, cheap = nodes = STANDARD_NODES[:2]
    halves = {"none": dear, "medium": dear, "lower": cheap, "low": cheap}
    """The node of each, by its PriorityClass."""

    async def crowded(scheduler):
        def in_numa(name, cpus, node, number, priority):
            rules = {"nodeName": f"numa/{number}"}
            return pod(name, cpus, rules, node=node, priorityClassName=priority, schedulerName=scheduler)

        # Otherwise the agent would make the rest of the room, by taking the other pod's exclusive CPUs.
        await cluster.configure({x: {"preemption": False} for x in nodes})
        await cluster.run(
            *(in_numa(f"post-{x}-{n}", 14, x, n, HIGH) for x in nodes for n in range(3)),
            *(in_numa(x, 7, node, 3, "" if x == "none" else x) for x, node in halves.items()),
        )
        await cluster.published()
        large = await cluster.create(
            pod("large", 12, among=nodes, priorityClassName=HIGH, schedulerName=scheduler)
        )
        await cluster.tried(*await cluster.bound(large))

    stock, ours = await play_twice(cluster, crowded)
    assert ours.evicted == {"lower", "low"}
    assert_no_worse(stock, ours, evictions=2)
    assert "large" in ours.running
    assert "large" in stock.refused
