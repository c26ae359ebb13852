"""A required anti-affinity leaves neither side on a sliver of an idle machine."""

import os
import random
from contextlib import suppress
from itertools import combinations, permutations

import pytest

from agent.engine.outcomes import Found, Memo, NoticeKind, Refused
from agent.workload.model import Container
from tests.support.node import LAB, REQUIRED, Node, burstable, guaranteed, make_pod, placement, term
from topology.cpuset import parse_list

ONE_CACHE = "cores=32,threads=2"
FOUR_NODES = "sockets=2,nodes=2,l3=2,cores=4,threads=2"
MACHINES = [ONE_CACHE, "sockets=2,cores=16,threads=2", FOUR_NODES, LAB, "nodes=8,l3=2,cores=8,threads=2"]


def away_from(app, key="core"):
    return placement(podAntiAffinity={REQUIRED: [term(app, key)]})


def add(node, app, count, size=None, rules=None):
    names = [f"{app}-{index}" for index in range(count)]
    for name in names:
        node.add(name, size, rules, app=app, owner=f"ReplicaSet/{app}")
    return names


def cores(node, names):
    return set().union(*(node.zones(name, "core") for name in names))


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("order", [("web", "batch"), ("batch", "web")], ids="-".join)
@pytest.mark.parametrize("limit", [0, 4])
def test_both_sides_get_room(machine, order, limit):
    node, rules = Node(machine), {"web": None, "batch": away_from("web")}
    names = {app: add(node, app, 10, burstable(0.1, limit), rules[app]) for app in order}
    total = node.machine.cpus.bit_count()
    for _ in ("at once", "once settled"):
        assert not cores(node, names["web"]) & cores(node, names["batch"])
        assert min(len(node.cpus(x)) for x in names["web"]) >= total // 2
        assert min(len(node.cpus(x)) for x in names["batch"]) >= min(total // 4, 32)
        assert not any(x.warnings for x in node.engine.report().containers)
        node.settle(600)


@pytest.mark.parametrize("key", ["l3", "numa"])
@pytest.mark.parametrize("size", [burstable(), guaranteed(1)], ids=["shared", "exclusive"])
def test_replicas_close_at_most_half_the_zones(key, size):
    node = Node(FOUR_NODES)
    add(node, "batch", 8, size, away_from("web", key))
    node.settle(600)
    assert len(node.add("web")) >= 32
    assert not node.settle(600) and len(node.cpus("web")) >= 32


@pytest.mark.parametrize("machine", [ONE_CACHE, FOUR_NODES])
def test_replicas_that_shun_each_other_divide_the_machine_down_to_a_core_each(machine):
    node, names = Node(machine), []
    for index in range(32):
        names.append(f"web-{index}")
        node.add(names[-1], burstable(), away_from("web"), app="web")
        assert not any(cores(node, [a]) & cores(node, [b]) for a, b in combinations(names, 2))
        assert min(len(node.cpus(x)) for x in names) >= min(32 // len(names), 16)
    assert "hold a container" in node.refusal("extra", burstable(), away_from("web"), app="web")
    assert not node.settle(600)
    node.remove(*names[1:])
    node.settle(600)
    assert len(node.cpus(names[0])) >= 16


def test_an_exclusive_target_takes_its_cores_from_the_owner_and_gives_them_back():
    node = Node(ONE_CACHE)
    node.add("batch", burstable(), away_from("db"))
    node.add("db", guaranteed(3))
    assert len(node.cpus("batch")) == 60 and not cores(node, ["batch"]) & cores(node, ["db"])
    node.remove("db")
    node.settle()
    assert len(node.cpus("batch")) == 64


def test_an_owner_keeps_the_cpus_of_its_request_and_limit():
    node = Node("cores=8,threads=2")
    node.add("batch", burstable(1, 12), away_from("web"))
    assert len(node.add("web")) == 4 and len(node.cpus("batch")) == 12


def test_grants_do_not_leave_the_target_a_sliver():
    node = Node(ONE_CACHE)
    node.add("web")
    node.add("batch", burstable(), away_from("web"))
    node.add("db", guaranteed(28))
    node.settle(600)
    assert min(len(node.cpus(x)) for x in ("web", "batch")) >= 16


def test_a_target_that_a_rule_leaves_little_is_told():
    node = Node("l3=8,cores=4")
    node.add("web")
    for index in range(7):
        rules = placement(nodeName=f"l3/{index}", podAntiAffinity={REQUIRED: [term("web", "l3")]})
        node.add(f"batch-{index}", burstable(), rules)
    node.settle(600)
    assert node.warnings("web") == (
        "it has only 4 CPUs (28-31), while other zones are idle: "
        "a required anti-affinity keeps it off 28 CPUs"
    )
    assert [x.pod for x in node.said(NoticeKind.UNMET)] == ["web"]


def test_a_home_of_one_core_is_not_the_reserved_one():
    node = Node(ONE_CACHE)
    assert not any(0 in node.cpus(x) for x in add(node, "web", 3, None, placement(within="core")))


def test_containers_that_have_narrower_homes_already_keep_them():
    node, (qos, size) = Node(FOUR_NODES), burstable()
    places = {"web": ("8-15", "l3/1", None), "batch": ("2-3", "core/1", away_from("web"))}
    found = [
        Found(
            Container(name, "main", make_pod(name, qos, rules), size),
            parse_list(span),
            1,
            Memo(span=span, home=home),
        )
        for name, (span, home, rules) in places.items()
    ]
    node.engine.synchronize(found, node.now)
    node.settle(600)
    assert (node.report("web").cpus, node.report("batch").cpus) == ("8-15", "2-3")


@pytest.mark.parametrize("seed", range(int(os.environ.get("NEARFAR_SEEDS", 12))))
def test_rules_hold_as_containers_come_and_go_and_moves_stop(seed):
    rng = random.Random(seed)
    node, running = Node(rng.choice([LAB, "cores=12,threads=2", "nodes=2,l3=2,cores=4,threads=2"])), {}
    for index in range(30):
        if running and rng.random() < 0.3:
            node.remove(name := rng.choice(sorted(running)))
            del running[name]
        else:
            app, shuns = rng.choice("abc"), rng.choice([None, None, *"abc"])
            size = rng.choice([burstable(), burstable(1.5), burstable(0.5, 4), guaranteed(1), guaranteed(3)])
            with suppress(Refused):
                node.add(f"c{index}", size, shuns and away_from(shuns), app=app)
                running[f"c{index}"] = app, shuns
        if rng.random() < 0.3:
            node.settle(600)
        for a, b in permutations(running, 2):
            assert running[a][1] != running[b][0] or not cores(node, [a]) & cores(node, [b])
        assert all(map(node.cpus, running))
    node.settle(3600)
    assert not node.settle(3600)
