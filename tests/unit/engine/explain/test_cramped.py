"""A shared container that nearfar leaves below its limit is told so, with the cause."""

import pytest

from agent.engine.outcomes import NoticeKind
from tests.support.node import LAB, Node, burstable, guaranteed, placement

TAINT = {"zone": "socket/1", "taints": [{"key": "k", "effect": "NoSchedule"}]}
SOFT_TAINT = {"zone": "socket/1", "taints": [{"key": "k", "effect": "PreferNoSchedule"}]}


def told(node):
    node.settle(600)
    return [x.reason for x in node.said(NoticeKind.CRAMPED)]


def test_grants_are_named_as_the_cause_and_the_notice_waits_for_the_rebalancer():
    node = Node(LAB)
    node.add("web", burstable(1, 8))
    node.add("db", guaranteed(14))
    warning = (
        "it has only 2 CPUs (0-1), fewer than its limit of 8: "
        "exclusive containers hold 14 CPUs that it could use"
    )
    assert node.warnings("web") == warning and not node.said(NoticeKind.CRAMPED)
    assert told(node) == [warning] and not node.said(NoticeKind.UNMET)
    node.remove("db")
    assert not node.warnings("web")


def test_it_is_told_when_it_falls_below_its_limit_and_when_its_cpus_halve():
    node = Node(LAB)
    node.add("web", burstable(1, 8))
    counts = []
    for index in range(14):
        node.add(f"db-{index}", guaranteed(1))
        counts.append(len(told(node)))
    assert counts == [0] * 8 + [1] * 4 + [2] * 2
    node.remove(*(f"db-{index}" for index in range(14)))
    assert len(told(node)) == 2
    node.add("again", guaranteed(10))
    assert len(told(node)) == 3


@pytest.mark.parametrize(
    ("config", "rules", "cause"),
    [
        ({"zones": [TAINT]}, {}, "it does not tolerate the taint k:NoSchedule on 8 CPUs"),
        ({"zones": [SOFT_TAINT]}, {}, "it avoids a PreferNoSchedule taint on 8 CPUs"),
        ({"reserved": {"count": 6, "strict": True}}, {}, "reserved.strict closes 6 CPUs to it"),
        ({"trustedNamespaces": ["default"]}, {"prefer-reserved-cpus.nearfar": "true"}, "the reserved CPUs"),
        ({}, placement(within="numa"), "its rules confine it to CPUs"),
    ],
)
def test_other_causes(config, rules, cause):
    node = Node(LAB, **config)
    node.add("web", burstable(0.1, 12), rules)
    assert cause in node.warnings("web") and told(node) == [node.warnings("web")]


@pytest.mark.parametrize(
    ("machine", "limit", "granted"),
    [
        pytest.param(LAB, 0, 14, id="no limit"),
        pytest.param(LAB, 2, 14, id="enough"),
        pytest.param(LAB, 20, 0, id="the machine is too small"),
        pytest.param(f"{LAB},isolated=8-15", 12, 0, id="the kernel keeps it off the rest"),
    ],
)
def test_nothing_is_said_where_nearfar_costs_it_nothing(machine, limit, granted):
    node = Node(machine)
    node.add("web", burstable(0.1, limit))
    if granted:
        node.add("db", guaranteed(granted))
    assert not node.warnings("web") and not told(node)
