"""The higher priority runs, and nobody is evicted for nothing."""

import pytest

from tests.cluster.chart import ROOM_FOUND
from tests.cluster.manifests import HIGH, STOCK_SCHEDULER, pod
from tests.cluster.pods import node_of

NODE = "node-3"
WHOLE_CORES = {"wholeCores": True}


def in_numa(number, name, cpus, **spec):
    return pod(f"{name}-{number}", cpus, {"nodeName": f"numa/{number}"}, node=NODE, **spec)


@pytest.mark.parametrize("order", [("low", "high"), ("high", "low")], ids="-then-".join)
async def test_of_two_pods_that_each_need_most_of_a_node_the_higher_runs(cluster, order):
    classes = {"low": "", "high": HIGH}
    first, second = (pod(x, 40, WHOLE_CORES, node=NODE, priorityClassName=classes[x]) for x in order)
    pods = dict(zip(order, [*await cluster.run(first), await cluster.create(second)], strict=True))
    await cluster.running(pods["high"])
    if order[0] == "low":
        assert not cluster.latest(pods["low"])
    else:
        await cluster.unschedulable(pods["low"], "Insufficient cpu")
    assert len(cluster.cpus(pods["high"])) == 40
    assert not cluster.cpus(pods["low"])
    assert not cluster.refusals()


async def test_the_agent_makes_the_room_where_the_scheduler_sees_enough(cluster):
    """Each NUMA node has 6 or 7 CPUs left, and their holders have no hard rule."""
    lows = [(await cluster.run(pod(f"soft-{number}", 9, None, node=NODE)))[0] for number in range(4)]
    (high,) = await cluster.run(pod("urgent", 14, node=NODE, priorityClassName=HIGH))
    await cluster.until(
        lambda: not any(cluster.cpus(x) & cluster.cpus(high) for x in lows), "the others have left its CPUs"
    )
    assert "urgent" not in cluster.misplaced()
    assert all(map(cluster.cpus, lows))
    assert not cluster.refusals()


async def test_nobody_is_evicted_where_that_would_not_help(cluster):
    """Two evictions would satisfy the scheduler's count. But even four leave no 14 CPUs in one NUMA node."""
    pillars = [in_numa(number, "pillar", 8, priorityClassName=HIGH) for number in range(4)]
    lows = (await cluster.run(*(in_numa(number, "filler", 7) for number in range(4)), *pillars))[:4]
    hopeless = await cluster.create(pod("hopeless", 14, node=NODE, priorityClassName=HIGH))
    await cluster.unschedulable(hopeless, "Insufficient cpu")
    # The scheduler nominates a node in the same write that marks the pod unschedulable.
    await cluster.tried(hopeless)
    assert "nominatedNodeName" not in cluster.latest(hopeless)["status"]
    assert all(map(cluster.cpus, lows))

    await cluster.delete(hopeless)
    unchecked = pod("unchecked", 14, node=NODE, priorityClassName=HIGH, schedulerName=STOCK_SCHEDULER)
    await cluster.create(unchecked)
    await cluster.until(lambda: "unchecked" in cluster.stranded(), "the stock scheduler has stranded its pod")
    assert sum(not cluster.latest(x) for x in lows) == 2


async def test_deleting_the_pod_in_the_way_lets_an_eviction_help(cluster):
    """The scheduler's own filters fail the node before and after, so only its own queue can wake the pod."""
    pillars = [in_numa(number, "pillar", 8, priorityClassName=HIGH) for number in range(4)]
    *_, pillar = await cluster.run(*(in_numa(number, "filler", 7) for number in range(4)), *pillars)
    blocked = await cluster.create(pod("blocked", 14, node=NODE, priorityClassName=HIGH))
    await cluster.unschedulable(blocked, "Insufficient cpu")
    await cluster.delete(pillar)
    (blocked,) = await cluster.running(blocked)
    assert ROOM_FOUND not in blocked["metadata"]["annotations"]
    assert cluster.evicted
    assert not cluster.stranded()


async def test_the_pod_that_is_in_the_way_is_evicted_with_the_schedulers_own_victim(cluster):
    """The scheduler needs one victim, and takes the one that would free only 7 CPUs in a NUMA node."""
    # Otherwise the agent would make the rest of the room, by taking the other pod's exclusive CPUs.
    worker = cluster.workers[NODE]
    worker.configure(preemption=False)
    pillars = [in_numa(number, "post", 14, priorityClassName=HIGH) for number in (0, 1, 2)]
    others = await cluster.run(
        *pillars, *(pod(x, 7, {"nodeName": "numa/3"}, node=NODE) for x in ("one", "two"))
    )
    await cluster.until(lambda: "preemption" in worker.published_settings(), "the setting is published")
    (high,) = await cluster.run(pod("large", 12, node=NODE, priorityClassName=HIGH))
    assert node_of(high) == NODE
    assert [bool(cluster.latest(x)) for x in others] == [True, True, True, False, False]
    assert not cluster.refusals()
    assert not cluster.misplaced()
