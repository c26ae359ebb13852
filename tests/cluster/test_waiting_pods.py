"""A pod that fits nowhere is Pending with our reason, and runs when room appears."""

from tests.cluster.chart import ROOM_FOUND
from tests.cluster.manifests import pod
from tests.cluster.pods import node_of


async def test_it_runs_when_a_pod_is_deleted(cluster):
    holders = await cluster.run(*(pod(f"holder-{number}", 9) for number in range(24)))
    late = await cluster.create(pod("late", 14))
    reason = "6 nearfar: main: 0 of 4 NUMA nodes fit: 4 have fewer than 14 free CPUs"
    await cluster.unschedulable(late, f"0/6 nodes are available: {reason}.")

    freed = cluster.cpus(holders[5])
    await cluster.delete(holders[5])
    (late,) = await cluster.running(late)
    assert node_of(late) == node_of(holders[5])
    assert cluster.cpus(late) & freed
    assert not cluster.refusals()
    assert not cluster.misplaced()


async def test_it_runs_when_only_a_node_placement_changes(cluster):
    shut_out = await cluster.shut_out("shut-out", "node-2")
    cluster.workers["node-2"].configure()
    (shut_out,) = await cluster.running(shut_out)
    assert ROOM_FOUND in shut_out["metadata"]["annotations"]
    assert not cluster.refusals()
    assert not cluster.misplaced()
