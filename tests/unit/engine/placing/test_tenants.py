"""An untrusted namespace never keeps more from other namespaces than it requests."""

import os
import random

import pytest

from agent.engine.outcomes import Refused
from tests.support.adversary import draw_annotations
from tests.support.node import REQUIRED, Node, burstable, cpus, guaranteed, placement, term

ONE_TO_A_CORE = placement(podAntiAffinity={REQUIRED: [term("t", "core")]})


def occupy_every_core(node, count, namespace="tenant", priority=0):
    for index in range(count):
        node.add(
            f"t{index}", burstable(0.001), ONE_TO_A_CORE, app="t", namespace=namespace, priority=priority
        )


@pytest.mark.parametrize("machine", ["cores=64", "2x32x2"])
@pytest.mark.parametrize("priority", [0, 1000])
def test_small_requests_on_every_core_yield_and_are_reported(machine, priority):
    node = Node(machine)
    occupy_every_core(node, 64, priority=priority)
    granted = node.add("db", guaranteed(2), namespace="shop", priority=10)
    node.settle(600)
    assert node.exclusive("db") == granted and not node.warnings("db")
    assert any("in violation: away from app=t" in node.warnings(f"t{index}") for index in range(64))
    node.remove("db")
    node.settle(600)
    assert not any(node.warnings(f"t{index}") for index in range(64))


@pytest.mark.parametrize("namespace", ["shop", "kube-system"])
def test_its_own_namespace_and_a_trusted_one_do_not_yield(namespace):
    node = Node("cores=8")
    occupy_every_core(node, 8, namespace)
    node.add("db", guaranteed(2), namespace="shop")
    assert node.report("db").mode == "waiting"


@pytest.mark.parametrize(("request_", "granted"), [(0.9, 8), (2.5, 6)])
def test_a_home_keeps_the_whole_cpus_that_it_requests(request_, granted):
    node = Node("2x8")
    node.add("t", burstable(request_), placement(nodeName="numa/1"), namespace="tenant")
    rule = placement(nodeName="numa/1")
    if granted < 8:
        node.refusal("more", guaranteed(granted + 1), rule, namespace="shop")
    assert len(node.add("db", guaranteed(granted), rule, namespace="shop")) == granted


def test_parked_threads_yield_to_a_grant_and_are_parked_again():
    node = Node("1x4x4")
    for index in range(3):
        node.add(f"t{index}", guaranteed(1), placement(wholeCores=True), namespace="tenant")
    assert len(node.add("db", guaranteed(8), namespace="shop")) == 8 and node.exclusive("db")
    assert "in violation: wholeCores" in "".join(node.warnings(f"t{index}") for index in range(3))
    node.remove("db")
    node.settle(600)
    assert [len(cpus(node.report(f"t{index}").parked)) for index in range(3)] == [3, 3, 3]


def test_parked_threads_yield_to_the_requests_of_shared_containers():
    node = Node("1x4x4")
    for index in range(3):
        node.add(f"t{index}", guaranteed(1), placement(wholeCores=True), namespace="tenant")
    node.add("web", burstable(9), namespace="shop")
    node.settle(600)
    assert len(node.cpus("web")) >= 9


@pytest.mark.parametrize(
    "seed", sorted({*range(int(os.environ.get("NEARFAR_SEEDS", "60"))), 171, 588, 598, 722, 841, 1010})
)
def test_no_annotation_keeps_a_cpu_that_the_tenant_did_not_request(seed):
    """Whatever a tenant writes, another namespace can have all that is neither reserved nor requested."""
    rng = random.Random(seed)
    node = Node(rng.choice(["2x2x2x2,nic=1", "cores=12,nic=0", "sockets=2,l3=2,cores=2,threads=4,nic=0"]))
    sizes = [
        burstable(0.001),
        burstable(0.001, 8),
        burstable(0.3),
        burstable(1.001),
        guaranteed(1),
        guaranteed(1.001),
    ]
    requested = 0
    for index in range(rng.randint(1, 14)):
        size = rng.choice(sizes if index < 4 else sizes[:2])
        try:
            node.add(
                f"t{index}", size, draw_annotations(rng), app=rng.choice("ab"), namespace="tenant", priority=0
            )
            requested += size[1].cpu_request
        except Refused:
            pass
        node.settle(rng.choice([0, 100]))
    left = node.machine.cpus.bit_count() - 1 - -(-requested // 1000)
    wanted = rng.choice([left, left, rng.randint(1, left)])
    node.add("db", guaranteed(wanted), app="a", namespace="shop", priority=0)
    granted = node.exclusive("db")
    assert len(granted) == wanted, node.warnings("db")
    node.settle(600)
    assert node.exclusive("db") == granted
    assert all(
        x.cpus and not (name != "db" and node.cpus(name) & granted) for name, x in node.assignments().items()
    )
