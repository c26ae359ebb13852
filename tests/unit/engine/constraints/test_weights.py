"""Weighted rules, homes and tenants."""

from itertools import permutations

import pytest
import yaml

from agent.workload.model import Container, Resources
from tests.support.node import LAB, Node, burstable, cpus, far, guaranteed, make_pod, near, placement


def towards(name, weight=5):
    return {"match": {"key": "name", "operator": "Equals", "values": [name]}, "weight": weight}


PETER = {
    "nearfar/affinity": yaml.safe_dump({"peter": [towards("sheep")]}),
    "nearfar/anti-affinity": yaml.safe_dump({"peter": [towards("wolf")]}),
}


def create_pod(node, annotations, sizes, order, exact=False):
    total = Resources(sum(size[1].cpu_request for size in sizes.values()))
    known = {name: size[1] for name, size in sizes.items()} if exact else {}
    pod = make_pod("meadow", sizes[order[0]][0], annotations, total=total, containers=known)
    for name in order:
        node.create(Container(name, name, pod, sizes[name][1]))


@pytest.mark.parametrize("order", list(permutations(["peter", "sheep", "wolf"])), ids="-".join)
@pytest.mark.parametrize("counts", [(1, 1, 1), (2, 2, 2), (1, 3, 2), (3, 1, 4), (1, 1, 6)], ids=str)
@pytest.mark.parametrize("exact", [False, True], ids=["from the pod's total", "from its spec"])
def test_peter_in_any_order(order, counts, exact):
    node = Node(LAB)
    create_pod(
        node, PETER, dict(zip(["peter", "sheep", "wolf"], map(guaranteed, counts), strict=True)), order, exact
    )
    assert len(node.zones("peter")) == 1
    assert node.zones("peter") == node.zones("sheep") == node.local_mems("peter")
    assert not node.zones("peter", "socket") & node.zones("wolf", "socket")


@pytest.mark.parametrize("order", list(permutations(["peter", "sheep", "wolf"])), ids="-".join)
@pytest.mark.parametrize("profile", ["spread", "pack"])
def test_shared_peter_needs_no_rebalancer(order, profile):
    node = Node(LAB, defaultProfile=profile)
    create_pod(node, PETER, dict.fromkeys(order, burstable(0.5)), order)
    assert len(node.zones("peter")) == 1 and node.zones("peter") == node.zones("sheep")
    assert not node.zones("peter", "socket") & node.zones("wolf", "socket")
    assert node.settle(3600) == []


def test_room_is_left_for_a_mate_while_other_pods_arrive():
    node = Node(LAB, defaultProfile="pack")
    pod = make_pod("meadow", guaranteed(2)[0], {"nearfar/affinity": "a: [b]"}, total=Resources(4000))
    node.create(Container("a", "a", pod, guaranteed(2)[1]))
    node.add("stranger", guaranteed(2))
    node.create(Container("b", "b", pod, guaranteed(2)[1]))
    assert node.zones("a") == node.zones("b") != node.zones("stranger")


def test_default_scope_is_the_pod_itself_not_its_namesakes():
    node = Node()
    qos, size = burstable()
    node.create(Container("b", "b", make_pod("other", qos), size))
    node.create(Container("a", "a", make_pod("shop", qos, {"nearfar/affinity": "a: [b]"}), size))
    node.settle()
    assert node.cpus("b") == cpus("0-31")


@pytest.mark.parametrize("owner_first", [True, False])
@pytest.mark.parametrize("owner", [guaranteed(2), burstable()], ids=["exclusive owner", "shared owner"])
@pytest.mark.parametrize("target", [guaranteed(2), burstable()], ids=["exclusive target", "shared target"])
@pytest.mark.parametrize("rule", [near, far])
def test_a_rule_counts_whoever_comes_first(owner_first, owner, target, rule):
    node = Node()
    arrivals = [("owner", owner, rule(target=5)), ("target", target, {})]
    for arrival in arrivals if owner_first else arrivals[::-1]:
        node.add(*arrival)
    node.settle()
    assert len(node.zones("owner")) == len(node.zones("target")) == 1
    assert (node.zones("owner") == node.zones("target")) == (rule is near)
    assert (node.zones("owner", "socket") == node.zones("target", "socket")) == (rule is near)


def test_on_one_node_the_cache_is_what_counts():
    node = Node("l3=4,cores=4")
    node.add("db", guaranteed(2))
    node.add("cache", burstable(), near(db=1))
    node.add("batch", burstable(), far(db=1))
    assert node.zones("cache", "l3") == node.zones("db", "l3") != node.zones("batch", "l3")
    assert len(node.zones("batch", "l3")) == 1


def test_within_the_node_nearer_is_better():
    node = Node("nodes=2,l3=4,cores=4")
    node.add("db", guaranteed(2), placement(nodeName="l3/6"))
    node.add("proxy", guaranteed(2), near(db=1))
    assert node.zones("proxy", "l3") == {6}


def test_most_weight_comes_first_and_the_rest_is_reported():
    node = Node()
    for name, zone in (("a", 1), ("b", 2), ("c", 2)):
        node.add(name, guaranteed(1), placement(nodeName=f"numa/{zone}"))
    node.add("it", guaranteed(1), near(a=50, b=30, c=30))
    report = node.engine.report()
    assert node.zones("it") == {2}
    assert (report.weight_met, report.weight_total) == (60, 110)
    assert node.warnings("it").startswith("unmet: near") and "weight 50" in node.warnings("it")


def test_weights_are_summed_per_pair():
    node = Node()
    node.add("db", guaranteed(1))
    node.add("it", guaranteed(1), near(db=3) | far(db=5))
    assert node.zones("it", "socket") != node.zones("db", "socket")
    assert (node.engine.report().weight_total, node.warnings("it")) == (2, "")


def test_an_exclusive_container_splits_rather_than_join_its_enemy():
    node = Node("nodes=3,cores=8")
    for name, zone, count in (("a", 0, 4), ("b", 1, 5), ("enemy", 2, 1)):
        node.add(name, guaranteed(count), placement(nodeName=f"numa/{zone}"))
    node.add("it", guaranteed(6), far(enemy=1))
    assert node.zones("it") == {0, 1}


def test_a_sharer_makes_way_for_an_exclusive_container_that_is_placed_only_once():
    node = Node(LAB, sharedLevel="numa")
    node.add("db", guaranteed(1), placement(nodeName="numa/2"))
    node.add("filler", burstable(3), near(db=1))
    node.add("proxy", guaranteed(2), near(db=50))
    assert node.zones("proxy") == {2} != node.zones("filler")
    assert "makes way for default/proxy/main" in node.said("moved")[0].reason


@pytest.mark.parametrize(
    ("size", "nodes"),
    [(burstable(1), 1), (burstable(1, 8), 1), (burstable(1, 9), 2), (burstable(9), 2), (burstable(1, 64), 4)],
)
def test_a_home_is_widened_until_request_and_limit_fit(size, nodes):
    node = Node(sharedLevel="numa")
    node.add("it", size)
    assert len(node.zones("it")) == nodes


def test_requests_homed_in_a_zone_never_exceed_it():
    node = Node(LAB)
    node.add("db", guaranteed(2), placement(nodeName="numa/1"))
    for index in range(3):
        node.add(f"web{index}", burstable(1), near(db=1))
    assert [node.zones(f"web{index}") for index in range(3)] == [{1}, {1}, {0}]


def test_a_home_widens_when_a_grant_leaves_less_than_its_limit():
    node = Node(LAB, sharedLevel="numa")
    node.add("web", burstable(1, 4))
    (home,) = node.zones("web")
    node.add("db", guaranteed(2), placement(nodeName=f"numa/{home}"))
    node.settle()
    assert len(node.cpus("web")) >= 4


@pytest.mark.parametrize(("config", "nodes"), [({}, 1), ({"unlimitedBurstable": "socket"}, 2)])
def test_unlimited_burstable_applies_only_when_set(config, nodes):
    node = Node(**config)
    node.add("it", burstable(), near(other=1))
    node.add("annotated", burstable(), {"unlimited-burstable.nearfar": "package"})
    assert (len(node.zones("it")), len(node.zones("annotated"))) == (nodes, 2)


def test_spread_breaks_ties_by_container_count():
    node = Node(sharedLevel="numa")
    for index in range(8):
        node.add(f"idle{index}", burstable(0))
    assert sorted(min(node.zones(f"idle{index}")) for index in range(8)) == [0, 0, 1, 1, 2, 2, 3, 3]


def test_a_target_floats_again_when_the_rule_is_gone():
    node = Node()
    node.add("target")
    node.add("owner", guaranteed(1), near(target=1))
    node.settle()
    assert len(node.zones("target")) == 1
    node.remove("owner")
    node.settle()
    assert (node.cpus("target"), node.mems("target")) == (cpus("0-31"), cpus("0-3"))


@pytest.mark.parametrize(("namespace", "narrowed"), [("tenant", False), ("kube-system", True)])
def test_only_a_trusted_rule_narrows_another_namespace(namespace, narrowed):
    node = Node()
    node.add("before")
    node.add("owner", guaranteed(1), far(before=1, after=1), namespace=namespace)
    node.add("after")
    node.settle(3600)
    assert [len(node.zones(name)) == 1 for name in ("before", "after")] == [narrowed] * 2


def test_an_untrusted_rule_steers_newcomers_but_moves_nobody():
    node = Node(sharedLevel="numa")
    node.add("resident")
    zone = min(node.zones("resident"))
    annotations = far(resident=100, newcomer=100) | placement(nodeName=f"numa/{zone}")
    node.add("owner", guaranteed(1), annotations, namespace="tenant")
    node.add("newcomer", guaranteed(1))
    assert node.settle(3600) == []
    assert node.zones("newcomer", "socket") != node.zones("owner", "socket")


def test_a_newcomers_own_rule_outranks_any_untrusted_one():
    node = Node()
    node.add("db", guaranteed(1), placement(nodeName="numa/1"))
    node.add("bully", guaranteed(1), far(cache=1000) | placement(nodeName="numa/1"), namespace="tenant")
    node.add("cache", burstable(), near(db=1))
    assert node.settle(3600) == [] and node.zones("cache") == {1}


@pytest.mark.parametrize(("key", "together"), [("colocateNamespaces", True), ("colocatePods", False)])
def test_implicit_colocation(key, together):
    node = Node(**{key: True})
    node.add("a")
    node.add("b")
    assert (node.zones("a") == node.zones("b")) == together


def test_tags_come_from_the_configuration_and_from_annotations():
    rule = {"scope": {"operator": "AlwaysTrue"}, "match": {"key": "tags/noisy", "operator": "Exists"}}
    node = Node(tags=[{"pod": "batch-*", "tags": {"noisy": "yes"}}])
    node.add("batch-1", guaranteed(1))
    node.add("etl", guaranteed(1), {"nearfar/tags": "noisy: very"})
    node.add("quiet", guaranteed(1))
    node.add("db", guaranteed(1), {"nearfar/anti-affinity": yaml.safe_dump({"main": [rule]})})
    (report,) = node.engine.explain("default", "db", "main").rules
    assert report.matched == ("default/batch-1/main", "default/etl/main")


def test_a_malformed_hint_is_a_warning_and_a_malformed_placement_a_refusal():
    node = Node()
    assert len(node.add("hinted", guaranteed(2), {"nearfar/affinity": "main: [{match: 3}]"})) == 2
    assert "nearfar/affinity, line 1" in node.warnings("hinted")
    assert [notice.pod for notice in node.said("bad-annotation")] == ["hinted"]
    assert "nearfar/placement, line 1" in node.refusal("hard", burstable(), {"nearfar/placement": "main: 3"})


def test_with_one_cache_farther_is_another_core():
    node = Node("cores=4,threads=2", reserved={"count": 2})
    node.add("wolf", guaranteed(1))
    node.add("peter", guaranteed(1), far(wolf=1))
    assert node.zones("peter", "core") != node.zones("wolf", "core")
