"""promtool checks the rule file, and plays series through each alert."""

import re
import subprocess
from typing import NamedTuple

import pytest
import yaml

from tests.packaging.test_chart import CHECKOUT

RULE_FILE = CHECKOUT / "packaging/prometheus-alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(RULE_FILE.read_text())["groups"][0]["rules"]}
TARGET = {"job": "nearfar", "instance": "n1", "node": "n1"}
MINUTES = 90


class Case(NamedTuple):
    """Series are by their selectors. Each has a first value, and what it gains each minute."""

    bad: dict[str, str]
    good: dict[str, str]
    """Just short of the threshold, or bad in a way that does not count."""
    minutes: int
    """When it begins to fire."""
    summary: str
    labels: dict[str, str] | None = None
    about_placements: bool = False


def replies(slow):
    bucket = 'nearfar_reply_seconds_bucket{{method="CreateContainer", le="{}"}}'.format
    return {bucket("0.5"): f"0+{1000 - slow}", bucket("1.0"): "0+1000", bucket("+Inf"): "0+1000"}


def weight(met):
    return {"nearfar_rule_weight_met": f"{met}+0", "nearfar_rule_weight": "100+0"}


def memory(stranded, zone="machine"):
    amount = f'nearfar_zone_memory_bytes{{{{zone="{zone}", amount="{{}}"}}}}'.format
    return {amount("stranded"): f"{stranded}+0", amount("allocatable"): "100+0"}


def measured(name, share, qos="Guaranteed"):
    return {f'nearfar_measured_{name}_ratio{{mode="mixed", qos="{qos}", statistic="max"}}': f"{share}+0"}


def short_of_cpus(containers):
    return {'nearfar_affected_containers{cause="cpus"}': containers}


def extender(watch, errors):
    return {
        'nearfar_scheduler_watch_failing{resource="pods"}': watch,
        'nearfar_scheduler_request_errors_total{verb="filter"}': errors,
    }


CASES = {
    "NearfarDown": Case(
        {"up": "0+0"},
        {"up": "1+0", 'up{job="other"}': "0+0"},
        5,
        "The agent on n1 does not answer, so new containers there may start unpinned.",
    ),
    "NearfarNotReady": Case(
        {"nearfar_ready": "0+0"}, {"nearfar_ready": "1+0"}, 5, "New containers on n1 start unpinned."
    ),
    "NearfarRepliesSlow": Case(replies(20), replies(9), 11, "Container starts on n1 wait 750ms for nearfar."),
    "NearfarReconnecting": Case(
        {"nearfar_runtime_connections_total": "0+1"},
        {"nearfar_runtime_connections_total": "0+0.19"},
        4,
        "The agent on n1 keeps losing the runtime.",
    ),
    "NearfarFaults": Case(
        {"nearfar_faults_total": "0+1"}, {"nearfar_faults_total": "7+0"}, 1, "The agent on n1 caught a bug."
    ),
    "NearfarWritesFailing": Case(
        {"nearfar_write_failures_total": "0+1"},
        {"nearfar_write_failures_total": "0 0 9+0"},
        11,
        "Cpusets on n1 cannot be written, so exclusive CPUs may be shared.",
    ),
    "NearfarCpusetsContested": Case(
        {"nearfar_drift_repairs_total": "0+20"},
        {"nearfar_drift_repairs_total": "0+0.9"},
        21,
        "Something else on n1 keeps changing cpusets.",
    ),
    "NearfarConfigurationRejected": Case(
        {"nearfar_config_rejected": "0 1+0"},
        {"nearfar_config_rejected": "0+0"},
        1,
        "The agent on n1 cannot use its configuration.",
    ),
    "NearfarReleased": Case(
        {"nearfar_released": "1+0"},
        {"nearfar_released": "0+0"},
        15,
        "The agent on n1 is released, so no container there is pinned.",
    ),
    "NearfarSchedulerDown": Case(
        {'up{job="nearfar-scheduler"}': "0+0"},
        {'up{job="nearfar-scheduler"}': "1+0", "up": "0+0"},
        5,
        "The extender n1 does not answer, so new pods may wait or go unchecked.",
        {"job": "nearfar-scheduler"},
    ),
    "NearfarSchedulerFailing": Case(
        # The watch fails first, and then the calls do.
        extender(watch="1+0x6 0+0", errors="0+0x4 1+1"),
        extender(watch="1+0x8 0+0", errors="0+0x20 9+0"),
        10,
        "The extender n1 cannot follow the cluster, or fails the scheduler's calls.",
    ),
    "NearfarContainersRefused": Case(
        {"nearfar_refused_containers": "2+0"},
        {"nearfar_refused_containers": "0+0"},
        15,
        "A hard rule keeps 2 container(s) from starting on n1.",
        about_placements=True,
    ),
    "NearfarRequiredRuleViolated": Case(
        {'nearfar_unmet_rules{strength="required"}': "1+0"},
        {
            'nearfar_unmet_rules{strength="required"}': "0+0",
            'nearfar_unmet_rules{strength="preferred"}': "5+0",
        },
        15,
        "A running container on n1 breaks a required rule.",
        {"strength": "required"},
        about_placements=True,
    ),
    "NearfarRuleWeightLow": Case(
        weight(79), weight(80), 30, "Only 79% of the rule weight on n1 is met.", about_placements=True
    ),
    "NearfarWaitingForExclusiveCpus": Case(
        {'nearfar_containers{mode="waiting"}': "3+0"},
        {'nearfar_containers{mode="waiting"}': "0+0", 'nearfar_containers{mode="shared"}': "3+0"},
        30,
        "On n1, 3 container(s) that should have CPUs of their own run shared.",
        {"mode": "waiting"},
        about_placements=True,
    ),
    "NearfarMemoryStranded": Case(
        memory(26),
        memory(25) | memory(100, "numa/0"),
        60,
        "On n1, 26% of memory is on nodes with no CPU left.",
        {"zone": "machine"},
        about_placements=True,
    ),
    "NearfarCpuContention": Case(
        measured("cpu_wait", 0.26) | measured("cpu_wait", 0.3, "Burstable"),
        measured("cpu_wait", 0.24) | measured("cpu_wait", 0.9, "BestEffort"),
        15,
        "A container on n1 waits for other containers 30% of the time.",
        about_placements=True,
    ),
    "NearfarTooFewCpus": Case(
        # The cause may come and go.
        measured("cpu_queued", 0.26) | short_of_cpus("1 0 0 1 0 0 1 0 0 1 0 0 1+0"),
        # First it is slight, and then the threads wait although CPUs are free.
        measured("cpu_queued", "0.24+0x40 0.9")
        | measured("cpu_queued", 0.9, "BestEffort")
        | short_of_cpus("1+0x40 0+0"),
        15,
        "A container on n1 fills its CPUs, and has work waiting 26% of the time.",
        about_placements=True,
    ),
    "NearfarExclusiveCpusDisturbed": Case(
        measured("foreign_cpu", 0.11),
        measured("foreign_cpu", 0.09),
        15,
        "On n1, other work takes 11% of a container's exclusive CPUs.",
        about_placements=True,
    ),
}


def promtool(*arguments, stdin=""):
    done = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def with_target(selector):
    name, _, own = selector.rstrip("}").partition("{")
    target = [f'{label}="{value}"' for label, value in TARGET.items() if f"{label}=" not in own]
    return f"{name}{{{', '.join(filter(None, [own, *target]))}}}"


def scenario(name, series, alerts_by_minute, observing=False):
    series = series | {"nearfar_observing": f"{observing:d}+0"}
    return {
        "interval": "1m",
        "input_series": [{"series": with_target(x), "values": f"{y}x{MINUTES}"} for x, y in series.items()],
        "alert_rule_test": [
            {"alertname": name, "eval_time": f"{minute}m", "exp_alerts": alerts}
            for minute, alerts in alerts_by_minute.items()
        ],
    }


def test_the_rule_file_is_valid_and_every_alert_has_a_case():
    assert f"{len(CASES)} rules found" in promtool("check", "rules", RULE_FILE)
    assert list(CASES) == list(RULES)


@pytest.mark.parametrize("name", CASES)
def test_an_alert_fires_in_time_and_only_when_it_should(name, tmp_path):
    case, rule = CASES[name], RULES[name]
    fired = {
        "exp_labels": TARGET | rule["labels"] | (case.labels or {}),
        "exp_annotations": rule["annotations"] | {"summary": case.summary},
    }
    tests = [
        scenario(name, case.bad, {case.minutes - 1: [], case.minutes: [fired]}),
        scenario(name, case.good, {minute: [] for minute in range(MINUTES)}),
        scenario(name, case.bad, {case.minutes: [] if case.about_placements else [fired]}, observing=True),
    ]
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULE_FILE)], "tests": tests}))
    promtool("test", "rules", tmp_path / "test.yaml")


def test_the_manuals_setup_without_the_operator_works(tmp_path):
    manual = (CHECKOUT / "docs/monitoring.md").read_text()
    config, command = re.search(r"# prometheus.yml\n(.*?)```\s+```sh\n(.*?)```", manual, re.S).groups()
    (tmp_path / "packaging").symlink_to(RULE_FILE.parent)
    (tmp_path / "prometheus.yml").write_text(config)
    subprocess.run(["sh", "-ec", command], cwd=tmp_path, check=True)
    assert f"{len(CASES)} rules found" in promtool("check", "config", tmp_path / "prometheus.yml")
    links = re.findall(
        r"runbook_url: https://\S+/docs/monitoring.md#", (tmp_path / "nearfar-alerts.yaml").read_text()
    )
    assert len(links) == len(CASES)
