import pytest

from tests.support.fleet import SMALL, WITHIN_NUMA, Fleet, container, pod
from tests.support.node import PREFERRED, term


def on(numa):
    return {"nodeSelector": {"numa": str(numa)}}


def prefers(kind, app):
    return {kind: {PREFERRED: [{"weight": 10, "podAffinityTerm": term(app, "numa")}]}}


def ranking(scores):
    assert len(set(scores.values())) == len(scores), scores
    return sorted(scores, key=scores.get, reverse=True)


def holes():
    fleet = Fleet("empty", "exact", "full")
    fleet.run(pod("y", 5, on(1)), "exact")
    for numa in range(2):
        fleet.run(pod(f"f{numa}", 6, on(numa)), "full")
    return fleet


async def test_a_tight_hole_is_worth_one_point():
    assert await holes().scores(pod("db", 3, WITHIN_NUMA), ["empty", "exact"]) == {"empty": 9, "exact": 10}


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
async def test_replicas_are_left_to_the_default_spread_unless_they_would_wait_for_cpus(kind):
    owned = {"ownerReferences": [{"kind": kind, "name": "db", "controller": True}]}
    fleet = holes()
    assert set(
        (await fleet.scores(pod("db", 3, WITHIN_NUMA, metadata=owned), ["empty", "exact"])).values()
    ) == {10}
    assert await fleet.scores(pod("db", 4, metadata=owned)) == {"empty": 10, "exact": 10, "full": 5}


@pytest.mark.parametrize(
    "own",
    [
        {"topologySpreadConstraints": [{"maxSkew": 1}]},
        {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 100}]}}},
        {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 1}]}, "podAffinity": None}},
    ],
)
async def test_only_its_own_rules_count_against_a_pods_kubernetes_preferences(own):
    fleet = holes()
    assert set((await fleet.scores(pod("db", 4, **own), [*fleet.nodes, "agentless"])).values()) == {10}
    fleet.run(pod("cache", 1, labels={"app": "cache"}), "empty")
    scores = await fleet.scores(pod("db", 1, prefers("podAffinity", "cache"), **own), ["empty", "exact"])
    assert scores == {"empty": 10, "exact": 7}


async def test_without_rules_one_numa_node_beats_two_and_waiting_for_cpus_comes_last():
    fleet = Fleet("whole", "split", "full")
    for numa in range(2):
        fleet.run(pod(f"s{numa}", 4, on(numa)), "split")
        fleet.run(pod(f"f{numa}", 6, on(numa)), "full")
    scores = await fleet.scores(pod("db", 6), ["full", "split", "whole", "agentless"])
    assert scores == {"whole": 10, "split": 8, "full": 5, "agentless": 5}


async def test_an_affinity_that_is_met_beats_no_partner_which_beats_one_that_is_unmet():
    fleet = Fleet("met", "alone", "unmet")
    fleet.run(pod("db1", 2, on(1), labels={"app": "db"}), "met")
    fleet.run(pod("db2", 7, on(1), labels={"app": "db"}), "unmet")
    assert ranking(await fleet.scores(pod("cache", 3, prefers("podAffinity", "db")))) == [
        "met",
        "alone",
        "unmet",
    ]


async def test_an_anti_affinity_does_not_draw_a_pod_to_what_it_avoids():
    fleet = Fleet("free", "apart", "stuck")
    fleet.run(pod("w0", 1, on(1), labels={"app": "wolf"}), "apart")
    for numa in range(2):
        fleet.run(pod(f"w{numa + 1}", 1, on(numa), labels={"app": "wolf"}), "stuck")
    scores = await fleet.scores(pod("sheep", 0.5, prefers("podAntiAffinity", "wolf")))
    assert scores["free"] == scores["apart"] > scores["stuck"]


async def test_a_node_with_room_beside_the_device_wins():
    fleet = Fleet("near", "far", machine=f"{SMALL},nics=1")
    device = fleet.nodes["near"].engine.machine.devices[0]
    fleet.run(pod("x", 6, on(device.node)), "far")
    fleet.run(pod("y", 6, on(1 - device.node)), "near")
    assert ranking(await fleet.scores(pod("dpdk", 4, {"nearDevices": [device.names[0]]}))) == ["near", "far"]


async def test_a_node_where_memory_stays_local_wins():
    fleet = Fleet("roomy")
    fleet.add_node("tight", SMALL.replace("16Gi", "4Gi"))
    wanted = pod("db", 0, containers=[container(cpu=2, memory="6Gi")])
    assert ranking(await fleet.scores(wanted)) == ["roomy", "tight"]


async def test_free_cpus_beat_taking_a_lower_prioritys():
    fleet = Fleet("free", "busy")
    for numa in range(2):
        fleet.run(pod(f"p{numa}", 7), "busy")
    assert ranking(await fleet.scores(pod("db", 7, WITHIN_NUMA, priority=5))) == ["free", "busy"]
