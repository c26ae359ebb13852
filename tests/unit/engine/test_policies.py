"""The operator's policies, and the preference `exclusive`."""

from dataclasses import replace

import pytest

from agent.config.load import ConfigError
from agent.engine.outcomes import NoticeKind
from agent.rules.policy_set import PodFacts
from agent.workload.model import Container, Qos, Resources
from tests.support.node import (
    MOVABLE,
    REQUIRED,
    Node,
    best_effort,
    burstable,
    guaranteed,
    make_pod,
    placement,
    settings,
    term,
)
from tests.support.settings import settings_from_text

EXCLUSIVE = {"nearfar/exclusive": "true"}


def policy(name="p", select=None, **fields):
    return {"name": name, "select": select or {}, **fields}


def on(zone, name="p", **fields):
    return policy(name, placement={"nodeName": zone}, **fields)


@pytest.mark.parametrize(
    ("select", "selected"),
    [
        ({}, True),
        ({"namespace": "db-*", "pod": "pg-?", "container": "main", "labels": {"app": "pg"}}, True),
        ({"namespace": "*-eu", "qos": "Guaranteed", "wholeCPUs": True}, True),
        ({"namespace": "db"}, False),
        ({"namespace": "db-eu", "labels": {"app": "pg", "tier": "1"}}, False),
        ({"container": "side*"}, False),
        ({"qos": "Burstable"}, False),
        ({"wholeCPUs": False}, False),
    ],
)
def test_select(select, selected):
    node = Node(policies=[on("numa/3", select=select)])
    node.add("pg-0", guaranteed(2), namespace="db-eu", app="pg")
    assert node.report("pg-0").policies == ({"nodeName": "p"} if selected else {})
    assert (node.zones("pg-0") == {3}) == selected


def test_later_policies_win_field_by_field_and_are_named():
    first = policy("first", placement={"nodeName": "numa/1", "wholeCores": True})
    node = Node(policies=[first, on("numa/2", "second")])
    node.add("db", guaranteed(1))
    assert node.zones("db") == {2} and node.report("db").parked
    sources = [rule.source for rule in node.engine.explain("default", "db", "main").rules]
    assert sources == ['the policy "second"', 'the policy "first"']


@pytest.mark.parametrize(("enforce", "zone"), [(False, 1), (True, 2)])
def test_the_pod_wins_unless_the_policy_is_enforced(enforce, zone):
    node = Node(policies=[on("numa/2", enforce=enforce, preferences={"exclusive": True})])
    node.add("db", burstable(2, 2), placement(nodeName="numa/1") | {"prefer-shared-cpus.nearfar": "true"})
    assert node.zones("db") == {zone}
    assert bool(node.exclusive("db")) == enforce
    assert ('its own nodeName is ignored: the policy "p" is enforced' in node.warnings("db")) == enforce


def test_a_rule_for_exclusive_cpus_passes_over_a_sharer_only_if_it_is_a_policys():
    node = Node(policies=[policy(placement={"wholeCores": True})])
    assert len(node.add("web")) == 32 and not node.warnings("web")
    assert "needs exclusive CPUs" in node.refusal("own", burstable(), placement(wholeCores=True))


def test_a_refusal_names_the_policy_and_spares_an_ephemeral_container():
    node = Node(policies=[on("numa/9", "lost")])
    assert node.refusal("db", guaranteed(1)).endswith('it has rules from the policy "lost"')
    pod = make_pod("db", Qos.GUARANTEED, containers={"main": guaranteed(1)[1]})
    assert node.create(Container("debug", "debug", pod))


def test_a_policy_is_trusted_for_its_own_preferences_only():
    node = Node(policies=[policy(preferences={"priority": 7})])
    node.add("a", burstable(), {"prefer-reserved-cpus.nearfar": "true"})
    assert (node.report("a").priority, node.report("a").mode) == (7, "shared")
    assert node.warnings("a").startswith("prefer-reserved-cpus is ignored") and "|" not in node.warnings("a")


def test_a_policys_rule_binds_other_namespaces_but_lends_the_pod_no_trust():
    def apart(app):
        return {REQUIRED: [term(app, "socket", namespaces=["batch"])]}

    node = Node(policies=[policy(select={"namespace": "shop"}, placement={"podAntiAffinity": apart("job")})])
    node.add("job", namespace="batch")
    node.add("web", namespace="batch")
    selfish = placement(podAntiAffinity=apart("web"))
    assert "only a trusted namespace" in node.refusal("bad", guaranteed(2), selfish, namespace="shop")
    node.add("db", guaranteed(2), namespace="shop")
    assert not node.zones("job", "socket") & node.zones("db", "socket")


def test_full_affinity_rules_and_the_pods_own_labels():
    rule = {
        "scope": {"operator": "AlwaysTrue"},
        "match": {"key": "pod/name", "operator": "In", "values": ["db"]},
    }
    twins = {REQUIRED: [{"labelSelector": {}, "matchLabelKeys": ["app"], "topologyKey": "socket"}]}
    near, apart = {"affinity": [rule]}, {"placement": {"podAntiAffinity": twins}}
    node = Node(policies=[policy("near", {"pod": "cache"}, **near), policy("apart", {"pod": "r*"}, **apart)])
    node.add("db", guaranteed(2), placement(nodeName="numa/3"))
    node.add("cache")
    assert node.zones("cache") == {3}
    for name in ("r1", "r2"):
        node.add(name, guaranteed(1), app="twin")
    node.add("r3", guaranteed(1), app="single")
    assert "app=twin" in node.refusal("r4", guaranteed(1), app="twin")


def test_a_reload_moves_only_who_may_move_and_reports_the_rest():
    node = Node()
    fixed = node.add("fixed", guaranteed(10))
    node.add("free", guaranteed(2), MOVABLE)
    node.add("web")
    node.reconfigure(policies=[policy(placement={"within": "numa"})])
    node.settle(100)
    assert node.cpus("fixed") == fixed
    assert 'in violation: within one NUMA node, required (the policy "p")' in node.warnings("fixed")
    assert len(node.zones("web")) == 1
    assert "policy" in node.refusal("new", guaranteed(10))


def test_a_container_meets_few_of_hundreds_of_policies():
    selects = [{"namespace": f"team-{n}-*", "labels": {"tier": "db"}} for n in range(300)]
    selects += [{"namespace": "shop", "labels": {"app": f"app-{n}"}} for n in range(300)]
    found = settings(policies=[policy(f"p{n}", x) for n, x in enumerate(selects)]).policy_set
    labels = {"tier": "db", "app": "app-7"}
    for namespace, name in (("team-77-eu", "p77"), ("shop", "p307")):
        assert len(list(found.candidates(labels, {"namespace": namespace, "pod": "x", "container": "x"}))) < 6
        assert [x.name for x in found.selecting(PodFacts(namespace, "x", labels, "", {}.get), "x")] == [name]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("placement: {whitin: numa}", 'line 4: unknown field "whitin"; did you mean "within"'),
        ("placement: {wholeCores: 'true'}", "line 4: wholeCores must be true or false without quotes"),
        ("placement: {profile: spred}", 'line 4: there is no profile "spred"'),
        ("preferences: {exclusiv: true}", 'line 4: unknown field "exclusiv"; did you mean "exclusive"'),
        ("preferences: {memory-type: ram}", 'line 4: unknown value "ram"'),
        ("affinity: [db]", "line 4: an item of affinity must be a mapping"),
        ("enforce: true\n  - {name: a, select: {}}", 'line 5: there is a policy "a" already, at line 2'),
        ("enforce: true\n  - {name: b}", 'lacks the field "select"'),
    ],
)
def test_a_mistake_is_named_with_its_line(text, error):
    with pytest.raises(ConfigError, match=error):
        settings_from_text(f"policies:\n  - name: a\n    select: {{}}\n    {text}")


def test_values_mean_in_a_file_what_they_mean_in_an_annotation():
    text = "policies: [{name: a, select: {labels: {v: 1.10}},\n"
    text += "  placement: {wholeCores: yes, nodeSelector: {x: no}}}]\n"
    text += "zones: [{cpus: '1', labels: {x: 'no'}}]"
    assert settings_from_text(text) == settings_from_text(f"# moved down\n{text}")
    [found] = settings_from_text(text).policy_set.selecting(
        PodFacts("", "", {"v": "1.10"}, "", {}.get), "main"
    )
    assert found.entry.whole_cores and found.entry.node_selector["x"].target == "x=no"


@pytest.mark.parametrize(
    ("size", "mode", "count"),
    [
        (burstable(2, 2), "exclusive", 2),
        (burstable(2, 4), "mixed", 2),
        (burstable(2), "mixed", 2),
        (burstable(2.5, 2.5), "mixed", 2),
        (guaranteed(2.5), "mixed", 2),
        (burstable(0.5), "shared", 0),
        (best_effort(), "shared", 0),
    ],
)
@pytest.mark.parametrize("with_record", [True, False])
def test_exclusive_in_any_class_survives_a_restart(size, mode, count, with_record):
    node = Node()
    node.add("web")
    node.add("db", size, EXCLUSIVE)
    assert (node.report("db").mode, len(node.exclusive("db"))) == (mode, count)
    assert node.engine.assignment("db").unthrottled == (mode == "exclusive")
    assert not node.exclusive("db") & node.cpus("web")
    before = node.assignments()
    node.restart(with_record)
    node.settle(100)
    assert node.assignments() == before


def test_one_that_bursts_is_charged_only_its_request():
    node = Node()
    available = node.engine.report().zones[0].cpu.available
    node.add("db", burstable(2), EXCLUSIVE)
    assert node.engine.report().zones[0].cpu.available == available - 2000


def test_exclusive_false_shares_and_a_raised_limit_makes_it_mixed():
    node = Node()
    node.add("plain", guaranteed(2), {"nearfar/exclusive": "false"})
    assert not node.exclusive("plain")
    own = node.add("db", burstable(2, 2), EXCLUSIVE)
    node.engine.update(
        replace(node.engine.state.containers["db"].spec, resources=Resources(2000, 4000)), node.now
    )
    assert node.exclusive("db") == own < node.cpus("db")
    assert not node.said(NoticeKind.MOVED)
