import gc

import msgspec
import pytest

from agent.kube.node_placement import STOPPED, Agent
from agent.scheduler.cluster import STALE_SECONDS
from agent.scheduler.node import NodeModel
from agent.scheduler.protocol import NodesRequest
from tests.support.fleet import SMALL, WITHIN_NUMA, Fleet, bound, cluster_pod, container, pod, raw
from tests.support.node import REQUIRED, term


def fragmented(*names, **config):
    """The first node has 3 and 4 CPUs free in its NUMA nodes; the others are empty."""
    fleet = Fleet(*names, **config)
    for number in range(2):
        rules = {"nodeSelector": {"numa": str(number)}}
        fleet.run(pod(f"old{number}", 4, rules, labels={"app": "old"}), names[0])
    return fleet


async def test_a_node_with_enough_cpus_but_no_hole_fails_with_its_own_refusal():
    fleet, wanted = fragmented("a", "b"), pod("db", 6, WITHIN_NUMA)
    reply = await fleet.filter(wanted)
    assert reply.node_names == ["b"]
    refusal = fleet.nodes["a"].start(wanted)
    assert reply.failed_and_unresolvable_nodes == {"a": f"nearfar: {refusal}"}
    assert refusal == "main: 0 of 2 NUMA nodes fit: 2 have fewer than 6 free CPUs"


async def test_the_scheduler_may_seek_victims_only_on_the_nominated_node_and_the_message_stays():
    fleet, wanted = Fleet(*"abcdefghijkl"), pod("db", 8, {"nodeSelector": {"numa": "1"}})
    for name in fleet.nodes:
        fleet.run(pod(f"old-{name}", 2, {"nodeSelector": {"numa": "1"}}), name)
    reply = await fleet.filter(wanted)
    assert not reply.failed_nodes
    assert await fleet.refusals(wanted, list(fleet.nodes)[::-1]) == reply.failed_and_unresolvable_nodes
    wanted["status"]["nominatedNodeName"] = "b"
    assert list((await fleet.filter(wanted)).failed_nodes) == ["b"]


async def test_a_pod_that_no_eviction_would_help_is_unresolvable():
    reply = await fragmented("a", "b").filter(pod("db", 9, WITHIN_NUMA))
    assert not reply.failed_nodes
    assert set(reply.failed_and_unresolvable_nodes.values()) == {
        "nearfar: main: 0 of 2 NUMA nodes fit: 2 have fewer than 9 CPUs in all"
    }


async def test_a_malformed_placement_is_reported_before_the_pod_is_bound():
    reply = await Fleet("a").filter(pod("db", annotations={"nearfar/placement": "main: {witin: numa}"}))
    assert 'did you mean "within"' in reply.failed_and_unresolvable_nodes["a"]


@pytest.mark.parametrize(
    ("spec", "passed"),
    [
        ({"containers": [container("x", 4), container("y", 2)]}, ["a", "b"]),
        ({"containers": [container("x", 4), container("y", 4)]}, ["b"]),
        ({"initContainers": [container("init", 4)], "containers": [container(cpu=4)]}, ["a", "b"]),
        ({"initContainers": [container("init", 5)]}, ["b"]),
        ({"initContainers": [container("side", 4, restartPolicy="Always"), container("init", 4)]}, ["b"]),
        (
            {"initContainers": [container("init", 4), container("side", 4, restartPolicy="Always")]},
            ["a", "b"],
        ),
    ],
)
async def test_the_whole_pod_is_tried_in_the_kubelets_order(spec, passed):
    assert await fragmented("a", "b").passed(pod("db", 1, WITHIN_NUMA, **spec)) == passed


async def test_each_nodes_own_policies_count():
    policy = {"name": "local", "select": {"labels": {"app": "db"}}, "placement": WITHIN_NUMA}
    fleet = Fleet("plain")
    fleet.add_node("ruled", policies=[policy])
    reply = await fleet.filter(pod("db", 10, labels={"app": "db"}), ["plain", "ruled", "agentless"])
    assert reply.node_names == ["plain", "agentless"]
    assert reply.failed_and_unresolvable_nodes["ruled"].endswith('it has rules from the policy "local"')


@pytest.mark.parametrize(
    ("config", "passed"),
    [({}, ["a"]), ({"preemption": False}, []), ({"kubernetes": {"priorities": False}}, [])],
)
async def test_a_higher_priority_passes_where_the_node_would_preempt(config, passed):
    fleet = fragmented("a", **config)
    assert await fleet.passed(pod("db", 6, WITHIN_NUMA, priority=10)) == passed
    assert await fleet.passed(pod("db", 6, WITHIN_NUMA, priority=10, preemptionPolicy="Never")) == []


async def test_required_rules_between_pods_go_by_who_is_on_the_node():
    fleet = fragmented("a", "b")
    assert await fleet.passed(pod("x", 1, {"podAffinity": {REQUIRED: [term("old", "numa")]}})) == ["a"]
    assert await fleet.passed(pod("x", 1, {"podAntiAffinity": {REQUIRED: [term("old", "numa")]}})) == ["b"]


async def test_a_pod_without_rules_fails_only_where_a_neighbours_rule_leaves_it_no_cpu():
    fleet = Fleet("a", "b")
    fleet.run(pod("db", 1, {"podAntiAffinity": {REQUIRED: [term("batch", "machine")]}}), "a")
    assert await fleet.passed(pod("job", 0.1, labels={"app": "batch"})) == ["b"]
    assert await fleet.passed(pod("web", 0.1)) == ["a", "b"]


async def test_a_named_device_must_exist_under_strict_hints_unless_the_pod_may_bring_it():
    fleet = Fleet("without")
    fleet.add_node("with", f"{SMALL},nics=1")
    [name] = fleet.nodes["with"].engine.machine.devices[0].names
    strict = {"strict.topologyhints.nearfar": "true"}
    assert await fleet.passed(pod("x", 1, {"nearDevices": [name]}, annotations=strict)) == ["with"]
    strict["k8s.v1.cni.cncf.io/networks"] = "fast"
    assert await fleet.passed(pod("x", 1, {"nearDevices": [name]}, annotations=strict)) == ["without", "with"]


def stop_the_agent(fleet):
    fleet.nodes["a"].agent = Agent(state=STOPPED)
    fleet.publish("a")


def lose_the_agents_pod(fleet):
    fleet.nodes["a"].agent = Agent(pod="uid-agent")
    fleet.publish("a")
    fleet.bind(pod("agent", 0), "a")


def run_a_pod_unseen(fleet):
    fleet.bind(pod("unseen", 0.1), "a", running=True)
    fleet.now += STALE_SECONDS


def write(**fields):
    return lambda fleet: fleet.placements.put("a", raw(fleet.nodes["a"].placement() | fields))


@pytest.mark.parametrize(
    ("harm", "reason"),
    [
        (lambda fleet: fleet.placements.drop("a"), "has no NodePlacement"),
        (stop_the_agent, "agent is stopped"),
        (lose_the_agents_pod, "agent is not ready"),
        (run_a_pod_unseen, "NodePlacement is stale"),
        (write(format=2), "has the format 2, and this version of nearfar reads 1"),
        (write(state="AAAA"), "is damaged"),
        (write(pods=["one"]), "is damaged"),
        (write(summary=7), "is damaged, or from a newer nearfar: Expected `object`"),
    ],
)
async def test_a_node_that_cannot_be_known_is_the_last_choice_of_a_pod_with_hard_rules(harm, reason):
    fleet = Fleet("a", "b")
    harm(fleet)
    reply = await fleet.filter(pod("db", 2, WITHIN_NUMA))
    assert reply.node_names == ["b"]
    assert reason in reply.failed_and_unresolvable_nodes["a"]
    assert await fleet.passed(pod("plain", 2)) == ["a", "b"]
    assert await fleet.passed(pod("db", 2, WITHIN_NUMA), ["a"]) == ["a"]
    fleet.delete(pod("unseen"))
    fleet.nodes["a"].agent = Agent()
    fleet.publish("a")
    assert await fleet.passed(pod("db", 2, WITHIN_NUMA)) == ["a", "b"]


async def test_a_node_whose_agent_is_away_is_judged_by_its_last_object():
    fleet = fragmented("a", "b")
    stop_the_agent(fleet)
    fleet.run(pod("filler", 8, WITHIN_NUMA), "b")
    fleet.run(pod("other", 7, WITHIN_NUMA), "b")
    assert await fleet.passed(pod("db", 4, WITHIN_NUMA)) == ["a"]
    assert "fewer than 6 free CPUs" in (await fleet.refusals(pod("db", 6, WITHIN_NUMA)))["a"]


async def test_a_pod_waits_for_a_node_with_an_agent_rather_than_lose_its_hard_rules():
    assert await fragmented("a").passed(pod("db", 6, WITHIN_NUMA), ["a", "agentless"]) == []


@pytest.mark.parametrize("mirrored", ["0123456789abcdef" * 2, "a-uid-of-its-own"])
async def test_a_static_pod_does_not_make_the_object_stale_or_count_twice(mirrored):
    fleet = Fleet("a")
    fleet.nodes["a"].start(pod("static", 7, metadata={"uid": mirrored}))
    fleet.publish("a")
    fleet.bind(pod("static", 7, annotations={"kubernetes.io/config.mirror": mirrored}), "a", running=True)
    fleet.now += 2 * STALE_SECONDS
    assert not fleet.cluster.why_unknown(fleet.cluster.nodes["a"])
    assert await fleet.passed(pod("db", 7, WITHIN_NUMA)) == ["a"]


async def test_a_newer_api_servers_resource_names_and_class_stand():
    fleet, wanted = fragmented("a", "b"), pod("db", 6, WITHIN_NUMA)
    wanted["spec"]["containers"][0]["resources"]["limits"]["swap"] = "1Gi"
    assert await fleet.passed(wanted) == ["b"]
    assert cluster_pod(wanted).containers()[0].is_guaranteed
    wanted["status"]["qosClass"] = "Burstable"
    assert not cluster_pod(wanted).containers()[0].is_guaranteed


async def test_an_unknown_kind_of_problem_leaves_the_object_usable():
    fleet = Fleet("a", "b")
    problem = dict.fromkeys(("uid", "namespace", "pod", "container", "reason"), "x") | {"kind": "newer"}
    write(problems=[problem])(fleet)
    assert await fleet.passed(pod("db", 2, WITHIN_NUMA)) == ["a", "b"]


async def test_a_pod_that_is_slow_to_start_does_not_make_the_object_stale():
    fleet = Fleet("a")
    fleet.bind(pod("pulling", 0.1), "a")
    fleet.now += 10 * STALE_SECONDS
    assert await fleet.passed(pod("db", 2, WITHIN_NUMA)) == ["a"]


async def test_pods_that_need_no_trial_get_none(monkeypatch):
    fleet = fragmented("a", "b")
    monkeypatch.setattr(NodeModel, "try_pod", None)
    assert await fleet.passed(pod("web", 0.1)) == ["a", "b"]
    assert await fleet.scores(pod("web", 0.1)) == {"a": 0, "b": 0}
    assert await fleet.passed(pod("db", 6, WITHIN_NUMA)) == ["b"]


async def test_whole_node_objects_are_answered_in_kind():
    nodes = [{"metadata": {"name": name}, "spec": {"podCIDR": "10.0.0.0/24"}} for name in "ab"]
    body = {"Pod": pod("db", 6, WITHIN_NUMA), "Nodes": {"items": nodes}, "NodeNames": None}
    reply = await fragmented("a", "b").extender.filter(msgspec.json.decode(raw(body), type=NodesRequest))
    answer = msgspec.json.decode(msgspec.json.encode(reply))
    assert (answer["Nodes"], answer["NodeNames"]) == ({"items": nodes[1:]}, None)


async def test_a_fault_in_one_trial_is_a_doubt_about_that_node_once(monkeypatch):
    fleet, wanted = Fleet("a", "b"), pod("db", 2, {"nodeSelector": {"numa": "1"}})
    assert await fleet.passed(wanted, ["b"]) == ["b"]
    with monkeypatch.context() as patch:
        patch.setattr("agent.scheduler.node.attempt", lambda *_: 1 / 0)
        assert "the extender failed" in (await fleet.refusals(wanted))["a"]
    assert await fleet.passed(wanted) == ["a", "b"]


async def test_nodes_that_change_and_go_leave_no_cycles_for_the_collector():
    """The extender seldom makes a full collection."""
    fleet = Fleet("a")
    apart = {"podAntiAffinity": {REQUIRED: [term("db", "core")]}}
    pods = [pod(f"db{n}", 1, apart, labels={"app": "db"}) for n in range(4)]
    objects = []
    for each in pods[:3]:
        fleet.nodes["a"].start(each)
        objects.append(raw(fleet.nodes["a"].placement()))
    gc.collect()
    gc.disable()
    try:
        for item in (*objects, objects[0], objects[2]):
            fleet.placements.put("a", item)
            fleet.put_pod(bound(pods[3], "a"))
            fleet.refresh()
        fleet.placements.drop("a")
        fleet.refresh()
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        assert not [x for x in gc.garbage if type(x).__name__ in ("State", "Container")]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()
