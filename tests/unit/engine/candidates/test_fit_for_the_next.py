"""Grants leave whole caches and cores for those to come, and say when they are not the best."""

from dataclasses import replace

import pytest

from tests.support.node import Node, cpus, guaranteed, placement
from topology.cpuset import parse_list
from topology.synthetic import synthetic_machine

EPYC = "sockets=2,nodes=2,l3=4,cores=4,threads=2"


def test_small_grants_fill_a_cache_before_they_open_another_and_sockets_stay_balanced():
    node = Node(EPYC)
    for index in range(31):
        node.add(f"c{index}", guaranteed(2))
    taken = set().union(*(node.cpus(f"c{index}") for index in range(31)))
    assert len({cpu // 8 for cpu in taken}) == 8
    assert abs(sum(cpu < 64 for cpu in taken) - sum(cpu >= 64 for cpu in taken)) <= 8


def test_replicas_still_spread_over_nodes():
    node = Node(EPYC)
    for index in range(4):
        node.add(f"r{index}", guaranteed(2), owner="StatefulSet/r")
    assert set().union(*(node.zones(f"r{index}") for index in range(4))) == {0, 1, 2, 3}


def test_a_container_that_must_lie_in_one_zone_takes_the_tightest():
    node = Node("2x2x8x2")
    for numa, size in ((1, 4), (2, 10), (3, 12)):
        node.add(f"fill-{numa}", guaranteed(size), placement(nodeName=f"numa/{numa}"))
    node.add("it", guaranteed(6), placement(within="numa"))
    assert node.zones("it") == {2}


def test_a_grant_over_two_nodes_takes_their_whole_caches():
    node = Node("nodes=2,l3=4,cores=4,threads=2", reserved={"cpus": "0-1,24-31,40-47,54-63"})
    assert node.add("it", guaranteed(24)) == cpus("8-23,32-39")


@pytest.mark.parametrize("machine", ["1x32x2", "2x8x2", "1x8x4"])
@pytest.mark.parametrize("size", [1, 3, 7])
def test_a_grant_avoids_the_reserved_cpus_core(machine, size):
    node = Node(machine)
    assert not node.add("it", guaranteed(size), placement(nodeName="numa/0")) & {0, 1}


def test_the_reserved_cpus_sibling_is_used_last():
    assert Node("1x4x2").add("it", guaranteed(7)) == cpus("1-7")


def hybrid():
    return Node(replace(synthetic_machine("cores=16"), efficiency=parse_list("8-15")))


@pytest.mark.parametrize(
    ("priority", "size", "expected", "warning"),
    [
        ("high", 9, "1-9", "it has efficiency cores, not performance cores, for 2 of its 9 exclusive CPUs"),
        ("normal", 8, "1-8", "it has efficiency cores, not performance cores, for 1 of its 8 exclusive CPUs"),
        ("low", 9, "1,8-15", "it has performance cores, not efficiency cores, for 1 of its 9 exclusive CPUs"),
        ("high", 4, "1-4", ""),
    ],
)
def test_as_many_cores_as_are_free_are_of_the_wanted_type(priority, size, expected, warning):
    node = hybrid()
    assert node.add("it", guaranteed(size), {"prefer-cpu-priority.nearfar": priority}) == cpus(expected)
    assert node.warnings("it") == warning


def test_a_container_that_waits_beside_idle_isolated_cpus_is_told_how_to_get_them():
    node = Node("2x12,isolated=2-23", reserved={"cpus": "0-1"})
    advice = '22 isolated CPUs are idle: annotate it with prefer-isolated-cpus.nearfar: "true"'
    node.add("waits", guaranteed(4))
    assert node.warnings("waits").endswith(advice)
    assert node.refusal("refused", guaranteed(4), placement(within="numa")).endswith(advice)
    assert len(node.add("asks", guaranteed(4), {"prefer-isolated-cpus.nearfar": "true"}) & cpus("2-23")) == 4


def test_a_busy_machine_keeps_a_sockets_free_caches_together():
    node = Node("nodes=2,l3=4,cores=8", reserved={"cpus": "0"})
    for cache, size in ((0, 7), (1, 8), (2, 8), (4, 8), (5, 8)):
        node.add(f"c{cache}", guaranteed(size), placement(nodeName=f"l3/{cache}"))
    node.add("small", guaranteed(4))
    node.add("large", guaranteed(16))
    assert (node.zones("small", "l3"), node.zones("large", "l3")) == ({3}, {6, 7})
