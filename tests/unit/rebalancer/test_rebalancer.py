"""Strategies, and the restraint on them."""

import pytest

from agent.engine.outcomes import Use
from tests.benchmarks.quality import planted
from tests.support.node import (
    ENFORCED,
    LAB,
    MOVABLE,
    REQUIRED,
    Node,
    best_effort,
    burstable,
    far,
    guaranteed,
    near,
    placement,
    term,
)


def strategies(**settings):
    return {"rebalancer": {"strategies": settings}}


def kept_apart(size=None, annotations=None, weight=5, pod=None, **config):
    """A cache that wants its database's node, which a neighbour fills."""
    node = Node(LAB, **config)
    node.add("db", guaranteed(2), placement(nodeName="numa/2"))
    node.add("neighbour", guaranteed(2), placement(nodeName="numa/2"))
    node.add("cache", size or burstable(1), near(db=weight) | (annotations or {}), **pod or {})
    assert node.settle() == [] and node.zones("cache") == {3}
    node.remove("neighbour")
    return node


def test_a_container_joins_its_partner_when_a_neighbour_leaves():
    node = kept_apart()
    assert [(x.pod, x.before, x.after, x.strategy) for x in node.settle()] == [
        ("cache", "12-15", "10-11", "ruleWeight")
    ]
    assert "met better" in node.engine.report().moves[0].reason
    assert node.settle(86_400) == []


@pytest.mark.parametrize(
    ("case", "moves"),
    [
        pytest.param({"size": guaranteed(1)}, False, id="exclusive"),
        pytest.param({"size": guaranteed(1), "annotations": MOVABLE}, True, id="movable exclusive"),
        pytest.param({"annotations": {"nearfar/movable": "false"}}, False, id="immovable sharer"),
        pytest.param({"pod": {"priority": 2_000_000_000}}, False, id="critical"),
        pytest.param({"pod": {"owner": "DaemonSet/agent"}}, False, id="DaemonSet"),
        pytest.param(
            {"pod": {"owner": "DaemonSet/a"}, "rebalancer": {"leaveOut": {"daemonSets": False}}},
            True,
            id="DaemonSet let in",
        ),
        pytest.param({"pod": {"owner": ""}}, True, id="no owner"),
        pytest.param(
            {"pod": {"owner": ""}, "rebalancer": {"leaveOut": {"ownerless": True}}},
            False,
            id="no owner left out",
        ),
        pytest.param(
            {"pod": {"local_storage": True}, "rebalancer": {"leaveOut": {"localStorage": True}}},
            False,
            id="local storage",
        ),
        pytest.param(
            {"pod": {"budgets": ("default/b",)}, "rebalancer": {"leaveOut": {"spentBudget": True}}},
            False,
            id="spent budget",
        ),
        pytest.param(strategies(ruleWeight={"leastGain": 6}), False, id="gains too little"),
        pytest.param(strategies(ruleWeight={"leastGain": 5}), True, id="gains just enough"),
        pytest.param(strategies(ruleWeight={"enabled": False}), False, id="switched off"),
        pytest.param({"rebalancer": {"movesPerMinute": 0}}, False, id="no budget"),
    ],
)
def test_who_may_move(case, moves):
    node = kept_apart(**case)
    node.engine.set_budgets({"default/b": 0})
    assert bool(node.settle(3600)) == moves


def test_a_cool_down_follows_a_move():
    node = kept_apart()
    assert len(node.settle()) == 1
    node.remove("db")
    node.add("db", guaranteed(2), placement(nodeName="numa/0"))
    assert node.settle(29) == []
    assert len(node.settle(2)) == 1 and node.zones("cache") == {0}


def test_the_budget_paces_moves_and_best_effort_goes_first():
    closed = [{"zone": "numa/3", "taints": [{"key": "k", "effect": "NoSchedule"}]}]
    node = Node(zones=closed)
    node.add("db", guaranteed(1), placement(nodeName="numa/3", tolerations=[{"operator": "Exists"}]))
    sizes = {"guaranteed": guaranteed(0.5), "burstable": burstable(), "best-effort": best_effort()}
    for name, size in sizes.items():
        node.add(name, size, near(db=1))
    node.reconfigure(rebalancer={"movesPerMinute": 1})
    assert [[move.pod for move in node.settle(59)] for _ in sizes] == [[name] for name in reversed(sizes)]


def test_an_affine_group_moves_together():
    node = Node(LAB)
    node.add("a", burstable(1), near(b=50, db=5))
    node.add("b", burstable(1), near(a=50))
    node.add("db", burstable(1), placement(nodeName="numa/3"))
    assert node.zones("a") == node.zones("b") != {3}
    assert {move.pod for move in node.settle()} == {"a", "b"}
    assert node.zones("a") == node.zones("b") == {3}


@pytest.mark.parametrize(("namespace", "trades"), [("default", True), ("other", False)])
def test_containers_trade_places_within_a_tenant(namespace, trades):
    node = Node("nodes=2,cores=4", sharedLevel="numa")
    node.add("filler", burstable(3), namespace=namespace)
    zone = min(node.zones("filler"))
    node.add("cache", burstable(3), near(db=10))
    node.add("db", burstable(1), placement(nodeName=f"numa/{zone}"))
    assert len(node.settle(3600)) == (2 if trades else 0)
    assert (node.zones("cache") == {zone}) == trades


@pytest.mark.parametrize("namespace", ["default", "other"])
def test_a_chase_comes_to_an_end(namespace):
    node = Node()
    node.add("fox", burstable(), near(hen=10))
    node.add("hen", burstable(), far(fox=10), namespace=namespace)
    assert len(node.settle(86_400)) <= 1


def test_a_dry_run_changes_nothing_and_tells_the_truth():
    node = kept_apart()
    before, preview = node.assignments(), node.rebalancer.preview()
    preview.settle(node.now, until=node.now)
    assert node.assignments() == before
    assert preview.engine.take_notices() == node.settle()


@pytest.mark.parametrize(
    ("strength", "settings", "repaired"),
    [
        (ENFORCED, {}, True),
        (REQUIRED, {}, False),
        (REQUIRED, {"includeIgnored": True}, True),
        (ENFORCED, {"enabled": False}, False),
    ],
)
def test_repair_of_anti_affinity(strength, settings, repaired):
    def rails(second):
        return [
            {"zone": "socket/0", "labels": {"rail": "a"}},
            {"zone": "numa/2", "labels": {"rail": second}},
            {"zone": "numa/3", "labels": {"rail": "c"}},
        ]

    node = Node(zones=rails("b"))
    node.add("db", guaranteed(1), placement(nodeName="numa/2"))
    node.add("it", burstable(), placement(podAntiAffinity={strength: [term("db", "rail")]}))
    assert node.zones("it") == {0, 1}
    node.reconfigure(zones=rails("a"), **strategies(antiAffinity=settings))
    node.settle(3600)
    assert (node.zones("it") == {3}) == repaired != ("in violation" in node.warnings("it"))


def crowded_while_tainted(add, **config):
    """Fill node 0 while the other is closed, then open it."""
    closed = [{"zone": "numa/1", "taints": [{"key": "k", "effect": "NoSchedule"}]}]
    node = Node("nodes=2,cores=8", sharedLevel="numa", zones=closed)
    add(node)
    node.reconfigure(sharedLevel="numa", **config)
    return node


@pytest.mark.parametrize(("settings", "moved"), [({}, 2), ({"tolerated": 2}, 1), ({"enabled": False}, 0)])
def test_duplicates_are_spread(settings, moved):
    def add(node):
        for index in range(4):
            node.add(f"web{index}", owner="ReplicaSet/web")

    node = crowded_while_tainted(add, **strategies(duplicates=settings))
    assert [move.strategy for move in node.settle(3600)] == ["duplicates"] * moved


@pytest.mark.parametrize(
    ("request_", "settings", "moved"),
    [
        pytest.param(2, {}, 1, id="CPU requests"),
        pytest.param(1, {}, 0, id="below the high threshold"),
        pytest.param(2, {"enabled": False}, 0, id="switched off"),
        pytest.param(0, {"low": {"containers": 2}, "high": {"containers": 2}}, 2, id="container count"),
        pytest.param(0, {"by": "use"}, 1, id="measured use"),
    ],
)
def test_load_goes_from_high_zones_to_low_ones(request_, settings, moved):
    def add(node):
        for index in range(4):
            node.add(f"web{index}", burstable(request_))

    node = crowded_while_tainted(add, **strategies(utilization=settings))
    node.engine.observe({f"web{index}": Use(cpu=1800) for index in range(4)})
    assert [move.strategy for move in node.settle(3600)] == ["utilization"] * moved


def test_load_is_not_evened_out_at_the_cost_of_a_rule():
    node = Node("nodes=2,cores=8")
    node.add("db", burstable(4))
    node.add("cache", burstable(4), near(db=1))
    node.settle(3600)
    assert node.zones("db") == node.zones("cache") and len(node.zones("db")) == 1


@pytest.mark.parametrize(("annotations", "moved"), [(MOVABLE, 1), ({}, 0)])
def test_defragmenting_frees_a_whole_core(annotations, moved):
    node = Node("cores=3,threads=2", reserved={"count": 2})
    for index in range(4):
        node.add(f"c{index}", guaranteed(1), annotations)
    node.remove("c2", "c3")
    assert [move.strategy for move in node.settle(3600)] == ["defragment"] * moved
    assert len(node.zones("c0", "core") | node.zones("c1", "core")) == 2 - moved


def test_defragmenting_frees_a_whole_cache():
    node = Node("l3=2,cores=8")
    node.add("a", guaranteed(2), MOVABLE)
    node.add("gone", guaranteed(5))
    node.add("b", guaranteed(2), MOVABLE)
    node.remove("gone")
    assert node.zones("a", "l3") != node.zones("b", "l3")
    assert len(node.settle(3600)) == 1 and node.zones("a", "l3") == node.zones("b", "l3")


def test_unmet_rules_are_announced_once():
    node = kept_apart(size=guaranteed(1))
    node.settle(60)
    node.add("other")
    node.settle(60)
    assert [notice.pod for notice in node.said("unmet")] == ["cache"]


@pytest.mark.parametrize("seed", [0, 1])
def test_the_quality_workload_settles_near_its_hidden_placement(seed):
    share, moves_per_arrival = planted.settled(seed)
    assert share >= 0.99 and moves_per_arrival < 1


def test_load_is_not_moved_to_where_it_would_be_just_as_high():
    node = Node("l3=2,cores=4", sharedLevel="l3")
    node.add("noisy", burstable(4))
    assert node.settle(3600) == []


def test_a_home_named_by_cpus_is_not_moved_only_to_grow_back():
    node = Node("nodes=3,cores=4")
    node.add("db", guaranteed(3), placement(nodeName="numa/1"))
    node.add("it", burstable(1), placement(nodeSelector={"core-type": "performance"}))
    node.add("web", burstable(1), placement(nodeName="numa/1"))
    assert node.settle(3600) == []


def test_tenants_whose_rules_cannot_all_hold_each_yield_once():
    node, tenants = Node("nodes=2,cores=4"), ["a", "b", "c"]
    for own, enemy in ("ab", "bc", "ca"):
        rule = placement(podAntiAffinity={ENFORCED: [term(enemy, "numa", namespaces=tenants)]})
        node.add(own, burstable(), rule, namespace=own)
    assert [move.pod for move in node.settle(600)] == ["b", "a", "c"]
    assert [x for x in tenants if "in violation" in node.warnings(x)] == ["b"]
    node.add("bystander")
    preview = node.rebalancer.preview()
    preview.settle(node.now, until=node.now)
    assert node.settle(600) == [] == list(preview.engine.report().moves)
    node.remove("a")
    assert [move.pod for move in node.settle(600)] == ["b"]


def test_an_immovable_sharer_is_widened_and_not_moved_when_its_home_shrinks():
    node = Node("nodes=2,cores=4")
    node.add("it", burstable(1, 3), near(db=5) | {"nearfar/movable": "false"})
    (home,) = node.zones("it")
    node.add("db", burstable(), placement(nodeName=f"numa/{1 - home}"))
    node.add("neighbour", guaranteed(2), placement(nodeName=f"numa/{home}"))
    left = node.cpus("it")
    assert node.settle(600) == [] and node.cpus("it") > left


def test_a_move_that_was_undone_waits_for_the_next_event():
    node = kept_apart()
    state = node.engine.state
    cache = state.containers["cache"]
    before = cache.placement
    assert len(node.settle()) == 1
    state.place(cache, before)
    node.engine.committer.commit(state)
    node.engine.take_notices()
    assert node.settle(600) == []
    node.add("bystander", guaranteed(1))
    node.remove("bystander")
    node.add("another")
    assert len(node.settle()) == 1


def test_a_gain_is_judged_with_floaters_back_in_the_zone_that_is_left():
    node = Node("nodes=3,cores=4")
    node.add("waiter", guaranteed(20))
    node.add(
        "owner", burstable(), placement(podAntiAffinity={REQUIRED: [term("waiter", "numa")]}) | near(db=5)
    )
    (home,) = node.zones("owner")
    node.add("shy", guaranteed(1), placement(nodeName=f"numa/{home}") | far(waiter=50))
    node.add("db", burstable(), placement(nodeName=f"numa/{(home + 1) % 3}"))
    assert node.settle(600) == [] and node.warnings("shy") == ""


def test_a_container_is_looked_at_again_when_the_rule_that_held_it_back_leaves():
    node = Node()
    node.add("db", guaranteed(1), placement(nodeName="numa/2"))
    node.add("cache", burstable(), near(db=5))
    node.add("shy", burstable(), placement(nodeName="numa/2") | far(cache=50))
    node.settle(600)
    assert node.zones("cache") != {2}
    # Room is ample before and after, and a later change of db hides the departure from a comparison of times.
    node.resize("db", guaranteed(2))
    node.settle(600)
    node.remove("shy")
    node.settle(600)
    assert node.zones("cache") == {2}
