import re
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from agent.engine.outcomes import NoticeKind
from agent.engine.report import Amounts, Measured, Neighbour, RefusalReport
from agent.scheduler import metrics as scheduler_metrics
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.waiting import WaitingPods
from agent.status.metrics import MAX_LABEL_VALUES, Metrics
from agent.status.source import AgentState
from tests.unit.cli.reports import GIB, HOSTILE, container, crowded, notice, owner, rule, status, zone
from tests.unit.docs.test_pages import anchors

ROOT = Path(__file__).parents[3]
MANUAL = ROOT / "docs/monitoring.md"
ALERTS = yaml.safe_load((ROOT / "packaging/prometheus-alerts.yaml").read_text())["groups"][0]["rules"]


def families(metrics, current=None, most_containers=0):
    text = b"".join(metrics.render_in_parts(current or status(), most_containers)).decode()
    return list(text_string_to_metric_families(text))


def samples(metrics, current=None):
    return [sample for family in families(metrics, current) for sample in family.samples]


def values(metrics, current=None):
    return {
        (
            sample.name.removeprefix("nearfar_"),
            *(sample.labels[key] for key in sorted(sample.labels)),
        ): sample.value
        for sample in samples(metrics, current)
        if sample.name.startswith("nearfar_")
    }


@pytest.mark.parametrize(
    ("record", "series"),
    [
        pytest.param(lambda m: m.count_notice(notice()), ("moves_total", "ruleWeight"), id="move"),
        pytest.param(
            lambda m: m.count_notice(notice(strategy="")), ("moves_total", "other"), id="forced move"
        ),
        *(
            pytest.param(lambda m, kind=kind: m.count_notice(notice(kind)), series, id=kind)
            for kind, series in {
                NoticeKind.PLACED: ("placements_total",),
                NoticeKind.REFUSED: ("refusals_total",),
                NoticeKind.PREEMPTED: ("preemptions_total", "moved"),
                NoticeKind.DEMOTED: ("preemptions_total", "demoted"),
                NoticeKind.PROMOTED: ("promotions_total",),
                NoticeKind.BAD_ANNOTATION: ("bad_annotations_total",),
                NoticeKind.FAULT: ("faults_total",),
            }.items()
        ),
        pytest.param(Metrics.count_fault, ("faults_total",), id="fault outside the engine"),
        pytest.param(Metrics.count_drift_repairs, ("drift_repairs_total",), id="drift"),
        pytest.param(Metrics.count_write_failures, ("write_failures_total",), id="write"),
        pytest.param(Metrics.count_late_start, ("late_starts_total",), id="late start"),
        pytest.param(Metrics.count_connection, ("runtime_connections_total",), id="connection"),
        pytest.param(Metrics.count_bad_reload, ("config_reload_failures_total",), id="reload"),
    ],
)
def test_an_event_raises_its_own_counter_and_no_other(record, series):
    metrics = Metrics()
    before = values(metrics)
    record(metrics)
    assert {key: value for key, value in values(metrics).items() if value != before.get(key)} == {series: 1}


def test_replies_fall_in_buckets_by_method():
    metrics = Metrics()
    metrics.observe_reply("CreateContainer", 0.003)
    metrics.observe_reply("CreateContainer", 3.0)
    found = values(metrics)
    buckets = [
        found["reply_seconds_bucket", le, "CreateContainer"] for le in ("0.0025", "0.005", "2.0", "+Inf")
    ]
    assert buckets == [0, 1, 1, 2]


def test_gauges_follow_the_status():
    current = status(
        owner("a/b/c", "2-3", rules=(rule("x", met=False, hard=True), rule("y"))),
        container("a/b/d", "0-1", mode="waiting"),
        refused=(RefusalReport("a", "e", "f", "no room"),),
        zones=(
            zone("numa/0", "0-7", free="4-7", cpu=Amounts(8000, 7000, 4500), memory=Amounts(GIB, GIB, 9, 7)),
        ),
        weight_met=5,
        weight_total=15,
        agent=AgentState(version="1", connected=True),
    )
    expected = {
        ("ready",): 0,
        ("connected",): 1,
        ("containers", "exclusive"): 1,
        ("containers", "waiting"): 1,
        ("containers", "shared"): 0,
        ("refused_containers",): 1,
        ("rule_weight",): 15,
        ("rule_weight_met",): 5,
        ("unmet_rules", "required"): 1,
        ("unmet_rules", "preferred"): 0,
        ("zone_cpus", "allocatable", "numa/0"): 7,
        ("zone_cpus", "available", "numa/0"): 4.5,
        ("zone_memory_bytes", "stranded", "numa/0"): 7,
        ("zone_free_cpus", "numa/0"): 4,
    }
    found = values(Metrics(), current)
    assert {key: found[key] for key in expected} == expected


def test_label_values_are_bounded():
    metrics = Metrics()
    for number in range(200):
        metrics.count_notice(notice(strategy=f"s{number}"))
    moves = [value for key, value in values(metrics).items() if key[0] == "moves_total"]
    assert (len(moves), sum(moves)) == (MAX_LABEL_VALUES, 200)


def test_containers_add_no_series():
    busy = crowded()
    assert values(Metrics(), busy).keys() == values(Metrics(), status(zones=busy.zones)).keys()


def test_a_runtime_name_stays_one_label():
    current = status(agent=AgentState(version="1", runtime=HOSTILE))
    (info,) = (sample for sample in samples(Metrics(), current) if sample.name == "nearfar_info")
    assert info.labels["runtime"].startswith(r"\x1b[2J")
    assert info.labels["runtime"].isprintable()


def eventful():
    """A status that gives every metric a series."""
    neighbours = (Neighbour("a", "e", "f", "cpus", 900),)
    measured = Measured(
        500, 0.5, 0.0, 0.0, 10, 3.0, neighbours, cpus="2-3", cause="neighbours", cpu_queued=0.0
    )
    placed = owner("a/b/c", "2-3", rules=(rule("x"),), measured=measured)
    return status(placed, refused=(RefusalReport("a", "g", "h", "no room"),))


def samples_of_a_failing_extender():
    metrics = scheduler_metrics.Metrics(ClusterModel(lambda: 0.0), WaitingPods(ClusterModel(float)))
    metrics.errors.labels("filter").inc()
    metrics.watch_failing.labels("pods").set(1)
    return [sample for family in metrics.registry.collect() for sample in family.samples]


@pytest.mark.parametrize("alert", ALERTS, ids=lambda alert: alert["alert"])
def test_an_alert_selects_series_that_exist_without_opting_in(alert):
    exported = samples(Metrics(), eventful()) + samples_of_a_failing_extender()
    selectors = re.findall(r"(nearfar_\w+)(?:\{(.*?)\})?", alert["expr"])
    assert selectors or alert["expr"].startswith("up{")
    for name, matchers in selectors:
        wanted = dict(re.findall(r'(\w+)="(.*?)"', matchers)).items()
        assert any(each.name == name and wanted <= each.labels.items() for each in exported), (name, matchers)


def test_each_alert_links_to_its_own_section_of_the_manual():
    sections = re.findall(r"^### (Nearfar\w+)$", MANUAL.read_text(), re.M)
    assert sections == [alert["alert"] for alert in ALERTS]
    for alert in ALERTS:
        page, anchor = alert["annotations"]["runbook_url"].split("#")
        assert (ROOT / page, anchor) == (MANUAL, alert["alert"].lower())
        assert anchor in anchors(MANUAL)


def test_the_manual_lists_exactly_the_metrics():
    documented = set(re.findall(r"^\| `(nearfar_\w+)`", MANUAL.read_text(), re.M))
    exported = {
        family.name + ("_total" if family.type == "counter" else "")
        for family in families(Metrics(), eventful(), most_containers=10)
        if family.name.startswith("nearfar_") and family.samples
    }
    assert documented == exported
