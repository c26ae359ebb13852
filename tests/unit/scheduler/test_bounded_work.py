"""Work is counted in steps and trials, and memory in bytes."""

import gc
import tracemalloc

import pytest
import yaml

from agent.caches import MEGABYTE
from agent.engine.forecast import trial
from agent.engine.forecast.trial import POD_STEPS
from agent.scheduler import filter as filtering
from agent.scheduler.node import SLICE_STEPS, NodeModel
from tests.support.fleet import WITHIN_NUMA, Fleet, container, pod
from tests.support.node import REQUIRED, term
from tests.unit.rules import costly

NEEDS_A_TRIAL = {"nodeSelector": {"numa": "1"}}


@pytest.fixture
def trials(monkeypatch):
    made, try_pod = [], NodeModel.try_pod

    def counted(node, *arguments):
        made.append(node.name)
        return try_pod(node, *arguments)

    monkeypatch.setattr(NodeModel, "try_pod", counted)
    return made


def member(index, rules=NEEDS_A_TRIAL, cpu=2):
    labels = {"apps.kubernetes.io/pod-index": str(index), "statefulset.kubernetes.io/pod-name": f"db-{index}"}
    return pod(f"db-{index}", cpu, rules, labels=labels | {"app": "db"})


def crowd(name, count, rules):
    return pod(
        name, 0, rules, labels={"app": name}, containers=[container(f"c{n}", 0.01) for n in range(count)]
    )


async def test_replicas_share_their_trials_until_a_node_changes(trials):
    fleet = Fleet("a", "b", "c")
    for index in range(3):
        assert await fleet.passed(member(index)) == ["a", "b", "c"]
    fleet.run(member(0), "b")
    await fleet.passed(member(1))
    assert sorted(trials) == ["a", "b", "b", "c"]


async def test_waiting_replicas_cost_one_trial_between_them_for_each_change(trials):
    fleet, on_first = Fleet("a"), {"nodeSelector": {"numa": "0"}}
    fleet.run(pod("old", 4, on_first), "a")
    for index in range(50):
        assert await fleet.passed(member(index, on_first, 5)) == []
    fleet.run(pod("web", 0.1), "a")
    assert fleet.sent_back() == []
    assert len(trials) == 2


async def test_a_neighbours_rule_on_one_replica_holds_for_that_one_alone():
    fleet = Fleet("a", "b")
    second = {
        "labelSelector": {"matchLabels": {"apps.kubernetes.io/pod-index": "1"}},
        "topologyKey": "machine",
    }
    fleet.run(pod("picky", 1, {"podAntiAffinity": {REQUIRED: [second]}}), "a")
    assert [await fleet.passed(member(index)) for index in range(3)] == [["a", "b"], ["b"], ["a", "b"]]


async def test_a_policy_for_one_replica_holds_for_that_one_alone():
    fleet = Fleet("a", policies=[{"name": "one", "select": {"pod": "db-1"}, "placement": WITHIN_NUMA}])
    assert [await fleet.passed(member(index, None, 10)) for index in range(3)] == [["a"], [], ["a"]]


@pytest.mark.parametrize("count", [33, 300, 3000])
async def test_a_pod_with_too_many_containers_is_settled_without_a_trial(count, trials):
    fleet, together = Fleet("a"), {"podAffinity": {REQUIRED: [term("huge", "numa")]}}
    assert await fleet.refusals(crowd("huge", count, together)) == {
        "a": f"nearfar: c0: the pod has {count} containers; with a hard rule the limit is 32"
    }
    assert await fleet.passed(crowd("plain", count, None)) == ["a"]
    fleet.bind(crowd("huge", count, together), "a")
    assert await fleet.passed(pod("db", 8, WITHIN_NUMA)) == ["a"]
    assert not trials


async def test_a_hard_rule_for_the_last_of_very_many_containers_is_seen():
    huge = crowd("huge", 1000, None)
    huge["metadata"]["annotations"] = {"nearfar/placement": "c999: {within: numa}"}
    assert "c999: the pod has 1000 containers" in (await Fleet("a").refusals(huge))["a"]


async def test_costly_pods_that_are_bound_by_name_are_worked_off_in_slices():
    fleet = Fleet("a", "b")
    for number in range(20):
        fleet.bind(crowd(f"p{number}", 32, {"podAffinity": {REQUIRED: [term(f"p{number}", "core")]}}), "a")
    node = fleet.cluster.nodes["a"]
    before = node.steps
    assert await fleet.passed(pod("db", 2, WITHIN_NUMA)) == ["b"]
    assert node.is_outdated
    assert node.steps - before < filtering.STEPS + SLICE_STEPS + 2 * POD_STEPS


async def test_where_no_two_nodes_are_alike_every_replica_gets_a_node():
    fleet = Fleet()
    for number in range(30):
        fleet.add_node(f"n{number}", zones=[{"zone": "numa/0", "labels": {"rack": f"r{number}"}}])
    joined = {"podAffinity": {REQUIRED: [{"containers": ["a"], "topologyKey": "numa"}]}}
    annotations = {"nearfar/placement": yaml.safe_dump({"b": joined, "c": dict(joined)})}
    for number in range(3):
        item = pod(f"r{number}", annotations=annotations, containers=[container(x, 2) for x in "abc"])
        fleet.hold(item, (await fleet.passed(item))[0])


async def test_nodes_that_were_not_reached_are_tried_afterwards_and_nobody_is_evicted_meanwhile(monkeypatch):
    monkeypatch.setattr(filtering, "STEPS", 1)
    fleet, wanted = Fleet("a", "b", "c"), pod("db", 2, NEEDS_A_TRIAL, priority=5)
    fleet.run(pod("low", 2), "c")
    assert all(
        "not tried yet" in x
        for x in (await fleet.filter(wanted, ["a", "b"])).failed_and_unresolvable_nodes.values()
    )
    assert await fleet.preempt(wanted, c=["low"]) == {}
    assert fleet.sent_back() == ["db"]
    assert await fleet.passed(wanted, ["a", "b"])


async def test_a_pod_that_was_kept_from_preempting_is_sent_back_when_no_node_has_room(monkeypatch):
    fleet, wanted = Fleet("a", "c"), pod("db", 2, {"nodeSelector": {"numa": "1"}}, priority=5)
    fleet.run(pod("equal", 8, WITHIN_NUMA, priority=5), "a")
    fleet.run(pod("low", 2), "c")
    monkeypatch.setattr(filtering, "STEPS", 1)
    await fleet.filter(wanted, ["a"])
    assert await fleet.preempt(wanted, c=["low"]) == {}
    assert [fleet.sent_back(), fleet.sent_back()] == [["db"], []]
    assert "free CPUs" in (await fleet.refusals(wanted, ["a"]))["a"]
    assert await fleet.preempt(wanted, c=["low"]) == {"c": ["low"]}


async def test_a_large_annotation_that_is_edited_often_leaves_little_behind():
    fleet = Fleet("a")
    tracemalloc.start()
    try:
        for number in range(300):
            item = pod("big", 1, annotations={"nearfar/tags": f"# {number} {'x' * 250_000}"})
            await fleet.filter(item)
            fleet.bind(item, "a")
            fleet.refresh()
        fleet.delete(item)
        fleet.refresh()
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 24 * MEGABYTE
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("rules", ["many rules", "many rules, read twice"])
async def test_a_pod_with_thousands_of_rules_gets_a_node_in_few_steps(rules):
    fleet = Fleet("a", "b", "c", machine="sockets=2,nodes=2,cores=16,threads=2")
    containers = [container(name, 1) for name in costly.NAMES]
    given = pod(
        "big", 0, annotations=dict(costly.cases())[rules], labels=costly.LABELS, containers=containers
    )
    assert await fleet.passed(given) == []
    assert fleet.sent_back() == ["big"]
    assert await fleet.passed(given)
    assert sum(x.steps for x in fleet.cluster.nodes.values()) < 4 * POD_STEPS


async def test_a_pod_that_takes_too_long_to_try_is_left_to_the_scheduler(monkeypatch):
    large = pod("large", 0, NEEDS_A_TRIAL, containers=[container(f"c{n}", 3) for n in range(3)])
    assert await Fleet("a", "b").passed(large) == []
    monkeypatch.setattr(trial, "_LAST_POD_STEP", 1)
    assert await Fleet("a", "b").passed(large) == ["a", "b"]
