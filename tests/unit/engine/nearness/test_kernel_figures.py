"""Placing by where pages are, and by what each memory node really has free."""

import pytest

from agent.engine.outcomes import Found
from agent.workload.model import Container
from tests.support.node import (
    GIB,
    LAB,
    MIB,
    MOVABLE,
    Node,
    burstable,
    guaranteed,
    make_pod,
    near,
    placement,
)


def running(name, pages, size=None):
    qos, resources = size or guaranteed(2, GIB)
    return Found(Container(name, "main", make_pod(name, qos, total=resources), resources), pages=pages)


@pytest.mark.parametrize("home", range(4))
def test_a_running_container_is_pinned_beside_its_pages(home):
    node = Node(LAB)
    # The kernel counts its own pages as used.
    node.engine.observe_memory({home: 3 * GIB}, 0, node.now)
    node.engine.synchronize([running("db", {home: 900 * MIB, 3 - home: 4 * MIB})], node.now)
    assert (node.zones("db"), node.local_mems("db"), node.warnings("db")) == ({home}, {home}, "")


def test_of_two_on_one_node_the_larger_stays_and_the_other_is_told():
    node, size = Node(LAB), guaranteed(4, GIB)
    found = [running("small", {1: 100 * MIB}, size), running("large", {1: 900 * MIB}, size)]
    node.engine.synchronize(found, node.now)
    assert (node.zones("large"), node.warnings("large")) == ({1}, "")
    assert "about 100% of its memory is remote, on memory node 1" in node.warnings("small")


@pytest.mark.parametrize("home", range(4))
def test_a_resize_to_whole_cpus_goes_to_its_pages(home):
    node = Node(LAB)
    node.add("db", guaranteed(2.5, GIB))
    node.engine.observe_pages("db", {home: 350 * MIB})
    node.resize("db", guaranteed(2, GIB))
    assert node.zones("db") == {home}


@pytest.mark.parametrize("spare", range(4))
def test_a_newcomer_avoids_nodes_that_the_kernel_says_are_full(spare):
    node = Node(LAB)
    node.engine.observe_memory({x: 4 * GIB if x == spare else 35 * MIB for x in range(4)}, 0, node.now)
    zones = {zone.name: zone for zone in node.engine.report().zones}
    assert zones[f"numa/{3 - spare}"].memory.available == 35 * MIB
    node.add("db", guaranteed(2, GIB))
    assert node.zones("db") == {spare}


def test_the_warning_follows_the_kernel_and_not_the_charges():
    node = Node("2x4x2,memory=16Gi")
    node.add("big", guaranteed(2, 20 * GIB), placement(nodeName="numa/1"))
    node.engine.observe_pages("big", {1: GIB})
    assert node.warnings("big") == ""
    node.engine.observe_pages("big", {0: GIB, 1: GIB})
    assert node.warnings("big") == "about 50% of its memory is remote, on memory node 0"


def test_a_limit_without_a_request_costs_others_nothing():
    node = Node(LAB)
    for number in range(4):
        node.add(f"greedy-{number}", burstable(memory=64 * GIB), placement(nodeName=f"numa/{number}"))
    node.add("db", guaranteed(2, 3 * GIB), placement(localMemory=True))
    assert node.mems("db") == node.zones("db")


def test_a_rule_is_worth_leaving_pages_behind_with_a_warning():
    node = Node(LAB)
    node.add("cache", guaranteed(1, GIB), near(db=50) | MOVABLE)
    (home,) = node.zones("cache")
    node.engine.observe_pages("cache", {home: 500 * MIB})
    node.add("db", guaranteed(1), placement(nodeName=f"numa/{3 - home}"))
    node.settle(3600)
    assert node.zones("cache") == {3 - home} and "of its memory is remote" in node.warnings("cache")


@pytest.mark.parametrize(("used", "moves"), [(MIB, True), (500 * MIB, False)])
def test_tidying_up_is_not(used, moves):
    closed = [{"zone": "numa/1", "taints": [{"key": "k", "effect": "NoSchedule"}]}]
    node = Node("nodes=2,cores=8", sharedLevel="numa", zones=closed)
    for number in range(4):
        node.add(f"web-{number}", burstable(2))
        node.engine.observe_pages(f"web-{number}", {0: used})
    node.reconfigure(sharedLevel="numa")
    assert bool(node.settle(3600)) == moves
