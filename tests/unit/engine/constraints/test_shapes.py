"""own, threadsPerCore, distribute and localMemory."""

from collections import Counter

import pytest

from agent.engine.outcomes import NoticeKind
from tests.support.node import GIB, MOVABLE, Node, burstable, cpus, guaranteed, placement

CACHES = "sockets=2,l3=2,cores=4,threads=2,memory=16Gi"
TRUSTING = {"trustedNamespaces": ["*"]}
EXCLUSIVE = {"nearfar/exclusive": "true"}


def shares(own, size=8):
    return sorted(Counter(cpu // size for cpu in own).values())


def test_an_owned_cache_is_held_whole_and_counts_as_taken():
    node = Node(CACHES, **TRUSTING)
    node.add("web")
    own = node.add("db", burstable(2.5), placement(own="l3") | EXCLUSIVE)
    [cache] = node.zones("db", "l3")
    assert len(own) == 3 and cache != 0 and cache not in node.zones("web", "l3")
    zone = next(x for x in node.engine.report().zones if x.name == f"l3/{cache}")
    assert (zone.free, zone.cpu.available) == ("", 0)
    assert sum(x.cpu.available for x in node.engine.capacity_report().zones) == (31 - 8) * 1000
    assert own < node.resize("db", burstable(7)) and node.zones("db", "l3") == {cache}
    node.remove("db")
    assert len(node.cpus("web")) == 32


def test_own_leaves_the_shared_containers_their_requests():
    node = Node(CACHES, **TRUSTING)
    node.add("web", burstable(20))
    node.add("a", guaranteed(1), placement(own="l3"))
    assert "L3 caches that it could have to itself" in node.refusal("b", guaranteed(1), placement(own="l3"))


def test_own_preempts_a_lower_priority():
    node = Node(CACHES, **TRUSTING)
    for index in range(4):
        node.add(f"low{index}", guaranteed(5))
    node.add("high", guaranteed(2), placement(own="l3"), priority=10)
    assert len(cpus(node.report("high").parked)) == 6
    assert len(node.said(NoticeKind.PREEMPTED)) == 1


@pytest.mark.parametrize("fields", [{"own": "l3"}, {"threadsPerCore": 1, "wholeCores": True}])
def test_a_tenant_holds_no_more_than_it_requests(fields):
    assert "is not in trustedNamespaces" in Node(CACHES).refusal("db", guaranteed(2), placement(**fields))
    node = Node(CACHES, policies=[{"name": "p", "select": {}, "placement": fields}])
    node.add("db", guaranteed(2))
    assert node.report("db").parked


def test_a_tenant_cannot_multiply_what_a_policy_holds_idle():
    node = Node(CACHES, policies=[{"name": "p", "select": {}, "placement": {"wholeCores": True}}])
    assert "trustedNamespaces" in node.refusal("db", guaranteed(4), placement(threadsPerCore=1))


def test_a_zone_that_a_policy_gives_is_kept_even_if_the_pod_adds_a_rule():
    node = Node(CACHES, policies=[{"name": "p", "select": {"namespace": "db"}, "placement": {"own": "l3"}}])
    node.add("db", guaranteed(2), placement(within="numa"), namespace="db")
    node.add("big", guaranteed(26))
    node.settle(100)
    assert len(cpus(node.report("db").parked)) == 6 and node.report("big").mode == "waiting"


def test_trust_that_is_taken_away_frees_the_zone():
    node = Node(CACHES, **TRUSTING)
    own = node.add("db", guaranteed(2), placement(own="l3"))
    node.reconfigure(trustedNamespaces=[])
    assert node.cpus("db") == own and not node.report("db").parked
    assert "will be refused when it restarts" in node.warnings("db")


def test_a_reload_takes_a_zone_only_if_nobody_needs_it():
    node = Node(CACHES)
    for name, cache in (("a", 1), ("b", 1), ("c", 2)):
        node.add(name, guaranteed(2), placement(nodeName=f"l3/{cache}"))
    before = {name: node.cpus(name) for name in "abc"}
    node.reconfigure(policies=[{"name": "p", "select": {}, "placement": {"own": "l3"}}])
    node.settle(100)
    assert {name: node.cpus(name) for name in "abc"} == before
    assert [bool(node.report(name).parked) for name in "abc"] == [False, False, True]
    assert ["in violation" in node.warnings(name) for name in "abc"] == [True, True, False]


def test_one_thread_a_core_through_resizes():
    node = Node()
    node.add("web")
    own = node.add("llm", guaranteed(3), placement(threadsPerCore=1, within="numa"))
    assert shares(own, 2) == [1] * 3 and {cpu ^ 1 for cpu in own} < node.cpus("web")
    assert not node.warnings("llm")
    assert shares(node.resize("llm", guaranteed(2)), 2) == [1] * 2
    refusal = node.refusal("big", guaranteed(5), placement(threadsPerCore=1, within="numa"))
    assert refusal == "0 of 4 NUMA nodes fit: 4 have no room for 5 CPUs on separate cores"


@pytest.mark.parametrize(
    ("count", "fields", "expected"),
    [
        (16, {}, [4, 4, 4, 4]),
        (7, {}, [1, 2, 2, 2]),
        (2, {}, [1, 1]),
        (6, {"within": "socket"}, [3, 3]),
        (6, {"nodeSelector": {"socket": "1"}}, [3, 3]),
        (10, {"wholeCores": True}, [2, 2, 2, 4]),
        (8, {"threadsPerCore": 1}, [2, 2, 2, 2]),
        (6, {"distributeOver": "fewest"}, [6]),
        (10, {"distributeOver": "fewest"}, [5, 5]),
        (18, {"distributeOver": "fewest", "wholeCores": True}, [6, 6, 6]),
    ],
)
def test_equal_shares(count, fields, expected):
    node = Node()
    assert shares(node.add("hpc", guaranteed(count), placement(distribute="numa", **fields))) == expected
    assert not node.warnings("hpc")


def test_shares_stay_equal_through_resizes_and_hotplug():
    node = Node()
    own = node.add("hpc", guaranteed(8), placement(distribute="numa"))
    assert own < (grown := node.resize("hpc", guaranteed(13))) and shares(grown) == [3, 3, 3, 4]
    own = node.resize("hpc", guaranteed(4))
    assert shares(own) == [1] * 4
    node.reconfigure(f"sockets=2,nodes=2,cores=4,threads=2,memory=16Gi,offline={max(own)}")
    assert shares(node.cpus("hpc")) == [1] * 4 and len(node.cpus("hpc") & own) == 3


def test_a_zone_that_lacks_its_share_is_named():
    node = Node()
    node.add("db", guaranteed(7), placement(nodeName="numa/2"))
    refusal = node.refusal("hpc", guaranteed(8), placement(distribute="numa"))
    assert refusal == "distribute needs 2 CPUs in each of 4 NUMA nodes, and numa/2 has 1 free"


def test_local_memory_is_never_widened_and_takes_more_nodes_only_with_cpus():
    node = Node()
    node.add("a", guaranteed(2, 10 * GIB), placement(localMemory=True) | {"nearfar/pin-memory": "false"})
    node.engine.observe_memory({}, 0b1111, node.now)
    assert node.mems("a") == node.zones("a") and len(node.mems("a")) == 1
    node.add("b", guaranteed(2, 20 * GIB), placement(localMemory=True))
    assert node.mems("b") == node.zones("b") and len(node.mems("b")) == 2
    refusal = node.refusal("c", guaranteed(2, 17 * GIB), placement(localMemory=True, within="numa"))
    assert refusal == "0 of 4 NUMA nodes fit: 4 have no local room for 17Gi of memory"


def test_a_limit_that_outgrows_its_node_gets_another_and_is_reported():
    node = Node()
    own = node.add("a", guaranteed(2, GIB), placement(localMemory=True))
    assert node.resize("a", guaranteed(2, 20 * GIB)) == own and len(node.mems("a")) == 2
    assert "in violation: memory on its CPUs' own nodes" in node.warnings("a")


@pytest.mark.parametrize("with_record", [True, False])
@pytest.mark.parametrize("size", [guaranteed(4), burstable(4)], ids=["exclusive", "bursting"])
@pytest.mark.parametrize(
    "fields",
    [
        {"own": "l3"},
        {"own": "l3", "threadsPerCore": 1},
        {"threadsPerCore": 1},
        {"threadsPerCore": 1, "wholeCores": True},
        {"distribute": "l3"},
        {"localMemory": True},
    ],
    ids=str,
)
def test_a_restart_moves_nobody(fields, size, with_record):
    node = Node(CACHES, **TRUSTING)
    node.add("web")
    node.add("homed", burstable(), placement(within="socket"))
    node.add("db", size, placement(**fields) | EXCLUSIVE | MOVABLE)
    node.settle(100)
    before = node.assignments()
    node.restart(with_record)
    node.settle(100)
    assert node.assignments() == before and "violation" not in node.warnings("db")
    container = node.engine.state.containers["db"].spec
    node.remove("db")
    node.create(container)
    assert node.engine.assignment("db").exclusive == before["db"].exclusive
