"""Nodes with real engines, and the extender's model of them, with no API server in between."""

import itertools

import msgspec
import yaml

from agent.engine.engine import Engine
from agent.engine.outcomes import Refused
from agent.kube.node_placement import Agent, placement_body
from agent.kube.objects import LightPod
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.extender import POD_SECONDS, Extender
from agent.scheduler.pods import read_pod
from agent.scheduler.protocol import NodesRequest, PreemptRequest
from agent.scheduler.stores import PlacementStore, PodStore
from agent.scheduler.view import View
from agent.scheduler.waiting import WaitingPods
from tests.support.node import settings
from topology.synthetic import synthetic_machine

SMALL = "sockets=2,nodes=1,cores=4,threads=2,memory=16Gi"
"""Two NUMA nodes of 8 CPUs. One CPU of the first is reserved."""
WITHIN_NUMA = {"within": "numa"}
_versions = itertools.count(1)


def container(name="main", cpu=1, *, limit=True, memory="64Mi", **more):
    amounts = {"cpu": f"{round(cpu * 1000)}m", "memory": memory}
    return {"name": name, "resources": {"requests": amounts} | ({"limits": amounts} if limit else {}), **more}


def pod(
    name, cpu=1, rules=None, *, annotations=None, labels=None, namespace="default", metadata=None, **spec
):
    """A Pod as the API server holds it. `rules` is the entry of nearfar/placement for all its containers."""
    placement = {"nearfar/placement": yaml.safe_dump({"*": rules})} if rules else {}
    identity = {"name": name, "namespace": namespace, "uid": f"uid-{name}"}
    identity |= {"labels": labels or {}, "annotations": placement | (annotations or {})}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": identity | {"resourceVersion": str(next(_versions))} | (metadata or {}),
        "spec": {"priority": 0, "containers": [container(cpu=cpu)], **spec},
        "status": {"phase": "Pending"},
    }


def bound(item, node, *, running=False):
    names = [x["name"] for x in item["spec"]["containers"]] if running else []
    status = {"containerStatuses": [{"name": name, "state": {"running": {}}} for name in names]}
    return item | {"spec": item["spec"] | {"nodeName": node}, "status": item["status"] | status}


def kube_node(name, *, labels=None, allocatable=None, ready=True, **spec):
    """The Node object of a SMALL machine."""
    labels = {"kubernetes.io/hostname": name} | (labels or {})
    status = {
        "allocatable": {"cpu": "16", "memory": "32Gi", "pods": "110"} | (allocatable or {}),
        "conditions": [{"type": "Ready", "status": str(ready)}],
    }
    metadata = {"name": name, "uid": f"uid-{name}", "labels": labels}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def raw(item):
    return msgspec.Raw(msgspec.json.encode(item))


def cluster_pod(item):
    return read_pod(msgspec.json.decode(raw(item), type=LightPod))


class StandInNode:
    """An agent's engine, driven as a kubelet would."""

    def __init__(self, name, machine=SMALL, **config):
        self.name = name
        self.engine = Engine(
            synthetic_machine(machine) if isinstance(machine, str) else machine, settings(**config)
        )
        self.agent = Agent()
        self._now = 0.0

    def hold(self, item):
        """The agent hears of the binding."""
        engine = self.engine
        self._now += 1
        containers = cluster_pod(item).containers_on(engine.machine, engine.settings)
        engine.expect(containers, int(self._now), self._now, {})
        while engine.hold_room(self._now):
            pass

    def start(self, item):
        """Return the refusal, if there is one. Containers that were admitted before it stay."""
        known, engine = cluster_pod(item), self.engine
        for each in known.containers_on(engine.machine, engine.settings):
            self._now += 1
            try:
                if each.id not in engine.ids():
                    engine.create(each, self._now)
            except Refused as refusal:
                return f"{each.name}: {refusal}"
            if each.name not in known.lasting:
                engine.remove(each.id)
        engine.expect_no_more(known.uid)
        return None

    def stop(self, item):
        self.engine.expect_no_more(item["metadata"]["uid"])
        self.engine.remove_pod(item["metadata"]["uid"], item["metadata"]["uid"])

    def placement(self):
        engine = self.engine
        facts = {"pods": engine.snapshot(), "problems": engine.problems(), "budgets": engine.budgets}
        body = placement_body(self.agent, engine.machine, engine.settings, engine.report(), **facts)
        return {"kind": "NodePlacement", "metadata": {"name": self.name}, **body}


class ImpatientView(View):
    """No time passes in it. `meanwhile` is what happens during the next wait."""

    meanwhile = None
    waits = 0

    async def until(self, holds, seconds):
        if not holds() and seconds > POD_SECONDS:
            self.waits += 1
            if self.meanwhile:
                self.meanwhile()
        return holds()


class Fleet:
    def __init__(self, *names, machine=SMALL, **config):
        self.now = 0.0
        self.cluster = ClusterModel(self._tick)
        self.waiting = WaitingPods(self.cluster)
        self.view = ImpatientView(self._tick)
        self.cluster.on_change = self.waiting.node_changed
        self.cluster.offers.on_news = self.view.note_news
        self.extender = Extender(self.cluster, self.waiting, self.view)
        self.pods, self.placements = PodStore(self.cluster), PlacementStore(self.cluster)
        self.nodes = {}
        for name in names:
            self.add_node(name, machine, **config)

    def _tick(self):
        return self.now

    def add_node(self, name, machine=SMALL, **config):
        self.nodes[name] = StandInNode(name, machine, **config)
        self.publish(name)

    def publish(self, name):
        self.placements.put(name, raw(self.nodes[name].placement()))
        self.refresh()

    def refresh(self):
        """Do what the service does between requests."""
        for node in list(self.cluster.outdated.values()):
            self.cluster.refresh_fully(node)

    def put_pod(self, item):
        self.pods.put(item["metadata"]["uid"], raw(item))

    def bind(self, item, name, *, running=False):
        """The API server knows, and the node does not yet."""
        self.put_pod(bound(item, name, running=running))

    def hold(self, item, name):
        """The node has heard of the binding too, and has published it."""
        self.bind(item, name)
        self.nodes[name].hold(item)
        self.publish(name)
        return item

    def run(self, item, name):
        assert self.nodes[name].start(item) is None
        self.bind(item, name, running=True)
        self.publish(name)
        return item

    def delete(self, item):
        self.pods.drop(item["metadata"]["uid"])

    async def call(self, verb, body):
        kind = PreemptRequest if verb == "preempt" else NodesRequest
        return await getattr(self.extender, verb)(msgspec.json.decode(body, type=kind))

    def _request(self, item, names):
        return raw({"Pod": item, "NodeNames": names or list(self.nodes)})

    async def filter(self, item, names=None, *, offer=False):
        """Without `offer`, the pod is forgotten afterwards."""
        self.now += 0.01
        reply = await self.call("filter", self._request(item, names))
        if not offer:
            self.cluster.offers.withdraw(item["metadata"]["uid"])
        return reply

    async def passed(self, item, names=None, *, offer=False):
        return (await self.filter(item, names, offer=offer)).node_names

    async def refusals(self, item, names=None):
        return (await self.filter(item, names)).failed_and_unresolvable_nodes

    def sent_back(self):
        self.refresh()
        return [x.removeprefix("uid-") for x in self.waiting.in_turn() if self.waiting.search(x)]

    async def scores(self, item, names=None):
        return {x.host: x.score for x in await self.call("prioritize", self._request(item, names))}

    async def preempt(self, item, **victims):
        given = {name: {"Pods": [{"UID": f"uid-{x}"} for x in pods]} for name, pods in victims.items()}
        reply = await self.call("preempt", raw({"Pod": item, "NodeNameToMetaVictims": given}))
        kept = reply.node_name_to_meta_victims
        return {name: [x.uid.removeprefix("uid-") for x in each.pods] for name, each in kept.items()}
