"""Priorities take CPUs, and give them back."""

from itertools import permutations

import pytest

from agent.workload.model import PodInfo
from tests.support.node import LAB, MOVABLE, REQUIRED, Node, burstable, guaranteed, placement, term


def holders(node):
    return {name for name in node.engine.ids() if node.exclusive(name)}


@pytest.mark.parametrize("order", list(permutations([("low", 1), ("high", 2)])))
def test_the_higher_priority_wins_in_either_order(order):
    node = Node(LAB)
    for name, priority in order:
        node.add(name, guaranteed(9), priority=priority)
    assert holders(node) == {"high"}
    assert not node.cpus("low") & node.cpus("high")


@pytest.mark.parametrize("order", list(permutations([("low", 1), ("middle", 2), ("high", 3)])))
def test_of_three_the_low_one_yields(order):
    node = Node(LAB)
    for name, priority in order:
        node.add(name, guaranteed(6), priority=priority)
    assert holders(node) == {"middle", "high"}


@pytest.mark.parametrize(
    "info",
    [{"priority": 5}, {"priority": 4}, {"priority": 9, "preempts": False}, {"pending": True}],
    ids=["equal", "lower", "preemptionPolicy Never", "not yet known"],
)
def test_who_displaces_nobody(info):
    node = Node(LAB)
    for index in range(5):
        node.add(f"db{index}", guaranteed(3), priority=5)
    before = node.assignments()
    node.add("newcomer", guaranteed(2), **info)
    node.settle(3600)
    assert not node.exclusive("newcomer")
    assert {name: node.engine.assignment(name) for name in before} == before


def test_a_priority_learnt_late_takes_effect():
    node = Node(LAB)
    node.add("unknown", guaranteed(9), pending=True)
    node.add("high", guaranteed(9), priority=9)
    assert holders(node) == {"unknown"}
    node.engine.set_pod_info("uid-unknown", PodInfo(priority=0))
    node.settle()
    assert holders(node) == {"high"}


def test_the_victim_gets_its_cpus_back():
    node = Node(LAB)
    before = node.add("low", guaranteed(9), priority=1)
    node.add("high", guaranteed(9), priority=2)
    (notice,) = node.said("demoted")
    assert notice.pod == "low" and "makes way for default/high/main (priority 2 over 1)" in notice.reason
    node.remove("high")
    node.settle()
    assert node.exclusive("low") == before
    assert [move.kind for move in node.engine.report().moves] == ["demoted", "promoted"]


def test_a_victim_moves_with_all_it_had_if_there_is_room():
    node = Node(LAB, defaultProfile="pack")
    node.add("low", guaranteed(3), priority=1)
    zone = min(node.zones("low"))
    node.add("high", guaranteed(3), placement(nodeName=f"numa/{zone}"), priority=2)
    assert len(node.exclusive("low")) == 3 and node.zones("high") == {zone}
    assert [notice.pod for notice in node.said("preempted")] == ["low"]


def test_lowest_priority_comes_before_fewest_victims():
    node = Node("cores=9")
    node.add("middle", guaranteed(4), priority=2)
    node.add("low1", guaranteed(2), priority=1)
    node.add("low2", guaranteed(2), priority=1)
    node.add("high", guaranteed(4), priority=3)
    assert holders(node) == {"middle", "high"}


def test_among_equals_the_fewest_victims():
    node = Node("cores=9")
    for name, count in (("a", 1), ("big", 4), ("b", 1), ("c", 2)):
        node.add(name, guaranteed(count), priority=1)
    node.add("high", guaranteed(4), priority=3)
    assert holders(node) == {"a", "b", "c", "high"}


@pytest.mark.parametrize(("allowed", "victim"), [(1, "lowest"), (0, "low")])
def test_a_budget_steers_the_choice(allowed, victim):
    node = Node("cores=9")
    node.engine.set_budgets({"default/db": allowed})
    node.add("lowest", guaranteed(4), priority=1, budgets=("default/db",))
    node.add("low", guaranteed(4), priority=2)
    node.add("high", guaranteed(4), priority=3)
    node.settle(3600)
    assert holders(node) == {"lowest", "low", "high"} - {victim}


def test_a_demotion_spends_the_budget():
    node = Node("cores=7")
    node.engine.set_budgets({"default/db": 1})
    for name in ("db1", "db2"):
        node.add(name, guaranteed(2), priority=1, budgets=("default/db",))
    node.add("other", guaranteed(2), priority=2)
    node.add("high1", guaranteed(2), priority=3)
    assert "other" in holders(node)
    node.add("high2", guaranteed(2), priority=3)
    node.settle()
    assert len(holders(node) & {"db1", "db2"}) == 1


def test_if_preemption_would_not_help_nobody_is_touched():
    node = Node(LAB)
    node.add("low", guaranteed(4), priority=1)
    node.add("higher", guaranteed(8), priority=9)
    node.add("high", guaranteed(8), priority=5)
    assert holders(node) == {"low", "higher"}


def test_a_required_partner_is_never_the_victim():
    node = Node("cores=5")
    node.add("db", guaranteed(4), priority=1)
    assert node.refusal(
        "proxy", guaranteed(2), placement(podAffinity={REQUIRED: [term("db", "numa")]}), priority=9
    )


@pytest.mark.parametrize(
    ("rules", "demoted"), [({"wholeCores": True}, False), ({"nodeName": "numa/0"}, True)]
)
def test_a_victims_hard_rules_are_kept(rules, demoted):
    node = Node("nodes=2,cores=2,threads=2")
    node.add("low", guaranteed(2), placement(**rules), priority=1)
    node.add("high", guaranteed(7), priority=2)
    assert holders(node) == ({"high"} if demoted else {"low"})
    assert "violation" not in node.warnings("low")


@pytest.mark.parametrize(("namespace", "winner"), [("kube-system", "low"), ("default", "high")])
def test_immunity_needs_trust(namespace, winner):
    node = Node(LAB)
    node.add("low", guaranteed(9), {"nearfar/movable": "false"}, namespace=namespace, priority=1)
    node.add("high", guaranteed(9), priority=2)
    assert holders(node) == {winner}


@pytest.mark.parametrize(("namespace", "winner"), [("kube-system", "annotated"), ("default", "plain")])
def test_the_priority_annotation_needs_trust(namespace, winner):
    node = Node(LAB)
    node.add("plain", guaranteed(9))
    node.add("annotated", guaranteed(9), {"nearfar/priority": "10"}, namespace=namespace)
    assert holders(node) == {winner}


def test_a_hard_rule_preempts_what_stands_in_its_way():
    node = Node(LAB)
    node.add("batch", guaranteed(1), priority=1)
    zone = min(node.zones("batch"))
    rules = placement(nodeName=f"numa/{zone}", podAntiAffinity={REQUIRED: [term("batch", "socket")]})
    assert node.refusal("equal", burstable(), rules, priority=1)
    node.add("high", burstable(), rules, priority=2)
    assert node.zones("batch", "socket") != node.zones("high", "socket")


def test_those_who_wait_are_served_by_priority_then_age():
    node = Node("cores=5")
    node.add("holder", guaranteed(4), priority=9)
    for name, priority in (("old", 1), ("young", 1), ("important", 2)):
        node.add(name, guaranteed(2), priority=priority)
    node.remove("holder")
    node.add("latecomer", guaranteed(2), priority=1)
    node.settle()
    assert holders(node) == {"important", "old"}


def test_a_victim_that_cannot_go_is_passed_over_for_the_next():
    node = Node("cores=5,threads=2", reserved={"count": 2})
    node.add("lowest", guaranteed(4), placement(wholeCores=True), priority=1)
    node.add("low", guaranteed(4), priority=2)
    node.add("high", guaranteed(4), priority=3)
    assert holders(node) == {"lowest", "high"}


@pytest.mark.parametrize(
    ("holder", "newcomer", "config", "ending"),
    [
        ({}, {}, {}, ""),
        ({"priority": 5}, {"priority": 5}, {}, "nothing in its way has a priority below its 5"),
        ({"priority": 5}, {}, {}, "nothing in its way has a priority below its 0"),
        (
            {"pending": True},
            {"priority": 5},
            {},
            "nothing in its way is known to have a priority below its 5",
        ),
        ({}, {"pending": True}, {}, "it cannot preempt until its priority is known"),
        ({}, {"priority": 5, "preempts": False}, {}, "its preemptionPolicy is Never"),
        ({}, {"priority": 5}, {"preemption": False}, "preemption is off in the configuration"),
        (
            {"namespace": "kube-system"},
            {"priority": 5},
            {},
            "the lower priorities in its way are immune to preemption",
        ),
        ({}, {"priority": 5}, {}, "preempting the lower priorities would free too little or break a rule"),
    ],
)
def test_a_refusal_says_why_preemption_did_not_help(holder, newcomer, config, ending):
    node = Node(LAB, **config)
    rules = placement(nodeName="numa/2", wholeCores=True) | {"nearfar/movable": "false"}
    node.add("holder", guaranteed(4), rules, **holder)
    reason = node.refusal("it", guaranteed(2), placement(nodeName="numa/2"), **newcomer)
    assert reason.partition("; ")[2] == ending


@pytest.mark.parametrize(
    ("count", "rules"),
    [
        (5, {"within": "numa"}),
        (1, {"nodeName": "numa/9"}),
        (1, {"podAffinity": {REQUIRED: [term("db", "numa")]}}),
    ],
)
def test_a_refusal_is_silent_on_priority_where_an_empty_node_would_not_do(count, rules):
    node = Node(LAB)
    node.add("low", guaranteed(4), priority=1)
    reason = node.refusal("it", guaranteed(count), placement(**rules), priority=5)
    assert "priorit" not in reason


@pytest.mark.parametrize(
    ("sizes_and_priorities", "wanted", "victims"),
    [
        pytest.param([(4, 1, "x"), (1, 0, "x"), (2, 2, "y"), (4, 0, "y")], 4, {0}, id="a budget is kept"),
        pytest.param([(1, 0, ""), (1, 1, ""), (1, 1, ""), (2, 2, ""), (3, 2, "")], 5, {3, 4}, id="fewest"),
    ],
)
def test_a_large_victim_is_not_spared_at_a_higher_cost(sizes_and_priorities, wanted, victims):
    node = Node(f"cores={sum(x[0] for x in sizes_and_priorities) + 1}")
    node.engine.set_budgets({"x": 1, "y": 0})
    for index, (size, priority, budget) in enumerate(sizes_and_priorities):
        node.add(f"p{index}", guaranteed(size), priority=priority, budgets=tuple(budget))
    node.add("high", guaranteed(wanted), priority=3)
    assert set(node.engine.ids()) - holders(node) == {f"p{x}" for x in victims}


def test_a_movable_partner_is_brought_along_before_anyone_is_preempted():
    node = Node("nodes=2,cores=4", defaultProfile="pack")
    node.add("db", guaranteed(1), MOVABLE, priority=1)
    node.add("low", guaranteed(2), priority=1)
    assert node.zones("db") == node.zones("low")
    before = node.cpus("low")
    node.add("proxy", guaranteed(2), placement(podAffinity={REQUIRED: [term("db", "numa")]}), priority=9)
    assert node.cpus("low") == before and node.zones("proxy") == node.zones("db")


def test_with_preemption_off_a_move_is_not_called_one():
    node = Node(LAB, preemption=False)
    node.add("low", guaranteed(3), MOVABLE, priority=1)
    node.add("high", guaranteed(3), placement(nodeName=f"numa/{min(node.zones('low'))}"), priority=2)
    assert [move.kind for move in node.engine.report().moves] == ["moved"]


def test_a_newcomer_does_not_pass_one_that_waits_to_grow():
    node = Node("cores=7")
    node.add("grower", guaranteed(4))
    node.add("holder", guaranteed(2))
    node.resize("grower", guaranteed(6))
    node.remove("holder")
    node.add("newcomer", guaranteed(2))
    assert holders(node) == {"grower"} and len(node.exclusive("grower")) == 6


@pytest.mark.parametrize("steps", range(6))
def test_cpus_freed_in_the_middle_of_a_round_go_to_the_oldest(steps):
    node = Node("cores=3")
    for name in ("holder", "old", "young"):
        node.add(name, guaranteed(2))
    for _ in range(steps):
        node.rebalancer.step(node.now)
    node.remove("holder")
    node.settle()
    assert holders(node) == {"old"}
