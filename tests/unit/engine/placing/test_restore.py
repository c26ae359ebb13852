"""Restarts, containers that started unseen, and hotplug."""

from itertools import permutations

import pytest

from agent.engine.outcomes import Found, Memo
from agent.workload.model import Container
from tests.support.node import (
    LAB,
    REQUIRED,
    WIDE,
    Node,
    burstable,
    cpus,
    far,
    guaranteed,
    make_pod,
    near,
    placement,
    term,
)
from topology.cpuset import parse_list


def busy_node():
    node = Node(WIDE + ",isolated=31")
    node.add("floater")
    node.add("db", guaranteed(4))
    node.add("mixed", guaranteed(1.5), {"prefer-isolated-cpus.nearfar": "false"})
    node.add("single", guaranteed(1))
    node.add("cache", burstable(1, memory=1 << 30), near(db=1))
    node.add("batch", burstable(1, 10), far(db=1))
    node.add("whole", guaranteed(3), placement(wholeCores=True))
    node.add("hidden", guaranteed(4), {"hide-hyperthreads.nearfar": "true"})
    node.add("system", burstable(), {"prefer-reserved-cpus.nearfar": "true"}, namespace="kube-system")
    node.add("waiting", guaranteed(30))
    node.settle(3600)
    return node


@pytest.mark.parametrize("with_record", [True, False])
def test_a_restart_moves_nobody(with_record):
    node = busy_node()
    before = node.assignments()
    node.restart(with_record)
    assert node.assignments() == before
    node.settle(3600)
    assert node.assignments() == before


def found(name, size, live="", annotations=None, memo=None, **pod):
    container = Container(name, "main", make_pod(name, size[0], annotations, **pod), size[1])
    return Found(container, parse_list(live), 0, memo)


@pytest.mark.parametrize("live", ["", "0-15"])
def test_containers_that_started_unseen_are_placed_by_priority(live):
    node = Node(LAB)
    population = [
        found("low", guaranteed(8), live, priority=1),
        found("high", guaranteed(8), live, priority=2),
        found("mixed", guaranteed(1.5), live, priority=1),
        found("cache", burstable(), live, near(mixed=1)),
    ]
    node.engine.synchronize(population, node.now)
    assert [len(node.exclusive(name)) for name in ("low", "high", "mixed")] == [0, 8, 1]
    assert node.zones("cache") == node.zones("mixed") and len(node.zones("mixed")) == 1


def on_nodes(*nodes, **more):
    expression = {"key": "numa", "operator": "In", "values": [str(x) for x in nodes]}
    terms = {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}
    return placement(nodeAffinity={REQUIRED: terms}, **more)


def unseen(node, *population):
    """Synchronize with containers that started while the agent was away, oldest first."""
    node.engine.synchronize([found(name, size, "", rules) for name, size, rules in population], node.now)
    assert not [x.reason for x in node.engine.take_notices() if x.kind == "fault"]
    # These nodes are nearly full, so a grant may well be split, or share a core.
    found_wrong = {
        name: [
            x for x in node.report(name).warnings if "are split over" not in x and "shares a core" not in x
        ]
        for name, _, _ in population
    }
    return {name: " | ".join(warnings) for name, warnings in found_wrong.items() if warnings}


@pytest.mark.parametrize("zone", [1, 2, 3])
@pytest.mark.parametrize("size", [guaranteed(4), burstable(3)], ids=["exclusive", "shared"])
def test_older_containers_leave_a_younger_the_zone_that_it_must_have(zone, size):
    node = Node(LAB)
    older = [(name, guaranteed(4), {}) for name in ("a", "b")]
    assert not unseen(node, *older, ("young", size, on_nodes(zone)))
    assert node.zones("young") == {zone}


@pytest.mark.parametrize("zones", list(permutations([1, 2, 3])))
def test_a_chain_of_older_containers_gives_way(zones):
    rules = {"free": {}, "either": on_nodes(*zones[:2]), "bound": on_nodes(zones[0])}
    for order in permutations(rules):
        assert not unseen(Node(LAB), *((name, guaranteed(4), rules[name]) for name in order))


def test_older_containers_close_ranks_for_an_anti_affinity():
    node = Node(LAB)
    apart = placement(podAntiAffinity={REQUIRED: [term(name, "socket") for name in "ab"]})
    assert not unseen(node, ("a", guaranteed(2), {}), ("b", guaranteed(2), {}), ("db", guaranteed(2), apart))


def test_age_still_decides_who_is_served_and_the_younger_waits_within_its_rule():
    node = Node(LAB)
    older = [(name, guaranteed(4), {}) for name in "abc"]
    warnings = unseen(node, *older, ("young", guaranteed(4), on_nodes(2)))
    assert list(warnings) == ["young"] and "violation" not in warnings["young"]
    assert (node.zones("young"), node.exclusive("young")) == ({2}, set())


@pytest.mark.parametrize("zone", range(4))
@pytest.mark.parametrize("bound", ["proxy", "db"])
@pytest.mark.parametrize("size", [guaranteed(1), burstable()], ids=["exclusive", "shared"])
def test_a_required_affinity_to_a_younger_container_holds(zone, bound, size):
    node = Node(LAB)
    fields = {"proxy": {"podAffinity": {REQUIRED: [term("db", "numa")]}}, "db": {}}
    fields[bound]["nodeName"] = f"numa/{zone}"
    population = [("proxy", guaranteed(2)), ("db", size)]
    assert not unseen(node, *((name, size, placement(**fields[name])) for name, size in population))
    assert zone in node.zones("db") and node.zones("proxy") == {zone}


@pytest.mark.parametrize("others", [(1, 2), (1, 3), (2, 1), (3, 1)])
def test_an_owner_goes_where_its_younger_match_can_follow(others):
    proxy = on_nodes(0, others[0], podAffinity={REQUIRED: [term("db", "numa")]})
    assert not unseen(
        Node(LAB), ("proxy", guaranteed(1), proxy), ("db", guaranteed(1), on_nodes(0, others[1]))
    )


@pytest.mark.parametrize("size", [guaranteed(2), burstable()], ids=["exclusive", "shared"])
def test_one_rule_that_cannot_hold_does_not_cost_the_others(size):
    node = Node(LAB, zones=[{"zone": "numa/2", "taints": [{"key": "k", "effect": "NoSchedule"}]}])
    rules = placement(nodeName="socket/1", podAffinity={REQUIRED: [term("absent", "numa")]})
    assert unseen(node, ("it", size, rules))["it"].count("in violation") == 1
    node.settle(3600)
    assert node.zones("it") == {3}


def test_two_claims_on_one_cpu_are_settled():
    node = Node(LAB)
    node.engine.synchronize(
        [found("a", guaranteed(2), "4-5"), found("b", guaranteed(2), "5-6", priority=1)], node.now
    )
    assert node.cpus("b") == {5, 6}
    assert node.cpus("a") == {4, 7}


@pytest.mark.parametrize(
    "memo", [Memo(exclusive="8-9"), Memo(exclusive="x"), Memo(span="0-15", waiting=True)]
)
def test_the_cgroup_is_believed_before_a_stale_record(memo):
    node = Node(LAB)
    node.engine.synchronize([found("db", guaranteed(2), "4-5", memo=memo)], node.now)
    assert node.exclusive("db") == {4, 5}


def test_a_running_container_is_never_refused_and_is_mended_when_it_can_be():
    node = Node(LAB)
    rules = placement(podAffinity={REQUIRED: [term("db", "numa")]})
    node.engine.synchronize([found("cache", burstable(), "0-15", rules)], node.now)
    assert "in violation" in node.warnings("cache")
    node.add("db", guaranteed(1), placement(nodeName="numa/3"))
    node.settle()
    assert (node.zones("cache"), node.warnings("cache")) == ({3}, "")


def test_a_lost_cpu_is_replaced_and_the_others_stay():
    node = Node()
    node.add("floater")
    db, other = node.add("db", guaranteed(3)), node.add("other", guaranteed(4))
    lost = min(db)
    node.reconfigure(f"{WIDE},offline={lost}")
    assert len(node.exclusive("db")) == 3 and db - {lost} < node.cpus("db") and len(node.zones("db")) == 1
    assert node.cpus("other") == other
    assert node.cpus("floater") == cpus("0-31") - {lost} - node.cpus("db") - other
    node.reconfigure(WIDE)
    assert lost in node.cpus("floater")


def test_when_too_few_cpus_are_left_the_lowest_priority_goes_short():
    node = Node("cores=5")
    node.add("low", guaranteed(2), priority=1)
    node.add("high", guaranteed(2), priority=2)
    node.reconfigure(f"cores=5,offline={min(node.cpus('high'))}")
    assert len(node.exclusive("high")) == 2
    assert "waits for" in node.warnings("low")
    node.reconfigure("cores=5")
    node.settle()
    assert len(node.exclusive("low")) == 2


def test_a_home_that_goes_offline_is_replaced():
    node = Node(LAB, sharedLevel="numa")
    node.add("bound", burstable(), placement(nodeName="numa/3"))
    node.reconfigure(f"{LAB},offline=12-15")
    assert node.cpus("bound") <= cpus("0-11") and "in violation" in node.warnings("bound")
    node.reconfigure(LAB)
    node.settle(2)
    assert node.cpus("bound") == cpus("12-15")


def test_a_sibling_that_comes_online_is_parked():
    node = Node("cores=2,threads=2,offline=3")
    node.add("floater")
    assert node.add("db", guaranteed(1), placement(wholeCores=True)) == {2}
    node.reconfigure("cores=2,threads=2")
    assert (node.cpus("floater"), node.report("db").parked) == ({0, 1}, "3")


@pytest.mark.parametrize("refuge", [0, 1])
@pytest.mark.parametrize("how", ["taint", "offline"])
def test_of_two_that_lose_their_cpus_the_older_leaves_the_younger_its_only_refuge(refuge, how):
    node = Node(LAB, reserved={"cpus": "0,4"})
    node.add("filler", guaranteed(6), placement(nodeName="socket/0"))
    node.add("old", guaranteed(3))
    node.add("young", guaranteed(3), on_nodes(refuge, 2, 3))
    node.remove("filler")
    if how == "taint":
        zones = [{"zone": "socket/1", "taints": [{"key": "drain", "effect": "NoExecute"}]}]
        node.reconfigure(reserved={"cpus": "0,4"}, zones=zones)
    else:
        node.reconfigure(f"{LAB},offline=8-15")
    assert (node.zones("young"), node.zones("old")) == ({refuge}, {1 - refuge})
    assert node.warnings("young") == node.warnings("old") == ""


def test_newly_reserved_cpus_are_given_up():
    node = Node(LAB)
    lost = min(node.add("db", guaranteed(2)))
    node.reconfigure(reserved={"cpus": str(lost)})
    assert len(node.exclusive("db")) == 2 and lost not in node.cpus("db")


def test_an_unchanged_configuration_changes_nothing():
    node = busy_node()
    before, known = node.assignments(), len(node.notices)
    node.reconfigure()
    assert (node.assignments(), node.notices[known:]) == (before, [])


def test_configured_cpus_that_do_not_exist_are_reported():
    node = Node(LAB, reserved={"cpus": "99"}, zones=[{"zone": "numa/7", "labels": {"a": "b"}}])
    report = node.engine.report()
    assert report.reserved == "0"
    assert report.warnings == (
        "reserved.cpus names CPUs that are not online: 99",
        "zones[0] (numa/7) has no online CPU here",
    )


def test_a_container_that_waits_on_the_last_shared_cpu_is_not_taken_for_promoted():
    node = Node("sockets=1,cores=4,threads=1", reserved={"cpus": "0", "strict": True})
    node.add("db", guaranteed(2))
    node.resize("db", guaranteed(3))
    node.settle()
    before, node.notices = node.assignments(), []
    node.restart()
    assert (node.assignments(), node.said("demoted")) == (before, [])
