"""Who gets exclusive CPUs, and which."""

from dataclasses import replace

import pytest

from agent.workload.model import Container
from tests.support.node import LAB, Node, best_effort, burstable, cpus, guaranteed, make_pod, near, placement
from topology.synthetic import synthetic_machine

NOT_SHARED = {"prefer-shared-cpus.nearfar": "false"}


@pytest.mark.parametrize(
    ("size", "annotations", "mode", "count"),
    [
        pytest.param(best_effort(), {}, "shared", 0, id="best effort"),
        pytest.param(burstable(2, 2), {}, "shared", 0, id="burstable"),
        pytest.param(guaranteed(0.5), {}, "shared", 0, id="below one CPU"),
        pytest.param(guaranteed(1), {}, "exclusive", 1, id="one CPU"),
        pytest.param(guaranteed(1.5), {}, "mixed", 1, id="between one and two"),
        pytest.param(guaranteed(3), {}, "exclusive", 3, id="whole"),
        pytest.param(guaranteed(2.5), {}, "shared", 0, id="fractional above two"),
        pytest.param(guaranteed(2.5), NOT_SHARED, "mixed", 2, id="fractional, not shared"),
        pytest.param(guaranteed(2), {"prefer-shared-cpus.nearfar": "true"}, "shared", 0, id="prefers shared"),
    ],
)
def test_eligibility(size, annotations, mode, count):
    node = Node()
    node.add("it", size, annotations)
    assert (node.report("it").mode, len(node.exclusive("it"))) == (mode, count)
    assert node.engine.assignment("it").unthrottled == (mode == "exclusive")
    assert (node.cpus("it") == node.exclusive("it")) == (mode == "exclusive")


def test_an_annotation_overrules_prefer_shared_cpus():
    node = Node(preferSharedCPUs=True)
    node.add("plain", guaranteed(2))
    node.add("opted-out", guaranteed(2), NOT_SHARED)
    assert (len(node.exclusive("plain")), len(node.exclusive("opted-out"))) == (0, 2)


def test_without_rules_nobody_is_restricted():
    node = Node()
    node.add("system", burstable(1, 2, memory=1 << 30), namespace="kube-system")
    node.add("small", guaranteed(0.5))
    node.settle(3600)
    for name in ("system", "small"):
        assert (node.cpus(name), node.mems(name), node.warnings(name)) == (cpus("0-31"), cpus("0-3"), "")


def test_sharers_lose_and_regain_exclusive_cpus_and_only_they_are_reported_changed():
    node = Node()
    node.add("floater")
    node.add("elsewhere", burstable(), placement(nodeName="numa/3"))
    node.engine.take_changes()
    taken = node.add("db", guaranteed(4), placement(nodeName="numa/1"))
    assert node.cpus("floater") == cpus("0-31") - taken
    assert set(node.engine.take_changes()) == {"db", "floater"}
    node.remove("db")
    assert node.cpus("floater") == cpus("0-31")
    assert set(node.engine.take_changes()) == {"floater"}


def test_a_grant_lies_in_the_fewest_caches():
    node = Node("l3=4,cores=2,threads=2")
    node.add("a", guaranteed(2), placement(nodeName="l3/1"))
    node.add("b", guaranteed(2), placement(nodeName="l3/2"))
    assert node.add("db", guaranteed(4)) == cpus("12-15")


@pytest.mark.parametrize(("count", "sockets", "nodes"), [(8, 1, 1), (9, 1, 2), (16, 1, 2), (17, 2, 3)])
def test_a_large_grant_takes_the_fewest_zones(count, sockets, nodes):
    node = Node()
    assert len(node.add("db", guaranteed(count))) == count
    assert (len(node.zones("db", "socket")), len(node.zones("db"))) == (sockets, nodes)


def test_whole_cores_are_preferred_and_strict_mode_parks_the_spare_thread():
    node = Node("cores=8,threads=2")
    node.add("floater")
    assert node.add("odd", guaranteed(3)) == {2, 3, 4}
    strict = node.add("strict", guaranteed(3), placement(wholeCores=True))
    assert (strict, node.report("strict").parked) == ({6, 7, 8}, "9")
    assert node.cpus("floater") == cpus("0-1,5,10-15")
    assert node.add("next", guaranteed(1)) == {5}


def test_hidden_hyperthreads_stay_charged():
    node = Node("cores=4,threads=2")
    node.add("floater")
    assert node.add("db", guaranteed(4), {"hide-hyperthreads.resource-policy.nri.io": "true"}) == {2, 4}
    assert node.cpus("floater") == {0, 1, 6, 7}


@pytest.mark.parametrize("strict", [False, True])
def test_a_shared_cpu_is_always_left(strict):
    node = Node("cores=4", reserved={"strict": strict})
    for index in range(5):
        node.add(f"db{index}", guaranteed(1))
    node.add("idle", best_effort())
    granted = set().union(*(node.exclusive(f"db{index}") for index in range(5)))
    assert len(granted) == (2 if strict else 3)
    assert node.cpus("idle") == cpus("1-3" if strict else "0-3") - granted


def test_a_grant_leaves_the_sharers_what_they_request():
    node = Node("cores=8")
    node.add("web", burstable(5))
    node.add("db", guaranteed(4))
    assert node.report("db").mode == "waiting"
    assert "waits for 4 exclusive CPUs" in node.warnings("db")
    node.remove("web")
    node.settle()
    assert len(node.exclusive("db")) == 4
    assert node.warnings("db") == ""


def test_a_home_widens_to_let_an_exclusive_container_in():
    node = Node("nodes=2,cores=4", sharedLevel="numa")
    node.add("a", burstable(1))
    node.add("b", burstable(1))
    assert len(node.add("db", guaranteed(6))) == 6
    assert node.cpus("a") | node.cpus("b") == cpus("0-7") - node.exclusive("db")


def test_reserved_cpus_by_count_are_whole_cores():
    node = Node("cores=4,threads=2", reserved={"count": 2, "strict": True})
    assert node.add("web") == cpus("2-7")


@pytest.mark.parametrize(
    ("namespace", "annotations", "request_", "expected"),
    [
        pytest.param("kube-system", {}, 0.1, "0-7", id="no namespace is confined by default"),
        pytest.param("kube-system", {"prefer-reserved-cpus.nearfar": "true"}, 0.1, "0", id="trusted opt-in"),
        pytest.param("default", {"prefer-reserved-cpus.nearfar": "true"}, 0.1, "0-7", id="untrusted opt-in"),
        pytest.param("infra-a", {}, 0.1, "0", id="pool namespace"),
        pytest.param("infra-a", {"prefer-reserved-cpus.nearfar": "false"}, 0.1, "0-7", id="opt-out"),
        pytest.param("infra-a", {}, 2, "0-7", id="too large"),
    ],
)
def test_reserved_pool(namespace, annotations, request_, expected):
    node = Node("cores=8", reservedPoolNamespaces=["infra-*"])
    node.add("it", burstable(request_), annotations, namespace=namespace)
    node.settle()
    assert node.cpus("it") == cpus(expected)


def test_preserve_needs_trust():
    node = Node()
    wish = {"cpu.preserve.nearfar": "true", "memory.preserve.nearfar": "true"}
    node.add("system", guaranteed(2), wish, namespace="kube-system")
    node.add("tenant", guaranteed(2), wish)
    assert node.engine.assignment("system")[:2] == (None, None)
    assert len(node.exclusive("tenant")) == 2
    assert "cpu.preserve is ignored" in node.warnings("tenant")


@pytest.mark.parametrize(
    ("size", "annotations", "isolated"),
    [
        pytest.param(guaranteed(1), {}, True, id="one CPU needs no load balancing"),
        pytest.param(guaranteed(1), {"prefer-isolated-cpus.nearfar": "false"}, False, id="opt-out"),
        pytest.param(guaranteed(2), {}, False, id="several only on request"),
        pytest.param(guaranteed(2), {"prefer-isolated-cpus.nearfar": "true"}, True, id="requested"),
        pytest.param(guaranteed(3), {"prefer-isolated-cpus.nearfar": "true"}, False, id="all or none"),
        pytest.param(guaranteed(2), placement(nodeSelector={"isolated": "true"}), True, id="selected"),
        pytest.param(burstable(), {}, False, id="sharer"),
    ],
)
def test_isolated_cpus_are_granted_only_on_request(size, annotations, isolated):
    got = Node("cores=8,isolated=6-7").add("it", size, annotations)
    assert got <= {6, 7} if isolated else not got & {6, 7}


def test_required_isolation_refuses():
    reason = Node("cores=8,isolated=7").refusal(
        "db", guaranteed(2), {"require-isolated-cpus.nearfar": "true"}
    )
    assert reason == "0 of 1 L3 caches fit: 1 has fewer than 2 free isolated CPUs"


@pytest.mark.parametrize(("priority", "expected"), [("none", "1-7"), ("high", "1-7"), ("low", "8-15")])
def test_core_type_preference(priority, expected):
    node = Node("cores=16,efficiency=8-15")
    assert node.add("it", guaranteed(4), {"prefer-cpu-priority.nearfar": priority}) <= cpus(expected)


def instance(id_, name, count):
    qos, resources = guaranteed(count)
    return Container(id_, name, make_pod("shop", qos), resources)


def test_an_init_containers_cpus_are_freed_at_stop():
    node = Node("cores=7")
    node.create(instance("init", "init", 5))
    node.remove("init")
    assert len(node.create(instance("app", "app", 3))) == 3
    assert len(node.add("web")) == 4


def test_a_sidecar_keeps_its_cpus():
    node = Node()
    assert not node.create(instance("sidecar", "sidecar", 2)) & node.create(instance("app", "app", 2))


def test_a_restart_gets_the_same_cpus():
    node = Node()
    node.add("first", guaranteed(6))
    before = node.create(instance("1", "db", 3))
    node.remove("1", "first")
    assert node.create(instance("2", "db", 3)) == before


def test_the_newest_instance_wins_and_the_late_stop_frees_nothing():
    node = Node("cores=4")
    before = node.create(instance("old", "db", 3))
    assert node.create(instance("new", "db", 3)) == before
    node.remove("old", "old")
    assert node.exclusive("new") == before
    assert node.add("web") == {0}


def test_a_removed_pod_leaves_nothing_behind():
    node = Node()
    node.add("db", guaranteed(2), near(other=1))
    node.refusal("big", guaranteed(9), placement(within="numa"))
    for name in ("db", "big"):
        node.engine.remove_pod(f"sandbox-{name}", f"uid-{name}")
    state = node.engine.state
    assert node.engine.report().refused == ()
    assert not (
        state.lasting.pods or state.lasting.promised or state.by_pod or state.by_zone or state.by_span
    )


def test_a_resize_grows_and_shrinks_around_its_cpus():
    node = Node()
    two = node.add("db", guaranteed(2))
    three = node.resize("db", guaranteed(3))
    assert two < three and len(three) == 3 and len(node.zones("db")) == 1
    assert node.resize("db", guaranteed(1)) < three
    assert node.resize("db", guaranteed(0.5)) == cpus("0-31")
    assert len(node.resize("db", guaranteed(2))) == 2


def test_a_resize_that_does_not_fit_keeps_what_it_has_and_waits():
    node = Node(LAB)
    two = node.add("db", guaranteed(2))
    node.add("rest", guaranteed(12))
    assert node.resize("db", guaranteed(4)) > two == node.exclusive("db")
    node.remove("rest")
    node.settle()
    assert len(node.cpus("db")) == 4 and two < node.exclusive("db")


def test_a_memory_resize_keeps_the_cpus():
    node = Node(LAB)
    before = node.add("db", guaranteed(2))
    assert node.resize("db", guaranteed(2, 6 << 30)) == before
    assert len(node.local_mems("db")) == 2


def test_a_grant_over_several_nodes_takes_near_ones():
    machine = synthetic_machine("nodes=4,cores=4")
    nodes = {
        a: replace(node, distances={b: 10 if a == b else 20 if a % 2 == b % 2 else 40 for b in range(4)})
        for a, node in machine.nodes.items()
    }
    node = Node(replace(machine, nodes=nodes))
    node.add("db", guaranteed(6))
    assert node.zones("db") == {1, 3}
