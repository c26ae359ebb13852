"""A pod with too many containers has no hard rules of its own, and no weighted ones between containers."""

import pytest

from agent.demand.demand import demand_of
from agent.demand.limits import MOST_CONTAINERS
from agent.workload.model import Container, PodInfo, Qos, Resources
from tests.support.node import (
    PREFERRED,
    REQUIRED,
    Node,
    guaranteed,
    make_pod,
    near,
    placement,
    settings,
    term,
)
from tests.unit.manifests.samples import container, findings, pod

REFUSAL = "the pod has 33 containers; with a hard rule the limit is 32"
WARNING = "weighted rules between containers are ignored: the pod has 33 containers, and the limit is 32"
SIZE = guaranteed(2)[1]
SPREAD = {"maxSkew": 1, "topologyKey": "numa", "labelSelector": {"matchLabels": {"app": "p"}}}
HARD_FIELDS = [
    {"podAffinity": {REQUIRED: [term("p", "numa")]}},
    {"podAntiAffinity": {REQUIRED: [term("db", "numa")]}},
    {"topologySpreadConstraints": [SPREAD | {"whenUnsatisfiable": "DoNotSchedule"}]},
    {"nodeName": "numa/0"},
    {"nodeSelector": {"numa": "0"}},
    {"within": "numa"},
    {"wholeCores": True},
    {"own": "core"},
    {"distribute": "numa"},
    {"threadsPerCore": 1},
    {"localMemory": True},
]
HARD_PREFERENCES = ["require-isolated-cpus", "strict.topologyhints"]
HARD = [*(placement(**x) for x in HARD_FIELDS), *({f"nearfar/{x}": "true"} for x in HARD_PREFERENCES)]
WEIGHTED = [
    near(db=5),
    placement(podAffinity={PREFERRED: [{"weight": 1, "podAffinityTerm": term("db", "numa")}]}),
    placement(topologySpreadConstraints=[SPREAD | {"whenUnsatisfiable": "ScheduleAnyway"}]),
]


def spec_of(count):
    """One of the containers is an init container."""
    names = ["main", *(f"c{n}" for n in range(count - 2))]
    return {"containers": dict.fromkeys(names, SIZE), "init_containers": {"init": SIZE}}


def rules_of(annotations, count=MOST_CONTAINERS + 1, name="main", size=SIZE, **config):
    owner = make_pod("p", Qos.GUARANTEED, annotations, **spec_of(count))
    return demand_of(Container("id", name, owner, size), settings(**config)).rules


def manifest(annotations, count=MOST_CONTAINERS + 1):
    spec = spec_of(count)
    lasting, init = ([container(x, cpu=2, memory="1Gi") for x in each] for each in spec.values())
    return pod("p", *lasting, initContainers=init, labels={"app": "p"}, annotations=annotations)


@pytest.mark.parametrize("annotations", HARD)
def test_a_hard_rule_refuses_past_the_limit(annotations, tmp_path):
    assert rules_of(annotations, MOST_CONTAINERS).refusal is None
    assert rules_of(annotations).refusal == REFUSAL
    assert findings(tmp_path, manifest(annotations, MOST_CONTAINERS)) == []
    (problem,) = findings(tmp_path, manifest(annotations))
    assert (problem.severity, [problem.annotation]) == ("error", [*annotations])
    assert problem.message.endswith(REFUSAL)


@pytest.mark.parametrize("annotations", WEIGHTED)
def test_weighted_rules_between_containers_are_dropped(annotations, tmp_path):
    within, past = rules_of(annotations, MOST_CONTAINERS), rules_of(annotations)
    assert (len(within.peers + within.spread), within.warnings) == (1, ())
    assert (past.peers + past.spread, past.warnings, past.refusal) == ((), (WARNING,), None)
    (problem,) = findings(tmp_path, manifest(annotations))
    assert (problem.severity, problem.message) == ("warning", f"{next(iter(annotations))}: {WARNING}")


@pytest.mark.parametrize(
    "given",
    [*({"placement": x} for x in HARD_FIELDS), *({"preferences": {x: True}} for x in HARD_PREFERENCES)],
)
def test_a_policy_never_causes_the_refusal(given, tmp_path):
    policies = [{"name": "all", "select": {}, **given}]
    soft = {"nearfar/movable": "true"}
    assert rules_of(soft, policies=policies) == rules_of(soft, MOST_CONTAINERS, policies=policies)
    assert findings(tmp_path, manifest(soft), variants=[settings(policies=policies)]) == []


def test_a_rule_that_a_policy_overrules_does_not_count():
    policy = {"name": "all", "select": {}, "placement": {"within": "socket"}}
    assert rules_of(placement(within="l3"), policies=[policy]).refusal == REFUSAL
    assert rules_of(placement(within="l3"), policies=[policy | {"enforce": True}]).refusal is None


def test_only_a_container_with_a_hard_rule_is_refused():
    annotations = {"nearfar/placement": "{main: {within: l3}, debug: {within: l3}}"}
    assert rules_of(annotations, name="c0").refusal is None
    assert rules_of(annotations, name="debug", size=Resources()).refusal is None


def test_a_malformed_annotation_keeps_its_own_refusal():
    assert "withn" in rules_of(placement(withn="l3") | {"nearfar/strict.topologyhints": "true"}).refusal


def test_lint_reports_a_rule_that_would_also_need_trust(tmp_path):
    (problem,) = findings(tmp_path, manifest(placement(own="l3")))
    assert problem.message.endswith(REFUSAL)


def test_the_agent_refuses_a_newcomer():
    assert REFUSAL in Node().refusal("p", guaranteed(2), placement(within="numa"), **spec_of(33))


def test_a_running_container_keeps_its_cpus_and_its_rules():
    node = Node()
    before = node.add("p", guaranteed(2), placement(nodeName="numa/1", wholeCores=True))
    node.engine.set_pod_info("uid-p", PodInfo(**spec_of(33)))
    assert node.settle(600) == []
    node.restart()
    assert node.exclusive("p") == before
    assert node.engine.state.containers["p"].has_hard_rules
    assert f"{REFUSAL} (it runs already" in node.warnings("p")
