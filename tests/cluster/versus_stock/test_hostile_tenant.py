"""Whatever one tenant's legal pods ask for, other pods are scheduled and the extender answers its probes."""

from tests.cluster.fleets import STANDARD_NODES
from tests.cluster.manifests import MISSING_IMAGE, OUR_SCHEDULER, REQUIRED, TENANT, deployment, pod, pod_of
from tests.cluster.versus_stock.comparison import assert_no_worse, play_twice
from tests.lab.kubernetes.workloads import container

NODE = STANDARD_NODES[0]


def small(name, **fields):
    return container(name) | {"resources": {"requests": {"cpu": "10m"}}} | fields


def together(app):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": "numa"}
    return {"*": {"podAffinity": {REQUIRED: [term]}}}


async def run_ordinary_pods(cluster, scheduler, node):
    """Four of them need every NUMA node of the node on which the tenant is."""
    await cluster.run(*(pod(f"large-{n}", 12, node=node, schedulerName=scheduler) for n in range(4)))
    await cluster.run(
        pod("plain", 4, None, schedulerName=scheduler), pod("ruled", 4, schedulerName=scheduler)
    )


async def test_pods_of_300_containers_that_must_all_be_together(cluster):
    async def huge_pods(scheduler):
        def huge(name, fields, **spec):
            containers = [small(f"c{n}", **fields) for n in range(300)]
            return pod_of(name, containers, together(name), namespace=TENANT, schedulerName=scheduler, **spec)

        async with cluster.scheduler.probed():
            never = {"image": MISSING_IMAGE}
            hostile = [
                huge("scheduled", never, among=list(cluster.workers)[1:]),
                huge("bound", never, nodeName=NODE),
            ]
            await cluster.tried(*await cluster.create_all(hostile))
            await run_ordinary_pods(cluster, scheduler, NODE)

    assert_no_worse(*await play_twice(cluster, huge_pods))
    assert "nearfar: " in cluster.turned_down["scheduled"]
    assert "32" in cluster.turned_down["scheduled"].partition("nearfar: ")[2]


async def test_tiny_pods_that_never_start_and_want_every_other_namespace_away(cluster):
    everyone = {"labelSelector": {}, "namespaceSelector": {}, "topologyKey": "socket"}
    alone = {"*": {"podAntiAffinity": {REQUIRED: [everyone]}}}

    async def squatters(scheduler):
        containers = [small("main", image=MISSING_IMAGE)]
        hostile = [
            pod_of(f"on-{x}", containers, alone, namespace=TENANT, nodeName=x) for x in cluster.workers
        ]
        async with cluster.scheduler.probed():
            await cluster.tried(*await cluster.create_all(hostile))
            await run_ordinary_pods(cluster, scheduler, NODE)

    assert_no_worse(*await play_twice(cluster, squatters))


async def test_replicas_of_joined_containers_where_no_two_nodes_are_alike(cluster):
    """Each kind of node needs trials of its own."""
    beside_first = {"podAffinity": {REQUIRED: [{"containers": ["a"], "topologyKey": "numa"}]}}
    containers = [container(x, 2) for x in "abc"]

    async def replicas(scheduler):
        if scheduler == OUR_SCHEDULER:
            await cluster.configure(
                {x: {"zones": [{"zone": "numa/0", "labels": {"rack": x}}]} for x in cluster.workers}
            )
        template = pod_of("joined", containers, dict.fromkeys("bc", beside_first), schedulerName=scheduler)
        async with cluster.scheduler.probed():
            await cluster.client.create(deployment(template, replicas=3))
            await cluster.until(lambda: sum(map(cluster.runs, cluster.pods())) == 3, "the replicas run")

    assert_no_worse(*await play_twice(cluster, replicas))
