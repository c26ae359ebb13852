"""Memory nodes and devices."""

from dataclasses import replace

import pytest

from agent.rules.model import HintSource
from agent.workload.model import DeviceHint
from tests.support.node import BOUND, GIB, LAB, MIB, Node, burstable, cpus, guaranteed, near, placement
from topology.cpuset import parse_list
from topology.machine import MemoryKind

TIERED = "nodes=2,cores=4,memory=4Gi,pmem=16Gi"
ON_NODE_2 = placement(nodeName="numa/2")


@pytest.mark.parametrize(("limit", "expected"), [(3 * GIB, "2"), (5 * GIB, "2-3"), (64 * GIB, "0-3")])
def test_memory_widens_by_distance_until_the_limit_fits(limit, expected):
    node = Node(LAB)
    node.add("db", guaranteed(1, limit), ON_NODE_2)
    assert (node.local_mems("db"), node.mems("db")) == (cpus(expected), cpus("0-3"))


def test_what_is_charged_already_counts():
    node = Node(LAB)
    node.add("first", guaranteed(1, 3 * GIB), ON_NODE_2)
    node.add("second", guaranteed(1, 2 * GIB), ON_NODE_2)
    node.remove("first")
    node.add("third", guaranteed(1, 2 * GIB), ON_NODE_2)
    assert (node.local_mems("second"), node.local_mems("third")) == ({2, 3}, {2})


def test_a_zone_whose_memory_holds_the_container_is_preferred():
    node = Node("nodes=2,cores=8,memory=4Gi", defaultProfile="pack")
    node.add("first", guaranteed(1, 3 * GIB))
    node.add("second", guaranteed(1, 2 * GIB))
    assert node.zones("second") == node.local_mems("second") != node.zones("first")


@pytest.mark.parametrize(
    ("limit", "annotations", "memory", "expected"),
    [
        (GIB, {}, {}, "0-3"),
        (GIB, BOUND, {}, "2"),
        (GIB, {}, {"pin": True}, "2"),
        (GIB, {"nearfar/pin-memory": "false"}, {"pin": True}, "0-3"),
        (0, {}, {"pin": True}, "0-3"),
        (0, BOUND, {}, "2"),
        (0, {}, {"pinUnlimited": True}, "2"),
    ],
)
def test_memory_is_always_chosen_and_bound_only_on_request(limit, annotations, memory, expected):
    node = Node(LAB, memory=memory)
    node.add("it", burstable(memory=limit), ON_NODE_2 | annotations)
    assert (node.local_mems("it"), node.mems("it")) == ({2}, cpus(expected))
    node.restart()
    assert (node.local_mems("it"), node.mems("it")) == ({2}, cpus(expected))


def test_thrashing_adds_one_node_at_a_time_but_never_breaks_local_memory():
    node = Node(LAB)
    node.add("bound", guaranteed(1), ON_NODE_2 | BOUND)
    node.add("local", guaranteed(1), placement(nodeName="numa/2", localMemory=True))
    for name in ("bound", "local"):
        node.engine.relieve_thrashing(name, node.now)
    node.settle(3600)
    assert (node.mems("bound"), node.mems("local")) == ({2, 3}, {2})


def test_huge_pages_are_charged_to_their_own_pools():
    node = Node("nodes=2,cores=4,hugepages-2Mi=1Gi")
    qos, size = guaranteed(1)
    for name in ("first", "second"):
        node.add(name, (qos, replace(size, hugepages=((2 * MIB, 768 * MIB),))), placement(nodeName="numa/1"))
    assert (node.local_mems("first"), node.local_mems("second")) == ({1}, {0, 1})


def test_pressure_widens_only_those_confined_to_the_node():
    node = Node(LAB, memory={"pin": True})
    node.add("pressed", guaranteed(1), ON_NODE_2)
    node.add("other", guaranteed(1), placement(nodeName="numa/0"))
    node.engine.observe_memory({}, 1 << 2, node.now)
    assert (node.mems("pressed"), node.mems("other")) == ({2, 3}, {0})


@pytest.mark.parametrize(
    ("kinds", "local", "allowed"),
    [(None, "1", "0-1"), ("pmem", "3", "2-3"), ("dram,pmem", "1,3", "0-3"), ("hbm", "1", "0-1")],
)
def test_memory_types(kinds, local, allowed):
    node = Node(TIERED)
    node.add(
        "db", guaranteed(1), placement(nodeName="numa/1") | ({"memory-type.nearfar": kinds} if kinds else {})
    )
    node.add("floater")
    assert (node.local_mems("db"), node.mems("db"), node.mems("floater")) == (
        cpus(local),
        cpus(allowed),
        {0, 1},
    )
    assert ("no hbm memory" in node.warnings("db")) == (kinds == "hbm")


def test_a_floating_container_gets_dram_if_its_kind_cannot_hold_its_limit():
    node = Node(TIERED)
    node.add("small", burstable(memory=GIB), {"memory-type.nearfar": "pmem"})
    node.add("large", burstable(memory=34 * GIB), {"memory-type.nearfar": "pmem"})
    assert (node.mems("small"), node.mems("large")) == ({2, 3}, {0, 1, 2, 3})


@pytest.mark.parametrize("size", [guaranteed(1), burstable()], ids=["exclusive", "floating"])
def test_dram_is_added_when_every_node_of_the_wanted_kind_is_running_out(size):
    node = Node(TIERED)
    node.add("it", size, {"memory-type.nearfar": "pmem"})
    node.engine.observe_memory({}, parse_list("2-3"), node.now)
    assert node.mems("it") & {0, 1} == node.zones("it")


@pytest.mark.parametrize("size", [guaranteed(1), burstable()], ids=["exclusive", "floating"])
def test_cold_start_really_ends_even_across_a_restart(size):
    node = Node(TIERED)
    node.add("db", size, {"memory-type.nearfar": "dram,pmem", "cold-start.nearfar": "duration: 60s"})
    node.settle(30)
    node.restart()
    node.settle(29)
    assert node.mems("db") <= {2, 3}
    node.settle(2)
    assert node.local_mems("db") == node.zones("db") | {zone + 2 for zone in node.zones("db")}
    assert node.mems("db") == {0, 1, 2, 3}


def test_memory_follows_a_move_unless_it_is_too_large():
    node = Node(LAB)
    node.add("cache", burstable(memory=GIB), near(db=1) | BOUND)
    before = node.mems("cache")
    node.add("db", guaranteed(1), placement(nodeName="numa/3"))
    node.settle()
    assert node.mems("cache") == {3} != before
    node.engine.keep_memory("cache", 1 << min(before))
    node.settle(3600)
    assert node.mems("cache") == {3} | before


def test_allocatable_and_stranded_capacity():
    node = Node(LAB, reserved={"memoryMiB": 1024})
    node.add("db", guaranteed(4, GIB), ON_NODE_2)
    zones = {zone.name: zone for zone in node.engine.report().zones}
    assert (zones["numa/0"].cpu.capacity, zones["numa/0"].cpu.allocatable) == (4000, 3000)
    memory = zones["numa/2"].memory
    assert (memory.capacity, memory.allocatable, memory.available, memory.stranded) == (
        4 * GIB,
        3 * GIB,
        2 * GIB,
        2 * GIB,
    )
    assert zones["machine"].memory.stranded == 2 * GIB


NIC = [DeviceHint("eth1", parse_list("8-11"), HintSource.INTERFACES)]


@pytest.mark.parametrize(
    ("size", "annotations", "expected"),
    [
        pytest.param(guaranteed(2), {}, {2}, id="exclusive"),
        pytest.param(burstable(), {}, {0, 1, 2, 3}, id="a sharer with no rule floats"),
        pytest.param(burstable(), placement(nearDevices=["eth1"]), {2}, id="nearDevices"),
        pytest.param(burstable(), {"topologyhints.nearfar": "true"}, {2}, id="hints asked for"),
        pytest.param(guaranteed(2), near(db=9), {2}, id="heavier than the rule"),
        pytest.param(guaranteed(2), near(db=11), {1}, id="lighter than the rule"),
    ],
)
def test_a_device_draws_its_container(size, annotations, expected):
    node = Node(LAB)
    node.add("db", guaranteed(1), placement(nodeName="numa/1"))
    node.add("it", size, annotations, devices=NIC)
    assert node.zones("it") == expected


def test_the_operator_can_make_other_kinds_the_default():
    node = Node("nodes=2,cores=4,hbm=1Gi", memory={"defaultTypes": ["dram", "hbm"]})
    node.add("floater")
    assert node.mems("floater") == {0, 1, 2, 3}


def test_dram_stays_in_use_when_its_cpus_go_offline():
    node = Node(TIERED)
    node.add("floater")
    node.add("unlimited", burstable(), placement(nodeName="numa/0"))
    node.reconfigure(f"{TIERED},offline=4-7")
    node.add("late")
    node.add("large", guaranteed(1, 6 * GIB), {"memory-type.nearfar": "dram"})
    node.add("small", guaranteed(1, 0), {"nearfar/pin-memory": "true"})
    node.settle(3600)
    assert [node.mems(x) for x in ("floater", "unlimited", "late", "large")] == [{0, 1}] * 4
    assert node.mems("small") == {0}
    assert not node.said("memory")


def test_a_node_that_turns_out_to_be_dram_is_added():
    node = Node(TIERED)
    node.add("it", burstable(), placement(nodeName="numa/0"))
    nodes = {**node.machine.nodes, 2: replace(node.machine.nodes[2], kind=MemoryKind.DRAM)}
    node.machine = replace(node.machine, nodes=nodes)
    node.reconfigure()
    assert node.mems("it") == {0, 1, 2}
