"""Kubernetes' scheduling words, with CPUs for nodes."""

from itertools import permutations

import pytest

from agent.workload.model import Container, Resources
from tests.support.node import (
    ENFORCED,
    LAB,
    MOVABLE,
    PREFERRED,
    REQUIRED,
    Node,
    burstable,
    cpus,
    guaranteed,
    make_pod,
    placement,
    term,
)

SSD = [{"cpus": "8-15", "labels": {"disktype": "ssd"}}, {"zone": "numa/3", "labels": {"disktype": "hdd"}}]


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def node_affinity(*terms, strength=REQUIRED):
    return placement(nodeAffinity={strength: {"nodeSelectorTerms": [{"matchExpressions": x} for x in terms]}})


def apart(app, key, strength=REQUIRED, **more):
    return placement(podAntiAffinity={strength: [term(app, key, **more)]})


def beside(app, key, strength=REQUIRED, **more):
    return placement(podAffinity={strength: [term(app, key, **more)]})


def taint(zone, effect):
    return [{"zone": zone, "taints": [{"key": "dedicated", "value": "db", "effect": effect}]}]


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        pytest.param(placement(nodeName="socket/1"), "16-31", id="nodeName"),
        pytest.param(placement(nodeSelector={"disktype": "ssd"}), "8-15", id="nodeSelector"),
        pytest.param(node_affinity([expression("disktype", "NotIn", "ssd")]), "0-7,16-31", id="NotIn"),
        pytest.param(node_affinity([expression("disktype", "Exists")]), "8-15,24-31", id="Exists"),
        pytest.param(node_affinity([expression("disktype", "DoesNotExist")]), "0-7,16-23", id="DoesNotExist"),
        pytest.param(node_affinity([expression("core", "Gt", "9")]), "20-31", id="Gt compares integers"),
        pytest.param(
            node_affinity([expression("core", "Lt", "10"), expression("numa", "Gt", "1")]), "16-19", id="and"
        ),
        pytest.param(
            node_affinity([expression("numa", "In", "0")], [expression("core", "In", "15")]),
            "0-7,30-31",
            id="or",
        ),
        pytest.param(
            placement(nodeSelector={"topology.kubernetes.io/zone": "1"}), "16-31", id="zone is socket"
        ),
    ],
)
def test_cpu_selection(annotations, expected):
    node = Node(zones=SSD)
    assert node.add("shared", burstable(), annotations) == cpus(expected)
    assert node.add("exclusive", guaranteed(2), annotations) <= cpus(expected)


@pytest.mark.parametrize("size", [guaranteed(2), burstable()], ids=["exclusive", "shared"])
def test_preferred_node_affinity_adds_up_and_never_refuses(size):
    def prefer(weight, *values):
        return {"weight": weight, "preference": {"matchExpressions": [expression(*values)]}}

    node = Node(zones=SSD)
    wishes = [
        prefer(60, "disktype", "In", "ssd"),
        prefer(40, "socket", "In", "1"),
        prefer(30, "numa", "In", "2"),
    ]
    node.add("it", size, placement(nodeAffinity={PREFERRED: [*wishes, prefer(100, "numa", "In", "9")]}))
    assert node.zones("it") == {2}


def test_an_unknown_label_is_named_in_the_refusal():
    reason = Node(zones=SSD).refusal("it", burstable(), placement(nodeSelector={"disktyp": "ssd"}))
    assert reason.startswith("0 of 4 NUMA nodes fit: 4 do not match disktyp=ssd")
    assert "did you mean" in reason


def test_the_refusal_counts_each_cause_and_the_retry_succeeds():
    node = Node()
    for zone in (0, 1):
        node.add(f"batch{zone}", guaranteed(1), placement(nodeName=f"numa/{zone}"), app="batch")
        node.add(f"big{zone}", guaranteed(3), placement(nodeName=f"numa/{zone + 2}"))
    rules = placement(within="numa", podAntiAffinity={REQUIRED: [term("batch", "numa")]})
    assert node.refusal("db", guaranteed(6), rules) == (
        "0 of 4 NUMA nodes fit: 2 hold a container matching app=batch, 2 have fewer than 6 free CPUs"
    )
    explanation = node.engine.explain("default", "db", "main")
    assert [row.refusal for row in explanation.candidates][1:3] == [
        "holds a container matching app=batch",
        "has fewer than 6 free CPUs",
    ]
    node.remove("big1")
    node.add("db", guaranteed(6), rules)
    assert (node.zones("db"), node.engine.report().refused) == ({3}, ())


def test_alignment_is_soft_unless_asked_for():
    node = Node("nodes=2,cores=4")
    node.add("a", guaranteed(1), placement(nodeName="numa/0"))
    node.add("b", guaranteed(2), placement(nodeName="numa/1"))
    reason = node.refusal("aligned", guaranteed(4), placement(within="numa"))
    assert reason == "0 of 2 NUMA nodes fit: 2 have fewer than 4 free CPUs"
    assert len(node.add("soft", guaranteed(4))) == 4


def test_whole_cores_cannot_be_shared():
    assert "needs exclusive CPUs" in Node().refusal("it", burstable(), placement(wholeCores=True))


@pytest.mark.parametrize("size", [guaranteed(2), burstable()], ids=["exclusive", "shared"])
def test_replicas_one_to_a_socket(size):
    node = Node()
    for name in ("a", "b"):
        node.add(name, size, apart("web", "socket"), app="web")
    assert node.zones("a", "socket") | node.zones("b", "socket") == {0, 1}
    assert node.refusal("c", size, apart("web", "socket"), app="web").startswith("0 of 2 sockets fit: 2 hold")


@pytest.mark.parametrize("order", list(permutations(["app", "proxy", "logs"])))
@pytest.mark.parametrize("owner", ["'*'", "app"])
@pytest.mark.parametrize("strength", [REQUIRED, PREFERRED])
@pytest.mark.parametrize(("key", "replicas"), [("socket", 2), ("numa", 4)])
def test_a_replica_of_several_containers_takes_up_one_zone(order, owner, strength, key, replicas):
    node = Node()
    item = term("web", key) if strength == REQUIRED else {"weight": 1, "podAffinityTerm": term("web", key)}
    rules = {
        x: text.replace("'*'", owner) for x, text in placement(podAntiAffinity={strength: [item]}).items()
    }
    qos, sizes = (
        guaranteed(1)[0],
        {"app": guaranteed(2)[1], "proxy": guaranteed(1)[1], "logs": guaranteed(0.1)[1]},
    )
    for replica in range(replicas):
        pod = make_pod(f"web{replica}", qos, rules, app="web", containers=sizes)
        for name in order:
            node.create(Container(f"{replica}/{name}", name, pod, sizes[name]))
    node.settle(3600)
    assert [node.warnings(x) for x in node.engine.ids()] == [""] * 3 * replicas
    assert all(node.zones(f"{x}/app", key) == node.zones(f"{x}/proxy", key) for x in range(replicas))


def test_a_pods_anti_affinity_spares_its_own_containers():
    node = Node()
    qos, size = guaranteed(2)
    pod = make_pod("web", qos, apart("web", "machine"))
    for name in ("app", "sidecar"):
        assert len(node.create(Container(name, name, pod, size))) == 2


@pytest.mark.parametrize("owner_first", [True, False])
def test_anti_affinity_binds_floating_sharers(owner_first):
    node = Node("l3=4,cores=4")
    arrivals = [("db", guaranteed(2), apart("batch", "l3")), ("batch", burstable(1, 12), {})]
    for arrival in arrivals if owner_first else arrivals[::-1]:
        node.add(*arrival)
    assert not node.zones("db", "l3") & node.zones("batch", "l3")
    assert len(node.cpus("batch")) == 12


def test_anti_affinity_of_cores_does_not_shut_its_target_into_one():
    node = Node()
    node.add("batch")
    node.add("db", guaranteed(1), apart("batch", "core"))
    node.settle()
    assert not node.zones("db", "core") & node.zones("batch", "core")
    assert len(node.cpus("batch")) >= 6


def test_a_residents_anti_affinity_refuses_a_newcomer():
    node = Node()
    node.add("db", guaranteed(2), apart("batch", "machine"))
    assert "whose anti-affinity keeps away app=batch" in node.refusal("batch")


def test_a_sharer_in_the_way_of_a_hard_rule_moves():
    node = Node(sharedLevel="numa")
    node.add("batch")
    zone = min(node.zones("batch"))
    node.add(
        "db",
        guaranteed(2),
        placement(nodeName=f"numa/{zone}", podAntiAffinity={REQUIRED: [term("batch", "numa")]}),
    )
    assert node.zones("db") == {zone} != node.zones("batch")


def test_an_untrusted_rule_neither_narrows_nor_refuses_and_its_owner_yields():
    node = Node()
    rule = apart("batch", "numa", namespaces=["default"])
    node.add("floater", app="batch")
    assert "only a trusted namespace may narrow" in node.refusal(
        "owner", burstable(), rule, namespace="tenant"
    )
    node.remove("floater")
    node.add("owner", burstable(), rule, namespace="tenant")
    zone = min(node.zones("owner"))
    node.add("pinned", guaranteed(1), placement(nodeName=f"numa/{zone}"), app="batch")
    assert [move.pod for move in node.settle()] == ["owner"]
    assert node.zones("pinned") == {zone} != node.zones("owner")
    node.add("floater", app="batch")
    node.settle()
    assert len(node.zones("floater")) == 4
    assert "in violation" in node.warnings("owner")


def test_a_term_without_namespaces_sees_only_its_own():
    node = Node()
    node.add("batch", namespace="other")
    assert len(node.add("db", guaranteed(2), apart("batch", "machine"))) == 2


def test_required_affinity_waits_for_its_partner():
    node = Node()
    assert (
        node.refusal("cache", burstable(), beside("db", "numa"))
        == "0 of 4 NUMA nodes fit: 4 hold no container matching app=db"
    )
    node.add("db", guaranteed(2))
    node.add("cache", burstable(), beside("db", "numa"))
    assert node.zones("cache") == node.zones("db")


def test_the_first_of_a_group_affine_to_itself_may_start():
    node = Node()
    for name in "abc":
        node.add(name, guaranteed(2), beside("ring", "numa"), app="ring")
    assert len(node.zones("a") | node.zones("b") | node.zones("c")) == 1
    assert [node.warnings(name) for name in "abc"] == [""] * 3


@pytest.mark.parametrize("order", [("sidecar", "web"), ("web", "sidecar")])
@pytest.mark.parametrize("sidecar", [0.1, 1], ids=["shared", "exclusive"])
def test_a_replicas_own_sidecar_does_not_stand_in_for_its_group(order, sidecar):
    node = Node()
    rules = {key: text.replace("'*'", "web") for key, text in beside("ring", "numa").items()}
    (qos, web), (_, small) = guaranteed(2), guaranteed(sidecar)
    sizes = {"web": web, "sidecar": small}
    for replica in "ab":
        pod = make_pod(replica, qos, rules, app="ring", containers=sizes)
        for name in order:
            node.create(Container(f"{replica}/{name}", name, pod, sizes[name]))
    node.settle(3600)
    assert node.zones("a/web") == node.zones("b/web")


@pytest.mark.parametrize("order", [("db", "logs"), ("logs", "db")])
@pytest.mark.parametrize("cache", [guaranteed(1), burstable()], ids=["exclusive", "shared"])
@pytest.mark.parametrize(
    ("db", "logs"),
    [(guaranteed(2), guaranteed(0.1)), (guaranteed(2), guaranteed(1)), (burstable(2), burstable())],
)
def test_an_affinity_to_a_pod_prefers_its_largest_container_to_its_sidecar(order, cache, db, logs):
    node = Node()
    pod, sizes = make_pod("db", db[0]), {"db": db[1], "logs": logs[1]}
    for name in order:
        node.create(Container(name, name, pod, sizes[name]))
    node.add("cache", cache, beside("db", "numa"))
    node.settle(3600)
    assert node.zones("cache") == node.zones("db")


def test_each_required_affinity_term_may_be_met_by_another_pod():
    node = Node()
    node.add("db", guaranteed(1), placement(nodeName="numa/2"))
    node.add("queue", guaranteed(1), placement(nodeName="numa/3"))
    node.add(
        "it", guaranteed(1), placement(podAffinity={REQUIRED: [term("db", "socket"), term("queue", "numa")]})
    )
    assert node.zones("it") == {3}


@pytest.mark.parametrize("order", [("web", "db"), ("db", "web")])
def test_required_affinity_inside_a_pod_holds_in_either_order(order):
    node = Node(LAB)
    qos, size = guaranteed(2)
    rules = {
        "nearfar/placement": beside("shop", "numa", containers=["db"])["nearfar/placement"].replace(
            "'*'", "web"
        )
    }
    pod = make_pod("shop", qos, rules, total=Resources(4000))
    for name in order:
        node.create(Container(name, name, pod, size))
    assert node.zones("web") == node.zones("db")


def test_a_movable_partner_comes_along_when_its_zone_is_full():
    node = Node(LAB, sharedLevel="numa")
    node.add("db", burstable(1))
    zone = min(node.zones("db"))
    node.add("filler", guaranteed(2), placement(nodeName=f"numa/{zone}"))
    node.add("proxy", guaranteed(2), beside("db", "numa"))
    assert node.zones("proxy") == node.zones("db") != {zone}


def test_preferred_anti_affinity_without_a_key_means_every_level():
    node = Node()
    node.add("batch", guaranteed(1), placement(nodeName="numa/2"))
    node.add(
        "db",
        guaranteed(1),
        placement(podAntiAffinity={PREFERRED: [{"weight": 1, "podAffinityTerm": term("batch", "")}]}),
    )
    assert node.zones("db", "socket") == {0}


def test_any_label_is_a_topology_key():
    node = Node(
        zones=[{"cpus": "2-5,26-27", "labels": {"rail": "a"}}, {"cpus": "8-11", "labels": {"rail": "b"}}]
    )
    node.add("db", guaranteed(4), placement(nodeSelector={"rail": "a"}))
    assert node.add("proxy", guaranteed(2), beside("db", "rail")) == {26, 27}


@pytest.mark.parametrize(
    ("strength", "size", "extra", "moves"),
    [
        pytest.param(REQUIRED, burstable(), {}, False, id="ignored during execution"),
        pytest.param(ENFORCED, burstable(), {}, True, id="required during execution"),
        pytest.param(ENFORCED, guaranteed(2), {}, False, id="exclusive stays"),
        pytest.param(ENFORCED, guaranteed(2), MOVABLE, True, id="movable exclusive"),
    ],
)
def test_labels_change_under_a_running_container(strength, size, extra, moves):
    node = Node(zones=SSD)
    node.add("it", size, node_affinity([expression("disktype", "In", "ssd")], strength=strength) | extra)
    node.reconfigure(zones=[{"zone": "numa/2", "labels": {"disktype": "ssd"}}])
    node.settle(3600)
    assert node.zones("it") == ({2} if moves else {1})
    assert ("in violation" in node.warnings("it")) != moves
    assert bool(node.said("unmet")) != moves


@pytest.mark.parametrize(("extra", "zone"), [({}, 2), ({"nearfar/movable": "false"}, 1)])
def test_a_container_that_waits_is_moved_by_a_repair_unless_it_says_not_to(extra, zone):
    node = Node(zones=SSD)
    rules = node_affinity([expression("disktype", "In", "ssd")], strength=ENFORCED)
    node.add("it", guaranteed(2), rules | extra)
    node.resize("it", guaranteed(40))
    node.reconfigure(zones=SSD, reserved={"cpus": "8-15"})
    node.reconfigure(zones=[{"zone": "numa/2", "labels": {"disktype": "ssd"}}], reserved={"cpus": "8-15"})
    node.settle(3600)
    assert (node.report("it").mode, node.zones("it")) == ("waiting", {zone})


@pytest.mark.parametrize(("strength", "follows"), [(REQUIRED, False), (ENFORCED, True)])
def test_a_partner_comes_back_elsewhere(strength, follows):
    node = Node()
    node.add("db", guaranteed(2), placement(nodeName="numa/1"))
    node.add("cache", burstable(), beside("db", "numa", strength))
    node.remove("db")
    node.add("db2", guaranteed(2), placement(nodeName="numa/3"), app="db")
    node.settle(3600)
    assert node.zones("cache") == ({3} if follows else {1})


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        ({"key": "dedicated", "value": "db"}, True),
        ({"key": "dedicated", "value": "web"}, False),
        ({"key": "dedicated", "operator": "Exists"}, True),
        ({"operator": "Exists"}, True),
        ({"key": "other", "operator": "Exists"}, False),
        ({"key": "dedicated", "operator": "Exists", "effect": "NoExecute"}, False),
    ],
)
def test_tolerations(toleration, tolerated):
    node = Node(zones=taint("socket/1", "NoSchedule"))
    assert node.add("it", burstable(), placement(tolerations=[toleration])) == cpus(
        "0-31" if tolerated else "0-15"
    )


def test_no_schedule_leaves_running_containers_and_lifting_it_widens_the_rest():
    node = Node()
    node.add("before")
    node.reconfigure(zones=taint("socket/1", "NoSchedule"))
    node.add("after")
    node.settle(3600)
    assert (node.cpus("before"), node.cpus("after")) == (cpus("0-31"), cpus("0-15"))
    assert "have the taint dedicated=db:NoSchedule" in node.refusal(
        "it", burstable(), placement(nodeName="socket/1")
    )
    node.reconfigure(zones=[])
    assert node.cpus("after") == cpus("0-31")


def test_prefer_no_schedule_is_used_last():
    node = Node(LAB, zones=taint("socket/1", "PreferNoSchedule"))
    assert node.add("web") == cpus("0-7")
    assert node.add("a", guaranteed(6)) <= cpus("0-7")
    assert node.add("b", guaranteed(4)) <= cpus("8-15")


def test_no_execute_drains_a_socket():
    node = Node(LAB)
    node.add("floater")
    node.add("stuck", burstable(), placement(nodeName="numa/3"))
    node.add("tolerant", guaranteed(1), placement(nodeName="numa/2", tolerations=[{"operator": "Exists"}]))
    node.add("filler", guaranteed(6), placement(nodeName="socket/0"))
    node.add("db", guaranteed(2), {"nearfar/movable": "false"})
    node.add("big", guaranteed(3))
    node.remove("filler")
    assert node.zones("db", "socket") == node.zones("big", "socket") == {1}
    node.reconfigure(zones=taint("socket/1", "NoExecute"))
    assert [node.zones(name, "socket") for name in ("floater", "db", "big", "tolerant")] == [
        {0},
        {0},
        {0},
        {1},
    ]
    assert (len(node.exclusive("db")), len(node.exclusive("big"))) == (2, 3)
    assert "NoExecute" in node.warnings("stuck") and node.zones("stuck") == {3}


def test_toleration_seconds_run_out_even_across_a_restart():
    node = Node()
    tolerations = [{"key": "dedicated", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}]
    node.add("it", burstable(), placement(tolerations=tolerations))
    node.reconfigure(zones=taint("socket/1", "NoExecute"))
    node.settle(40)
    node.restart()
    node.settle(19)
    assert node.cpus("it") == cpus("0-31")
    node.settle(2)
    assert node.cpus("it") == cpus("0-15")
    node.settle(3600)
    assert node.cpus("it") == cpus("0-15")


def test_a_grant_leaves_a_required_partner_a_cpu_in_each_domain():
    node = Node("l3=2,cores=2,threads=1", reserved={"cpus": "0"})
    node.add("db", burstable(0), placement(within="socket"))
    assert node.add("proxy", guaranteed(2), beside("db", "l3")) in ({1, 2}, {1, 3})


def test_a_misspelt_label_value_gets_a_hint():
    assert "did you mean" in Node().refusal(
        "it", burstable(), placement(nodeSelector={"core-type": "perfomance"})
    )


@pytest.mark.parametrize("restart", [True, False])
def test_a_resize_that_its_rules_cannot_hold_keeps_them_and_waits(restart):
    node = Node(LAB)
    before = node.add("db", guaranteed(2), placement(within="numa", wholeCores=True))
    assert node.resize("db", guaranteed(5)) == before
    node.settle(600)
    if restart:
        node.restart()
    assert node.cpus("db") == before and all(rule.met for rule in node.report("db").rules)
    assert node.warnings("db").startswith("waits for 3 exclusive CPUs and keeps those that it has")
    assert node.resize("db", guaranteed(2)) == before and not node.warnings("db")
