import random

import pytest

from tests.support.fleet import WITHIN_NUMA, Fleet, bound, cluster_pod, container, pod
from tests.support.node import REQUIRED


def replica(number, cpu=5):
    return pod(f"db{number}", cpu, WITHIN_NUMA)


async def test_bound_pods_count_until_the_object_has_them_and_never_twice():
    fleet = Fleet("a")
    fleet.bind(replica(0), "a")
    assert await fleet.passed(replica(1)) == ["a"]
    fleet.run(replica(0), "a")
    assert await fleet.passed(replica(1)) == ["a"]
    fleet.bind(replica(1), "a")
    assert await fleet.passed(replica(2)) == []


async def test_a_deleted_pod_frees_its_room_before_the_agent_says_so():
    fleet = Fleet("a")
    first = fleet.run(replica(0), "a")
    fleet.run(replica(1), "a")
    fleet.put_pod(bound(pod("db0", 5, WITHIN_NUMA, metadata={"deletionTimestamp": "x"}), "a"))
    assert await fleet.passed(replica(2)) == []
    fleet.delete(first)
    assert await fleet.passed(replica(2)) == ["a"]


async def test_a_pod_in_the_object_counts_though_the_watch_has_not_shown_it():
    fleet = Fleet("a")
    for number in range(2):
        fleet.nodes["a"].start(replica(number))
    fleet.publish("a")
    assert await fleet.passed(replica(2)) == []


def when_it_exits(operator, action="Restart"):
    rule = {"action": action, "exitCodes": {"operator": operator, "values": [42]}}
    return {"restartPolicy": "Never", "restartPolicyRules": [rule]}


@pytest.mark.parametrize(
    ("policy", "own", "code", "restarts"),
    [
        ("Always", {}, 0, True),
        ("OnFailure", {}, 1, True),
        ("OnFailure", {}, 0, False),
        ("Always", {"restartPolicy": "Never"}, 1, False),
        ("Always", {"restartPolicy": "OnFailure"}, 0, False),
        ("Never", {"restartPolicy": "Always"}, 0, True),
        ("Never", when_it_exits("In"), 42, True),
        ("Always", when_it_exits("In"), 1, False),
        ("Never", when_it_exits("NotIn"), 1, True),
        ("Never", when_it_exits("In", "RestartAllContainers"), 42, True),
    ],
)
async def test_a_container_keeps_its_room_only_if_it_will_be_restarted(policy, own, code, restarts):
    fleet = Fleet("a")
    fleet.run(replica(0), "a")
    job = bound(pod("job", 0, WITHIN_NUMA, containers=[container(cpu=5, **own), container("log", 0.1)]), "a")
    fleet.run(job, "a")
    fleet.nodes["a"].engine.remove("uid-job/main")
    job["spec"]["restartPolicy"] = policy
    job["status"]["containerStatuses"] = [{"name": "main", "state": {"terminated": {"exitCode": code}}}]
    fleet.put_pod(job)
    fleet.publish("a")
    assert await fleet.passed(replica(1)) == ([] if restarts else ["a"])


@pytest.mark.parametrize("is_published", [True, False])
async def test_a_later_pod_is_tried_after_the_room_that_is_held_for_an_earlier_one(is_published):
    fleet = Fleet("a")
    fleet.run(pod("old", 3, {"nodeSelector": {"numa": "0"}}), "a")
    (fleet.hold if is_published else fleet.bind)(pod("db", 7, {"nodeSelector": {"numa": "1"}}), "a")
    assert await fleet.passed(pod("plain", 3)) == ["a"]
    assert await fleet.passed(replica(1, 4)) == ["a"]
    assert await fleet.passed(replica(1, 5)) == []


async def test_a_tiny_pod_that_never_starts_keeps_no_other_namespace_away():
    fleet = Fleet("a")
    everyone = {"labelSelector": {}, "namespaceSelector": {}, "topologyKey": "socket"}
    squatter = pod("squatter", 0.01, {"podAntiAffinity": {REQUIRED: [everyone]}}, namespace="tenant")
    for arrive in (fleet.bind, fleet.hold):
        arrive(squatter, "a")
        assert await fleet.passed(pod("plain", 8)) == await fleet.passed(replica(0, 8)) == ["a"]


async def test_where_a_departure_may_have_come_before_an_arrival_the_node_is_in_doubt_until_its_object():
    fleet = Fleet("a", "b")
    fleet.run(pod("pillar", 4, {"nodeSelector": {"numa": "0"}}), "a")
    leaving = fleet.run(pod("leaving", 6, {"nodeSelector": {"numa": "1"}}), "a")
    fleet.bind(replica(0, 2), "a")
    fleet.delete(leaving)
    wanted = pod("db", 3, {"nodeSelector": {"numa": "0"}})
    assert "the order decides" in (await fleet.refusals(wanted))["a"]

    def the_agent_saw_the_departure_first():
        fleet.nodes["a"].stop(leaving)
        fleet.hold(replica(0, 2), "a")

    fleet.view.meanwhile = the_agent_saw_the_departure_first
    assert await fleet.passed(wanted, ["a"]) == []
    assert [bool(fleet.nodes["a"].start(x)) for x in (replica(0, 2), wanted)] == [False, True]


async def test_an_order_that_would_have_stranded_a_running_pod_is_not_counted():
    fleet = Fleet("a")
    fleet.run(pod("old", 2, {"nodeSelector": {"numa": "0"}}), "a")
    fleet.bind(pod("db", 7, {"nodeSelector": {"numa": "1"}}), "a", running=True)
    fleet.bind(pod("plain", 2), "a", running=True)
    assert await fleet.passed(replica(1, 2)) == ["a"]
    assert await fleet.passed(replica(1, 4)) == []


@pytest.mark.parametrize("is_gone", [True, False])
async def test_a_pod_that_ends_before_it_is_published_may_have_sent_another_to_the_large_hole(is_gone):
    fleet = Fleet("a")
    node, job = fleet.nodes["a"], replica(0, 6)
    for item in (job, replica(1, 2)):
        assert node.start(item) is None
        fleet.bind(item, "a", running=True)
    node.stop(job)
    job["metadata"]["deletionTimestamp"] = "x"
    fleet.bind(job, "a", running=True)
    if is_gone:
        fleet.delete(job)
    assert await fleet.passed(replica(2, 8)) == []
    assert node.start(replica(2, 8))
    fleet.publish("a")
    assert await fleet.passed(replica(2, 7)) == ["a"]


async def test_a_pod_that_is_ending_holds_its_room_though_it_was_never_published():
    fleet = Fleet("a")
    ending = pod("old", 8, WITHIN_NUMA, metadata={"deletionTimestamp": "x"})
    fleet.bind(ending, "a", running=True)
    assert await fleet.passed(replica(1, 8)) == []
    assert await fleet.passed(replica(1, 7)) == ["a"]
    fleet.delete(ending)
    assert await fleet.passed(replica(1, 8)) == ["a"]


async def test_a_pod_that_is_published_after_its_end_is_gone():
    fleet = Fleet("a")
    fleet.nodes["a"].start(replica(0, 8))
    fleet.bind(replica(0, 8), "a", running=True)
    fleet.delete(replica(0, 8))
    fleet.publish("a")
    assert await fleet.passed(replica(1, 8)) == ["a"]


@pytest.mark.parametrize("seed", range(12))
async def test_no_pod_is_stranded_whichever_starts_first_and_none_waits_beside_room(seed):
    rng, fleet = random.Random(seed), Fleet("a", "b", machine="sockets=2,nodes=2,cores=4,threads=2")
    flying, running, started = [], [], 0
    for number in range(50):
        item = pod(f"p{number}", rng.randint(1, 7), WITHIN_NUMA)
        if passed := await fleet.passed(item):
            flying.append((item, name := rng.choice(passed)))
            fleet.bind(item, name)
            fleet.nodes[name].hold(item)
        else:
            assert all(x.engine.try_pod(cluster_pod(item).containers()).refusal for x in fleet.nodes.values())
        while len(flying) > rng.randrange(6):
            item, name = flying.pop(rng.randrange(len(flying)))
            assert fleet.nodes[name].start(item) is None
            fleet.bind(item, name, running=rng.random() < 0.5)
            running.append((item, name))
            started += 1
        if len(running) > 9:
            item, name = running.pop(rng.randrange(len(running)))
            fleet.nodes[name].stop(item)
            fleet.delete(item)
        fleet.publish(rng.choice("ab"))
    assert started > 20
