"""Scorers, third-party extensions, explanations, and faults."""

import sys
import tomllib
from pathlib import Path

import pytest

from agent.config.load import ConfigError
from agent.engine.profiles import ExtensionFault, Extensions, Profiles
from agent.engine.state import selector_index
from agent.engine.state.cpu_accounts import CpuAccounts
from agent.extensions import load_extensions
from tests.support.node import (
    GIB,
    LAB,
    REQUIRED,
    Node,
    burstable,
    cpus,
    far,
    guaranteed,
    near,
    placement,
    settings,
    term,
)

EXAMPLE = Path(__file__).parents[3] / "examples/extension"


@pytest.mark.parametrize(("profile", "nodes"), [("spread", 3), ("pack", 1)])
def test_a_pod_picks_its_profile(profile, nodes):
    node = Node()
    for name in "abc":
        node.add(name, guaranteed(2), placement(profile=profile))
    assert len(node.zones("a") | node.zones("b") | node.zones("c")) == nodes


def test_an_unknown_profile_is_a_warning():
    node = Node()
    node.add("it", guaranteed(2), placement(profile="pakc"))
    assert 'did you mean "pack"' in node.warnings("it").replace("'", '"')


def test_replicas_spread_even_into_a_busier_zone():
    node = Node("nodes=2,cores=16")
    node.add("big", guaranteed(6), placement(nodeName="numa/0"))
    for name in ("a", "b"):
        node.add(name, guaranteed(1), owner="ReplicaSet/web")
    assert (node.zones("a"), node.zones("b")) == ({1}, {0})


def test_balanced_pairs_the_memory_hungry_with_the_cpu_hungry():
    node = Node(
        "nodes=2,cores=8,memory=8Gi", defaultProfile="even", profiles={"even": {"scorers": {"balanced": 1}}}
    )
    node.add("cpu-hungry", guaranteed(4), placement(nodeName="numa/1"))
    node.add("memory-hungry", guaranteed(1, 5 * GIB))
    assert node.zones("memory-hungry") == {1}


def test_a_profile_cannot_remove_the_safety_filters():
    node = Node(LAB, defaultProfile="bare", profiles={"bare": {"filters": [], "scorers": {}}})
    assert node.add("a", guaranteed(4), placement(nodeName="numa/2")) == cpus("8-11")
    assert "1 has no free CPU" in node.refusal("b", guaranteed(1), placement(nodeName="numa/2"))


def test_the_local_memory_filter():
    node = Node(LAB, profiles={"local": {"filters": ["localMemory"]}})
    assert "too little local memory" in node.refusal("db", guaranteed(1, 5 * GIB), placement(profile="local"))


@pytest.fixture
def installed_example(tmp_path, monkeypatch):
    """Lay out the example as an installer would, from its own pyproject.toml."""
    groups = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = [
        line for group, points in groups.items() for line in (f"[{group}]", *map(" = ".join, points.items()))
    ]
    metadata = tmp_path / "nearfar_cooling-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: nearfar-cooling\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLE)


def test_the_example_extension(installed_example):
    config = {
        "profiles": {"spread": {"filters": ["notInRepair"], "scorers": {"affinity": 1, "coolest": 1}}},
        "zones": [
            {"zone": "numa/3", "labels": {"cooling": "liquid"}},
            {"zone": "numa/0", "labels": {"fan": "in-repair"}},
        ],
    }
    node = Node(extensions=load_extensions(settings(**config)), **config)
    node.add("hot", guaranteed(4))
    node.add("mild", guaranteed(1))
    assert (node.zones("hot"), node.zones("mild")) == ({3}, {1})
    assert not node.add("floater") & cpus("0-7")
    rows = {row.zone: row for row in node.engine.explain("default", "hot", "main").candidates}
    assert rows["numa/3"].scores["coolest"] == 100
    assert rows["numa/0"].refusal == "fails the filter notInRepair (its fan is being repaired)"


def test_a_misspelt_scorer_is_a_configuration_error(installed_example):
    with pytest.raises(
        ConfigError, match=r"profiles\.mine\.scorers: .coolst. is neither.*did you mean .coolest"
    ):
        load_extensions(settings(profiles={"mine": {"scorers": {"coolst": 1}}}))


def test_explain_gives_each_zones_refusal_or_points_and_each_rules_matches():
    node = Node(LAB)
    node.add("db", guaranteed(1), placement(nodeName="numa/1"))
    node.add("full", guaranteed(4), placement(nodeName="numa/2"))
    node.add("it", guaranteed(2), near(db=7, full=3))
    explanation = node.engine.explain("default", "it", "main")
    rows = {row.zone: row for row in explanation.candidates}
    assert [zone for zone, row in rows.items() if row.chosen] == ["numa/1"]
    assert (rows["numa/1"].scores["affinity"], rows["numa/3"].scores["affinity"]) == (7, 0)
    assert rows["numa/2"].refusal == "has fewer than 2 free CPUs"
    assert "meets the most weight" in explanation.reason
    assert [(rule.matched, rule.met) for rule in explanation.rules] == [
        (("default/db/main",), True),
        (("default/full/main",), False),
    ]
    assert node.engine.explain("default", "nobody", "main") is None


def faulty_node(scorer):
    node = Node(LAB, Extensions(scorers={"bad": scorer}), profiles={"spread": {"scorers": {"bad": 1}}})
    node.faults_expected = True
    return node


@pytest.mark.parametrize("scorer", [lambda *_: 1 / 0, lambda *_: float("nan"), lambda *_: "high"])
def test_a_faulty_scorer_costs_only_the_placement(scorer):
    node = faulty_node(scorer)
    assert node.add("soft", guaranteed(2)) == cpus("0-15")
    assert "failed while checking its hard rules" in node.refusal(
        "hard", guaranteed(2), placement(within="numa")
    )
    assert ["the scorer bad raised" in notice.reason for notice in node.said("fault")] == [True, True]


def test_a_scorer_that_keeps_failing_is_left_out_and_its_victims_recover():
    node = faulty_node(lambda *_: 1 / 0)
    for name in "abcd":
        node.add(name, guaranteed(2))
    node.settle()
    assert [len(node.exclusive(name)) for name in "abcd"] == [2] * 4
    assert "the scorer bad failed repeatedly" in node.engine.report().warnings[0]


def test_a_fault_in_the_middle_of_an_update_leaks_nothing(monkeypatch):
    node = Node(LAB)
    node.faults_expected = True
    kept = node.add("db", guaranteed(2))
    add = CpuAccounts.add

    def add_then_fail(*arguments):
        monkeypatch.setattr(CpuAccounts, "add", add)
        add(*arguments)
        raise RuntimeError("interrupted")

    monkeypatch.setattr(CpuAccounts, "add", add_then_fail)
    assert node.add("unlucky", guaranteed(4)) == cpus("0-15") - kept
    assert node.cpus("db") == kept


def test_rules_that_match_too_much_are_left_out_or_refused(monkeypatch):
    monkeypatch.setattr(selector_index, "_PAIRS_ON_A_NODE", 30)
    monkeypatch.setattr(selector_index, "_PAIRS_OF_AN_OWNER", 10)
    node = Node()
    node.add("modest", burstable(), far(w0=1))
    for index in range(10):
        node.add(f"w{index}", app="web")
    everyone = {"scope": {"operator": "AlwaysTrue"}, "match": {"operator": "AlwaysTrue"}}
    node.add(
        "greedy",
        burstable(),
        {"nearfar/affinity": str({"main": [everyone | {"weight": n} for n in (1, 2, 3, 4)]})},
    )
    assert "match too many" in node.warnings("greedy") and "too many" not in node.warnings("modest")
    terms = [term("web", key) for key in ("machine", "socket", "numa", "l3")]
    assert "match too many" in node.refusal("hard", burstable(), placement(podAffinity={REQUIRED: terms}))


@pytest.mark.parametrize("check", [lambda *_: sys.exit(0), lambda *_: True, lambda *_: False])
def test_a_filter_that_exits_or_gives_no_reason_is_a_fault(check):
    config = settings(profiles={"spread": {"filters": ["mine"]}})
    [(_, guarded)] = Profiles(config, Extensions(filters={"mine": check})).default.filters
    with pytest.raises(ExtensionFault):
        guarded(None, None)
