"""Room is held for a pod from its binding, so the order in which pods start makes no difference."""

import os
import random
from contextlib import suppress

import pytest

from agent.engine.outcomes import Refused
from agent.workload.model import Container
from tests.support.node import REQUIRED, Node, burstable, guaranteed, make_pod, placement, term
from tests.unit.engine.forecast.test_forecast_properties import busy_node, node_copy_of, usual_pod
from topology.cpuset import parse_list

SEEDS = int(os.environ.get("NEARFAR_SEEDS", 60))
TWO_NODES = "sockets=2,nodes=1,cores=4,threads=2,memory=16Gi"
"""The first has 7 CPUs to give, and the second 8."""
NUMA = placement(within="numa")


def containers(name, size, annotations=NUMA, *, init=None, **pod):
    qos, main = guaranteed(size) if isinstance(size, int) else size
    inits = {"init": guaranteed(init)[1]} if init else {}
    built = make_pod(name, qos, annotations, containers={"main": main}, init_containers=inits, **pod)
    return [Container(f"{built.uid}/{key}", key, built, x) for key, x in (inits | {"main": main}).items()]


def bind(node, *pods, former=None):
    for pod in pods:
        node.now += 1
        node.engine.expect(pod, int(node.now), node.now, former or {})
    settle(node)


def settle(node):
    while node.engine.hold_room(node.now):
        pass


def held(node):
    return {x.pod: parse_list(x.cpus) for x in node.engine.report().held}


def create(node, container):
    """As the runtime would, under an id of its own."""
    built = Container(f"run-{container.id}", container.name, container.pod, container.resources)
    node.create(built)
    return built.id


def test_a_later_pod_that_starts_first_leaves_the_earlier_one_its_hole():
    node = Node(TWO_NODES)
    node.add("old", guaranteed(3), placement(nodeSelector={"numa": "0"}))
    first, second = containers("first", 7), containers("second", 3, {})
    bind(node, first, second)
    before = held(node)
    assert [len(node.cpus(create(node, x[0]))) for x in (second, first)] == [3, 7]
    assert node.engine.state.containers["run-uid-first/main"].exclusive == before["first"]
    assert not held(node)


def test_held_cpus_are_open_to_shared_containers_and_closed_to_grants():
    node = Node(TWO_NODES)
    before = node.add("web")
    bind(node, containers("db", 8))
    assert node.cpus("web") == before
    assert node.engine.ids() == ["web"]
    assert "fewer than 8 free CPUs" in node.refusal("rival", guaranteed(8), NUMA)
    node.engine.expect_no_more("uid-db")
    assert len(node.add("rival", guaranteed(8), NUMA)) == 8


def test_a_pod_that_never_starts_holds_no_more_than_it_requests():
    everyone = {"labelSelector": {}, "namespaceSelector": {}, "topologyKey": "socket"}
    node = Node(TWO_NODES)
    alone = placement(podAntiAffinity={REQUIRED: [everyone]})
    bind(node, containers("squatter", burstable(0.01), alone, namespace="tenant"))
    assert [len(node.add(f"db{size}", guaranteed(size), NUMA)) for size in (8, 7)] == [8, 7]


def test_the_room_lasts_from_an_init_container_to_the_main_one():
    node = Node(TWO_NODES)
    init, main = pod = containers("db", 8, init=2)
    bind(node, pod)
    running = create(node, init)
    for _ in ("while it runs", "after its end"):
        node.refusal("rival", guaranteed(8), NUMA)
        node.engine.remove(running)
        settle(node)
    assert len(node.cpus(create(node, main))) == 8


def test_a_pod_without_room_gets_the_first_that_appears():
    node = Node(TWO_NODES)
    node.add("old", guaranteed(8), NUMA)
    bind(node, containers("db", 8))
    assert not held(node)
    node.remove("old")
    settle(node)
    assert list(held(node)) == ["db"]


def test_a_hold_takes_nothing_from_a_running_container_until_its_own_starts():
    node = Node(TWO_NODES)
    before = [node.add(f"low{size}", guaranteed(size), priority=0) for size in (8, 6)]
    urgent = containers("urgent", 8, priority=9)
    bind(node, urgent)
    assert [node.cpus("low8"), node.cpus("low6")] == before
    assert "uid-urgent" not in node.engine.snapshot()
    assert len(node.cpus(create(node, urgent[0]))) == 8


def test_shared_requests_that_come_later_do_not_cost_a_pod_its_room():
    node = Node(TWO_NODES)
    bind(node, db := containers("db", 8))
    node.add("web", burstable(9))
    assert len(node.cpus(create(node, db[0]))) == 8


def test_a_partner_that_has_not_started_counts():
    node = Node(TWO_NODES)
    beside = placement(podAffinity={REQUIRED: [term("cache", "numa")]})
    bind(node, containers("cache", burstable(), {}), db := containers("db", 4, beside))
    assert "db" in held(node)
    assert len(node.cpus(create(node, db[0]))) == 4


def test_a_new_agent_holds_the_same_cpus_whatever_the_order_in_which_it_hears():
    pods, node = [containers(f"p{size}", size) for size in (2, 5, 3, 4)], Node(TWO_NODES)
    bind(node, *pods)
    former = {key: parse_list(x.exclusive) for key, x in node.engine.memos().items()}
    bind(successor := Node(TWO_NODES), *reversed(pods), former=former)
    assert held(successor) == held(node)
    assert len(held(node)) == 4


def test_holds_come_back_after_the_runtime_has_reconnected():
    node = Node(TWO_NODES)
    bind(node, containers("a", 8), containers("b", 5))
    before = held(node)
    node.engine.synchronize([], node.now)
    settle(node)
    assert held(node) == before


def test_a_finished_container_frees_its_place_at_once():
    node = Node(TWO_NODES)
    node.stop(create(node, containers("job", 8)[0]))
    node.refusal("rival", guaranteed(8), NUMA)
    node.engine.finish("uid-job", {"main"})
    assert len(node.add("rival", guaranteed(8), NUMA)) == 8


def equal_pods(rng, count):
    pods = (usual_pod(rng, f"new{n}") for n in range(20 * count))
    wanted = (x for x in pods if not (x[0].pod.info.priority or x[0].pod.info.init_containers))
    return [
        [Container(f"{y.pod.uid}/{y.name}", y.name, y.pod, y.resources) for y in next(wanted)]
        for _ in range(count)
    ]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_pod_with_a_hold_starts_in_any_order_and_a_copy_foresees_the_holds(seed):
    rng = random.Random(seed)
    node = busy_node(rng)
    node_copy, pods, with_room = node_copy_of(node.engine), equal_pods(rng, 6), []
    trial = node_copy.trial()
    for pod in pods:
        if node_copy.stake_of(pod).competes and not node_copy.try_pod(pod).refusal:
            bind(node, pod)
            foreseen, members = trial.hold_pod(pod), node.engine.snapshot().get(pod[0].pod.uid)
            if not members:
                break  # It must move a running container, which is done only when it starts.
            assert {x.spec.name: x.exclusive for x in foreseen} == {
                x.name: parse_list(x.exclusive) for x in members.containers
            }
            with_room.append(list(pod))
    while with_room:
        with suppress(Refused):
            node.add(f"stranger{node.now}", guaranteed(rng.randint(1, 3)), NUMA, priority=0)
        create(node, rng.choice(with_room).pop(0))
        with_room = list(filter(None, with_room))
        settle(node)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_init_containers_of_any_size_run_inside_their_pods_room(seed):
    rng, node = random.Random(seed), Node()
    node.add("web")
    pods = [containers(f"p{n}", rng.randint(1, 7), init=rng.randint(1, 7)) for n in range(8)]
    bind(node, *pods)
    steps = [[x[0], None, x[1]] for x in pods if x[0].pod.name in held(node)]
    assert len(steps) >= 4
    while steps := list(filter(None, steps)):
        with suppress(Refused):
            node.add(f"stranger{node.now}", guaranteed(rng.randint(1, 3)), NUMA)
        pod = rng.choice(steps)
        if container := pod.pop(0):
            create(node, container)
        else:
            rng.choice([node.stop, node.remove])(f"run-{pod[0].pod.uid}/init")
        settle(node)
