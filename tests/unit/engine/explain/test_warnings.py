"""A warning names the true cause."""

import pytest

from agent.engine.outcomes import Found
from agent.workload.model import Container
from tests.support.node import LAB, REQUIRED, Node, burstable, guaranteed, make_pod, placement, term


def tainted(effect):
    return [{"zone": "socket/1", "taints": [{"key": "k", "effect": effect}]}]


def test_a_malformed_placement_on_a_running_container_is_warned_of():
    node, (qos, size) = Node(), burstable()
    pod = make_pod("it", qos, placement(withn="numa"))
    node.engine.synchronize([Found(Container("it", "main", pod, size), 0, 0, None)], node.now)
    (notice,) = [x for x in node.engine.take_notices() if x.kind != "placed"]
    assert "nearfar/placement, line 2" in notice.reason and "withn" in notice.reason
    assert node.warnings("it") == notice.reason


@pytest.mark.parametrize("effect", ["NoSchedule", "NoExecute"])
def test_a_wait_is_blamed_on_the_taint(effect):
    node = Node(LAB, zones=tainted(effect))
    node.add("it", guaranteed(9))
    assert node.warnings("it").endswith(
        f"15 are free, but it does not tolerate the taint k:{effect} on 8 of them"
    )


def test_a_demotion_is_blamed_on_the_taint():
    node = Node(LAB)
    node.add("it", guaranteed(9))
    node.reconfigure(zones=tainted("NoExecute"))
    assert "the taint k:NoExecute" in node.warnings("it")


def test_a_wait_is_not_blamed_on_rules_that_do_not_exist():
    node = Node(LAB)
    node.add("web", burstable(10))
    node.add("it", guaranteed(9))
    assert node.warnings("it").endswith("15 are free, but the shared containers leave too few of them")


def test_a_wait_is_blamed_on_a_neighbours_rule():
    node = Node(LAB)
    node.add("db", guaranteed(1), placement(podAntiAffinity={REQUIRED: [term("it", "socket")]}))
    node.add("it", guaranteed(9))
    assert "other containers' rules" in node.warnings("it")


def test_a_wait_is_blamed_on_the_configuration():
    node = Node(LAB, rebalancer={"strategies": {"promote": {"enabled": False}}})
    node.add("first", guaranteed(9))
    node.add("it", guaranteed(9))
    node.remove("first")
    assert node.warnings("it").endswith("the promote strategy is switched off")


@pytest.mark.parametrize(
    ("zones", "limit", "cause"),
    [
        (tainted("NoSchedule"), 12, "it does not tolerate the taint k:NoSchedule, and so has only CPUs 0-7"),
        ([], 20, "with all the shared CPUs it has only 0-15"),
    ],
)
def test_too_few_cpus_for_a_limit_are_not_blamed_on_a_rule_that_bars_none(zones, limit, cause):
    node = Node(LAB, zones=zones)
    node.add("it", burstable(1, limit), placement(within="machine"))
    assert node.warnings("it") == f"{cause}, too few for its request or limit"


def test_a_zone_counts_only_the_containers_that_run_in_it():
    node = Node("nodes=2,l3=2,cores=2,threads=2")
    for name in ("web", "cache"):
        node.add(name, burstable(), placement(nodeName="numa/1"))
    node.add("db", guaranteed(4), placement(nodeName="l3/3"))
    counts = {zone.name: zone.containers for zone in node.engine.report().zones}
    assert (counts["l3/3"], counts["l3/2"], counts["numa/1"]) == (1, 2, 3)
