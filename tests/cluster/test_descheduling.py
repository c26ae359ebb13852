"""A stranded pod is evicted once, and runs elsewhere."""

import json

from agent.scheduler.descheduler import ledger
from tests.cluster.api import uid_of
from tests.cluster.manifests import WITHIN_NUMA, budget, pod, replica_set
from tests.cluster.pods import node_of

NODE = "node-6"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/nearfar-descheduler"
NOT_RETIRED = {
    "nodeAffinity": {
        "requiredDuringSchedulingRequiredDuringExecution": {
            "nodeSelectorTerms": [{"matchExpressions": [{"key": "retired", "operator": "DoesNotExist"}]}]
        }
    }
}


async def owned_pod_on_the_node(cluster, app, cpus, rules=WITHIN_NUMA):
    """No scheduler sent it there, but the next one will go through ours."""
    first = await cluster.create(pod(app, cpus, rules, nodeName=NODE))
    await cluster.client.create(replica_set(pod(app, cpus, rules)))
    await cluster.until(lambda: cluster.latest(first)["metadata"].get("ownerReferences"), "it has an owner")
    return first


async def replacement_of(cluster, first):
    def running_in_its_place():
        pods = cluster.pods(first["metadata"]["labels"]["app"])
        return len(pods) == 1 and uid_of(pods[0]) != uid_of(first) and cluster.runs(pods[0]) and pods[0]

    async def no_room_is_promised():
        annotations = (await cluster.client.request("GET", LEASE))["metadata"]["annotations"]
        return not any(x["promised"] for x in json.loads(annotations[ledger.ANNOTATION]).values())

    second = await cluster.until(running_in_its_place, f"{first['metadata']['name']} is replaced")
    # If it were deleted before that, the next eviction would wait two minutes for it.
    await cluster.until(no_room_is_promised, "the descheduler has seen the replacement")
    return second


async def test_a_refused_pod_is_evicted_once_and_runs_elsewhere(cluster):
    await cluster.run(*(pod(f"holder-{number}", 9, node=NODE) for number in range(4)))
    evictions = (await cluster.client.writes())["pods/eviction"]
    first = await owned_pod_on_the_node(cluster, "refused", 9)
    second = await replacement_of(cluster, first)
    assert node_of(second) != NODE
    assert list(cluster.stranded()) == ["refused"]
    assert not cluster.misplaced()
    (told,) = await cluster.until(lambda: cluster.client.events(first, "Descheduled"), "its owner is told")
    assert f"main is refused on {NODE}: 0 of 4 NUMA nodes fit" in told
    await cluster.published()
    assert (await cluster.client.writes())["pods/eviction"] == evictions + 1


async def test_a_disruption_budget_holds_back_a_pod_that_violates_its_rule(cluster):
    guard = await cluster.client.create(budget("guarded", minAvailable=1))
    guarded, free = [await owned_pod_on_the_node(cluster, app, 4, NOT_RETIRED) for app in ("guarded", "free")]
    await cluster.running(guarded, free)
    cluster.workers[NODE].configure(zones=[{"cpus": "0-63", "labels": {"retired": "yes"}}])

    async def is_held():
        return 'nearfar_scheduler_stranded_pods{state="budget"} 1.0' in await cluster.scheduler.metrics()

    assert node_of(await replacement_of(cluster, free)) != NODE
    await cluster.until(is_held, "the eviction was tried")
    assert cluster.cpus(guarded)
    assert "deletionTimestamp" not in cluster.latest(guarded)["metadata"]

    await cluster.client.delete(guard)
    assert node_of(await replacement_of(cluster, guarded)) != NODE
    assert not cluster.refusals()
