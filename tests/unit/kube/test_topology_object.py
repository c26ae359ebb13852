import asyncio
from dataclasses import replace

import pytest

from agent.config.model import Kubernetes, Settings
from agent.engine.engine import Engine
from agent.kube import publisher
from agent.kube.fingerprint import fingerprint_of
from agent.kube.topology_object import topology_body
from agent.rules.compile import compile_pod
from agent.workload.model import Container, Pod, Qos, Resources
from tests.support.apiserver import node_object, pod_object
from tests.unit.kube.harness import GI, MACHINE, Heard, report, started, until, zone
from topology.machine import MemoryNode
from topology.synthetic import synthetic_machine

OBJECTS = "noderesourcetopologies"
WRITES = ("create", "update", "delete")
FOREIGN = {"kind": "NodeResourceTopology", "metadata": {"name": "node-a"}, "zones": []}


def body(machine=MACHINE, placed=None):
    return topology_body(machine, placed or report(), "best-effort")


def available(item, name="cpu"):
    return [
        next((resource["available"] for resource in zone["resources"] if resource["name"] == name), None)
        for zone in item["zones"]
    ]


def shows(server, cpus):
    return until(lambda: [available(item)[0] for item in server.objects(OBJECTS)] == cpus)


@pytest.fixture
def heard():
    heard = Heard()
    heard.report = report()
    return heard


def test_a_zone_is_what_the_scheduler_plugin_reads():
    distance = MACHINE.nodes[0].distances[1]
    assert body(placed=report(available=1500))["zones"][0] == {
        "name": "node-0",
        "type": "Node",
        "costs": [{"name": "node-0", "value": 10}, {"name": "node-1", "value": distance}],
        "resources": [
            {"name": "cpu", "capacity": "4", "allocatable": "4", "available": "1500m"},
            {"name": "memory", "capacity": "16Gi", "allocatable": "15Gi", "available": "12Gi"},
        ],
    }
    assert {item["name"]: item["value"] for item in body()["attributes"]} == {
        "topologyManagerPolicy": "best-effort",
        "topologyManagerScope": "container",
        "topologyManagerMaxNUMANodes": "8",
    }


def test_an_overcommitted_zone_has_nothing_rather_than_less():
    assert available(body(placed=report(available=-500))) == ["0", "4"]


def test_only_nodes_with_cpus_are_listed_and_are_numbered_without_gaps():
    """As on POWER9, whose second socket is node 8, and whose GPUs' memory is nodes 250 and up."""
    cpus = {0: MACHINE.nodes[0].cpus, 8: MACHINE.nodes[1].cpus} | dict.fromkeys((4, *range(224, 256)), 0)
    nodes = {
        id: MemoryNode(id, own, GI, distances={other: 10 if other == id else 40 + other for other in cpus})
        for id, own in cpus.items()
    }
    made = body(replace(MACHINE, nodes=nodes), report(zones=(zone("numa/0"), zone("numa/8", 1000))))
    assert [zone["name"] for zone in made["zones"]] == ["node-0", "node-1"]
    assert available(made) == ["4", "1"]
    assert made["zones"][0]["costs"] == [{"name": "node-0", "value": 10}, {"name": "node-1", "value": 48}]
    assert made["zones"][1]["attributes"] == [{"name": "kernelNode", "value": "8"}]
    assert {"name": "topologyManagerMaxNUMANodes", "value": "8"} in made["attributes"]


def test_every_zone_lists_the_same_resources():
    nodes = {**MACHINE.nodes, 0: replace(MACHINE.nodes[0], hugepages={GI: 2 * GI})}
    made = body(replace(MACHINE, nodes=nodes), report(zones=(zone("numa/0"), zone("numa/1", memory=None))))
    assert (available(made, "memory"), available(made, "hugepages-1Gi")) == (["12Gi", "0"], ["2Gi", "0"])


async def test_a_machine_whose_zones_would_stall_the_scheduler_has_no_object(server, access):
    class Growing(Heard):
        machine = synthetic_machine("sockets=4,nodes=4,cores=1")

        def placement(self):
            return self.machine, Engine(self.machine, Settings()).capacity_report()

    async with started(access, heard := Growing()) as cluster:
        cluster.placement_changed()
        [item] = await until(lambda: server.objects(OBJECTS))
        assert (len(item["zones"]), cluster.warnings()) == (16, [])
        heard.machine = synthetic_machine("sockets=17,cores=1")
        cluster.placement_changed()
        await shows(server, [])
        assert "17 NUMA nodes have CPUs" in cluster.warnings()[0]
        cluster.configure(Kubernetes(node_resource_topology=False))
        await until(lambda: not cluster.warnings())


def test_a_kernel_without_numa_has_one_zone():
    [only] = body(replace(MACHINE, nodes={}), report(zones=(zone("machine", memory=None),)))["zones"]
    assert (only["name"], [resource["name"] for resource in only["resources"]]) == ("node-0", ["cpu"])


def test_the_engines_grants_and_huge_pages_are_charged_to_their_nodes():
    nodes = {id: replace(node, hugepages={2 << 20: 4 * GI, GI: 0}) for id, node in MACHINE.nodes.items()}
    engine = Engine(replace(MACHINE, nodes=nodes), Settings())
    for name, qos, milli, annotations in (
        ("pinned", Qos.GUARANTEED, 2000, {"nearfar/placement": "app: {nodeName: numa/1}"}),
        ("floating", Qos.BURSTABLE, 100, {}),
    ):
        pod = Pod(name, name, "default", name, qos, compile_pod(annotations))
        engine.create(Container(name, "app", pod, Resources(milli, milli, GI, GI, ((2 << 20, 2 * GI),))), 0)
    capacity = engine.capacity_report()
    assert list(capacity.zones) == [zone for zone in engine.report().zones if zone.name.startswith("numa/")]
    made = body(engine.machine, capacity)
    assert available(made) == ["3", "2"]
    assert available(made, "hugepages-2Mi") == ["3Gi", "1Gi"]
    assert available(made, "hugepages-1Gi") == [None, None]


async def test_only_changes_are_written(server, access, heard):
    async with started(access, heard) as cluster:
        assert heard.asked == 0
        for _ in range(3):
            cluster.placement_changed()
            await until(lambda before=heard.asked: heard.asked > before)
        heard.report = report(available=2000)
        cluster.placement_changed()
        await shows(server, ["2"])
    assert [call.verb for call in server.called(OBJECTS, "get", *WRITES)] == ["get", "create", "update"]
    owner = {"apiVersion": "v1", "kind": "Node", "name": "node-a", "uid": "uid-node-a"}
    assert server.objects(OBJECTS)[0]["metadata"]["ownerReferences"] == [owner]


async def test_a_restart_writes_nothing(server, access, heard):
    async with started(access, heard) as cluster:
        cluster.placement_changed()
        await shows(server, ["4"])
    async with started(access, heard) as cluster:
        for asked in (2, 3):
            cluster.placement_changed()
            await until(lambda asked=asked: heard.asked == asked)
    assert len(server.called(OBJECTS, *WRITES)) == 1


async def test_an_edit_by_someone_else_is_no_obstacle(server, access, heard):
    async with started(access, heard) as cluster:
        cluster.placement_changed()
        [item] = await until(lambda: server.objects(OBJECTS))
        server.put(item | {"metadata": item["metadata"] | {"annotations": {"note": "kept"}}})
        heard.report = report(available=1000)
        cluster.placement_changed()
        await shows(server, ["1"])
    assert server.objects(OBJECTS)[0]["metadata"]["annotations"] == {"note": "kept"}


async def test_a_deleted_object_comes_back(server, access, heard, monkeypatch):
    monkeypatch.setattr(publisher, "RECHECK_SECONDS", 0.01)
    async with started(access, heard) as cluster:
        cluster.placement_changed()
        server.delete((await until(lambda: server.objects(OBJECTS)))[0])
        await shows(server, ["4"])
    assert heard.asked == 1


async def test_a_deleted_object_comes_back_on_a_node_that_never_rests(server, access, monkeypatch):
    class Restless(Heard):
        def placement(self):
            asyncio.get_running_loop().call_soon(cluster.placement_changed)
            return MACHINE, report()

    monkeypatch.setattr(publisher, "RECHECK_SECONDS", 0.01)
    async with started(access, Restless()) as cluster:
        cluster.placement_changed()
        server.delete((await until(lambda: server.objects(OBJECTS)))[0])
        await shows(server, ["4"])


async def test_the_object_goes_and_comes_with_its_node(server, access, heard):
    """One made after its Node was deleted would have no owner, and stay for ever."""
    async with started(access, heard) as cluster:
        cluster.placement_changed()
        await shows(server, ["4"])
        server.delete(node := node_object())
        await shows(server, [])
        node["metadata"]["uid"] = "reborn"
        server.put(node)
        [item] = await until(lambda: server.objects(OBJECTS))
    assert item["metadata"]["ownerReferences"][0]["uid"] == "reborn"


async def test_switched_off_and_without_the_right_to_look_it_asks_once(server, access, heard):
    server.refusals[OBJECTS] = 403
    heard.report = None
    async with started(access, heard) as cluster:
        for _ in range(3):
            cluster.placement_changed()
            await until(lambda before=heard.asked: heard.asked > before)
        assert cluster.warnings() == []
    assert len(server.called(OBJECTS, "get")) == 1


async def test_another_exporters_object_is_left_alone(server, access, heard):
    server.put(FOREIGN)
    async with started(access, heard) as cluster:
        cluster.placement_changed()
        assert "another exporter made it" in (await until(cluster.warnings))[0]
        await cluster.withdraw()
    assert server.called(OBJECTS, *WRITES) == []


async def test_a_missing_definition_is_explained_and_noticed_when_it_comes(server, access, heard):
    server.refusals[OBJECTS] = 404
    async with started(access, heard) as cluster:
        cluster.placement_changed()
        assert "install it, or set kubernetes.nodeResourceTopology" in (await until(cluster.warnings))[0]
        server.refusals.clear()
        await shows(server, ["4"])
        await until(lambda: not cluster.warnings())


@pytest.mark.parametrize("why", ["observing", "switched off", "released"])
async def test_the_object_goes_when_it_would_mislead(server, access, heard, why):
    async with started(access, heard) as cluster:
        cluster.placement_changed()
        await shows(server, ["4"])
        if why == "switched off":
            cluster.configure(Kubernetes(node_resource_topology=False))
        elif why == "observing":
            heard.report = None
            cluster.placement_changed()
        else:
            await cluster.withdraw()
            assert server.objects(OBJECTS) == []
        await shows(server, [])


def attributes(server):
    return {x["name"]: x["value"] for item in server.objects(OBJECTS) for x in item["attributes"]}


def has_fingerprint(server, *names):
    wanted = fingerprint_of(("default", name) for name in names)
    return until(lambda: attributes(server).get("nodeTopologyPodsFingerprint") == wanted)


def lacks_fingerprint(server):
    return until(lambda: attributes(server) and not any("Fingerprint" in x for x in attributes(server)))


def in_phase(name, phase, **more):
    return pod_object(name, **more) | {"status": {"phase": phase}}


def test_the_fingerprint_is_that_of_the_scheduler_plugin():
    pods = [("ns1", "n1"), ("ns1", "n2"), ("ns2", "n1"), ("ns3", "n1"), ("ns3", "n2")]
    assert fingerprint_of(pods) == fingerprint_of(reversed(pods)) == "pfp0v001b92008c14168b3a6"
    assert fingerprint_of([]) == "pfp0v001ef46db3751d8e999"


async def test_the_fingerprint_follows_this_nodes_pods_that_are_not_pending(server, access, heard):
    pods = {x: server.put(in_phase(x.lower(), x)) for x in ("Pending", "Running", "Succeeded", "Failed")}
    server.put(in_phase("elsewhere", "Running", node="node-b"))
    async with started(access, heard) as cluster:
        cluster.placement_changed()
        await has_fingerprint(server, "running", "succeeded", "failed")
        assert attributes(server)["nodeTopologyPodsFingerprintMethod"] == "all"
        server.put(in_phase("pending", "Running"))
        server.delete(pods["Succeeded"])
        await has_fingerprint(server, "pending", "running", "failed")


async def test_no_fingerprint_vouches_for_a_running_pod_that_the_zones_lack(server, access, heard):
    heard.unheard_of = {"uid-web", "uid-done"}
    server.put(in_phase("web", "Running"))
    server.put(in_phase("done", "Succeeded"))
    async with started(access, heard) as cluster:
        cluster.placement_changed()
        await lacks_fingerprint(server)
        heard.unheard_of.remove("uid-web")
        cluster.placement_changed()
        await has_fingerprint(server, "web", "done")
        cluster.configure(Kubernetes(priorities=False))
        await lacks_fingerprint(server)
        cluster.configure(Kubernetes())
        await has_fingerprint(server, "web", "done")


async def test_there_is_no_fingerprint_while_the_pods_cannot_be_watched(server, access, heard):
    server.refusals["pods"] = 503
    async with started(access, heard) as cluster:
        cluster.placement_changed()
        await lacks_fingerprint(server)
        del server.refusals["pods"]
        await has_fingerprint(server)
        server.refusals["pods"] = 503
        server.send_to_watchers("pods", b"not JSON\n")
        await lacks_fingerprint(server)
