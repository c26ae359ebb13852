"""A pod's own Kubernetes preferences win over tidy packing."""

from collections import Counter

import pytest

from tests.cluster.api import path_of
from tests.cluster.fleets import ZONES
from tests.cluster.manifests import HOSTNAME, NAMESPACE, WITHIN_NUMA, ZONE, deployment, pod
from tests.cluster.versus_stock.comparison import assert_no_worse, play_twice

REPLICAS = 9
"""So few that each zone always has an empty standard node. Ties then never change the skew."""
REPLICA_SETS = f"/apis/apps/v1/namespaces/{NAMESPACE}/replicasets"
SAME_APP = {"labelSelector": {"matchLabels": {"app": "web"}}}
APART = {"weight": 100, "podAffinityTerm": SAME_APP | {"topologyKey": HOSTNAME}}
SOFT_SPREAD = {
    "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [APART]}},
    "topologySpreadConstraints": [
        SAME_APP | {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
        for key in (HOSTNAME, ZONE)
    ],
}


def skew(places, domains):
    counts = Counter(places)
    return max(counts[x] for x in domains) - min(counts[x] for x in domains)


@pytest.mark.parametrize("rules", [None, WITHIN_NUMA], ids=["no-rules", "within-numa"])
@pytest.mark.parametrize("spread", [SOFT_SPREAD, {}], ids=["soft-spread", "default-spread"])
async def test_replicas_are_spread_as_well(cluster, spread, rules):
    async def has_replica_set():
        return (await cluster.client.request("GET", REPLICA_SETS))["items"]

    async def replicas(scheduler):
        web = await cluster.client.create(
            deployment(pod("web", 2, rules, schedulerName=scheduler, **spread), 0)
        )
        # The default spread applies only once the scheduler has seen the pods' owner.
        await cluster.until(has_replica_set, "the Deployment has a ReplicaSet")
        await cluster.client.request("PATCH", path_of(web), {"spec": {"replicas": REPLICAS}})
        await cluster.until(lambda: sum(map(cluster.runs, cluster.pods())) == REPLICAS, "the replicas run")

    def skews(outcome):
        nodes = outcome.running.values()
        return {
            "node": skew(nodes, cluster.workers),
            "zone": skew((cluster.workers[x].zone for x in nodes), ZONES),
        }

    stock, ours = await play_twice(cluster, replicas)
    assert_no_worse(stock, ours)
    assert skews(ours) == skews(stock) == {"node": 1, "zone": 0}
