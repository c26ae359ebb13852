"""The chart's PodMonitor, PrometheusRule and dashboards. tests/monitoring gives them to a real Prometheus."""

import json

import pytest
import yaml
from click.testing import CliRunner

from agent.cli.main import nearfar
from tests.packaging.test_chart import CHART, CHECKOUT, helm, render

OPEN = {"host": "0.0.0.0"}
PARTS = ("podMonitor", "prometheusRule", "dashboards")


def switched_on(**options):
    return {part: {"enabled": True, **options} for part in PARTS}


def rule_object(**options):
    return render(monitoring={"prometheusRule": {"enabled": True, **options}})["PrometheusRule", "nearfar"]


def test_they_are_off_by_default_and_change_nothing_else():
    plain, full = render(metrics=OPEN), render(metrics=OPEN, monitoring=switched_on(labels={"release": "p"}))
    added = {key: item for key, item in full.items() if plain.get(key) != item}
    assert [kind for kind, _ in sorted(added)] == ["ConfigMap", "PodMonitor", "PrometheusRule"]
    assert not added.keys() & plain.keys()
    assert {item["metadata"]["labels"]["release"] for item in added.values()} == {"p"}


def test_the_values_of_an_older_release_still_render():
    assert render(monitoring=None) == render()


def test_lint_accepts_them():
    done = helm("template", "nearfar", CHART, values={"metrics": OPEN, "monitoring": switched_on()})
    result = CliRunner().invoke(nearfar, ["lint", "-"], input=done.stdout)
    assert (result.exit_code, "nothing found" in result.stdout) == (0, True), result.output


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"monitoring": switched_on()}, "cannot reach metrics.host 127.0.0.1"),
        ({"monitoring": switched_on(), "metrics": {"host": "::1"}}, "cannot reach metrics.host ::1"),
        ({"monitoring": {"podMonitor": {"interval": "often"}}}, "interval"),
        ({"monitoring": {"prometheusRule": {"alertLabels": {"my-team": "a"}}}}, "my-team"),
        ({"monitoring": {"prometheusRule": {"runbookUrl": "https://a.test/b#c"}}}, "runbookUrl"),
        ({"monitoring": {"prometheusRule": {"enabled": True, "disabledAlerts": ["Dwn"]}}}, 'no alert "Dwn"'),
    ],
)
def test_a_mistake_is_refused_by_name(values, words):
    done = helm("template", "nearfar", CHART, values=values)
    assert done.returncode != 0 and words in done.stderr


def test_the_pod_monitor_takes_an_interval_and_relabelings():
    options = {"interval": "1m30s", "metricRelabelings": [{"action": "labeldrop", "regex": "home"}]}
    objects = render(metrics=OPEN, monitoring={"podMonitor": {"enabled": True, **options}})
    [endpoint] = objects["PodMonitor", "nearfar"]["spec"]["podMetricsEndpoints"]
    assert {key: endpoint[key] for key in options} == options


def test_the_rules_are_those_of_the_plain_file():
    assert rule_object()["spec"] == yaml.safe_load(
        (CHECKOUT / "packaging/prometheus-alerts.yaml").read_text()
    )


def test_alerts_take_a_runbook_and_labels_and_can_be_left_out():
    options = {
        "runbookUrl": "https://a.test/m",
        "alertLabels": {"team": "7"},
        "disabledAlerts": ["NearfarDown"],
    }
    [group] = rule_object(**options)["spec"]["groups"]
    assert group["rules"][0]["alert"] == "NearfarNotReady"
    for rule in group["rules"]:
        assert rule["annotations"]["runbook_url"] == f"https://a.test/m#{rule['alert'].lower()}"
        assert rule["labels"] in ({"severity": name, "team": "7"} for name in ("info", "warning"))


def test_the_dashboards_arrive_whole_where_the_sidecar_looks():
    options = {"enabled": True, "namespace": "grafana", "annotations": {"grafana_folder": "Nodes"}}
    config_map = render(monitoring={"dashboards": options})["ConfigMap", "nearfar-dashboards"]
    metadata = config_map["metadata"]
    assert (metadata["namespace"], metadata["annotations"]) == ("grafana", options["annotations"])
    assert metadata["labels"]["grafana_dashboard"] == "1"
    files = {path.name: json.loads(path.read_text()) for path in (CHART / "files/dashboards").iterdir()}
    assert {name: json.loads(text) for name, text in config_map["data"].items()} == files
    # `kubectl apply` keeps a copy in an annotation, and those may hold 256 KiB.
    assert len(json.dumps(config_map)) < 256 * 1024


def test_the_docs_name_every_value():
    page = (CHECKOUT / "docs/monitoring.md").read_text()
    values = yaml.safe_load((CHART / "values.yaml").read_text())["monitoring"]
    assert [key for part in values for key in values[part] if f"`{part}.{key}`" not in page] == []
