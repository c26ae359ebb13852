from tests.support.fleet import SMALL, WITHIN_NUMA, Fleet, container, pod
from tests.support.node import PREFERRED, term


def on(numa):
    return {"nodeSelector": {"numa": str(numa)}}


def prefers(kind, app):
    return {kind: {PREFERRED: [{"weight": 10, "podAffinityTerm": term(app, "numa")}]}}


def ranking(scores):
    assert len(set(scores.values())) == len(scores), scores
    return sorted(scores, key=scores.get, reverse=True)


async def test_the_tightest_hole_wins_and_large_ones_stay_whole():
    fleet = Fleet("empty", "loose", "exact")
    fleet.run(pod("x", 3, on(1)), "loose")
    fleet.run(pod("y", 5, on(1)), "exact")
    scores = await fleet.scores(pod("db", 3, WITHIN_NUMA))
    assert ranking(scores) == ["exact", "loose", "empty"]
    assert (scores["exact"], scores["empty"]) == (10, 1)


async def test_without_rules_one_numa_node_beats_two_and_waiting_for_cpus_comes_last():
    fleet = Fleet("whole", "split", "full")
    for numa in range(2):
        fleet.run(pod(f"s{numa}", 4, on(numa)), "split")
        fleet.run(pod(f"f{numa}", 6, on(numa)), "full")
    scores = await fleet.scores(pod("db", 6), ["full", "split", "whole", "agentless"])
    assert scores == {"whole": 10, "split": 1, "full": 0, "agentless": 0}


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
