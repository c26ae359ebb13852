"""Devices pull by distance, also where the container does not fit beside them."""

from collections import Counter
from dataclasses import replace
from itertools import permutations

import pytest

from agent.engine.outcomes import Refused
from agent.rules.model import HintSource
from agent.workload.model import Container, DeviceHint, Qos
from tests.support.node import MOVABLE, Node, burstable, far, guaranteed, make_pod, near, placement

EPYC = "2x4x8x2,memory=64Gi"
STRICT = {"strict.topologyhints.nearfar": "true"}
NAMED = placement(nearDevices=["gpu0"])


def on(node, *numa, source=HintSource.DEVICES):
    return tuple(DeviceHint(f"gpu{i}", node.machine.nodes[x].cpus, source) for i, x in enumerate(numa))


def by_node(node, name):
    return dict(Counter(cpu // 16 for cpu in node.exclusive(name)))


def fill(node, numa, count):
    node.add(f"fill-{numa}", guaranteed(count), placement(nodeName=f"numa/{numa}"))


def test_a_container_larger_than_its_devices_node_takes_all_of_it_and_the_rest_nearby():
    node = Node(EPYC)
    node.add("train", guaranteed(24), devices=on(node, 1))
    assert (by_node(node, "train")[1], len(node.zones("train")), node.zones("train", "socket")) == (
        16,
        2,
        {0},
    )
    [rule] = node.report("train").rules
    assert (rule.met, rule.distance) == (True, "same NUMA node (16 CPUs); same socket, 1 node away (8 CPUs)")
    assert not node.warnings("train")


@pytest.mark.parametrize(("taken", "local"), [(16, 0), (14, 0), (12, 4), (6, 10)])
def test_a_full_node_still_keeps_the_container_on_its_socket(taken, local):
    node = Node(EPYC)
    fill(node, 5, taken)
    node.add("second", guaranteed(14), devices=on(node, 5))
    assert (by_node(node, "second").get(5, 0), node.zones("second", "socket")) == (local, {1})
    assert len(node.zones("second") - {5}) == 1 and 5 in node.local_mems("second")
    assert "unmet: near the device gpu0 (devices): " in node.warnings("second")


def test_eight_workers_stay_on_the_sockets_of_their_gpus():
    node = Node(EPYC)
    for index, numa in enumerate([1, 1, 3, 3, 5, 5, 7, 7]):
        node.add(f"w{index}", guaranteed(14), devices=on(node, numa))
        assert node.zones(f"w{index}", "socket") == {numa // 4}


@pytest.mark.parametrize(
    ("size", "numa", "expected"),
    [(8, (1, 5), {1: 4, 5: 4}), (16, (1, 1, 1, 6), {1: 12, 6: 4}), (12, (1, 2, 7), {1: 4, 2: 4, 7: 4})],
)
def test_each_devices_node_gives_cpus_in_proportion(size, numa, expected):
    node = Node(EPYC)
    node.add("train", guaranteed(size), devices=on(node, *numa))
    assert (by_node(node, "train"), node.local_mems("train"), node.warnings("train")) == (
        expected,
        set(numa),
        "",
    )


def test_whole_cores_are_divided_among_devices_core_by_core():
    node = Node(EPYC)
    node.add("train", guaranteed(6), placement(wholeCores=True), devices=on(node, 1, 5))
    assert sorted(by_node(node, "train").values()) == [2, 4]
    assert (node.report("train").parked, node.warnings("train")) == ("", "")


def test_a_disk_neither_splits_a_container_nor_draws_it_from_its_device():
    node = Node(EPYC)
    node.add("db", guaranteed(8), devices=on(node, 2, 6, source=HintSource.MOUNTS))
    node.add("job", guaranteed(8), devices=on(node, 1) + on(node, 5, source=HintSource.MOUNTS))
    assert node.zones("db") in ({2}, {6}) and node.zones("job") == {1}


@pytest.mark.parametrize(("weight", "socket"), [(5, 0), (20, 1)])
def test_only_a_heavier_rule_takes_an_overflowing_container_across_the_socket(weight, socket):
    node = Node(EPYC)
    fill(node, 1, 16)
    fill(node, 6, 2)
    node.add("job", guaranteed(8), near(**{"fill-6": weight}), devices=on(node, 1))
    assert node.zones("job", "socket") == {socket}


def test_a_light_anti_affinity_does_not_cost_the_local_cpus():
    node = Node("2x16x2")
    fill(node, 1, 16)
    node.add("job", guaranteed(20), far(**{"fill-1": 4}), devices=on(node, 1))
    assert sum(cpu >= 32 for cpu in node.cpus("job")) == 16


@pytest.mark.parametrize(
    ("limit", "numa", "expected"),
    [(0, (1,), {1}), (0, (1, 5), {1, 5}), (24, (1,), {0, 1, 2, 3}), (24, (1, 5), {1, 5})],
)
def test_a_shared_container_reaches_every_device_and_no_farther_than_it_must(limit, numa, expected):
    node = Node(EPYC)
    node.add("serve", burstable(4, limit, 1 << 30), NAMED, devices=on(node, *numa))
    node.settle(600)
    assert (node.zones("serve"), node.local_mems("serve"), node.warnings("serve")) == (expected, expected, "")


def test_a_shared_container_whose_node_is_taken_stays_on_the_socket():
    node = Node(EPYC)
    fill(node, 5, 16)
    node.add("serve", burstable(2), NAMED, devices=on(node, 5))
    assert node.zones("serve") == {4, 6, 7} and "same socket, 1 node away" in node.warnings("serve")


@pytest.mark.parametrize(("size", "local"), [(1.5, 1), (20.5, 16)])
def test_a_mixed_container_has_its_exclusive_cpus_beside_the_device(size, local):
    node = Node(EPYC)
    node.add("mixed", guaranteed(size), {"prefer-shared-cpus.nearfar": "false"}, devices=on(node, 6))
    assert (by_node(node, "mixed")[6], node.zones("mixed", "socket"), node.warnings("mixed")) == (
        local,
        {1},
        "",
    )


def test_the_rebalancer_brings_a_container_nearer_step_by_step():
    node = Node(EPYC)
    for numa in (4, 5, 6, 7):
        fill(node, numa, 16)
    node.add("job", guaranteed(8), MOVABLE, devices=on(node, 5))
    for gone, expected in ((7, {7}), (5, {5})):
        node.remove(f"fill-{gone}")
        node.settle(3600)
        assert node.zones("job") == expected


@pytest.mark.parametrize("order", list(permutations(["store", "fwd"])))
@pytest.mark.parametrize("numa", [0, 3, 6])
def test_a_pods_devices_count_for_its_mates_in_any_order(order, numa):
    node, sizes = Node(EPYC, colocatePods=True), {"store": guaranteed(4)[1], "fwd": guaranteed(8)[1]}
    pod, nic = make_pod("router", Qos.GUARANTEED, containers=sizes), on(node, numa)
    for name in order:
        known = {"devices": nic} if name == "fwd" else {"mates_devices": {"fwd": nic}}
        node.create(Container(name, name, pod, sizes[name], **known))
    assert node.zones("store") == node.zones("fwd") == {numa}


def test_strict_hints_accept_what_an_empty_machine_would_give():
    node = Node(EPYC)
    node.add("wide", guaranteed(20), STRICT, devices=on(node, 1))
    node.add("both", guaranteed(8), STRICT, devices=on(node, 4, 7))
    assert (by_node(node, "wide")[1], by_node(node, "both")) == (16, {4: 4, 7: 4})
    assert not node.warnings("wide") + node.warnings("both")


def test_strict_hints_refuse_anything_farther():
    node = Node(EPYC)
    fill(node, 1, 10)
    reason = node.refusal("late", guaranteed(8), STRICT, devices=on(node, 1))
    assert reason == "0 of 8 NUMA nodes fit: 7 are not local to gpu0, 1 has fewer than 8 free CPUs"
    assert "gpu0" in node.refusal("wide", guaranteed(20), STRICT, devices=on(node, 1))
    for size in (guaranteed(4), burstable(1)):
        reason = node.refusal("one-node", size, STRICT | placement(within="numa"), devices=on(node, 2, 6))
        assert "2 have no room near enough to gpu0, gpu1" in reason


def test_strict_hints_preempt_for_the_nearest_place():
    node = Node(EPYC)
    node.add("low", guaranteed(10), devices=on(node, 1), priority=0)
    node.add("high", guaranteed(20), STRICT, devices=on(node, 1), priority=100)
    assert by_node(node, "high")[1] == 16


def test_strict_hints_refuse_a_device_that_does_not_exist():
    qos, resources = guaranteed(2)
    container = Container("it", "main", make_pod("it", qos, STRICT), resources, missing_devices=("eth9",))
    with pytest.raises(Refused, match='topologyhints: this machine has no device "eth9"'):
        Node(EPYC).create(container)
    assert Node(EPYC).create(replace(container, pod=make_pod("it", qos)))
