"""Deschedulers on a stand-in API server, with real engines on the nodes and a clock that the test moves."""

from prometheus_client import CollectorRegistry

from agent.kube.access import Access
from agent.kube.api import Api
from agent.scheduler.descheduler.descheduler import Descheduler
from agent.scheduler.descheduler.options import Descheduling
from tests.support.apiserver import TOKEN
from tests.support.fleet import SMALL, WITHIN_NUMA, Fleet, StandInNode, bound, kube_node, pod, raw

AFTER = Descheduling().after
TINY = "sockets=4,nodes=1,cores=2,threads=2,memory=16Gi"
"""As many CPUs as SMALL, but no NUMA node has more than 4."""


def owned(name, owner=None, cpu=6, rules=WITHIN_NUMA, *, kind="ReplicaSet", **more):
    references = [{"kind": kind, "name": owner or name, "controller": True}]
    return pod(name, cpu, rules, metadata={"ownerReferences": references}, **more)


class World:
    """The node `tiny` refuses the pods that `owned` makes."""

    def __init__(self, server):
        self._keys = {}
        self.server = server
        self.api = Api(Access(server.url, "-", token=TOKEN.encode()))
        self.fleet = Fleet()
        self.replicas = []
        server.delete(server.objects("nodes")[0])
        self.add_node("tiny", TINY)

    def add_node(self, name, machine=SMALL, *, config=None, **node):
        self.fleet.nodes[name] = StandInNode(name, machine, **(config or {}))
        self.server.put(kube_node(name, **node))
        self.publish(name)

    def publish(self, name):
        self.server.put(self.fleet.nodes[name].placement())

    def place(self, item, name="tiny"):
        """Return the node's refusal."""
        refusal = self.fleet.nodes[name].start(item)
        self.server.put(bound(item, name, running=not refusal))
        self.publish(name)
        return refusal

    def strand(self, *items):
        for item in items:
            assert self.place(item)

    def end(self, name):
        """Do what the kubelet does with an evicted pod."""
        item = next(x for x in self.server.objects("pods") if x["metadata"]["name"] == name)
        self.fleet.nodes[item["spec"]["nodeName"]].stop(item)
        self.server.delete(item)
        self.publish(item["spec"]["nodeName"])
        return item

    def start(self, replicas=1, **options):
        """Those that ran before are gone."""
        self.registry, fleet = CollectorRegistry(), self.fleet
        registries = [self.registry, *(CollectorRegistry() for _ in range(replicas - 1))]
        self.replicas = [
            Descheduler(Descheduling(**options), self.api, fleet.cluster, x, lambda: fleet.now)
            for x in registries
        ]

    def sync(self):
        """Do what the watches do."""
        stores = [("pods", self.fleet.pods), ("nodeplacements", self.fleet.placements)]
        for resource, store in (*stores, *(("nodes", x.nodes) for x in self.replicas)):
            field = "uid" if resource == "pods" else "name"
            items = {x["metadata"][field]: raw(x) for x in self.server.objects(resource)}
            for key in self._keys.get(store, set()) - items.keys():
                store.drop(key)
            for key, item in items.items():
                store.put(key, item)
            self._keys[store] = set(items)
        self.fleet.refresh()

    async def wait(self, seconds=AFTER):
        """Look now and after `seconds`. Return the pods that were evicted meanwhile."""
        before = self.evicted()
        if not self.replicas:
            self.start()
        for step in (0, seconds):
            self.fleet.now += step
            self.sync()
            await self.replicas[0].look()
        return [name for name in self.evicted() if name not in before]

    def evicted(self):
        metadata = (x["metadata"] for x in self.server.objects("pods"))
        return [x["name"] for x in metadata if "deletionTimestamp" in x]

    def stranded(self, state):
        return self.registry.get_sample_value("nearfar_scheduler_stranded_pods", {"state": state})

    def evictions(self, result):
        return self.registry.get_sample_value("nearfar_scheduler_evictions_total", {"result": result})
