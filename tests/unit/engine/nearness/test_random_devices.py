"""Containers with devices and huge pages, through resizes, hotplug and restarts. No fault is allowed."""

import os
import random
from dataclasses import replace

import pytest

from agent.engine.outcomes import Refused
from agent.rules.model import HintSource
from agent.workload.model import DeviceHint
from tests.support.node import GIB, MOVABLE, Node, burstable, far, guaranteed, near, placement

MACHINES = ("2x2x4x2", "2x4x2x2", "sockets=2,nodes=1,l3=3,cores=2,threads=4", "2x2x6,isolated=8-15")
ANNOTATIONS = (
    {},
    {},
    MOVABLE,
    {"strict.topologyhints.nearfar": "true"},
    {"prefer-shared-cpus.nearfar": "false"},
    {"prefer-isolated-cpus.nearfar": "true"},
    {"topologyhints.nearfar": "true"},
    placement(wholeCores=True),
    placement(within="socket"),
    placement(distribute="numa"),
    placement(threadsPerCore=1),
)


def draw_size(rng):
    qos, resources = rng.choice(
        [guaranteed(rng.choice([1, 1.5, 2, 3, 4.5, 5, 9, 13])), burstable(0.5, rng.choice([0, 10]))]
    )
    return qos, replace(resources, hugepages=((GIB, rng.choice([1, 3]) * GIB),) * (rng.random() < 0.3))


def add(rng, node, name):
    places = [x.cpus for x in node.machine.nodes.values() if x.cpus]
    sources = (HintSource.DEVICES, HintSource.DEVICES, HintSource.MOUNTS)
    devices = [
        DeviceHint(f"d{i}", rng.choice(places), rng.choice(sources))
        for i in range(rng.choice([0, 1, 1, 2, 5]))
    ]
    annotations = rng.choice(ANNOTATIONS) | rng.choice(ANNOTATIONS)
    if (others := node.engine.ids()) and rng.random() < 0.4:
        annotations |= rng.choice([near, far])(**{rng.choice(others): rng.choice([3, 50])})
    try:
        node.add(name, draw_size(rng), annotations, devices=devices, priority=rng.choice([0, 0, 5]))
    except Refused:
        return
    assert all(rule.met for rule in node.report(name).rules if rule.hard)


def check(node):
    held = 0
    for name, assignment in node.assignments().items():
        assert assignment.cpus and assignment.mems and not assignment.cpus & ~node.machine.cpus
        assert not held & (assignment.exclusive | assignment.parked)
        held |= assignment.exclusive | assignment.parked
        report = node.report(name)
        if report.mode in ("exclusive", "mixed"):
            assert assignment.exclusive.bit_count() == report.cpu_request // 1000
    assert not any(x.cpus & held & ~x.exclusive for x in node.assignments().values())


@pytest.mark.parametrize("seed", range(int(os.environ.get("NEARFAR_SEEDS", "25"))))
def test_any_history_keeps_the_accounts_right_and_comes_to_rest(seed):
    rng = random.Random(seed)
    shape = rng.choice(MACHINES) + ",memory=16Gi,hugepages-1Gi=4Gi"
    node = Node(shape)
    for step in range(30):
        action, names = (
            rng.choice(["add"] * 5 + ["remove"] * 2 + ["resize", "hotplug", "restart"]),
            node.engine.ids(),
        )
        if action == "add" or not names:
            add(rng, node, f"c{step}")
        elif action == "remove":
            node.remove(rng.choice(names))
        elif action == "resize":
            node.resize(rng.choice(names), guaranteed(rng.choice([1, 2, 6, 11])))
        elif action == "hotplug":
            node.reconfigure(shape + rng.choice(["", ",offline=5", ",offline=8-15"]))
        else:
            node.settle(600)
            before = {name: node.exclusive(name) for name in names}
            node.restart()
            assert {name: node.exclusive(name) for name in names} == before
        node.settle(rng.choice([0, 100]))
        check(node)
