"""A pod cannot escape an enforced policy by a preference that switches the policy's field off."""

from dataclasses import replace

import pytest

from agent.demand.demand import demand_of
from agent.rules.compile import compile_pod
from agent.workload.model import Container, Pod, Qos, Resources
from tests.support.settings import settings_from_text

OPT_OUTS = {
    "exclusive": "false",
    "prefer-shared-cpus": "true",
    "prefer-reserved-cpus": "true",
    "cpu.preserve": "true",
}


def under(policies, name, request=2000, qos=Qos.GUARANTEED, value=None):
    pod = Pod("", "", "kube-system", "db", qos, compile_pod({f"nearfar/{name}": value or OPT_OUTS[name]}))
    container = Container("", "main", pod, Resources(cpu_request=request, cpu_limit=request))
    demand = demand_of(container, settings_from_text(f"policies: [{policies}]"))
    return demand.rules, demand


def policy(body, enforce="true", name="p"):
    return f"{{name: {name}, select: {{}}, enforce: {enforce}, {body}}}"


@pytest.mark.parametrize("name", OPT_OUTS)
@pytest.mark.parametrize(
    "body",
    [
        "placement: {wholeCores: true}",
        "placement: {own: l3}",
        "placement: {distribute: numa}",
        "placement: {threadsPerCore: 1}",
        "preferences: {exclusive: true}",
        "preferences: {require-isolated-cpus: true}",
        "preferences: {quiet: processes}",
    ],
)
def test_its_preference_is_ignored_with_a_warning(name, body):
    rules, demand = under(policy(body), name)
    assert demand.exclusive == 2
    assert rules.warnings == (f'its own {name} is ignored: the policy "p" is enforced',)


@pytest.mark.parametrize("name", OPT_OUTS)
@pytest.mark.parametrize(
    ("policies", "cpus"),
    [
        (policy("placement: {wholeCores: true}", enforce="false"), 2000),
        (policy("placement: {wholeCores: false, profile: pack}"), 2000),
        (
            policy("placement: {wholeCores: true}")
            + ","
            + policy("placement: {wholeCores: false}", name="q"),
            2000,
        ),
        (policy("placement: {wholeCores: true}"), 100),
    ],
)
def test_it_counts_where_no_enforced_rule_is_at_stake(name, policies, cpus):
    rules, demand = under(policies, name, cpus)
    assert (demand.exclusive, rules.warnings, rules.whole_cores) == (0, (), False)
    assert (demand.reserved, demand.preserved) == (name == "prefer-reserved-cpus", name == "cpu.preserve")


def test_another_policy_may_be_what_makes_it_due():
    policies = (
        policy("preferences: {exclusive: true}", "false", "q") + "," + policy("placement: {wholeCores: true}")
    )
    rules, demand = under(policies, "exclusive", qos=Qos.BURSTABLE)
    assert (demand.exclusive, rules.whole_cores) == (2, True)


@pytest.mark.parametrize("cpus", [100, 2000])
@pytest.mark.parametrize(
    ("name", "value", "body"),
    [
        ("cpu.preserve", "true", "placement: {within: numa}"),
        ("cpu.preserve", "true", "placement: {nodeName: numa/0, wholeCores: true}"),
        ("cpu.preserve", "true", "preferences: {prefer-reserved-cpus: true}"),
        ("cpu.preserve", "true", "anti-affinity: [{match: {key: name, operator: Exists}}]"),
        ("memory.preserve", "true", "preferences: {pin-memory: true}"),
        ("memory.preserve", "true", "preferences: {memory-type: pmem}"),
        ("topologyhints", "false", "preferences: {strict.topologyhints: true}"),
        ("topologyhints", "mounts", "preferences: {strict.topologyhints: true}"),
        ("deny.topologyhints", "{type: prefix, paths: [/]}", "preferences: {strict.topologyhints: true}"),
    ],
)
def test_no_other_enforced_field_is_switched_off(name, value, body, cpus):
    rules, _ = under(policy(body), name, cpus, value=value)
    unannotated, _ = under(policy(body), "movable", cpus, value="true")
    assert replace(rules.preferences, movable=True) == unannotated.preferences
    assert rules.warnings == (f'its own {name} is ignored: the policy "p" is enforced',)

    rules, _ = under(policy(body, enforce="false"), name, cpus, value=value)
    assert replace(rules.preferences, movable=True) != unannotated.preferences and not rules.warnings


@pytest.mark.parametrize(
    ("name", "value", "body"),
    [
        ("memory.preserve", "true", "preferences: {pin-memory: false}"),
        ("memory.preserve", "false", "preferences: {pin-memory: true}"),
        ("memory.preserve", "true", "placement: {within: numa}"),
        ("cpu.preserve", "true", "placement: {nodeSelector: {}}"),
        ("topologyhints", "true", "preferences: {strict.topologyhints: true}"),
    ],
)
def test_a_preference_that_switches_nothing_off_gets_no_warning(name, value, body):
    assert under(policy(body), name, value=value)[0].warnings == ()
