"""What a resize or a new configuration does to a running container, and what its owner is told."""

import pytest

from tests.support.node import Node, burstable, guaranteed, placement

FIRST_NODE = placement(nodeName="numa/0")


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("shape", [{}, {"distribute": "numa"}, {"threadsPerCore": 1}], ids=str)
def test_a_shrink_goes_back_through_the_cpus_that_it_had(shape, restart):
    node = Node("2x16x2")
    node.add("early", guaranteed(4), FIRST_NODE)
    had = [node.add("db", guaranteed(2), placement(**shape) if shape else FIRST_NODE)]
    node.remove("early")
    had += [node.resize("db", guaranteed(count)) for count in (4, 8)]
    if restart:
        node.restart()
    assert had[1] < node.resize("db", guaranteed(6)) < had[2]
    assert [node.resize("db", guaranteed(count)) for count in (4, 2)] == [had[1], had[0]]


def test_a_resize_that_ends_the_exclusive_cpus_is_a_demotion():
    node = Node()
    node.add("db", guaranteed(2))
    node.resize("db", guaranteed(2.5))
    (notice,) = node.said("demoted")
    assert "with a request of 2500m it is no longer due exclusive CPUs" in notice.reason


def test_one_that_cannot_grow_is_no_demotion_and_has_a_cause():
    node = Node("nodes=1,cores=8")
    node.add("other", guaranteed(4))
    had = node.add("db", guaranteed(2))
    node.resize("db", guaranteed(5))
    node.settle()
    assert node.exclusive("db") == had and not node.said("demoted")
    assert (
        "waits for 3 exclusive CPUs and runs on shared CPUs: only 1 are free" in node.said("unmet")[0].reason
    )


@pytest.mark.parametrize("movable", [False, True])
def test_a_policy_makes_an_immovable_container_exclusive_only_at_its_restart(movable):
    node = Node()
    annotations = {"nearfar/movable": str(movable).lower()}
    node.add("web", burstable(2, 2), annotations)
    node.reconfigure(policies=[{"name": "all", "select": {}, "preferences": {"exclusive": True}}])
    node.settle(3600)
    node.restart()
    assert bool(node.exclusive("web")) == movable
    assert ("at its next restart" in node.warnings("web")) != movable
    node.add("web", burstable(2, 2), annotations)
    assert len(node.exclusive("web")) == 2
