import json
import os

import pytest
from click.testing import CliRunner

from agent.cli.main import nearfar

MANIFEST = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {}
spec:
  replicas: 0
  template:
    metadata:
      annotations:
        nearfar/movable: "true"
        nearfar/placement: |
          app:
            nodeSelector: {disktype: ssd}
            within: numa
            profile: tight
    spec:
      containers: [{name: app}]
"""


def lint(*arguments, text=MANIFEST):
    return CliRunner().invoke(nearfar, ["lint", *map(str, arguments)], input=text, catch_exceptions=False)


def test_a_clean_manifest():
    result = lint("-")
    assert (result.exit_code, result.output) == (0, "1 workload checked: nothing found.\n")


@pytest.mark.parametrize(
    ("old", "new", "start", "cause"),
    [
        ("within:", "withn:", "15: error", 'nearfar/placement, line 3: unknown field "withn"'),
        ("numa", "nuam", "15: warning", 'did you mean "numa"?'),
        ("  app:", "  ap:", "13: warning", 'did you mean "app"?'),
        ("nearfar/movable", "nearfar.io/movable", "11: warning", 'did you mean "nearfar/movable"?'),
        ('"true"', "true", "11: warning", "Kubernetes needs quotes"),
        ('"true"', '"\\e[2J"', "11: warning", r"\x1b[2J"),
        ("{}", "{nearfar/affinity: x}", "5: warning", "put it under spec.template.metadata.annotations"),
    ],
)
def test_a_finding_has_its_line_in_the_file(old, new, start, cause):
    result = lint("-", text=MANIFEST.replace(old, new))
    finding, _summary = result.output.splitlines()
    assert result.exit_code == 1
    assert finding.startswith(f"standard input:{start}: ")
    assert cause in finding


def test_labels_and_profiles_are_checked_against_every_nodes_configuration(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("overrides:\n- nodeSelector: {a: b}\n  zones: [{cpus: 1, labels: {disk-type: ssd}}]")
    findings = json.loads(lint("-", "--config", config, "--json").stdout)["findings"]
    assert [
        (finding["line"], finding["object"], finding["message"].split(": ")[1]) for finding in findings
    ] == [
        (14, "Deployment/default/web", 'no CPU has the label "disktype"; did you mean "disk-type"?'),
        (16, "Deployment/default/web", 'there is no profile "tight"; use spread or pack'),
    ]


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("apply: observe", 0, "The configuration is valid."),
        ("apply: look", 2, "config.yaml, line 1: unknown apply"),
        ("profiles: {p: {scorers: {afinity: 1}}}", 2, "afinity"),
    ],
)
def test_a_configuration_alone(tmp_path, text, status, words):
    (tmp_path / "config.yaml").write_text(text)
    result = lint("--config", tmp_path / "config.yaml")
    assert result.exit_code == status
    assert words in result.output


def test_a_configuration_on_standard_input():
    result = lint("--config", "-", text="apply: cgroup\r\nsharedLevel: rack".encode("utf-16"))
    assert (result.exit_code, "standard input, line 2: unknown sharedLevel" in result.stderr) == (2, True)
    assert "cannot both be standard input" in lint("--config", "-", "-").stderr


def test_json_is_ascii_whatever_a_file_is_called(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9\xc2\x9b.yaml")
    path.write_text(MANIFEST.replace("within:", "withn:"))
    printed = lint("--json", tmp_path).stdout
    assert printed.isascii()
    assert json.loads(printed)["findings"][0]["file"] == str(path)


def test_unusable_input():
    assert lint().exit_code == 2
    result = lint("-", text="kind: [")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "standard input, line 1: invalid YAML" in result.stderr


def test_it_goes_on_past_what_it_cannot_read(tmp_path):
    bad_rule = MANIFEST.replace("within:", "withn:")
    (tmp_path / "a.yaml").write_text("kind: [")
    (tmp_path / "b.yaml").write_bytes(b"kind: Pod\n\xe9")
    (tmp_path / "c.yaml").write_text("spec: {}\n---\nkind: Pod\nmetadata: {name: p}\n---\n" + bad_rule)
    result = lint(tmp_path / "gone.yaml", tmp_path)
    places = [line.removeprefix(f"nearfar: {tmp_path}/").split(":")[0] for line in result.stderr.splitlines()]
    assert places == ["gone.yaml", "a.yaml, line 1", "b.yaml, line 2", "c.yaml, line 1", "c.yaml, line 3"]
    assert result.exit_code == 2
    assert result.stdout.startswith(f"{tmp_path}/c.yaml:20: error: ")
    assert result.stdout.endswith("1 workload checked: 1 error, 0 warnings. Some input could not be read.\n")
    printed = json.loads(lint("--json", tmp_path).stdout)
    assert (len(printed["findings"]), len(printed["unreadable"])) == (1, 4)


def test_a_rule_that_refuses_everywhere_has_its_line_in_the_file():
    result = lint("-", text=MANIFEST.replace("profile: tight", "wholeCores: true"))
    assert result.exit_code == 1
    assert result.stdout.startswith(
        'standard input:16: error: nearfar/placement, line 4: the container "app"'
    )


CONFIG_MAP = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: placer
  labels: {app.kubernetes.io/name: nearfar}
data:
  config.yaml: |
    profiles:
      tight:
        filters: [localMemory]
    overrides:
      - nodeSelector: {pool: db}
        defaultProfile: tight
"""


def test_our_config_map_is_checked():
    result = lint("-", text=CONFIG_MAP)
    assert (result.exit_code, result.output) == (0, "0 workloads and 1 ConfigMap checked: nothing found.\n")


@pytest.mark.parametrize(
    ("old", "new", "start"),
    [
        ("Profile: tight", "Profile: tihgt", '13: error: config.yaml, line 6: there is no profile "tihgt"'),
        ("localMemory", "localMemroy", '7: error: config.yaml: profiles.tight.filters: "localMemroy" is'),
        ("[localMemory]", "[within]", "10: warning: config.yaml, line 3: listing the filter within"),
        ("config.yaml: |", "config.yaml:", "7: error: config.yaml: it must be text"),
        ("    overrides:", "    overrides: ]", "11: error: config.yaml, line 4: invalid YAML"),
    ],
)
def test_a_mistake_in_our_config_map_has_its_line_in_the_file(old, new, start):
    result = lint("-", text=CONFIG_MAP.replace(old, new))
    finding, _summary = result.output.splitlines()
    assert result.exit_code == 1
    assert finding.startswith(f"standard input:{start}")


@pytest.mark.parametrize(
    ("changes", "ours"),
    [
        ({"name: nearfar": "name: shop"}, False),
        ({"name: nearfar": "name: shop", "placer": "nearfar"}, True),
        ({"config.yaml": "alerts.yaml"}, False),
    ],
)
def test_other_config_maps_are_left_alone(changes, ours):
    text = CONFIG_MAP.replace("profiles", "unknown")
    for old, new in changes.items():
        text = text.replace(old, new)
    assert lint("-", text=text).exit_code == ours


def test_rules_are_checked_against_our_config_map_unless_a_file_is_given(tmp_path):
    text = f"{MANIFEST}---\n{CONFIG_MAP}"
    [finding] = json.loads(lint("-", "--json", text=text).stdout)["findings"]
    assert 'no CPU has the label "disktype"' in finding["message"]
    (tmp_path / "config.yaml").write_text("zones: [{cpus: 1, labels: {disktype: ssd}}]")
    assert 'no profile "tight"' in lint("-", "--config", tmp_path / "config.yaml", text=text).stdout


def test_a_filter_that_always_runs_is_a_warning_once():
    text = "profiles:\n  strict:\n    filters: [wholeCores, localMemory]\noverrides: [{nodeSelector: {a: b}}]"
    result = lint("--config", "-", text=text)
    finding, summary = result.output.splitlines()
    assert (result.exit_code, summary) == (1, "The configuration is valid.")
    assert finding.startswith("standard input:3: warning: listing the filter wholeCores in the profile")
    assert 'write "wholeCores: true" in the pod\'s nearfar/placement' in finding
