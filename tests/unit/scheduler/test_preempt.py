from dataclasses import replace

from agent.kube.node_placement import STOPPED, Agent
from tests.support.fleet import WITHIN_NUMA, Fleet, pod

URGENT = pod("urgent", 7, WITHIN_NUMA, priority=10)


def crowded(*names, priority=0):
    """Each node has two pods in each NUMA node, and does not preempt by itself."""
    fleet = Fleet(*names, preemption=False)
    for name in names:
        for number in range(4):
            rules = {"nodeSelector": {"numa": str(number // 2)}}
            fleet.run(pod(f"{name}{number}", 3, rules, priority=priority), name)
    return fleet


async def test_only_nodes_where_the_evictions_would_help_are_kept():
    kept = await crowded("a", "b").preempt(URGENT, a=["a0", "a1"], b=["b0", "b2"], agentless=["x"])
    assert kept == {"a": ["a0", "a1"]}


async def test_where_the_schedulers_victims_help_nowhere_the_fewest_more_are_added():
    assert await crowded("a").preempt(URGENT, a=["a2"]) == {"a": ["a2", "a3"]}


async def test_from_1_38_a_node_comes_without_victims_and_we_begin_no_eviction_there():
    assert await crowded("a", "b").preempt(URGENT, a=[], b=["b0", "b1"]) == {"b": ["b0", "b1"]}
    assert await crowded("a").preempt(URGENT, a=[]) == {}


async def test_victims_are_sorted_by_falling_priority():
    fleet = Fleet("a", preemption=False)
    fleet.run(pod("pillar", 4, {"nodeSelector": {"numa": "0"}}, priority=1000), "a")
    for name, priority in (("lowest", 0), ("high", 900)):
        fleet.run(pod(name, 3, {"nodeSelector": {"numa": "1"}}, priority=priority), "a")
    urgent = pod("urgent", 7, WITHIN_NUMA, priority=1000)
    assert await fleet.preempt(urgent, a=["lowest"]) == {"a": ["high", "lowest"]}


async def test_where_we_know_no_node_the_schedulers_victims_stand_and_get_no_addition():
    fleet = crowded("a")
    assert await fleet.preempt(URGENT, agentless=["x"]) == {"agentless": ["x"]}
    fleet.nodes["a"].agent = Agent(state=STOPPED)
    fleet.publish("a")
    assert await fleet.preempt(URGENT, a=["a2"]) == {}
    assert await fleet.preempt(URGENT, a=["a2", "a3"]) == {"a": ["a2", "a3"]}


async def test_no_equal_priority_is_added():
    assert await crowded("a", priority=10).preempt(URGENT, a=["a2"]) == {}


async def test_no_added_victim_breaks_a_budget():
    fleet = crowded("a")
    engine = fleet.nodes["a"].engine
    for number in range(4):
        info = engine.state.containers[f"uid-a{number}/main"].spec.pod.info
        engine.set_pod_info(f"uid-a{number}", replace(info, budgets=("default/all",)))
    for allowed, kept in ((1, {}), (4, {"a": ["a2", "a3"]})):
        engine.set_budgets({"default/all": allowed})
        fleet.publish("a")
        assert await fleet.preempt(URGENT, a=["a2"]) == kept


async def test_nobody_is_evicted_for_a_pod_that_fits_no_empty_node():
    assert await crowded("a").preempt(pod("huge", 9, WITHIN_NUMA, priority=10), a=["a0", "a1", "a2"]) == {}


async def test_the_victims_of_a_pod_without_hard_rules_are_left_as_they_are():
    plain = pod("plain", 7, priority=10)
    assert await crowded("a").preempt(plain, a=["a0"], agentless=["x"]) == {"a": ["a0"], "agentless": ["x"]}


async def test_a_pod_is_sent_back_once_the_evictions_that_were_dropped_would_help():
    fleet = Fleet("a", preemption=False)
    fleet.run(pod("low", 3, {"nodeSelector": {"numa": "1"}}), "a")
    fleet.run(pod("equal", 3, {"nodeSelector": {"numa": "0"}}, priority=10), "a")
    in_the_way = fleet.run(pod("in-the-way", 3, {"nodeSelector": {"numa": "1"}}, priority=10), "a")
    assert await fleet.preempt(URGENT, a=["low"]) == {}
    fleet.run(pod("log", 0.1), "a")
    assert list(map(fleet.waiting.search, fleet.waiting.in_turn())) == [False]

    fleet.nodes["a"].stop(in_the_way)
    fleet.publish("a")
    fleet.delete(in_the_way)
    fleet.refresh()
    assert [x for x in fleet.waiting.in_turn() if fleet.waiting.search(x)] == ["uid-urgent"]
    assert await fleet.preempt(URGENT, a=["low"]) == {"a": ["low"]}
    fleet.run(pod("web", 0.1), "a")
    assert not fleet.waiting.in_turn()
