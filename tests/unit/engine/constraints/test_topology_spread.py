"""topologySpreadConstraints. As in Kubernetes: matches here + itself - fewest anywhere <= maxSkew."""

from collections import Counter

import pytest

from agent.engine.outcomes import Refused
from agent.workload.model import Container
from tests.support.node import Node, burstable, guaranteed, make_pod, placement, term

THREE = "nodes=3,cores=8"
TAINTED = [{"zone": "numa/2", "taints": [{"key": "k", "effect": "NoSchedule"}]}]


def spread(action="DoNotSchedule", **fields):
    return [term("web", "numa", maxSkew=1, whenUnsatisfiable=action) | fields]


def populated(counts, namespace="default", **config):
    node = Node(THREE, **config)
    for zone, count in enumerate(counts):
        pinned = placement(nodeName=f"numa/{zone}", tolerations=[{"operator": "Exists"}])
        for index in range(count):
            node.add(f"web{zone}{index}", guaranteed(1), pinned, app="web", namespace=namespace)
    return node


def open_zones(node, constraints, app="web"):
    """A preference, which changes no zone's eligibility, asks for each zone in turn."""
    found = set()
    for zone in range(3):
        wish = {"matchExpressions": [{"key": "numa", "operator": "In", "values": [str(zone)]}]}
        soft = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": wish}]}
        try:
            node.add(
                "new",
                guaranteed(1),
                placement(topologySpreadConstraints=constraints, nodeAffinity=soft),
                app=app,
            )
        except Refused:
            continue
        found |= node.zones("new")
        node.engine.remove_pod("sandbox-new", "uid-new")
    return found


@pytest.mark.parametrize(
    ("counts", "fields", "expected"),
    [
        ((2, 2, 1), {}, {2}),
        ((2, 2, 1), {"maxSkew": 2}, {0, 1, 2}),
        ((3, 1, 1), {}, {1, 2}),
        ((2, 2, 2), {"maxSkew": 2, "minDomains": 5}, set()),
        ((2, 2, 2), {"maxSkew": 2, "minDomains": 3}, {0, 1, 2}),
        ((3, 1, 1), {"labelSelector": None}, {0, 1, 2}),
        ((3, 1, 1), {"labelSelector": {}, "matchLabelKeys": ["app", "absent"]}, {1, 2}),
        ((3, 1, 1), {"whenUnsatisfiable": "ScheduleAnyway"}, {0, 1, 2}),
    ],
)
def test_open_zones(counts, fields, expected):
    assert open_zones(populated(counts), spread(**fields)) == expected


def test_it_counts_itself_only_if_it_matches_and_no_other_namespace():
    assert open_zones(populated((2, 1, 0)), spread(), app="other") == {1, 2}
    assert open_zones(populated((2, 1, 0), "other"), spread()) == {0, 1, 2}


@pytest.mark.parametrize(("policy", "expected"), [({}, set()), ({"nodeTaintsPolicy": "Honor"}, {0, 1})])
def test_a_tainted_zone_counts_unless_taints_are_honoured(policy, expected):
    assert open_zones(populated((1, 1, 0), zones=TAINTED), spread(**policy)) == expected


def test_a_zone_outside_its_selector_counts_only_if_affinity_is_ignored():
    node = populated((1, 1, 0))
    ignoring = placement(nodeName="numa/0", topologySpreadConstraints=spread(nodeAffinityPolicy="Ignore"))
    assert "which maxSkew forbids" in node.refusal("a", guaranteed(1), ignoring, app="web")
    node.add("a", guaranteed(1), placement(nodeName="numa/0", topologySpreadConstraints=spread()), app="web")


@pytest.mark.parametrize("action", ["DoNotSchedule", "ScheduleAnyway"])
@pytest.mark.parametrize("size", [guaranteed(1), burstable()], ids=["exclusive", "shared"])
def test_replicas_with_sidecars_spread_even_when_packing_and_stay_when_others_leave(action, size):
    node = Node(THREE, defaultProfile="pack")
    for index in range(6):
        pod = make_pod(f"p{index}", size[0], placement(topologySpreadConstraints=spread(action)), app="web")
        for name in ("main", "side"):
            node.create(Container(f"{name}{index}", name, pod, size[1]))
    node.settle(100)
    homes = {f"main{index}": node.zones(f"main{index}") for index in range(6)}
    assert sorted(map(tuple, homes.values())) == [(0,), (0,), (1,), (1,), (2,), (2,)]
    node.remove(*(x for name, zones in homes.items() if zones == {0} for x in (name, f"side{name[-1]}")))
    if action == "DoNotSchedule":
        assert not node.settle(100)
        assert "spread among app=web (numa)" in node.warnings(next(x for x in homes if homes[x] == {1}))


@pytest.mark.parametrize("size", [guaranteed(2), burstable()], ids=["exclusive", "shared"])
@pytest.mark.parametrize(
    ("machine", "config"),
    [
        pytest.param("l3=4,cores=8", {"reserved": {"cpus": "0-7", "strict": True}}, id="reserved"),
        pytest.param("l3=4,cores=8,isolated=24-31", {}, id="isolated"),
    ],
)
def test_a_zone_that_it_could_never_use_does_not_count(size, machine, config):
    node = Node(machine, **config)
    rule = placement(topologySpreadConstraints=spread(topologyKey="l3"))
    for index in range(6):
        node.add(f"web{index}", size, rule, app="web")
    zones = Counter(zone for index in range(6) for zone in node.zones(f"web{index}", "l3"))
    assert list(zones.values()) == [2, 2, 2]
    assert not any(node.warnings(f"web{index}") for index in range(6))


def test_a_zone_that_is_too_small_does_not_count_and_a_full_one_does():
    rule = placement(topologySpreadConstraints=spread())
    node = Node(THREE, reserved={"count": 7})
    for index in range(4):
        node.add(f"web{index}", guaranteed(2), rule, app="web")
    node = populated((1, 1, 0))
    node.add("other", guaranteed(8), placement(nodeName="numa/2"))
    assert "which maxSkew forbids" in node.refusal("web", guaranteed(2), rule, app="web")
