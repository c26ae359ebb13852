"""Containers share a demand only if each would have been given an equal one."""

import random

from agent.demand.demand import demand_of
from agent.demand.shared_demands import SharedDemands
from agent.workload.model import Container, Qos, Resources
from tests.support.node import make_pod, placement, settings

ANNOTATIONS = ({}, placement(wholeCores=True), {"nearfar/priority": "5", "nearfar/movable": "false"})


def random_container(rng):
    request = rng.choice([0, 500, 1000, 2500])
    size = Resources(request, rng.choice([0, request]), memory_limit=rng.choice([0, 1 << 30]))
    info = rng.choice(
        [
            {},
            {"priority": 7},
            {"pending": True},
            {"init_containers": {"a": size}},
            {"guaranteed": frozenset()},
            {"containers": dict.fromkeys(["a", "b", *map(str, range(rng.choice([31, 32])))], size)},
        ]
    )
    namespace = rng.choice(["shop", "kube-system"])
    qos = rng.choice([Qos.GUARANTEED, Qos.BURSTABLE])
    pod = make_pod(f"p{rng.random()}", qos, rng.choice(ANNOTATIONS), namespace=namespace, **info)
    return Container("", rng.choice("ab"), pod, size, warnings=rng.choice([(), ("no such device",)]))


def test_a_shared_demand_equals_the_containers_own():
    rng, config = random.Random(0), settings()
    demands, containers = SharedDemands(config), [random_container(rng) for _ in range(3000)]
    shared = []
    for container in containers:
        options = {"runs_shared": rng.random() < 0.2, "under_crio": False}
        shared.append(demands.of(container, **options))
        assert shared[-1] == demand_of(container, config, **options)
    assert len(set(map(id, shared))) < 0.9 * len(shared)
