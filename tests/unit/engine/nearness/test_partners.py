"""An affinity between containers of which one needs several nodes, or cannot be met."""

import pytest

from tests.support.node import MOVABLE, PREFERRED, Node, burstable, far, guaranteed, near, placement, term

MACHINE = "2x4x4x2"


@pytest.mark.parametrize("db_first", [True, False])
@pytest.mark.parametrize("db", [guaranteed(20), burstable(4, 20)], ids=["exclusive", "shared"])
@pytest.mark.parametrize("pool", [guaranteed(2), burstable(1, 1)], ids=["exclusive", "shared"])
def test_a_small_container_lies_inside_the_nodes_of_a_wide_partner(db_first, db, pool):
    node = Node(MACHINE)
    arrivals = [("db", db, {}), ("pool", pool, near(db=5))]
    for arrival in arrivals if db_first else reversed(arrivals):
        node.add(*arrival)
    node.settle(3600)
    assert len(node.zones("db")) == 3 and node.zones("pool") <= node.zones("db")
    assert [(rule.met, rule.distance) for rule in node.report("pool").rules] == [(True, "same L3 cache")]
    assert node.engine.report().weight_met == 5


def test_a_wide_container_takes_in_several_partners():
    node = Node(MACHINE)
    for name, numa in (("a", 5), ("b", 7)):
        node.add(name, guaranteed(2), placement(nodeName=f"numa/{numa}"))
    node.add("db", guaranteed(18), near(a=5, b=5))
    assert {5, 7} < node.zones("db") and not node.warnings("db")


def test_a_partner_that_is_split_more_than_it_needs_is_not_met_but_still_draws():
    node = Node("2x2x4x2")
    for numa in range(4):
        node.add(f"fill-{numa}", guaranteed(4), placement(nodeName=f"numa/{numa}"))
    node.add("db", guaranteed(6))
    node.add("pool", guaranteed(1), near(db=5))
    assert node.zones("pool") < node.zones("db")
    assert "unmet" in node.warnings("pool") and "split over 2 NUMA nodes, where 1 would" in node.warnings(
        "db"
    )


@pytest.mark.parametrize(
    "rule",
    [near(db=5), placement(podAffinity={PREFERRED: [{"weight": 5, "podAffinityTerm": term("db", "numa")}]})],
)
def test_an_affinity_that_cannot_be_met_gets_the_nearest_node(rule):
    node = Node(MACHINE)
    node.add("db", guaranteed(8), placement(nodeName="numa/6"))
    node.add("cache", guaranteed(4), rule | MOVABLE)
    assert node.zones("cache", "socket") == {1}
    assert node.report("cache").rules[0].distance == "same socket, 1 node away"


def test_an_anti_affinity_gives_the_distance_to_the_nearest():
    node = Node(MACHINE)
    node.add("db", guaranteed(2))
    node.add("batch", guaranteed(2), far(db=5))
    assert node.report("batch").rules[0].distance == "other socket, 2 nodes away"
