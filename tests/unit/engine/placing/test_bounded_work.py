"""No event costs more than a fixed number of steps, on a large machine under dense rules."""

from contextlib import contextmanager

import pytest

from agent.engine.admission import EVENT_STEPS
from tests.support.node import PREFERRED, REQUIRED, Node, burstable, guaranteed, placement, term

LARGE = "sockets=2,nodes=4,l3=6,cores=8,threads=2,memory=256Gi"
DRAIN = [{"zone": "socket/1", "taints": [{"key": "drain", "effect": "NoExecute"}]}]
MOST_STEPS = 2 * EVENT_STEPS
"""A search that has spent its steps still finishes the try that it is in."""


def apart(key):
    return placement(podAntiAffinity={REQUIRED: [term("replica", key)]})


@contextmanager
def at_most(node, steps):
    before = node.engine.steps
    yield
    assert node.engine.steps - before <= steps


def replicas(node, count, rule, size=lambda _: burstable()):
    for index in range(count):
        node.add(f"r{index}", size(index), rule, app="replica")


@pytest.mark.parametrize(
    "size", [lambda _: burstable(), lambda n: burstable(0.1 + n / 1000)], ids=["like", "unlike"]
)
def test_draining_replicas_that_have_nowhere_to_go(size):
    node = Node(LARGE)
    replicas(node, 48, apart("l3"), size)
    with at_most(node, MOST_STEPS):
        node.reconfigure(zones=DRAIN)
    node.settle(60)
    assert sum("NoExecute" in node.warnings(f"r{index}") for index in range(48)) == 24
    with at_most(node, 500):
        node.reconfigure(zones=DRAIN, driftIntervalSeconds=7)
    node.settle(60)
    with at_most(node, 500):
        node.add("unrelated")
        node.settle(60)


def test_a_drain_of_many_shared_containers_is_finished_by_the_rebalancer():
    node = Node(LARGE, sharedLevel="l3")
    replicas(node, 300, {})
    node.add("db", guaranteed(8), placement(nodeAffinity={PREFERRED: [ON_SOCKET_1]}))
    with at_most(node, MOST_STEPS):
        node.reconfigure(sharedLevel="l3", zones=DRAIN)
    assert node.zones("db", "socket") == {0}
    assert any(1 in node.zones(f"r{index}", "socket") for index in range(300))
    node.settle()
    assert all(node.zones(f"r{index}", "socket") == {0} for index in range(300))
    assert {len(node.zones(f"r{index}", "l3")) for index in range(300)} == {1}


ON_SOCKET_1 = {
    "weight": 1,
    "preference": {"matchExpressions": [{"key": "socket", "operator": "In", "values": ["1"]}]},
}


@pytest.mark.parametrize(("machine", "key", "count"), [(LARGE, "l3", 48), ("cores=64", "core", 64)])
def test_a_refusal_is_remembered_until_something_makes_room(machine, key, count):
    node = Node(machine)
    replicas(node, count, apart(key), lambda n: burstable(0.1 + n / 1000))
    with at_most(node, MOST_STEPS):
        reason = node.refusal("more", burstable(), apart(key), app="replica")
    node.add("unrelated")
    with at_most(node, 0):
        assert node.refusal("more", burstable(), apart(key), app="replica") == reason
    assert "hold a container matching app=replica" in reason and len(node.said("refused")) == 2
    node.remove("r7")
    assert node.add("more", burstable(), apart(key), app="replica")


def test_a_refusal_for_lack_of_a_partner_ends_when_one_arrives():
    node, rule = Node(), placement(podAffinity={REQUIRED: [term("db", "numa")]})
    node.refusal("app", burstable(), rule)
    node.add("db", guaranteed(2))
    assert node.add("app", burstable(), rule) and node.zones("app") == node.zones("db")


def test_the_rebalancer_rests_where_rules_cannot_be_met():
    node = Node(LARGE)
    replicas(
        node,
        110,
        placement(podAntiAffinity={PREFERRED: [{"weight": 10, "podAffinityTerm": term("replica", "l3")}]}),
    )
    with at_most(node, 12 * EVENT_STEPS):
        assert node.settle(600) == []
    with at_most(node, 500):
        node.add("unrelated")
        node.settle(600)
        node.remove("unrelated")
        node.settle(600)
    gone = [f"r{index}" for index in range(110) if node.zones(f"r{index}", "l3") == {5}]
    node.remove(*gone)
    assert node.settle(600)


def test_preemption_among_many_shared_containers():
    node = Node(LARGE, sharedLevel="l3")
    replicas(node, 400, {}, lambda _: burstable(0.25))
    for index in range(156):
        node.add(f"e{index}", guaranteed(4), priority=index % 3)
    for name, size, rule in (("a", 32, {}), ("b", 48, placement(within="numa")), ("c", 100, {})):
        with at_most(node, MOST_STEPS):
            node.add(name, guaranteed(size), rule, priority=100)
        assert len(node.exclusive(name)) == size
    demoted = [node.report(notice.pod).priority for notice in node.said("demoted")]
    assert demoted and max(demoted) < 2


def test_a_refusal_for_skew_ends_when_another_zone_catches_up():
    node = Node("2x8")
    spread = {
        "maxSkew": 1,
        "topologyKey": "numa",
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeAffinityPolicy": "Ignore",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }
    on_0 = placement(nodeName="numa/0", topologySpreadConstraints=[spread])
    node.add("a", guaranteed(1), on_0, app="web")
    assert "maxSkew" in node.refusal("b", guaranteed(1), on_0, app="web")
    node.add("c", guaranteed(1), placement(nodeName="numa/1"), app="web")
    assert node.add("b", guaranteed(1), on_0, app="web")
