"""Memory and huge pages draw a container, and what is remote or cannot be had is said."""

from dataclasses import replace

import pytest

from agent.workload.model import Container
from tests.support.node import BOUND, GIB, MOVABLE, Node, burstable, guaranteed, make_pod, placement
from topology.synthetic import synthetic_machine

LOCAL = {"defaultProfile": "local", "profiles": {"local": {"filters": ["localMemory"]}}}


def with_pools(pools, shape="2x4x4x2,memory=64Gi", **config):
    machine = synthetic_machine(shape)
    nodes = {id_: replace(x, hugepages={GIB: pools.get(id_, 0) * GIB}) for id_, x in machine.nodes.items()}
    return Node(replace(machine, nodes=nodes), **config)


def paged(size, pages):
    return size[0], replace(size[1], hugepages=((GIB, pages * GIB),))


@pytest.mark.parametrize(("size", "nodes"), [(4, 1), (12, 2)])
@pytest.mark.parametrize("pool", [0, 3, 6])
def test_a_container_goes_to_its_huge_pages(size, nodes, pool):
    node = with_pools({pool: 8})
    node.add("db", paged(guaranteed(size), 8))
    assert pool in node.zones("db") and len(node.zones("db")) == nodes and not node.warnings("db")


def test_a_container_that_cannot_be_beside_its_pool_takes_the_nearest_node_and_is_told():
    node = with_pools({6: 8})
    node.add("fill", guaranteed(8), placement(nodeName="numa/6"))
    node.add("db", paged(guaranteed(4), 4))
    assert node.zones("db", "socket") == {1} and node.local_mems("db") == node.zones("db") | {6}
    assert node.warnings("db") == "4Gi of its 4Gi of 1Gi huge pages is remote, on memory node 6"


def test_remote_pages_stay_remote_when_the_local_pool_empties():
    node = with_pools({1: 8, 2: 8})
    for name in ("first", "second"):
        node.add(name, paged(guaranteed(2), 6), placement(nodeName="numa/1") | MOVABLE)
    node.remove("first")
    node.settle(3600)
    assert node.warnings("second") == "4Gi of its 6Gi of 1Gi huge pages is remote, on memory node 2"


def test_the_local_memory_filter_counts_huge_pages():
    node = with_pools({1: 8, 2: 8}, **LOCAL)
    for name in ("first", "second"):
        node.add(name, paged(guaranteed(2), 8), placement(within="numa"))
    assert node.zones("first") | node.zones("second") == {1, 2}
    assert "too few local huge pages" in node.refusal(
        "third", paged(guaranteed(2), 1), placement(within="numa")
    )


@pytest.mark.parametrize("size", [guaranteed(2), burstable()])
def test_huge_pages_that_no_pool_has_are_named(size):
    node = with_pools({1: 8})
    node.add("db", paged(size, 11))
    assert "up to 3Gi of its 1Gi huge pages cannot be had" in node.warnings("db")


def test_a_pool_that_a_floating_container_may_have_emptied_is_not_the_only_one():
    node = with_pools({1: 8, 5: 8})
    node.add("floater", paged(burstable(), 6))
    node.add("db", paged(guaranteed(2), 6))
    assert node.local_mems("db") == {1, 5}


def test_memory_beyond_the_node_is_reported_as_remote():
    node = Node("2x4x2,memory=16Gi")
    node.add("big", guaranteed(2, 20 * GIB), placement(nodeName="numa/1"))
    assert node.warnings("big") == "4Gi of its 20Gi of memory is remote, on memory node 0"


def test_the_rebalancer_moves_a_container_to_its_pool():
    node = with_pools({6: 8})
    node.add("fill", guaranteed(8), placement(nodeName="numa/6"))
    node.add("db", paged(guaranteed(4), 4), MOVABLE)
    node.remove("fill")
    node.settle(3600)
    assert (node.zones("db"), node.warnings("db")) == ({6}, "")


def create(node, size, annotations=None, **fields):
    node.create(Container("it", "main", make_pod("it", size[0], annotations), size[1], **fields))
    return node.mems("it")


@pytest.mark.parametrize(("known", "mems"), [(True, {1}), (False, {1, 3, 6})])
def test_no_pool_is_closed_to_a_container_whose_huge_pages_are_unknown(known, mems):
    node = with_pools({3: 8, 6: 8})
    assert create(node, guaranteed(2), placement(nodeName="numa/1") | BOUND, hugepages_known=known) == mems


@pytest.mark.parametrize("size", [guaranteed(2), burstable()])
@pytest.mark.parametrize("holds_gpu", [True, False])
def test_gpu_memory_stays_open_to_a_container_with_a_gpu(size, holds_gpu):
    mems = create(Node("nodes=2,cores=4,hbm=1Gi"), size, holds_gpu=holds_gpu)
    assert mems & {2, 3} == ({2, 3} if holds_gpu else set())
