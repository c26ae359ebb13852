import pytest

from tests.support.node import LAB, Node, burstable, guaranteed, placement

LINUX = {"kubernetes.io/os": "linux"}


def full_node():
    node = Node(LAB)
    node.add("full", guaranteed(14))
    return node


@pytest.mark.parametrize("rule", [{"nodeSelector": LINUX}, {"nodeName": "machine"}])
def test_the_container_waits_on_a_full_node_and_the_rule_is_met(rule):
    node = full_node()
    node.add("db", guaranteed(2), placement(**rule))
    assert "waits for 2 exclusive CPUs" in node.warnings("db")
    assert [(x.hard, x.met) for x in node.report("db").rules] == [(True, True)]
    node.remove("full")
    node.settle()
    assert len(node.exclusive("db")) == 2


def test_a_sharer_whose_request_does_not_fit_runs_as_it_would_without_the_rule():
    node = full_node()
    assert node.add("web", burstable(3), placement(nodeSelector=LINUX)) == node.add("plain", burstable(3))


def test_beside_a_rule_that_excludes_some_cpu_it_is_refused():
    assert full_node().refusal("db", guaranteed(2), placement(nodeSelector=LINUX | {"socket": "0"}))


def test_the_rule_holds_once_it_excludes_some_cpu():
    node = Node(LAB, zones=[{"zone": "machine", "labels": {"tier": "gold"}}])
    node.add("db", guaranteed(2), placement(nodeSelector={"tier": "gold"}))
    node.reconfigure(zones=[{"zone": "numa/3", "labels": {"tier": "gold"}}])
    assert node.refusal("big", guaranteed(6), placement(nodeSelector={"tier": "gold"}))
