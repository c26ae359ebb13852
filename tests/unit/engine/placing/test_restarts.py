"""A container between two runs keeps its place."""

from dataclasses import replace

import pytest

from agent.workload.model import Container, PodInfo
from tests.support.node import Node, burstable, guaranteed, make_pod, placement, term

CACHES = "sockets=2,nodes=2,cores=4,threads=2"
TRUSTING = {"trustedNamespaces": ["*"]}
OWN = placement(own="l3")


def shards(waiter_priority=0, **config):
    """Three shards on four caches, one of which has the reserved CPU, and a pod that waits for 8 CPUs."""
    node = Node(CACHES, **TRUSTING, **config)
    for name in "abc":
        node.add(name, guaranteed(2), OWN, priority=0)
    node.add("waiter", guaranteed(8), priority=waiter_priority, preempts=False)
    assert not node.exclusive("waiter")
    return node


def restart(node, name):
    return node.create(replace(node.stopped.pop(name), id=f"{name}-again"))


def test_a_shard_that_exits_once_gets_its_cache_back():
    node = shards()
    had = node.cpus("a")
    node.stop("a")
    node.settle(300)
    assert had <= node.cpus("waiter") and not node.exclusive("waiter")
    assert "held for a restart of default/a/main" in node.warnings("waiter")
    report = node.engine.report()
    assert [x.pod for x in report.held] == ["a"] and "a" not in [x.pod for x in report.containers]
    assert restart(node, "a") == had and not had & node.cpus("waiter")


@pytest.mark.parametrize(
    "free",
    [
        pytest.param(lambda node: node.remove("a"), id="removed"),
        pytest.param(lambda node: node.engine.remove_pod("sandbox-a", "uid-a"), id="its pod stops"),
        pytest.param(lambda node: node.engine.forget_stopped(node.now + 331), id="no restart comes"),
    ],
)
def test_the_place_is_freed(free):
    node = shards()
    node.stop("a")
    node.engine.forget_stopped(node.now + 300)
    assert node.engine.report().held
    free(node)
    node.settle()
    assert len(node.exclusive("waiter")) == 8


def test_a_waiter_of_a_higher_priority_takes_it():
    node = shards(waiter_priority=10)
    node.stop("a")
    node.settle()
    assert len(node.exclusive("waiter")) == 8


def test_a_newcomer_of_a_higher_priority_takes_only_what_it_needs_even_without_preemption():
    node = shards(preemption=False)
    node.stop("a")
    node.stop("b")
    node.add("small", guaranteed(1), priority=10)
    assert len(node.engine.report().held) == 2
    node.add("vip", guaranteed(2), OWN, priority=10)
    assert len(node.exclusive("vip")) == 2 and len(node.engine.report().held) == 1


def test_a_new_configuration_keeps_it_and_tells_nobody_of_it():
    node = shards()
    had = node.cpus("a")
    node.stop("a")
    node.notices.clear()
    node.reconfigure(sharedLevel="numa", **TRUSTING)
    node.settle(60)
    assert "a" not in [x.pod for x in node.notices] and restart(node, "a") == had


def test_a_shared_container_without_hard_rules_holds_nothing():
    node = Node()
    node.add("web", burstable(1))
    node.stop("web")
    assert "web" not in node.engine


@pytest.mark.parametrize("late", [False, True], ids=["in order", "its Stop is late"])
def test_an_init_container_leaves_its_cpus_to_the_next(late):
    node, (qos, size) = Node("nodes=1,cores=8"), guaranteed(6)
    pod = make_pod("db", qos, total=size)
    node.create(Container("init", "init", pod, size))
    if not late:
        node.stop("init")
    node.create(Container("main", "main", pod, size))
    if late:
        node.stop("init")
    node.settle()
    assert len(node.exclusive("main")) == 6


def test_by_the_pods_spec_a_first_container_that_exits_early_is_no_init_container():
    node, (qos, size) = Node(), guaranteed(2)
    pod = replace(make_pod("db", qos), info=PodInfo(containers={"first": size, "second": size}))
    had = node.create(Container("first", "first", pod, size))
    node.stop("first")
    node.create(Container("second", "second", pod, size))
    assert restart(node, "first") == had


def test_lent_cpus_lead_nobody_into_a_zone_that_a_hard_rule_closes():
    node = Node("sockets=2,cores=4")
    away = {"requiredDuringSchedulingIgnoredDuringExecution": [term("web", "numa", namespaces=["shop"])]}
    node.add("job", guaranteed(3), placement(nodeName="numa/1"))
    node.add("db", guaranteed(1), placement(nodeName="numa/1", podAntiAffinity=away))
    node.add("web", burstable(), app="web", namespace="shop")
    node.add("other", burstable())
    node.stop("job")
    assert node.zones("web") == {0} and node.zones("other") == {0, 1}
    node.engine.take_changes()
    node.remove("db")
    assert node.engine.take_changes()["web"].cpus == 0xFF


@pytest.mark.parametrize("rules", [None, placement(within="numa")])
def test_shared_requests_that_came_later_do_not_cost_it_its_place(rules):
    node = Node("sockets=1,cores=4,threads=2")
    had = node.add("db", guaranteed(4), rules)
    node.add("web", burstable(6))
    node.stop("db")
    assert restart(node, "db") == had == node.exclusive("db-again")


def test_a_restart_does_not_return_to_cpus_that_have_been_closed_meanwhile():
    node = Node(CACHES)
    had = node.add("db", guaranteed(2))
    node.stop("db")
    taints = [{"key": "closed", "effect": "NoSchedule"}]
    node.reconfigure(zones=[{"cpus": ",".join(map(str, had)), "taints": taints}])
    assert not restart(node, "db") & had
