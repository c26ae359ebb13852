"""A pod cannot escape an enforced policy by doing without exclusive CPUs."""

import pytest

from agent.config.load import settings_from_text
from agent.engine.engine import rules_under
from agent.rules.compile import compile_pod
from agent.workload.model import Container, Pod, Qos, Resources

OPT_OUTS = {
    "exclusive": "false",
    "prefer-shared-cpus": "true",
    "prefer-reserved-cpus": "true",
    "cpu.preserve": "true",
}


def under(policies, name, request=2000, qos=Qos.GUARANTEED):
    pod = Pod("", "", "kube-system", "db", qos, compile_pod({f"nearfar/{name}": OPT_OUTS[name]}))
    container = Container("", "main", pod, Resources(cpu_request=request, cpu_limit=request))
    return rules_under(container, settings_from_text(f"policies: [{policies}]"))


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
        (policy("placement: {wholeCores: false, within: numa}"), 2000),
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
