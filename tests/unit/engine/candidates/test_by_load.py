"""Measured load steers a newcomer, but only among places that are as good in all that matters more."""

import random

import pytest

from agent.engine.outcomes import Refused, Use
from agent.engine.profiles import SHIPPED, Extensions
from agent.workload.model import Container
from tests.support.node import LAB, Node, best_effort, burstable, guaranteed, make_pod, near, placement

EAGER = {"profiles": {"spread": {"scorers": SHIPPED["spread"] | {"leastLoaded": 1000}}}}


def with_residents(*loads, **config):
    node = Node(LAB, sharedLevel="numa", **config)
    for index in range(4):
        node.add(f"resident{index}", burstable(), placement(nodeName=f"numa/{index}"))
    node.engine.observe({f"resident{index}": Use(load, 0, load / 8000) for index, load in enumerate(loads)})
    return node


def chosen(node, name):
    return next(x for x in node.engine.explain("default", name, "main").candidates if x.chosen)


@pytest.mark.parametrize("size", [burstable(), guaranteed(2)], ids=["shared", "exclusive"])
def test_a_newcomer_goes_where_the_load_is_low(size):
    node = with_residents(3000, 3000, 3000, 1000)
    node.add("new", size)
    assert node.zones("new") == {3} and "given the measured load" in node.report("new").reason
    assert chosen(node, "new").meanings["leastLoaded"] == "its measured load is about 20%"


@pytest.mark.parametrize("loads", [(150, 100, 120, 20), (4000,) * 4])
def test_a_small_difference_does_not_decide(loads):
    measured, blind = with_residents(*loads), with_residents()
    assert measured.add("new") == blind.add("new")
    assert "leastLoaded" not in chosen(blind, "new").scores


def test_a_burst_of_newcomers_does_not_all_go_to_one_zone():
    node = with_residents(1000, 1000, 1000, 0)
    for index in range(9):
        node.add(f"new{index}", best_effort())
    assert sum(node.zones(f"new{index}") == {3} for index in range(9)) == 3


def test_load_does_not_outweigh_a_rule():
    node = with_residents(0, 4000, 0, 0, **EAGER)
    node.add("new", burstable(), near(resident1=1))
    assert node.zones("new") == {1}


def test_load_does_not_outweigh_the_tightest_zone():
    node = Node(LAB, **EAGER)
    node.add("busy", guaranteed(2), placement(nodeName="numa/2"))
    node.engine.observe({"busy": Use(2000)})
    node.add("new", guaranteed(2), placement(within="numa"))
    assert node.zones("new") == {2}


def test_load_does_not_outweigh_the_fewest_caches():
    node = Node("nodes=2,l3=2,cores=4,threads=1", **EAGER)
    node.add("idle", guaranteed(2), placement(nodeName="l3/1"))
    node.add("busy", burstable(), placement(nodeName="numa/1"))
    node.engine.observe({"busy": Use(8000), "idle": Use(0)})
    node.add("new", guaranteed(4))
    assert node.zones("new", "l3") in ({2}, {3})


@pytest.mark.parametrize("busy", ["a", "b"])
def test_a_lone_thread_goes_beside_the_idle_sibling(busy):
    node = Node("cores=3,threads=2", reserved={"count": 2})
    node.add("a", guaranteed(1), placement(nodeName="core/1"))
    node.add("b", guaranteed(1), placement(nodeName="core/2"))
    node.engine.observe({name: Use(1000 * (name == busy)) for name in "ab"})
    node.add("new", guaranteed(1))
    assert node.zones("new", "core") == node.zones("b" if busy == "a" else "a", "core")


def test_scorers_see_the_measurements_and_filters_do_not():
    seen = set()
    extensions = Extensions(
        {"spy": lambda _, zone: seen.add((zone.measured_load, zone.measured_wait))},
        {"waits": lambda _, zone: 100 * (zone.measured_wait or 0)},
    )
    profiles = {"spread": {"filters": ["spy"], "scorers": {"waits": 1}}}
    node = with_residents(0, 0, 2000, 0, extensions=extensions, profiles=profiles)
    node.add("new")
    assert node.zones("new") == {2} and chosen(node, "new").scores["waits"] == 25
    assert seen == {(None, None)}


def test_load_does_not_take_the_only_place_of_a_mate():
    node = with_residents(4000, 4000, 4000, 0)
    sizes = {"main": burstable(2)[1], "mate": burstable(3)[1]}
    rules = {"nearfar/placement": "mate: {nodeName: numa/3}"}
    pod = make_pod("pod", burstable()[0], rules, containers=sizes)
    for name, size in sizes.items():
        node.create(Container(name, name, pod, size))
    assert node.zones("mate") == {3} != node.zones("main")


def is_admitted(engine, container, now):
    try:
        engine.create(container, now)
    except Refused:
        return False
    return True


def test_load_never_changes_whether_a_container_is_admitted():
    rules = [{}, placement(within="l3"), placement(within="numa"), placement(wholeCores=True)]
    answers, steered = set(), 0
    for seed in range(4):
        rng, node = random.Random(seed), Node("sockets=2,l3=10,cores=1,threads=2", sharedLevel="l3", **EAGER)
        for index in range(30):
            qos, size = rng.choice([guaranteed(1), guaranteed(2), guaranteed(3), burstable(0.5)])
            container = Container(f"c{index}", "main", make_pod(f"c{index}", qos, rng.choice(rules)), size)
            blind = node.engine.copy()
            blind.observe({})
            node.engine.observe({key: Use(rng.randrange(2000)) for key in node.engine.ids()})
            answer = is_admitted(node.engine, container, node.now)
            assert answer == is_admitted(blind, container, node.now)
            answers.add(answer)
            steered += answer and blind.assignment(container.id) != node.engine.assignment(container.id)
    assert answers == {True, False} and steered > 5
