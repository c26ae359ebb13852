"""A shared container is not left on a small part of its zone while other zones are idle."""

import pytest

from tests.support.node import PREFERRED, Node, burstable, guaranteed, near, placement, term

MACHINE = "sockets=2,nodes=2,l3=2,cores=8,threads=2"


def take(node, numa, leave):
    size = 32 - leave - (numa == 0)
    node.add(f"big-{numa}", guaranteed(size), placement(nodeName=f"numa/{numa}"), namespace="tenant")


@pytest.mark.parametrize("leave", [1, 4, 7])
@pytest.mark.parametrize(
    "rule", [near(side=1), near(side=1) | placement(within="numa")], ids=["soft", "hard"]
)
def test_a_squeezed_group_moves_to_an_idle_node(leave, rule):
    node = Node(MACHINE)
    node.add("side", burstable(0.1))
    node.add("app", burstable(0.5), rule)
    node.settle(600)
    take(node, *node.zones("app"), leave)
    node.settle(600)
    assert node.cpus("app") == node.cpus("side") and len(node.cpus("app")) == 32
    assert not node.warnings("app")


def test_a_container_whose_partner_fills_the_node_gets_room_nearby():
    node = Node(MACHINE)
    node.add("db", guaranteed(31), placement(nodeName="numa/3"))
    node.add("app", burstable(0.5), near(db=100))
    node.settle(600)
    assert len(node.cpus("app")) >= 32 and node.zones("app", "socket") == {1}


def test_containers_whose_limits_fit_stay_with_their_partner():
    node = Node(MACHINE)
    node.add("db", guaranteed(30), placement(nodeName="numa/3"))
    for name in "abc":
        node.add(name, burstable(0.1, 1), near(db=100))
    node.settle(600)
    assert [node.zones(name) == {3} for name in "abc"] == [True, True, False]


def test_nothing_moves_when_no_other_zone_is_idle():
    node = Node(MACHINE)
    for numa in range(4):
        take(node, numa, 6)
    node.add("app", burstable(0.5), near(**{"big-2": 10}), namespace="tenant")
    assert not node.settle(600) and node.zones("app") == {2}


def test_one_that_may_not_move_widens_and_one_that_cannot_is_told():
    node = Node(MACHINE)
    node.add("db", guaranteed(2), placement(nodeName="numa/3"))
    node.add("stays", burstable(0.1), near(db=1) | {"nearfar/movable": "false"})
    node.add("bound", burstable(0.1), placement(nodeName="numa/3"))
    take(node, 3, 4)
    node.settle(600)
    assert node.zones("stays") == {2, 3}
    assert node.warnings("bound").endswith("while other zones are idle")


@pytest.mark.parametrize("kind", ["podAffinity", "podAntiAffinity"])
@pytest.mark.parametrize("limit", [0, 4])
def test_replicas_with_a_soft_rule_about_cores_get_like_room(kind, limit):
    node = Node(MACHINE)
    rule = placement(**{kind: {PREFERRED: [{"weight": 10, "podAffinityTerm": term("web", "core")}]}})
    for index in range(5):
        node.add(f"web-{index}", burstable(0.5, limit), rule, app="web", owner="ReplicaSet/web")
    node.settle(600)
    sizes = [len(node.cpus(f"web-{index}")) for index in range(5)]
    assert min(sizes) > 4 and max(sizes) <= 2 * min(sizes)


def test_a_replica_is_not_spread_into_a_node_with_little_left():
    node = Node(MACHINE, sharedLevel="numa")
    take(node, 1, 10)
    for index in range(4):
        node.add(f"web-{index}", burstable(0.5), owner="ReplicaSet/web")
    assert {len(node.cpus(f"web-{index}")) for index in range(4)} == {32}
