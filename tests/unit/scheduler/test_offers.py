"""A pod that is on its way counts on one node at most."""

import pytest

from agent.scheduler.attempt import TAKES_ANOTHERS_ROOM
from agent.scheduler.offers import LIFETIME_SECONDS
from agent.scheduler.stores import ClaimStore
from tests.support.fleet import WITHIN_NUMA, Fleet, pod, raw


def replica(number, cpu=8, **spec):
    """A node has room for one."""
    return pod(f"db{number}", cpu, WITHIN_NUMA, **spec)


def nominated(item, node):
    return item | {"status": item["status"] | {"nominatedNodeName": node}}


def select_node(fleet, claim, node):
    metadata = {"name": claim, "annotations": {"volume.kubernetes.io/selected-node": node}}
    ClaimStore(fleet.cluster).put(f"default/{claim}", raw({"metadata": metadata}))


async def test_the_next_pod_waits_for_the_binding_only_where_both_might_not_fit():
    fleet = Fleet("a", "b")
    await fleet.filter(replica(0, 5), offer=True)
    assert await fleet.passed(pod("web", 0.1)) == await fleet.passed(replica(1, 3)) == ["a", "b"]
    assert not fleet.view.waits
    fleet.view.meanwhile = lambda: fleet.bind(replica(0, 5), "a")
    fleet.run(replica(2, 5), "a")
    assert await fleet.passed(replica(1, 5)) == ["b"]


@pytest.mark.parametrize(
    ("volume", "claim"),
    [({"persistentVolumeClaim": {"claimName": "data"}}, "data"), ({"ephemeral": {}}, "db0-scratch")],
)
async def test_a_pod_that_waits_for_its_volume_counts_on_the_claims_node_whatever_the_priority(volume, claim):
    fleet = Fleet("a", "b", "c")
    await fleet.filter(replica(0, volumes=[{"name": "scratch", **volume}]), offer=True)
    select_node(fleet, claim, "b")
    assert await fleet.passed(replica(1)) == await fleet.passed(replica(1, priority=5)) == ["a", "c"]
    # It fits beside the other, but takes the larger NUMA node if it is bound first.
    assert await fleet.refusals(replica(1, 7)) == {"b": f"nearfar: {TAKES_ANOTHERS_ROOM}"}
    assert await fleet.passed(pod("db", 7, {"nodeSelector": {"numa": "0"}})) == ["a", "b", "c"]
    assert not fleet.view.waits
    fleet.now += LIFETIME_SECONDS
    fleet.cluster.offers.expire()
    assert await fleet.passed(replica(1)) == ["a", "b", "c"]


async def test_a_claim_that_a_tenant_has_annotated_itself_holds_nothing():
    fleet = Fleet("a", "b")
    fleet.put_pod(replica(0, volumes=[{"persistentVolumeClaim": {"claimName": "data"}}]))
    select_node(fleet, "data", "a")
    assert await fleet.passed(replica(1)) == ["a", "b"]


async def test_from_1_35_the_scheduler_names_the_node_of_a_pod_whose_binding_must_wait():
    fleet = Fleet("a", "b")
    await fleet.filter(replica(0), offer=True)
    fleet.view.meanwhile = lambda: fleet.put_pod(nominated(replica(0), "a"))
    assert await fleet.passed(replica(1, priority=5)) == ["b"]


async def test_a_pod_whose_node_stays_unknown_counts_nowhere_and_is_waited_for_once():
    fleet = Fleet("a", "b")
    await fleet.filter(replica(0), offer=True)
    assert await fleet.passed(replica(1)) == ["a", "b"]
    await fleet.filter(replica(0), offer=True)
    assert await fleet.passed(replica(1)) == ["a", "b"]
    assert fleet.view.waits == 1


@pytest.mark.parametrize("field", ["workloadRef", "schedulingGroup"])
async def test_a_gang_is_filtered_whole_before_any_of_it_is_bound(field):
    fleet = Fleet(*"abcd")
    for number in range(3):
        assert await fleet.passed(replica(number, **{field: {"name": "job"}}), offer=True) == list("abcd")
    assert not fleet.view.waits


async def test_a_nominated_pod_keeps_the_room_from_its_equals_but_not_from_itself_or_a_higher_priority():
    fleet = Fleet("a")
    fleet.put_pod(nominee := nominated(replica(0, priority=5), "a"))
    assert await fleet.passed(replica(1, priority=5)) == []
    assert await fleet.passed(nominee) == await fleet.passed(replica(1, priority=6)) == ["a"]


async def test_the_part_of_a_nominees_room_that_is_free_already_is_not_given_away():
    fleet = Fleet("a")
    fleet.run(pod("full", 7, {"nodeSelector": {"numa": "0"}}, priority=9), "a")
    victim = fleet.run(pod("victim", 4, WITHIN_NUMA), "a")
    victim["metadata"]["deletionTimestamp"] = "x"
    fleet.bind(victim, "a", running=True)
    fleet.put_pod(nominated(replica(0, priority=5, preemptionPolicy="Never"), "a"))
    assert await fleet.passed(replica(1, 3, priority=5)) == []


async def test_a_pod_that_the_scheduler_has_given_up_frees_its_node_for_one_that_waits():
    fleet = Fleet("a")
    for number in range(2):
        fleet.put_pod(replica(number))
    assert [await fleet.passed(replica(n), offer=True) for n in range(2)] == [["a"], []]
    failed = replica(0)
    failed["status"]["conditions"] = [{"type": "PodScheduled", "status": "False", "message": "no volume"}]
    fleet.put_pod(failed)
    assert fleet.sent_back() == ["db1"]


async def test_nothing_is_kept_for_a_pod_that_the_api_server_never_held():
    fleet = Fleet("a")
    for number in range(3):
        assert await fleet.passed(replica(number, metadata={"resourceVersion": ""}), offer=True) == ["a"]
