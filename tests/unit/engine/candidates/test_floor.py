"""minSharedCPUs: what no exclusive grant takes."""

import pytest

from tests.support.node import LAB, Node, burstable, guaranteed, placement


def shared(node):
    return node.engine.state.pools.shared.count_in()


@pytest.mark.parametrize(("floor", "kept"), [(0, 1), (6, 6), ("25%", 4), ("30%", 5), ("100%", 16), (99, 16)])
@pytest.mark.parametrize("priority", [0, 1000])
def test_grants_stop_at_the_floor(floor, kept, priority):
    node = Node(LAB, minSharedCPUs=floor)
    for index in range(16):
        node.add(f"c{index}", guaranteed(1), priority=priority * index)
    node.settle(600)
    assert shared(node) == kept


def test_a_wait_and_a_refusal_name_the_floor():
    node = Node(LAB, minSharedCPUs=6)
    node.add("first", guaranteed(8))
    cause = "minSharedCPUs keeps 6 CPUs shared, so only 2 more can be taken"
    assert node.refusal("hard", guaranteed(4), placement(within="numa")) == cause
    node.add("soft", guaranteed(4))
    assert node.warnings("soft").endswith(cause)
    assert "minShared" not in node.refusal("large", guaranteed(6), placement(within="numa"))


def test_parked_threads_and_growth_stop_at_the_floor():
    node = Node(LAB, minSharedCPUs=13)
    assert "minSharedCPUs" in node.refusal("whole", guaranteed(3), placement(wholeCores=True))
    node.add("grows", guaranteed(2))
    node.resize("grows", guaranteed(4))
    assert shared(node) == 14 and "minSharedCPUs" in node.warnings("grows")


def test_a_new_floor_takes_nothing_from_running_containers_and_a_lower_one_promotes():
    node = Node(LAB)
    node.add("web", burstable())
    before = node.add("db", guaranteed(12))
    node.reconfigure(minSharedCPUs="50%")
    node.add("next", guaranteed(1))
    node.restart()
    node.settle(600)
    assert node.cpus("db") == before and not node.exclusive("next")
    assert "minSharedCPUs asks for 8, but the node has 4 shared CPUs" in node.engine.report().warnings[0]
    node.reconfigure(minSharedCPUs=3)
    node.settle(600)
    assert node.exclusive("next") and not node.engine.report().warnings
