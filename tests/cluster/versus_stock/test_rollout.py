"""Pods keep coming while the agents are replaced."""

import asyncio

from tests.cluster.fleets import OTHER_NODES, STANDARD_NODES
from tests.cluster.manifests import OUR_SCHEDULER, WITHIN_NUMA, pod
from tests.cluster.pods import node_of
from tests.cluster.versus_stock.comparison import assert_no_worse, play_twice

WAVES = list(zip(STANDARD_NODES[:3], OTHER_NODES[2:5], strict=True))
"""Only some of the nodes, since an agent takes a second to start."""
NODES = [node for wave in WAVES for node in wave]


async def replace_agents(cluster, scheduler, wave):
    def member(name, cpus, **spec):
        return pod(name, cpus, schedulerName=scheduler, **spec)

    workers = [cluster.workers[x] for x in wave]
    cluster.pause_kubelets()
    await cluster.bound(*await cluster.create_all(member(f"early-{x}", 9, node=x) for x in wave))
    await asyncio.gather(*(x.stop_agent() for x in workers))

    await cluster.scheduler.until_extender(pod("probe", 1), NODES, passes=set(NODES) - set(wave))
    free = await cluster.create_all(member(f"free-{x}", 2, among=NODES) for x in wave)
    tied = await cluster.create_all(member(f"tied-{x}", 9, node=x) for x in wave)
    await cluster.bound(*free, *tied)
    if scheduler == OUR_SCHEDULER:
        assert not {node_of(cluster.latest(x)) for x in free} & set(wave)

    # One pod starts while its agent is away, and the others under an agent that never saw them bound.
    await workers[0].kubelet.start(tied[0])
    await asyncio.gather(*(x.start_agent() for x in workers))
    cluster.resume_kubelets()
    await cluster.tried(*cluster.pods())


async def test_agents_are_replaced_in_waves(cluster):
    async def rollout(scheduler):
        for wave in WAVES:
            await replace_agents(cluster, scheduler, wave)
        await cluster.published()

    stock, ours = await play_twice(cluster, rollout)
    assert_no_worse(stock, ours)
    assert len(ours.running) == 3 * len(NODES)


async def test_a_policy_for_all_pods_does_not_keep_the_agents_next_pod_away(cluster):
    """If the cluster's own scheduler has the extender, it asks about that pod too. This replays the call."""
    worker, other = cluster.workers[NODES[0]], NODES[1]
    policy = {"name": "all", "select": {}, "placement": WITHIN_NUMA}
    await cluster.configure({worker.name: {"policies": [policy]}})
    await worker.stop_agent()
    await cluster.scheduler.until_extender(pod("probe", 1), [worker.name, other], passes=[other])

    successor = await worker.agent_pod()
    metadata = {x: successor["metadata"][x] for x in ("name", "namespace", "labels", "ownerReferences")}
    unbound = {"metadata": metadata, "spec": successor["spec"] | {"nodeName": ""}}
    reply = await cluster.scheduler.filter(unbound, [worker.name])
    assert reply["NodeNames"] == [worker.name], reply
