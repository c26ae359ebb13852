"""Policies that would refuse all that they select: on every machine, or on one."""

import pytest
from click.testing import CliRunner

from agent.cli.main import nearfar
from agent.config.load import ConfigError, Configuration
from agent.dry_run.policies import misfits
from tests.support.settings import settings_from_text
from topology.synthetic import synthetic_machine

TWO_SOCKETS = "sockets=2,cores=2,threads=2,memory=4Gi"
ZONES = "zones: [{cpus: '1-3', labels: {tier: fast}}]\n"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def policy(body, select="{}", name="db"):
    return f"- name: {name}\n  select: {select}\n  {body}\n"


def file(*policies, rest=ZONES):
    return "policies:\n" + "".join(policies) + rest


def term(key):
    return f"{{{REQUIRED}: [{{labelSelector: {{matchLabels: {{app: x}}}}, topologyKey: {key}}}]}}"


def affinity(expression):
    return f"{{nodeAffinity: {{{REQUIRED}: {{nodeSelectorTerms: [{{matchExpressions: [{expression}]}}]}}}}}}"


@pytest.mark.parametrize(
    ("placement", "cause"),
    [
        ("{within: nuna}", 'no CPU has the label "nuna"; did you mean "numa"?'),
        ("{own: l33}", 'did you mean "l3"?'),
        ("{distribute: rack}", 'no CPU has the label "rack"; give it to some under zones'),
        ("{nodeSelector: {teir: fast}}", 'did you mean "tier"?'),
        ("{nodeSelector: {tier: fsat}}", 'tier can be fast; did you mean "fast"?'),
        ("{nodeSelector: {core-type: efficency}}", 'did you mean "efficiency"?'),
        ("{nodeSelector: {kubernetes.io/hostname: node-1}}", "is a number"),
        (affinity("{key: teir, operator: Exists}"), 'did you mean "tier"?'),
        (f"{{podAffinity: {term('soket')}}}", 'did you mean "socket"?'),
        (
            "{topologySpreadConstraints: [{maxSkew: 1, topologyKey: nuna, whenUnsatisfiable: DoNotSchedule, "
            "labelSelector: {matchLabels: {app: x}}}]}",
            'did you mean "numa"?',
        ),
        ("{nodeName: numa/0, nodeSelector: {numa: '1'}}", "zone=numa/0 and also numa=1"),
        (f"{{podAffinity: {term('numa')}, podAntiAffinity: {term('numa')}}}", "and also in another numa"),
        ("{own: machine}", "one CPU is always reserved"),
        ("{nodeSelector: {isolated: 'false'}}\n  preferences: {require-isolated-cpus: true}", "allow none"),
        ("{nodeSelector: {isolated: 'true'}}\n  preferences: {exclusive: false}", "only isolated ones"),
    ],
)
def test_it_is_an_error_with_its_place_and_cause(placement, cause):
    with pytest.raises(ConfigError) as raised:
        Configuration(file(policy(f"placement: {placement}")), "f.yaml")
    assert str(raised.value).startswith('f.yaml, line 4: the policy "db" would refuse every container')
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    "placement", [f"{{podAntiAffinity: {term('teir')}}}", affinity("{key: teir, operator: DoesNotExist}")]
)
def test_an_unknown_label_that_refuses_nobody_is_a_warning(placement):
    warnings = Configuration(file(policy(f"placement: {placement}")), "f").warnings
    assert warnings == [(4, 'in the policy "db", no CPU has the label "teir"; did you mean "tier"?')]


def test_a_label_may_come_with_any_override_and_an_overrides_policy_is_checked():
    text = (
        "overrides:\n- {nodeSelector: {a: b}, policies: [{name: p, select: {}, placement: {within: tier}}]}\n"
        f"- nodeSelector: {{c: d}}\n  {ZONES}"
    )
    assert (
        Configuration(file(policy("placement: {nodeSelector: {tier: fast}}"), rest=text), "f").warnings == []
    )
    with pytest.raises(ConfigError, match='line 2: the policy "p"'):
        Configuration(text.replace("within: tier", "within: teir"), "f")


@pytest.mark.parametrize(
    ("wide", "narrow", "clash"),
    [
        ("{}", "{labels: {app: db}}", True),
        ("{namespace: 'db-*'}", "{namespace: 'db-eu-*', qos: Guaranteed}", True),
        ("{namespace: 'db-?'}", "{namespace: db-1}", True),
        ("{namespace: 'db-?'}", "{namespace: 'db-*', qos: Guaranteed}", False),
        ("{labels: {app: web}}", "{labels: {tier: db}}", False),
    ],
)
def test_two_policies_clash_only_if_one_selects_all_that_the_other_does(wide, narrow, clash):
    text = file(
        policy("placement: {nodeName: numa/0}", wide, "wide"),
        policy("placement: {nodeSelector: {numa: '1'}}", narrow),
    )
    if clash:
        with pytest.raises(ConfigError, match='the policy "db" would refuse'):
            Configuration(text, "f")
    else:
        assert Configuration(text, "f").warnings == []


@pytest.mark.parametrize(
    ("body", "machine", "cause"),
    [
        ("placement: {nodeName: numa/7}", TWO_SOCKETS, 'this machine has no zone "numa/7"'),
        (
            "placement: {nodeName: numa/1, nodeSelector: {socket: '0'}}",
            TWO_SOCKETS,
            "does not match socket=0",
        ),
        ("preferences: {require-isolated-cpus: true}", TWO_SOCKETS, "no free isolated CPU"),
        ("placement: {own: socket}", "cores=4", "the socket of a reserved CPU"),
        ("placement: {own: socket}", TWO_SOCKETS, None),
        ("placement: {nodeName: core/0}", "cores=4,threads=1", None),
        ("placement: {distribute: numa, wholeCores: true}", TWO_SOCKETS, None),
        (f"placement: {{within: tier, podAffinity: {term('numa')}}}", TWO_SOCKETS, None),
    ],
)
def test_a_machine_is_tried(body, machine, cause):
    settings = settings_from_text(file(policy(body), policy(body, name="twin")))
    found = misfits(settings, synthetic_machine(machine))
    assert [each.policy.name for each in found] == (["db", "twin"] if cause else [])
    assert all(cause in each.cause and "policy" not in each.cause for each in found)


def run(*arguments, text):
    result = CliRunner().invoke(nearfar, arguments, input=text)
    return result.exit_code, result.output


def in_a_config_map(text):
    body = "".join(f"    {line}\n" for line in text.splitlines())
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: nearfar}}\ndata:\n  config.yaml: |\n{body}"


def test_lint_and_plan_find_the_error():
    text = file(policy("placement: {within: nuna}"))
    for arguments in (("lint",), ("plan", "examples/peter-and-the-wolf.yaml", "--machine", TWO_SOCKETS)):
        status, output = run(*arguments, "--config", "-", text=text)
        assert status == 2 and 'did you mean "numa"?' in output
    status, output = run("lint", "-", text=in_a_config_map(text))
    assert status == 1 and ":9: error: config.yaml, line 4" in output


def test_lint_and_plan_try_a_machine_if_given_one():
    text = "overrides:\n- nodeSelector: {a: b}\n"
    text += "  policies: [{name: p, select: {}, placement: {nodeName: numa/7}}]"
    machine, label = ("--machine", TWO_SOCKETS), ("--node-label", "a=b")
    assert (
        run("lint", "--config", "-", text=text)[0]
        == run("lint", "--config", "-", *machine, text=text)[0]
        == 0
    )
    status, output = run("lint", "--config", "-", *machine, *label, text=text)
    assert status == 1 and ':3: error: the policy "p" refuses' in output and "is valid" not in output
    assert ":8: error: " in run("lint", "-", *machine, *label, text=in_a_config_map(text))[1]
    planned = run("plan", "examples/peter-and-the-wolf.yaml", "--config", "-", *machine, *label, text=text)
    assert "on this machine" in planned[1]
