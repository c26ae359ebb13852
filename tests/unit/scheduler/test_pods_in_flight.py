import asyncio
import random

import pytest

from agent.scheduler import extender
from agent.scheduler.offers import LIFETIME_SECONDS
from tests.support.fleet import WITHIN_NUMA, Fleet, bound, container, pod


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


@pytest.mark.parametrize(
    ("policy", "code", "passed"), [("Always", 0, []), ("OnFailure", 1, []), ("OnFailure", 0, ["a"])]
)
async def test_a_container_keeps_its_room_between_restarts(policy, code, passed):
    fleet = Fleet("a")
    fleet.run(replica(0), "a")
    job = bound(pod("job", 0, WITHIN_NUMA, containers=[container(cpu=5), container("log", 0.1)]), "a")
    fleet.run(job, "a")
    fleet.nodes["a"].engine.remove("uid-job/main")
    job["spec"]["restartPolicy"] = policy
    job["status"]["containerStatuses"] = [{"name": "main", "state": {"terminated": {"exitCode": code}}}]
    fleet.put_pod(job)
    fleet.publish("a")
    assert await fleet.passed(replica(1)) == passed


async def test_a_nominated_pod_keeps_the_room_from_others_but_not_from_itself():
    fleet = Fleet("a")
    fleet.run(replica(0), "a")
    nominated = replica(1)
    nominated["status"]["nominatedNodeName"] = "a"
    fleet.put_pod(nominated)
    assert await fleet.passed(replica(2)) == []
    assert await fleet.passed(nominated) == ["a"]


async def test_a_pod_that_could_start_first_and_take_anothers_hole_must_wait():
    fleet = Fleet("a")
    needs_the_second = pod("db", 7, {"nodeSelector": {"numa": "1"}})
    fleet.run(pod("old", 3, {"nodeSelector": {"numa": "0"}}), "a")
    fleet.bind(needs_the_second, "a")
    reply = await fleet.filter(pod("plain", 3))
    assert "about to start there" in reply.failed_nodes["a"]
    assert await fleet.passed(pod("urgent", 3, priority=1)) == ["a"]
    assert await fleet.passed(pod("web", 0.1)) == ["a"]
    fleet.run(needs_the_second, "a")
    assert await fleet.passed(pod("plain", 3)) == ["a"]


async def test_a_pod_that_the_kubelet_has_started_keeps_its_hole_before_the_object_has_it():
    fleet = Fleet("a")
    needs_the_second = pod("db", 7, {"nodeSelector": {"numa": "1"}})
    fleet.run(pod("old", 3, {"nodeSelector": {"numa": "0"}}), "a")
    fleet.bind(needs_the_second, "a")
    assert await fleet.passed(pod("plain", 3)) == []
    fleet.bind(needs_the_second, "a", running=True)
    fleet.refresh()
    assert list(map(fleet.waiting.search, fleet.waiting.in_turn())) == [True]
    assert await fleet.passed(pod("plain", 3)) == ["a"]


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


async def test_a_pod_whose_binding_is_late_counts_on_every_node_that_it_was_offered():
    fleet = Fleet("a", "b")
    for number in range(2):
        assert await fleet.passed(replica(number), offer=True) == ["a", "b"]
    assert await fleet.passed(replica(2)) == []
    fleet.bind(replica(0), "a")
    assert await fleet.passed(replica(2)) == ["b"]
    fleet.now += LIFETIME_SECONDS
    fleet.cluster.offers.expire()
    assert await fleet.passed(replica(2)) == ["a", "b"]


async def test_the_next_pod_waits_for_the_binding_and_a_plain_one_does_not(monkeypatch):
    monkeypatch.setattr(extender, "BINDING_SECONDS", 3600)
    fleet = Fleet("a", "b")
    await fleet.filter(replica(0, 8), offer=True)
    assert await fleet.passed(pod("web", 0.1)) == ["a", "b"]
    asking = asyncio.create_task(fleet.passed(replica(1, 8)))
    await asyncio.sleep(0)
    assert not asking.done()
    fleet.bind(replica(0, 8), "a")
    assert await asking == ["b"]


async def test_nothing_is_kept_for_a_pod_that_the_api_server_never_held():
    fleet = Fleet("a")
    for number in range(3):
        made_up = pod(f"db{number}", 8, WITHIN_NUMA, metadata={"resourceVersion": ""})
        assert await fleet.passed(made_up, offer=True) == ["a"]


@pytest.mark.parametrize("seed", range(10))
async def test_no_pod_is_stranded_whichever_starts_first(seed):
    rng, fleet = random.Random(seed), Fleet("a", "b", machine="sockets=2,nodes=2,cores=4,threads=2")
    flying, running, started = [], [], 0
    for number in range(50):
        item = pod(f"p{number}", rng.randint(1, 7), WITHIN_NUMA)
        if passed := await fleet.passed(item):
            flying.append((item, rng.choice(passed)))
            fleet.bind(*flying[-1])
        while len(flying) > rng.randrange(3):
            item, name = flying.pop(rng.randrange(len(flying)))
            assert fleet.nodes[name].start(item) is None
            fleet.bind(item, name, running=rng.random() < 0.5)
            running.append((item, name))
            started += 1
        if len(running) > 11:
            item, name = running.pop(rng.randrange(len(running)))
            fleet.nodes[name].stop(item)
            fleet.delete(item)
        fleet.publish(rng.choice("ab"))
    assert started > 20
